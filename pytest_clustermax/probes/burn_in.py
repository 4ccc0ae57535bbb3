"""Loads GPUs and fabric together, between two readings of the kernel log and the port counters."""

from dataclasses import dataclass

from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.facts.kernel_log import KERNEL_LOG
from pytest_clustermax.facts.port_counters import PORT_COUNTERS
from pytest_clustermax.jobs.job import JobResult
from pytest_clustermax.probes import imex
from pytest_clustermax.probes.distributed import NCCL_LOG, distributed_job
from pytest_clustermax.probes.readings import Reading, read_now

_WATCHED = (KERNEL_LOG, PORT_COUNTERS)
_OVERRUN = 300  # seconds for calibration and the last window


@dataclass(frozen=True)
class BurnIn:
    before: Reading
    result: JobResult
    after: Reading


@observed
def burn_in_job(cluster: Cluster, nodes: tuple[str, ...]) -> BurnIn:
    seconds = cluster.config.multinode.burn_in or 0
    job = distributed_job(cluster, "burn-in", "burn_in.py", nodes, seconds * 1.05 + _OVERRUN, [seconds], NCCL_LOG)
    before = read_now(cluster, nodes, _WATCHED)
    return BurnIn(before, imex.run_on_best_links(cluster, job), read_now(cluster, nodes, _WATCHED))
