"""The state and error counters of PCIe, NVLink, XGMI and network links."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pytest_clustermax.parsers import files
from pytest_clustermax.parsers.sections import sections

Counters = dict[tuple[str, str], int]
"""By device and counter name."""

# Replay and CRC errors are corrected by the link itself. The last four names are those of NVLink 5.
_NVLINK_FAULTS = (
    "Recovery Errors|Link recovery (?:successful|failed) events|Local link integrity Errors|Rx Errors|Effective Errors"
)


@dataclass(frozen=True)
class Sampled:
    """Counters read twice."""

    before: Counters
    after: Counters
    seconds: float

    def per_minute(self, device: str) -> dict[str, float]:
        """A counter that fell was cleared in between, so all that it holds is new."""
        return {
            key[1]: (count - earlier if count >= earlier else count) * 60 / self.seconds
            for key, count in self.after.items()
            if key[0] == device and (earlier := self.before.get(key)) is not None
        }


def sampled(read: Callable[[str], Counters]) -> Callable[[str], Sampled]:
    def parse(text: str) -> Sampled:
        parts = sections(text)
        before = read(parts["before"])
        after = before if parts["after"] == parts["before"] else read(parts["after"])
        return Sampled(before, after, float(parts["seconds"]))

    return parse


def pcie_counters(text: str) -> Counters:
    """By bus id: the kernel's AER totals, and the GPUs' replay counts."""
    totals = re.findall(r"/([0-9a-f:.]+)/aer_dev_(\w+):TOTAL_\w+ (\d+)$", text, re.MULTILINE)
    counters = {(address, f"{kind} AER errors"): int(count) for address, kind, count in totals}
    replays = re.findall(r'<gpu id="0*([0-9A-Fa-f]{4}:[^"]+)">\s*<replay_counter>(\d+)', text)
    replays += re.findall(r"/([0-9a-f:.]+)/pcie_replay_count:(\d+)$", text, re.MULTILINE)
    return counters | {(address.lower(), "replays"): int(count) for address, count in replays}


def pcie_widths(shown: str) -> dict[str, tuple[int, int]]:
    """Lanes now and at most, by bus id. Virtual functions, which report 0 or 255, are left out."""
    widths = {
        path.rpartition("/")[2]: (int(values["current_link_width"]), int(values["max_link_width"]))
        for path, values in files.by_directory(shown).items()
        if values.keys() >= {"current_link_width", "max_link_width"}
    }
    return {address: (now, most) for address, (now, most) in widths.items() if 0 < now <= 32 and 0 < most <= 32}


def rdma_counters(shown: str) -> Counters:
    """By port, such as mlx5_0:1."""
    pattern = r"^/sys/class/infiniband/([^/]+)/(?:ports/(\d+)/)?(?:hw_)?counters/(\w+):(\d+)$"
    rows = re.findall(pattern, shown, re.MULTILINE)
    return {(f"{device}:{port or 1}", name): int(count) for device, port, name, count in rows}


def partition_keys(shown: str) -> dict[str, frozenset[str]]:
    """By port, without the membership bit and the empty slots."""
    keys: dict[str, set[str]] = {}
    for device, port, key in re.findall(r"/([^/]+)/ports/(\d+)/pkeys/\d+:(0x[0-9a-f]+)$", shown, re.MULTILINE):
        if number := int(key, 16) & 0x7FFF:
            keys.setdefault(f"{device}:{port}", set()).add(f"{number:#06x}")
    return {port: frozenset(held) for port, held in keys.items()}


def nvlink_speeds(status: str) -> dict[int, list[float]]:
    """`nvidia-smi nvlink -s`: the GB/s of each GPU's active links."""
    speeds = {
        index: [float(speed) for speed in re.findall(r"Link \d+: ([\d.]+) GB/s", block)]
        for index, block in _gpu_blocks(status).items()
    }
    if status.strip() and not speeds:
        raise ValueError("it lists no GPU")
    return speeds


def nvlink_counters(text: str) -> Counters:
    """`nvidia-smi nvlink -e`: recoveries and uncorrected errors, by GPU index."""
    return {
        (str(index), f"{name} on link {link}"): int(count)
        for index, block in _gpu_blocks(text).items()
        for link, name, count in re.findall(rf"Link (\d+): ({_NVLINK_FAULTS}): (\d+)", block)
    }


def xgmi_links(status: str) -> dict[int, int]:
    """`amd-smi xgmi --link-status`: how many of each GPU's links are up. Newer releases print two tables."""
    rows = re.findall(r"^ *GPU(\d+)\s+[0-9a-f:.]{12,}((?:[ \t]+(?:[UDX]|SELF|N/A))+)[ \t]*$", status, re.MULTILINE)
    if not rows:
        raise ValueError("it lists no link")
    return {int(index): states.split().count("U") for index, states in reversed(rows)}


def xgmi_counters(text: str) -> Counters:
    """`amd-smi metric --ecc-blocks`, by GPU index."""
    found = {
        index: re.search(r"XGMI_WAFL:\n(?: {12}.*\n)*? {12}UNCORRECTABLE_COUNT: (\d+)", block)
        for index, block in re.findall(r"^GPU: (\d+)\n((?: .*\n?)*)", text, re.MULTILINE)
    }
    return {(index, "uncorrected XGMI errors"): int(count[1]) for index, count in found.items() if count}


def port_downs(shown: str) -> dict[str, int]:
    """How often each physical port that is in use has gone down. Starting an Ethernet driver counts as one."""
    directories, downs = files.by_directory(shown), {}
    for path, values in directories.items():
        if (interface := re.fullmatch(r"/sys/class/net/([^/]+)", path)) and "carrier_down_count" in values:
            if int(values["flags"], 16) & 1:  # switched on, even if it has no carrier at this moment
                downs[interface[1]] = max(0, int(values["carrier_down_count"]) - 1)
        elif (port := re.fullmatch(r"/sys/class/infiniband/([^/]+)/ports/\d+", path)) and (
            values["link_layer"] == "InfiniBand"
        ):
            count = directories.get(f"{path}/counters", {}).get("link_downed", "")
            active = values["state"].endswith(": ACTIVE")
            if active and not count.isdigit():
                raise ValueError(f"{port[1]} has no link_downed counter")
            if active or (count.isdigit() and int(count)):  # a port that flaps may be down at this moment
                downs[port[1]] = max(int(count), downs.get(port[1], 0))
    return downs


def _gpu_blocks(text: str) -> dict[int, str]:
    _, *pieces = re.split(r"^GPU (\d+):", text, flags=re.MULTILINE)
    return dict(zip(map(int, pieces[::2]), pieces[1::2], strict=True))
