"""What every criterion asks of a collective before it looks at the speed."""

from dataclasses import dataclass, replace

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.grading.findings import Findings
from pytest_clustermax.jobs.job import JobResult
from pytest_clustermax.parsers import collectives as parse
from pytest_clustermax.parsers.collectives import CollectiveRun, Paths
from pytest_clustermax.parsers.rank_records import records
from pytest_clustermax.parsers.workloads import hardware_fault
from pytest_clustermax.probes.collectives import Mode, collective_jobs
from pytest_clustermax.probes.distributed import NOT_ON_GPUS, require_ended, require_ranks, whole_log
from pytest_clustermax.reference.collectives import network_kind
from pytest_clustermax.verdicts import Unobservable


@dataclass(frozen=True)
class ValidRun:
    runs: dict[str, CollectiveRun]
    paths: Paths

    def bus_gb_s(self, collective: str = "all_reduce") -> float:
        """At the largest size. The tools' own average mixes in the small ones."""
        return max(self.runs[collective].rows, key=lambda row: row.size).bus_gb_s

    def measure(self, findings: Findings, collective: str, at_least: float | None, label: str = "") -> None:
        """Record every size, and hold the largest to the bound."""
        rows = sorted(self.runs[collective].rows, key=lambda row: row.size)
        for row in rows:
            bound = at_least if row is rows[-1] else None
            findings.measure(
                f"{collective}{label}_busbw", row.bus_gb_s, "GB/s", at_least=bound, at={"size_bytes": row.size}
            )


def valid_run(cluster: Cluster, mode: Mode, nodes: tuple[str, ...]) -> ValidRun:
    """Fails on wrong values, TCP, and network or GPU errors. Raises Unobservable unless it was the run asked for."""
    results = collective_jobs(cluster, mode, nodes)
    paths = parse.paths("\n".join(map(whole_log, results)))
    runs = [run for result, name in zip(results, mode.collectives, strict=False) for run in _runs(result, name)]
    for run in runs:
        assert not run.wrong, f"{run.collective} returned wrong values"
    assert not paths.network_error, f"NCCL reports a network error: {paths.network_error}"
    # Checked before the ending, since a run over TCP may well reach its time limit.
    on_tcp = sorted(name for name in paths.networks if network_kind(name) == "tcp")
    assert not on_tcp, f"NCCL fell back to TCP ({', '.join(on_tcp)})"
    for task in (task for result in results for task in result.tasks if not task.ok):
        assert not (fault := hardware_fault(task.log)), f"{task.node}: {fault}"
    for result in results:
        require_ended(result)
    for name in mode.collectives:
        found = [run for run in runs if run.collective == name]
        require_ranks(cluster, nodes, [rank for run in found for rank in run.ranks])
        _require_complete(name, found, cluster.config.multinode.message_size)
    return ValidRun({run.collective: run for run in runs}, paths)


def rdma_transport(paths: Paths) -> str:
    """The name of the RDMA network that carried every channel between NICs."""
    if not paths.networks:
        raise Unobservable("NCCL's log shows no channel through a NIC")
    if strange := sorted(name for name in paths.networks if network_kind(name) != "rdma"):
        raise Unobservable(f"NCCL used the network {strange[0]}, which is not known to be RDMA")
    return ", ".join(sorted(paths.networks))


def _runs(result: JobResult, collective: str) -> list[CollectiveRun]:
    log = whole_log(result)
    try:
        if records(log, "rank"):
            return parse.own_program(log)
        return [replace(run, collective=run.collective or collective) for run in parse.nccl_tests(log)]
    except (ValueError, LookupError) as error:
        raise Unobservable(f"the output of {result.name} could not be read: {error}") from None


def _require_complete(name: str, runs: list[CollectiveRun], size: int) -> None:
    if len(runs) != 1 or not runs[0].finished or not runs[0].rows:
        raise Unobservable(f"the output of {name} is cut short")
    largest = max(runs[0].rows, key=lambda row: row.size)
    if not runs[0].on_gpus:
        raise Unobservable(f"{name} was correct on {len(runs[0].ranks)} ranks, but {NOT_ON_GPUS}")
    if not largest.checked:
        raise Unobservable(f"the values of {name} were not checked")
    if largest.size < 0.9 * size:
        raise Unobservable(f"{name} had room for only {largest.size >> 20} MiB; lower `multinode.message_size`")
