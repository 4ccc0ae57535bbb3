"""The jobs that need one node each: our own GPU workloads, the vendor's diagnostic, prime-rl and a model server."""

from dataclasses import replace
from typing import Literal

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.jobs.job import Job
from pytest_clustermax.parsers.workloads import HARDWARE_FAULT
from pytest_clustermax.platforms.node import Node
from pytest_clustermax.probes.node_jobs import Tasks, run_on_each
from pytest_clustermax.probes.torch_job import gpu_count, has_amd_gpus, torch_job
from pytest_clustermax.verdicts import NotRun

Workload = Literal["gemm", "host_copy", "burn", "corruption"]

CORRUPTION_SECONDS = 10
RL_STEPS = 20
_ALLOWANCE = 180  # seconds beyond a workload's set duration, enough for a GPU at a fifth of its speed
_DIAGNOSTIC_LIMIT = 2 * 3600
_RL_LIMIT = 1800


@observed
def on_every_gpu(cluster: Cluster, workload: Workload) -> Tasks:
    durations = {"burn": cluster.config.benchmarks.burn_duration, "corruption": CORRUPTION_SECONDS}
    seconds = durations.get(workload, 0)

    def build(nodes: list[Node]) -> Job:
        job = torch_job(
            cluster,
            workload.replace("_", "-"),
            f"{workload}.py",
            [node.name for node in nodes],
            seconds=seconds + _ALLOWANCE,
            arguments=[gpu_count(nodes[0]), *([seconds] if seconds else [])],
            modules=["each_gpu.py", "gpu_state.py"],
        )
        if workload != "host_copy" or has_amd_gpus(nodes[0]):
            return job
        values = {"setup": cluster.config.benchmarks.setup, "faults": HARDWARE_FAULT.pattern}
        return replace(job, script=jobspecs.render("workloads/nvbandwidth.sh.j2", **values) + job.script)

    return run_on_each(cluster, build)


@observed
def vendor_diagnostics(cluster: Cluster) -> Tasks:
    def build(nodes: list[Node]) -> Job:
        amd, images = has_amd_gpus(nodes[0]), cluster.config.images
        return Job(
            "diagnostics",
            jobspecs.render("diagnostics.sh.j2", amd=amd),
            nodes=[node.name for node in nodes],
            gpus=gpu_count(nodes[0]),
            time_limit=_DIAGNOSTIC_LIMIT,
            whole_nodes=True,
            image=images.pytorch_rocm if amd else images.dcgm,
        )

    return run_on_each(cluster, build)


@observed
def reinforcement_learning(cluster: Cluster) -> Tasks:
    settings = cluster.config.benchmarks.rl
    if not settings.prime_rl:
        raise NotRun("set `benchmarks.rl.prime_rl` to where prime-rl is installed (/app, in `images.prime_rl`)")

    def build(nodes: list[Node]) -> Job:
        return Job(
            "rl",
            jobspecs.render(
                "workloads/rl.sh.j2", checkout=settings.prime_rl, settings=settings, gpus=gpu_count(nodes[0])
            ),
            nodes=[node.name for node in nodes],
            gpus=gpu_count(nodes[0]),
            time_limit=_RL_LIMIT * (2 if settings.trainer_benchmark else 1),
            whole_nodes=True,
            files={"rl.toml": jobspecs.render("workloads/rl.toml.j2", steps=RL_STEPS, model=settings.model)},
            env=cluster.config.benchmarks.env,
            image=cluster.config.images.prime_rl,
        )

    return run_on_each(cluster, build, least_gpus=2)


@observed
def model_loading(cluster: Cluster) -> Tasks:
    settings = cluster.config.benchmarks.model_load
    if not settings.path:
        raise NotRun("set `benchmarks.model_load.path` to a model that is already on the cluster")

    def build(nodes: list[Node]) -> Job:
        job = torch_job(
            cluster,
            "model-load",
            "model_load.py",
            [node.name for node in nodes],
            seconds=2 * settings.time_limit,
            arguments=[gpu_count(nodes[0]), settings.path, settings.server, settings.time_limit],
        )
        return replace(
            job, image=cluster.config.images.vllm, claims={"/models": settings.claim} if settings.claim else {}
        )

    return run_on_each(cluster, build)
