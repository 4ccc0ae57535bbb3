"""The progress lines of TorchTitan, Megatron-LM and prime-rl."""

import json
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A trainer's own MFU is left out, because it may be against another GPU's peak."""

    number: int
    loss: float
    tokens_per_second: float | None = None
    """For each GPU. TorchTitan only."""
    seconds: float | None = None
    """Megatron-LM only, as is `sequences`."""
    sequences: int | None = None
    """For all GPUs together."""


@dataclass(frozen=True)
class RolloutStep:
    number: int
    output_tokens: float
    seconds: float


@dataclass(frozen=True)
class TrainerBenchmark:
    gpu: str
    gpus: int
    tokens_per_second: float
    """For all GPUs together."""
    mfu_percent: float
    """prime-rl's own figure."""
    error: str | None


def torchtitan(log: str) -> list[Step]:
    """Every rank prints every step."""
    pattern = r"step: *(\d+) +loss: *(\S+) .*?tps: ([\d,]+) "
    return [
        Step(int(number), float(loss), tokens_per_second=float(rate.replace(",", "")))
        for number, loss, rate in re.findall(pattern, re.sub(r"\x1b\[[\d;]*m", "", log))
    ]


def megatron(log: str) -> list[Step]:
    """Only the last rank prints. A step with no finite loss has no `lm loss` field."""
    steps = []
    for number, rest in re.findall(r"iteration +(\d+)/ *\d+ \|(.*number of nan iterations.*)", log):
        fields = {name.strip(): value for name, value in re.findall(r"([^|:]+): *([^|]+?) *\|", rest)}
        try:
            seconds, sequences = float(fields["elapsed time per iteration (ms)"]) / 1000, fields["global batch size"]
        except KeyError as missing:
            raise ValueError(f"iteration {number} has no {missing}") from None
        steps.append(Step(int(number), float(fields.get("lm loss", "nan")), seconds=seconds, sequences=int(sequences)))
    return steps


def prime_rl(metrics: str) -> list[RolloutStep]:
    """The orchestrator's rows of metrics.jsonl. The trainer's throughput says nothing about rollouts."""
    try:
        rows = [json.loads(line) for line in metrics.splitlines() if line.strip()]
        return [
            RolloutStep(int(row["step"]), float(row["progress/output_tokens"]), float(row["time/step"])) for row in rows
        ]
    except (ValueError, LookupError, TypeError):
        raise ValueError("they are not the orchestrator's rows of metrics.jsonl") from None


def prime_rl_diverged_at(log: str) -> int | None:
    """The first step of the trainer whose loss is not finite. metrics.jsonl leaves such values out."""
    return min(map(int, re.findall(r"Step (\d+) \|.*\| Loss -?(?:nan|inf)", log)), default=None)


def prime_rl_trainer(text: str) -> TrainerBenchmark:
    """The result file of benchmarks/scripts/run_single_benchmark.py, which exits with 0 even when its run failed."""
    try:
        result = json.loads(text)
        config, metrics = result["config"], result["metrics"]
        return TrainerBenchmark(
            config["device_name"],
            int(config["num_gpus"]),
            float(metrics["throughput"]["mean"]),
            float(metrics["mfu"]["mean"]),
            None if config["success"] else config["error_reason"] or "it gives no reason",
        )
    except (ValueError, LookupError, TypeError):
        raise ValueError("it left no result file that can be read") from None
