"""Runs collectives through nccl-tests or rccl-tests where they can be used, and else through PyTorch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.jobs.job import TIMED_OUT, Job, JobResult
from pytest_clustermax.jobs.sbatch import NoSharedFolder
from pytest_clustermax.parsers import collectives as parse
from pytest_clustermax.parsers.workloads import hardware_fault
from pytest_clustermax.probes import imex
from pytest_clustermax.probes.distributed import NCCL_LOG, distributed_job, exports, whole_log
from pytest_clustermax.reference.collectives import network_kind

_SECONDS = 300  # for each collective; enough to finish at a few GB/s
_NO_SHORT_CUTS = {"NCCL_ALGO": "Ring", "NCCL_MNNVL_ENABLE": "0"}
_ONLY_NICS = {
    "NCCL_P2P_DISABLE": "1",
    "NCCL_SHM_DISABLE": "1",
    "NCCL_NVLS_ENABLE": "0",
    "FI_EFA_ENABLE_SHM_TRANSFER": "0",  # libfabric has a short cut of its own, which NCCL logs as a network channel
}
_TUNING = {"NCCL_DEBUG_SUBSYS": "INIT,NET,TUNING", "NCCL_MNNVL_ENABLE": "0"}
_LIST_CHANNELS = 'echo "@@ imex channels"; ls /dev/nvidia-caps-imex-channels 2>/dev/null; echo "@@ run"\n'


@dataclass(frozen=True, eq=False)
class Mode:
    name: str
    collectives: tuple[str, ...] = ("all_reduce",)
    env: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name


LOCAL = Mode("nccl-local")
# Tree and NVLS reduce inside each node first, and so can hide slow NICs. In a rack, NVLink would replace them.
FABRIC = Mode("nccl-fabric", ("all_reduce", "all_gather", "alltoall"), _NO_SHORT_CUTS)
LOOPBACK = Mode("nccl-loopback", env=_NO_SHORT_CUTS | _ONLY_NICS)
SHARP_ON = Mode("sharp-on", env=_TUNING | {"NCCL_COLLNET_ENABLE": "1"})
SHARP_OFF = Mode("sharp-off", env=_TUNING | {"NCCL_COLLNET_ENABLE": "0"})
NVLINK = Mode("nccl-nvlink", env={"NCCL_MNNVL_ENABLE": "1", "NCCL_CUMEM_ENABLE": "1"})


@observed
def collective_jobs(cluster: Cluster, mode: Mode, nodes: tuple[str, ...]) -> list[JobResult]:
    """One job, or under MPI one for each of the mode's collectives, in order."""
    settings = cluster.config.multinode
    arguments, seconds = [settings.message_size, *mode.collectives], _SECONDS * len(mode.collectives)
    job = distributed_job(cluster, mode.name, "collectives.py", nodes, seconds, arguments, NCCL_LOG | dict(mode.env))
    if mode is NVLINK:
        return [imex.run_with_channel(cluster, replace(job, script=_LIST_CHANNELS + job.script, kind="Job"))]
    if len(nodes) == 1:
        preferred = _nccl_tests(cluster, job, mode, mode.collectives[0], mpi=False)
        return [cluster.jobs.run(replace(job, script=preferred + job.script, rdma=mode is LOOPBACK))]
    platform = cluster.platform.name
    if (platform == "slurm" and settings.nccl_tests) or (platform == "kubernetes" and settings.launcher == "MPIJob"):
        job = replace(job, image=cluster.config.images.nccl_tests)
        return [_under_mpi(cluster, job, mode, collective) for collective in mode.collectives]
    if platform == "slurm" and (results := _with_tests_found(cluster, job, mode)):
        return results
    return [cluster.jobs.run(job)]


def _nccl_tests(cluster: Cluster, job: Job, mode: Mode, collective: str, *, mpi: bool) -> str:
    settings = cluster.config.multinode
    return jobspecs.render(
        "fabric/nccl-tests.sh.j2",
        setup=f"{cluster.config.benchmarks.setup}\n{exports(NCCL_LOG | dict(mode.env))}",
        directory=settings.nccl_tests,
        size=settings.message_size,
        collective=collective,
        gpus=job.gpus,
        mpi=mpi,
        unasked=cluster.platform.name == "slurm" and not settings.nccl_tests,
    )


def _under_mpi(cluster: Cluster, job: Job, mode: Mode, collective: str) -> JobResult:
    script, mpi = _nccl_tests(cluster, job, mode, collective, mpi=True), cluster.config.multinode.mpi
    seconds = _SECONDS + cluster.config.timeouts.probe
    return cluster.jobs.run(
        replace(job, script=script, files={}, time_limit=seconds, kind="MPIJob", step_options=[f"--mpi={mpi}"])
    )


def _with_tests_found(cluster: Cluster, job: Job, mode: Mode) -> list[JobResult] | None:
    """None unless an MPI build is where PyTorch would run, and its first collective says something of the fabric.

    A fault that it shows is never set aside for a second try with PyTorch.
    """
    mpi, listing = cluster.config.multinode.mpi, cluster.slurm.slurm.query("srun --mpi=list")
    if mpi == "none" or mpi not in re.split(r"[\s,]+", listing.stdout + listing.stderr):
        return None
    try:
        first = _under_mpi(cluster, job, mode, mode.collectives[0])
    except NoSharedFolder:  # also how it ends when srun cannot set up MPI
        return None
    log = whole_log(first)
    run, paths = parse.nccl_tests(log)[0], parse.paths(log)
    joined = sorted(rank for rank, _ in run.ranks) == list(range(job.size * job.gpus))
    on_tcp = "tcp" in map(network_kind, paths.networks)
    shows_fault = run.wrong or paths.network_error or on_tcp or hardware_fault(log)
    hung = any(task.status == TIMED_OUT for task in first.tasks)
    if shows_fault or (joined and hung):
        return [first]
    if joined and run.finished:
        return [first, *(_under_mpi(cluster, job, mode, collective) for collective in mode.collectives[1:])]
    return None
