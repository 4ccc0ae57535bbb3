"""Trains a dense model with TorchTitan or Megatron-LM."""

import shlex
from dataclasses import replace

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.jobs.job import Job, JobResult
from pytest_clustermax.probes import imex
from pytest_clustermax.probes.distributed import NCCL_LOG
from pytest_clustermax.probes.torch_job import torch_job

PACKAGES = {
    "torchtitan": ("torchtitan==0.2.2", "datasets<4.8"),
    "megatron": ("einops", "packaging", "pybind11", "pydantic", "pyyaml", "regex", "six"),
}
_NO_PACKAGES = "pip could not fetch the trainer's packages; install them, or set PIP_INDEX_URL in `benchmarks.env`"
_START_UP = 600  # seconds, to fetch packages and compile
_SLOWEST_STEP = 20


@observed
def training_run(cluster: Cluster, nodes: tuple[str, ...]) -> JobResult:
    return imex.run_on_best_links(cluster, training_job(cluster, nodes))


def training_job(cluster: Cluster, nodes: tuple[str, ...]) -> Job:
    settings = cluster.config.benchmarks.training
    before = [
        f'"$python" provide_packages.py {shlex.join(PACKAGES[settings.trainer])} || stop {shlex.quote(_NO_PACKAGES)}',
        'export PYTHONPATH="$PWD/packages${PYTHONPATH:+:$PYTHONPATH}"',
    ]
    if settings.trainer == "megatron":
        before.append(jobspecs.render("workloads/provide_megatron.sh.j2", source=settings.megatron_source))
    job = torch_job(
        cluster,
        "training",
        f"train_{settings.trainer}.py",
        nodes,
        seconds=_START_UP + settings.steps * _SLOWEST_STEP,
        arguments=[settings.steps],
        modules=["llama_recipe.py", "provide_packages.py"],
        torchrun=True,
        before="\n".join(before),
    )
    if len(nodes) == 1:
        return job
    launcher = cluster.config.multinode.launcher  # an MPIJob's image has no PyTorch
    return replace(job, env={**job.env, **NCCL_LOG}, rdma=True, kind="Job" if launcher == "MPIJob" else launcher)
