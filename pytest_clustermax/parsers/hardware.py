"""PCI devices, CPUs, memory, disks and mounts, from /sys and /proc."""

import re
from dataclasses import dataclass

from pytest_clustermax.parsers import files
from pytest_clustermax.parsers.gpus import Vendor

_GPU_VENDORS: dict[str, Vendor] = {"10de": "nvidia", "1002": "amd"}
_NOT_LOCAL = re.compile(r"Elastic Block Store|PersistentDisk|nvme_card-pd|MSFT NVMe Accelerator|Virtual (CD|Floppy)")


@dataclass(frozen=True, slots=True)
class PciDevice:
    address: str
    vendor: str
    device: str
    device_class: str
    numa_node: int | None

    @property
    def gpu_vendor(self) -> Vendor | None:
        """Set for display controllers and accelerators; NVSwitches and audio functions are neither."""
        return _GPU_VENDORS.get(self.vendor) if self.device_class.startswith(("03", "12")) else None


@dataclass(frozen=True)
class Capacity:
    cpu_cores: int
    cpu_threads: int
    sockets: int
    numa_nodes: int
    memory: int
    """Bytes that the kernel manages, a little under what is installed."""
    disks: dict[str, int]
    """Bytes by name, without removable and network-attached ones."""


@dataclass(frozen=True)
class Mount:
    source: str
    path: str
    kind: str
    options: tuple[str, ...]


def mount_holding(path: str, table: list[Mount]) -> Mount | None:
    """The innermost, and among equals the latest, mount that a resolved path lies on."""
    holding = [mount for mount in table if f"{path}/".startswith(mount.path.rstrip("/") + "/")]
    return max(reversed(holding), key=lambda mount: len(mount.path), default=None)


def pci_devices(shown: str) -> list[PciDevice]:
    return [
        PciDevice(
            directory.rpartition("/")[2],
            values["vendor"].removeprefix("0x"),
            values["device"].removeprefix("0x"),
            values["class"].removeprefix("0x"),
            numa_node=int(values["numa_node"]) if values.get("numa_node", "-1") != "-1" else None,
        )
        for directory, values in files.by_directory(shown).items()
    ]


def capacity(shown: str) -> Capacity:
    directories = files.by_directory(shown)
    cpus = [values for path, values in directories.items() if path.endswith("/topology")]
    memory = re.search(r"MemTotal: +(\d+) kB", directories["/proc"]["meminfo"])
    if not cpus or not memory:
        raise ValueError("no CPU topology or memory size")
    disks = {
        path.rpartition("/")[2]: int(values["size"]) * 512
        for path, values in directories.items()
        if re.fullmatch(r"/sys/block/(nvme\d+n\d+|sd[a-z]+|x?vd[a-z]+)", path)
        and values.get("removable") != "1"
        and int(values["size"])
        and not _NOT_LOCAL.search(directories.get(f"{path}/device", {}).get("model", ""))
        # With native multipath, the transport is stated by each controller below the device.
        and all(
            below.get("transport", "pcie") == "pcie"
            for place, below in directories.items()
            if place.startswith(f"{path}/device")
        )
    }
    return Capacity(
        cpu_cores=len({cpu["thread_siblings_list"] for cpu in cpus}),
        cpu_threads=len(cpus),
        sockets=len({cpu.get("physical_package_id") for cpu in cpus}),
        numa_nodes=sum(bool(values.get("cpulist")) for values in directories.values()),
        memory=int(memory[1]) * 1024,
        disks=disks,
    )


def mounts(proc_mounts: str) -> list[Mount]:
    def unescape(text: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)

    rows = [line.split() for line in proc_mounts.splitlines() if line.strip()]
    if not rows:
        raise ValueError("no mounts")
    return [Mount(unescape(row[0]), unescape(row[1]), row[2], tuple(row[3].split(","))) for row in rows]
