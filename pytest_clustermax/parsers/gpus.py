"""What the vendors' tools say about each GPU."""

import re
from dataclasses import dataclass, field
from sys import intern
from typing import Literal
from xml.etree import ElementTree

from pytest_clustermax.reference import gpu_models
from pytest_clustermax.reference.gpu_models import GpuModel

Vendor = Literal["nvidia", "amd"]
_ABSENT = {"", "N/A", "[N/A]", "Not Supported", "None"}


@dataclass(frozen=True)
class Gpu:
    """None means that the tool did not say, which is not zero and not "no"."""

    index: int
    vendor: Vendor
    name: str
    bus_id: str
    """As in sysfs: 0000:19:00.0."""
    pci_device: str
    uuid: str | None = None
    memory_mib: float | None = None
    persistent: bool | None = None
    partitioned: bool = False
    virtualization: str | None = None
    fabric_state: str | None = None
    fabric_status: str | None = None
    power_limit: float | None = None
    default_power_limit: float | None = None
    details: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Every value that the tool gave, by path: "temperature/gpu_temp" (NVIDIA), "VBIOS/VERSION" (AMD)."""
    has_processes: bool = False

    @property
    def model(self) -> GpuModel | None:
        return gpu_models.identify(self.name, self.pci_device)


@dataclass(frozen=True)
class GpuListing:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    error: str | None = None
    """Why the tool did not list every GPU."""
    installed: bool = True


def number(text: str | None) -> float | None:
    """The figure in a value such as "700.00 W"."""
    match = re.match(r"-?\d+(\.\d+)?", text or "")
    return float(match[0]) if match else None


def nvidia_smi(xml: str) -> GpuListing:
    """`nvidia-smi -q -x`."""
    start = xml.find("<nvidia_smi_log>")  # also drops the DOCTYPE, so no entity can be declared
    document, end, after = xml[max(start, 0) :].partition("</nvidia_smi_log>")
    try:
        root = ElementTree.fromstring(document + end)
    except ElementTree.ParseError as error:
        raise ValueError(f"not complete XML ({error})") from None
    if start < 0 or not root.findtext("driver_version"):
        raise ValueError("it names no driver")
    gpus = tuple(_nvidia_gpu(index, element) for index, element in enumerate(root.findall("gpu")))
    errors = re.findall(r"Unable to determine the device handle.*", xml[:start] + after)
    errors += [
        f"GPU {gpu.index} reports {value!r}"
        for gpu in gpus
        for value in sorted({"GPU is lost", "GPU requires reset", "Unknown Error"} & set(gpu.details.values()))
    ]
    attached = int(root.findtext("attached_gpus") or len(gpus))
    if attached != len(gpus):
        errors.append(f"{attached} GPUs are attached and {len(gpus)} listed")
    return GpuListing(gpus, root.findtext("driver_version"), "; ".join(errors) or None)


def _nvidia_gpu(index: int, element: ElementTree.Element) -> Gpu:
    details: dict[str, str] = {}
    _flatten(element, "", details)
    power = "gpu_power_readings" if element.find("gpu_power_readings") is not None else "power_readings"
    persistence = details.get("persistence_mode")
    return Gpu(
        index=index,
        vendor="nvidia",
        name=details.get("product_name", ""),
        bus_id=re.sub(r"^0+(?=[0-9a-f]{4}:)", "", element.get("id", "").lower()),
        pci_device=details.get("pci/pci_device_id", "")[:4].lower(),
        uuid=details.get("uuid"),
        memory_mib=number(details.get("fb_memory_usage/total")),
        persistent=None if persistence is None else persistence == "Enabled",
        partitioned=details.get("mig_mode/current_mig") == "Enabled",
        virtualization=details.get("gpu_virtualization_mode/virtualization_mode"),
        fabric_state=details.get("fabric/state"),
        fabric_status=details.get("fabric/status"),
        power_limit=number(details.get(f"{power}/current_power_limit") or details.get(f"{power}/enforced_power_limit")),
        default_power_limit=number(details.get(f"{power}/default_power_limit")),
        has_processes=element.find("processes/*") is not None,
        details=details,
    )


def _flatten(element: ElementTree.Element, prefix: str, into: dict[str, str]) -> None:
    for child in element:
        if len(child):
            _flatten(child, f"{prefix}{child.tag}/", into)
        elif (text := (child.text or "").strip()) not in _ABSENT:
            into.setdefault(intern(prefix + child.tag), intern(text))  # thousands of GPUs say much the same


def amd_smi(text: str) -> GpuListing:
    """`amd-smi static`, whose text keeps its shape between releases, unlike its JSON."""
    blocks = re.split(r"^(?=\S)", text, flags=re.MULTILINE)
    gpus = tuple(_amd_gpu(block) for block in blocks if block.startswith("GPU:"))
    if not gpus:
        raise ValueError("it lists no GPU")
    return GpuListing(gpus, gpus[0].details.get("DRIVER/VERSION"))


def _amd_gpu(block: str) -> Gpu:
    details: dict[str, str] = {}
    parents: list[tuple[int, str]] = []
    for indent, key, value in re.findall(r"^( +)([^:\n]+): *(.*)$", block, re.MULTILINE):
        parents = [parent for parent in parents if parent[0] < len(indent)] + [(len(indent), key)]
        if value.strip() not in _ABSENT:
            details.setdefault("/".join(name for _, name in parents), value.strip())
    partition = details.get("PARTITION/COMPUTE_PARTITION") or details.get("PARTITION/ACCELERATOR_PARTITION", "SPX")
    return Gpu(
        index=int(block.partition("\n")[0].removeprefix("GPU:")),
        vendor="amd",
        name=details.get("ASIC/MARKET_NAME", ""),
        bus_id=details["BUS/BDF"].lower(),
        pci_device=details["ASIC/DEVICE_ID"].removeprefix("0x").lower(),
        memory_mib=number(details.get("VRAM/SIZE")),
        partitioned=partition != "SPX",
        power_limit=number(details.get("LIMIT/SOCKET_POWER") or details.get("LIMIT/PPT0/SOCKET_POWER_LIMIT")),
        default_power_limit=number(details.get("LIMIT/MAX_POWER") or details.get("LIMIT/PPT0/MAX_POWER_LIMIT")),
        details=details,
    )


def visible_uuids(nvidia_smi_list: str) -> list[str]:
    """`nvidia-smi -L`. A GPU that is split counts as its visible MIG devices."""
    uuids: list[str] = []
    for block in re.split(r"^(?=GPU \d)", nvidia_smi_list, flags=re.MULTILINE):
        uuids += re.findall(r"\(UUID: (MIG-[^)]+)\)", block) or re.findall(r"\(UUID: (GPU-[^)]+)\)", block)
    return uuids


def topology(matrix: str) -> dict[str, dict[str, str]]:
    """`nvidia-smi topo -m`: for each GPU, its path (NV18, PIX, PHB, SYS...) to every GPU and NIC, by column name."""
    rows = [line.split() for line in re.sub(r"\x1b\[\d*m", "", matrix).splitlines() if line.strip()]
    columns = [name for name in rows[0] if re.fullmatch(r"(GPU|NIC|mlx5_)\d+", name)]
    paths = {row[0]: dict(zip(columns, row[1:], strict=False)) for row in rows[1:] if re.fullmatch(r"GPU\d+", row[0])}
    if not paths or any(len(paths.get(name, {})) < len(columns) for name in columns if name.startswith("GPU")):
        raise ValueError("the matrix is incomplete")
    return paths
