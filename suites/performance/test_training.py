"""A real training job."""

import math
import re
from statistics import median

from pytest_clustermax.api import Cluster, Findings, Footprint, NotRun, Thresholds, Unobservable, criterion
from pytest_clustermax.facts.gpu import GPUS
from pytest_clustermax.grading.collective_runs import rdma_transport
from pytest_clustermax.grading.group_search import judge_in_groups
from pytest_clustermax.jobs.job import Task
from pytest_clustermax.parsers import collectives, training, workloads
from pytest_clustermax.parsers.training import Step
from pytest_clustermax.parsers.workloads import Recipe
from pytest_clustermax.platforms.base import SAMPLE
from pytest_clustermax.probes import imex
from pytest_clustermax.probes.node_jobs import gpu_nodes, require_finished
from pytest_clustermax.probes.torch_job import gpu_count, require_started
from pytest_clustermax.probes.training import training_run
from pytest_clustermax.reference import gpu_performance
from pytest_clustermax.reference.collectives import network_kind
from pytest_clustermax.suites.performance.gpu_results import no_reference, whole_gpu_model

WARM_UP = 10


@criterion(
    "performance.training-mfu",
    category="reliability",
    severity="critical",
    kind="benchmark",
    also=["kubernetes", "slurm", "standalone"],
    facts=GPUS,
    thresholds={"mfu": 0.3, "one_node_mfu": None, "peak_tflops": None, "below_peers": 0.1},
    footprint=Footprint(
        "a training job on all GPUs of the sampled nodes, which fetches its trainer with pip; in an NVLink rack on "
        "Kubernetes, also a ComputeDomain",
        rights=(imex.RIGHT,),
        images=("pytorch",),
        gpu_minutes=3,
    ),
    fix="Find the slow GPU or link with the GEMM and collective benchmarks, and have the provider repair it.",
)
def test_training_mfu(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """A real training job reaches its MFU.

    TorchTitan or Megatron-LM trains Llama 3 8B, with as many layers as fit, on groups of up to four nodes. The loss is
    finite and falls, no traffic between nodes falls back to TCP, and median model FLOPs utilisation after ten steps,
    recomputed against the GPU's dense BF16 peak, is at least 30%. A job on one node must also reach the reference for
    its GPUs and model size. The nodes of a group that fails, or is 10% below the others, train again in pairs to
    find the one at fault.
    """

    def judge(nodes: tuple[str, ...], findings: Findings) -> float:
        tasks = list(training_run(cluster, nodes).tasks)
        paths = collectives.paths("\n".join(task.log for task in tasks))
        if len(nodes) > 1:  # before the ending, since a run over TCP may well reach its time limit
            assert "tcp" not in map(network_kind, paths.networks), "NCCL fell back to TCP"
            lost_a_peer = any(task.note or "out of memory" in task.log for task in tasks)
            assert lost_a_peer or not paths.network_error, f"NCCL reports a network error: {paths.network_error}"
        try:
            steps, recipe = finished_steps(cluster, tasks), proven_recipe(cluster, tasks)
        except ValueError as error:
            raise Unobservable(f"the trainer's output could not be read: {error}") from None
        mfu = judge_progress(cluster, tasks, recipe, steps, findings, thresholds)
        if len(nodes) > 1:
            findings.note(f"over {'NVLink' if over_nvlink(paths) else rdma_transport(paths)}")
        return mfu

    groups, unusable = gpu_nodes(cluster)
    for task in unusable.values():
        with findings.on(task.node):
            require_started(task)
    for names in ([node.name for node in group] for group in groups):
        if len(names) > 1:
            judge_in_groups(names, SAMPLE, thresholds["below_peers"], judge, findings)
        else:
            with findings.on(*names):
                judge(tuple(names), findings)


def over_nvlink(paths: collectives.Paths) -> bool:
    return not paths.networks and "MNNVL" in paths.inside


def finished_steps(cluster: Cluster, tasks: list[Task]) -> list[Step]:
    settings, log = cluster.config.benchmarks.training, "\n".join(task.log for task in tasks)
    steps = training.torchtitan(log) if settings.trainer == "torchtitan" else training.megatron(log)
    broken = [step.number for step in steps if not math.isfinite(step.loss)]
    assert not broken, f"the loss is not finite at step {min(broken)}"
    assert not re.search("found (NaN|Inf) in local", log), "the loss or its gradient is not finite"
    for task in tasks:
        fault = workloads.hardware_fault(task.log)
        assert task.ok or not fault, f"{task.node}: {fault}"
        require_started(task)
    # The task that names a cause comes before those that merely lost their peer.
    for task in sorted(tasks, key=lambda task: ("out of memory" not in task.log, not task.note, task.status is None)):
        require_finished(task, f"the trainer on {task.node}" if len(tasks) > 1 else "the trainer")
    if len(seen := {step.number for step in steps}) < settings.steps:
        raise ValueError(f"it holds {len(seen)} of {settings.steps} steps")
    return sorted(steps, key=lambda step: step.number)


def proven_recipe(cluster: Cluster, tasks: list[Task]) -> Recipe:
    """Raises Unobservable unless these were one job, with a rank on every GPU."""
    recipes = [recipe for task in tasks for recipe in workloads.records(task.log, "recipe", Recipe)]
    world = sum(gpu_count(node) for node in cluster.nodes if node.name in {task.node for task in tasks})
    if sorted((recipe.rank, recipe.world) for recipe in recipes) != [(rank, world) for rank in range(world)]:
        raise Unobservable(f"the log does not show one job of {world} ranks, so the run was not valid")
    if len({(recipe.gpu, recipe.layers, recipe.batch) for recipe in recipes}) > 1:
        raise Unobservable("the ranks' GPUs differ, so they have no one peak")
    return recipes[0]


def judge_progress(
    cluster: Cluster, tasks: list[Task], recipe: Recipe, steps: list[Step], findings: Findings, thresholds: Thresholds
) -> float:
    trainer = cluster.config.benchmarks.training.trainer
    steady = [step for step in steps if step.number > WARM_UP]
    first, last = steps[0].loss, median(step.loss for step in steady[len(steady) // 2 :])
    findings.require(last < first, f"the loss did not fall: it went from {first:.3g} to {last:.3g}")

    at = {"nodes": len(tasks), "gpus": recipe.world, "layers": recipe.layers}
    rate = median(tokens_per_second(step, recipe) for step in steady)
    tflops = rate * recipe.flop_per_token / 1e12
    findings.measure("tokens_per_gpu", rate, "tokens/s", at=at)
    findings.measure("tflops_per_gpu", tflops, "TFLOP/s", at=at)
    if recipe.lacks:
        raise Unobservable(f"without {recipe.lacks} the trainer is slow on any GPU; install it, or use TorchTitan")

    model = whole_gpu_model(next(node for node in cluster.nodes if node.name == tasks[0].node), {recipe.gpu})
    peak = thresholds["peak_tflops"] or gpu_performance.bound(model, "peak_tflops")
    if not peak:
        raise no_reference(model, recipe.gpu, ["peak_tflops"])
    if tflops > peak:
        raise Unobservable(f"{tflops:.4g} TFLOP/s is above the GPU's dense peak, so the run was not valid")
    for step in steps:
        share = tokens_per_second(step, recipe) * recipe.flop_per_token / 1e12 / peak
        findings.measure("step_mfu", 100 * share, "%", at={"step": step.number})
    own = 0.0 if len(tasks) > 1 else thresholds["one_node_mfu"]
    if own is None:
        own = gpu_performance.bound(model, f"mfu {trainer} {recipe.world} GPUs {recipe.layers} layers")
    findings.measure("mfu", 100 * tflops / peak, "%", at_least=100 * max(thresholds["mfu"], own or 0), at=at)
    if own is None:
        raise NotRun("measured, but one node needs its own reference and these GPUs have none; set `one_node_mfu`")
    findings.note(
        f"{trainer} held {tflops / peak:.1%} MFU with {recipe.layers} layers on {recipe.world} x {recipe.gpu}"
    )
    return float(tflops / peak)


def tokens_per_second(step: Step, recipe: Recipe) -> float:
    """For each GPU."""
    if step.seconds and step.sequences:
        return step.sequences * recipe.sequence / step.seconds / recipe.world
    return step.tokens_per_second or 0
