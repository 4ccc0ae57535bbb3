"""What the programs in jobspecs/workloads/ print: lines of a label and a JSON object, among other output."""

import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

Record = TypeVar("Record", bound=BaseModel)

HARDWARE_FAULT = re.compile(
    r"uncorrectable (ECC|NVLink)|unspecified launch failure|an illegal (memory access|instruction)|misaligned address"
    r"|fallen off the bus|Memory access fault by GPU|GPU Hang"
    r"|transport retry counter exceeded|IBV_WC_RETRY_EXC_ERR"
    r"|Invalid value when checking the pattern",  # nvbandwidth, of a copy that came back changed
    re.IGNORECASE,
)


class GpuRun(BaseModel):
    index: int
    name: str = ""
    software: str = ""
    error: str | None = None
    figures: dict[str, float] = {}
    shapes: dict[str, tuple[int, int, int]] = {}
    product_errors: dict[str, float] = {}
    """For each precision, the worst element's error as a share of a typical element."""
    mismatches: dict[str, int] = {}
    """For each kernel, how many repeats differed from the first."""
    digests: dict[str, str] = {}
    near_memory: bool = True
    faults: list[str] = []
    unwatched: str | None = None
    """Why faults could not be watched for."""


class Recipe(BaseModel):
    """One rank's account of a training run."""

    rank: int
    world: int
    gpu: str
    layers: int
    batch: int
    sequence: int
    width: int
    parameters: int
    lacks: str | None = None
    """A library without which the run is slow on any hardware."""

    @property
    def flop_per_token(self) -> int:
        """As in the PaLM paper and TorchTitan: nothing off for causal masking, nothing on for recomputation."""
        return 6 * self.parameters + 12 * self.layers * self.width * self.sequence


class ModelLoad(BaseModel):
    bytes: int
    weights_s: float
    device: str
    server_s: float
    models: list[str]
    server_status: int | None


def records(log: str, label: str, kind: type[Record]) -> list[Record]:
    try:
        return [kind.model_validate_json(text) for text in re.findall(rf"^{label} (\{{.*)$", log, re.MULTILINE)]
    except ValidationError:
        raise ValueError(f"a `{label}` line is garbled or cut short") from None


def hardware_fault(log: str) -> str | None:
    """The first line that reports an error which sound hardware does not give these workloads."""
    return next((line.strip()[-300:] for line in log.splitlines() if HARDWARE_FAULT.search(line)), None)


def first_error(log: str) -> str | None:
    """The first Python exception. torchrun's summary, which ends the log, does not repeat it."""
    found = re.search(r"^(?:\[rank\d+\]: )?((?:\w+\.)*(?!ChildFailed)\w+Error: .{1,300})", log, re.MULTILINE)
    return found[1].strip() if found else None
