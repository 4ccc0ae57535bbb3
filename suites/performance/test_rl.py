"""A real reinforcement-learning loop."""

from pytest_clustermax.api import Cluster, Findings, Footprint, NotRun, Thresholds, Unobservable, criterion
from pytest_clustermax.facts.gpu import GPUS
from pytest_clustermax.jobs.job import Task
from pytest_clustermax.parsers import training
from pytest_clustermax.parsers.sections import sections
from pytest_clustermax.probes.gpu_workloads import RL_STEPS, reinforcement_learning
from pytest_clustermax.probes.node_jobs import require_finished

WARM_UP = 3


@criterion(
    "performance.rl-throughput",
    category="reliability",
    severity="minor",
    kind="benchmark",
    also=["kubernetes", "slurm", "standalone"],
    facts=GPUS,
    thresholds={"output_tokens_s": None, "trainer_tokens_s": None},
    footprint=Footprint(
        "with `benchmarks.rl.prime_rl`, a job on each sampled node, which downloads a small model and data set",
        images=("prime_rl",),
        gpu_minutes=5,
    ),
    fix="Check the GPUs with the GEMM benchmark, and that jobs get enough CPUs for their rollouts.",
)
def test_rl_throughput(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """A reinforcement-learning job reaches its throughput.

    On each node, prime-rl completes twenty steps of its reverse-text task with one GPU training and one generating.
    The loss stays finite, and after three steps it generates at least the configured tokens per second. There is no
    published reference, so without that threshold the figure is only recorded. With `benchmarks.rl.trainer_benchmark`,
    the trainer's throughput on all GPUs is recorded too, and judged where it has a threshold. Not applicable with one
    GPU.
    """
    bound = thresholds["output_tokens_s"]
    for node, task in reinforcement_learning(cluster).items():
        with findings.on(node):
            diverged = training.prime_rl_diverged_at(task.log)
            assert diverged is None, f"the loss is not finite at step {diverged}"
            require_finished(task, "prime-rl")
            steady = finished_steps(task)[WARM_UP:]
            rate = sum(step.output_tokens for step in steady) / sum(step.seconds for step in steady)
            findings.measure("output_tokens_s", rate, "tokens/s", at_least=bound)
            if cluster.config.benchmarks.rl.trainer_benchmark:
                judge_trainer(task, thresholds["trainer_tokens_s"], findings)
            elif thresholds["trainer_tokens_s"] is not None:
                raise NotRun("the threshold `trainer_tokens_s` needs `benchmarks.rl.trainer_benchmark`")
            if bound is None:
                raise NotRun("measured, but there is no reference; set this criterion's threshold `output_tokens_s`")
            findings.note(f"{RL_STEPS} steps, generating at least {bound:g} tokens/s")


def judge_trainer(task: Task, bound: float | None, findings: Findings) -> None:
    try:
        run = training.prime_rl_trainer(sections(task.log).get("trainer benchmark", ""))
    except ValueError as error:
        raise Unobservable(f"the trainer's benchmark did not finish: {error}") from None
    if run.error:
        raise Unobservable(f"the trainer's benchmark did not finish: {run.error}")
    at = {"gpus": run.gpus, "model": run.gpu}
    findings.measure("trainer_tokens_s", run.tokens_per_second, "tokens/s", at_least=bound, at=at)
    findings.measure("trainer_own_mfu", run.mfu_percent, "%", at=at)


def finished_steps(task: Task) -> list[training.RolloutStep]:
    try:
        steps = {step.number: step for step in training.prime_rl(sections(task.log).get("metrics", ""))}
    except ValueError as error:
        raise Unobservable(f"prime-rl's metrics could not be read: {error}") from None
    if len(steps) < RL_STEPS or not any(step.seconds for number, step in steps.items() if number > WARM_UP):
        raise Unobservable(f"prime-rl's metrics time {len(steps)} of {RL_STEPS} steps")
    return [steps[number] for number in sorted(steps)]
