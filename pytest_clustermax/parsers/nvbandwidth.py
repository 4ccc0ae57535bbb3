"""nvbandwidth's text report."""

import re
from dataclasses import dataclass

from pytest_clustermax.parsers.workloads import GpuRun

_TEST = re.compile(r"^Running (\w+)\.\n.*\n[ \d]+\n((?: *\d+(?: +(?:\d+\.\d+|N/A))+ *\n)+)\s*SUM \1 ", re.MULTILINE)
_HOST_COPIES = {"to_device_gb_s": "host_to_device_memcpy_ce", "to_host_gb_s": "device_to_host_memcpy_ce"}


@dataclass(frozen=True)
class Report:
    version: str
    gpus: list[str]
    """Their names."""
    tests: dict[str, list[list[str]]]
    """The rows of each test that came to its sum, with a cell for each GPU. One that was waived is absent."""


def report(text: str) -> Report:
    version = re.search(r"nvbandwidth Version: (\S+)", text)
    if not version:
        raise ValueError("it is not nvbandwidth's report")
    tests = {name: [row.split()[1:] for row in rows.splitlines()] for name, rows in _TEST.findall(text)}
    return Report(version[1], re.findall(r"^Device \d+: (.+?)(?: \([\da-f:]+\))?$", text, re.MULTILINE), tests)


def host_copies(text: str, *, near_memory: bool) -> list[GpuRun]:
    """In the form that our own program gives them."""
    found = report(text)
    runs = [
        GpuRun(index=index, name=name, software=f"nvbandwidth {found.version}", near_memory=near_memory)
        for index, name in enumerate(found.gpus)
    ]
    for figure, test in _HOST_COPIES.items():
        if [len(row) for row in found.tests.get(test, [])] != [len(runs)]:
            raise ValueError(f"{test} does not give one figure for each GPU")
        for run, cell in zip(runs, found.tests[test][0], strict=True):
            run.figures[figure] = float(cell)
    return runs
