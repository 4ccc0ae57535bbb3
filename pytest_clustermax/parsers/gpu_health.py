"""A GPU's memory, temperature and fabric state, in the same terms for both vendors. None means not reported."""

import re
from dataclasses import dataclass

from pytest_clustermax.parsers.gpus import Gpu, number

_UNCORRECTED = re.compile(r"ecc_errors/volatile/(\w*uncorrectable\w*|double_bit/total)")
_MEMORY_FLAGS = {
    "remapped_rows/remapped_row_pending": "a row remap is pending",
    "remapped_rows/remapped_row_failure": "a row remap failed",
    "retired_pages/pending_retirement": "a page retirement is pending",
    "ecc_errors/aggregate/sram_threshold_exceeded": "SRAM errors exceed the replacement threshold",
    "ecc_errors/channel_repair_pending": "a channel repair is pending",
    "ecc_errors/tpc_repair_pending": "a TPC repair is pending",
    "ecc_errors/unrepairable_memory": "memory is unrepairable",
}
_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
_FABRIC_FAULTS = {
    "summary": ("Unhealthy", "Limited Capacity"),
    "bandwidth": ("Degraded",),
    "route_recovery_in_progress": ("True",),
    "route_unhealthy": ("True",),
    "access_timeout_recovery": ("True",),
}


@dataclass(frozen=True)
class Memory:
    ecc_on: bool | None
    uncorrected: float | None
    """Since the last reset."""
    repairs: tuple[str, ...] | None
    """Those pending or failed."""


@dataclass(frozen=True)
class Thermals:
    celsius: float | None
    margin: float | None
    """Degrees left below the nearest operating limit, of the chip or its memory."""
    slowdowns: tuple[str, ...] | None
    idle: bool | None


@dataclass(frozen=True)
class Fabric:
    cluster: str | None
    """None outside a multi-node NVLink domain."""
    clique: str | None
    faults: tuple[str, ...]


def nvidia_memory(gpu: Gpu) -> Memory:
    details, mode = gpu.details, gpu.details.get("ecc_mode/current_ecc")
    counts = [number(details[path]) for path in filter(_UNCORRECTED.fullmatch, details)]
    flags = {text: details[path] for path, text in _MEMORY_FLAGS.items() if path in details}
    errors = sum(count or 0 for count in counts)
    dram_counted = any(f"ecc_errors/volatile/{name}" in details for name in ("dram_uncorrectable", "double_bit/total"))
    return Memory(
        None if mode is None else mode == "Enabled",
        errors if errors or (dram_counted and None not in counts) else None,
        tuple(text for text, value in flags.items() if value == "Yes") if flags else None,
    )


def amd_memory(metrics: dict[str, str], bad_pages: dict[str, str]) -> Memory:
    """amd-smi counts errors only where ECC is on. Retired pages are repaired ones."""
    uncorrected = number(metrics.get("ECC/TOTAL_UNCORRECTABLE_COUNT"))
    states = {"PENDING": "a bad page awaits retirement", "UN_RES": "a bad page cannot be retired"}
    listed = {state: bad_pages.get(state, "N/A") for state in states}
    repairs = tuple(states[state] for state, pages in listed.items() if not pages.startswith("No bad pages"))
    return Memory(None if uncorrected is None else True, uncorrected, None if "N/A" in listed.values() else repairs)


def nvidia_thermals(gpu: Gpu) -> Thermals:
    def degrees(name: str) -> float | None:
        return number(gpu.details.get(f"temperature/{name}"))

    reasons = {path.rpartition("_reason_")[2]: state for path, state in gpu.details.items() if "_reason_" in path}
    reasons = {reason: state for reason, state in reasons.items() if reason in _SLOWDOWNS}
    load = number(gpu.details.get("utilization/gpu_util"))
    return Thermals(
        degrees("gpu_temp"),
        _least_margin(
            (0, degrees("gpu_temp_tlimit")),  # Hopper and later report the margin itself
            (degrees("gpu_temp"), degrees("gpu_temp_max_gpu_threshold")),
            (degrees("memory_temp"), degrees("gpu_temp_max_mem_threshold")),
        ),
        tuple(reason for reason, state in reasons.items() if state == "Active") if reasons else None,
        None if load is None else load == 0 and not gpu.has_processes,
    )


def amd_thermals(gpu: Gpu, metrics: dict[str, str]) -> Thermals:
    """AMD's limits are the temperatures at which slowdown starts, so the margin covers both."""
    hotspot, load = number(metrics.get("TEMPERATURE/HOTSPOT")), number(metrics.get("USAGE/GFX_ACTIVITY"))
    margin = _least_margin(
        (hotspot, number(gpu.details.get("LIMIT/SLOWDOWN_HOTSPOT_TEMPERATURE"))),
        (number(metrics.get("TEMPERATURE/MEM")), number(gpu.details.get("LIMIT/SLOWDOWN_VRAM_TEMPERATURE"))),
    )
    return Thermals(hotspot, margin, (), None if load is None else load == 0)


def _least_margin(*pairs: tuple[float | None, float | None]) -> float | None:
    return min((limit - now for now, limit in pairs if now is not None and limit is not None), default=None)


def fabric(gpu: Gpu) -> Fabric:
    cluster = gpu.details.get("fabric/clusterUuid", "")
    faults = [
        f"{name.replace('_', ' ')} is {value}"
        for name, bad in _FABRIC_FAULTS.items()
        if (value := gpu.details.get(f"fabric/health/{name}")) in bad
    ]
    if (gpu.fabric_state, gpu.fabric_status) != ("Completed", "Success"):
        faults.append(f"state is {gpu.fabric_state} ({gpu.fabric_status or 'no status'})")
    return Fabric(cluster if cluster.strip("0-") else None, gpu.details.get("fabric/cliqueId"), tuple(faults))


def amd_values(text: str) -> dict[int, dict[str, str]]:
    """`amd-smi metric` or `bad-pages`: each GPU's values, as "SECTION" and "SECTION/NAME"."""
    values: dict[int, dict[str, str]] = {}
    for index, block in re.findall(r"^GPU: (\d+)\n((?: .*\n?)*)", text, re.MULTILINE):
        found, section = values.setdefault(int(index), {}), ""
        for nested, name, value in re.findall(r"^ {4}( {4})?(\w+): *(.*)$", block, re.MULTILINE):
            section = section if nested else name
            found[f"{section}/{name}" if nested else name] = value.strip()
    if not values:
        raise ValueError("it lists no GPU")
    return values
