"""Runs fio on a storage tier, in a directory or claim of its own."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.config.order import StorageTier
from pytest_clustermax.jobs.job import Job, JobResult, Task
from pytest_clustermax.parsers import fio
from pytest_clustermax.parsers.sections import sections
from pytest_clustermax.probes.storage_tiers import tiers
from pytest_clustermax.verdicts import Unobservable

_HEADROOM = 1.25  # the test never fills more than four fifths of the free space
_SLOWEST_FILL = 50e6  # bytes per second that the time limit allows for


@dataclass(frozen=True)
class Pattern:
    name: str
    mode: str
    block: Literal["1M", "4k"]

    @property
    def direction(self) -> str:
        return "read" if "read" in self.mode else "write"


PATTERNS = (
    Pattern("sequential_read", "read", "1M"),
    Pattern("random_read", "randread", "1M"),
    Pattern("random_read_4k", "randread", "4k"),
    Pattern("sequential_write", "write", "1M"),
    Pattern("random_write", "randwrite", "1M"),
    Pattern("random_write_4k", "randwrite", "4k"),
)


@dataclass(frozen=True)
class Client:
    node: str
    filesystem: str
    mount_point: str
    transfers: dict[Pattern, fio.Transfer]
    drifts: dict[Pattern, float]


@dataclass(frozen=True)
class FioRun:
    clients: list[Client]
    unshared: bool = False
    """The clients did not see each other's files."""


def measure(cluster: Cluster, tier: StorageTier, nodes: list[str]) -> FioRun:
    """All the nodes at once. Raises Unobservable unless every client's run is whole and valid."""
    result = fio_job(cluster, tier.name, tuple(nodes))
    logs = [sections(task.log) for task in result.tasks]
    if all("unshared" in log for log in logs):
        return FioRun([], unshared=True)
    stopped = sorted(result.tasks, key=lambda task: task.ok or "unshared" in sections(task.log))[0]
    if not stopped.ok:
        reason = sections(stopped.log).get("stopped") or f"fio {stopped.problem}"
        raise Unobservable(f"{stopped.node}: {reason}" if len(nodes) > 1 else reason)
    try:
        return FioRun([_client(task, log) for task, log in zip(result.tasks, logs, strict=True)])
    except (ValueError, LookupError) as error:
        raise Unobservable(f"fio's output could not be read: {error}") from None


def _client(task: Task, log: dict[str, str]) -> Client:
    transfers, drifts = {}, {}
    if "end" not in log:
        raise ValueError("it is cut short")
    for pattern in PATTERNS:
        (job,) = fio.jobs(log[pattern.name])
        transfer = transfers[pattern] = job.read if pattern.direction == "read" else job.write
        if job.error or not transfer.seconds:
            raise ValueError(f"{pattern.name} ended with error {job.error}")
        if pattern.block == "1M":
            drifts[pattern] = fio.drift(log[f"{pattern.name} log"], transfer.seconds)
    source, kind, *_, mount_point = log["filesystem"].split(maxsplit=6)
    return Client(task.node, f"{kind} from {source}", mount_point, transfers, drifts)


@observed
def fio_job(cluster: Cluster, tier_name: str, nodes: tuple[str, ...]) -> JobResult:
    tier = next(tier for tier in tiers(cluster) if tier.name == tier_name)
    settings, timeouts = cluster.config.benchmarks.fio, cluster.config.timeouts
    written = settings.file_size * settings.streams * len(nodes)
    limit = math.ceil(timeouts.probe + written / _SLOWEST_FILL + 2 * len(PATTERNS) * settings.runtime)
    values = {"settings": settings, "patterns": PATTERNS, "limit": limit, "patience": math.ceil(timeouts.probe)}
    job = Job(
        "fio",
        jobspecs.render("fio/run.sh.j2", needed=int(written * _HEADROOM), **values),
        nodes=nodes,
        time_limit=limit,
        whole_nodes=True,
        files={"job.fio": jobspecs.render("fio/job.fio.j2", **values), "provide.sh": jobspecs.read("provide.sh")},
        scratch=tier.path,
        image=cluster.config.images.fio,
    )
    with ExitStack() as stack:
        if cluster.platform.name == "kubernetes":
            size = max(tier.capacity or 0, int(written * _HEADROOM * 1.15))  # a file system keeps some for itself
            claim = stack.enter_context(
                cluster.kubernetes.workspace.claim(tier.storage_class, shared=tier.shared, size=size)
            )
            job = replace(job, claims={"/volume": claim}, scratch="/volume")
        return cluster.jobs.run(job)
