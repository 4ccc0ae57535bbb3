"""Each GPU's arithmetic and memory speed."""

from functools import partial
from statistics import median

from pytest_clustermax.api import Cluster, Findings, Footprint, Thresholds, Unobservable, criterion
from pytest_clustermax.facts.gpu import GPUS
from pytest_clustermax.parsers.workloads import GpuRun
from pytest_clustermax.reference import gpu_performance
from pytest_clustermax.suites.performance.gpu_results import NodeRun, no_reference, valid_runs

ALWAYS = {"bf16_burst_tflops": "TFLOP/s", "bf16_sustained_tflops": "TFLOP/s", "memory_gb_s": "GB/s"}
UNITS = ALWAYS | {"fp8_burst_tflops": "TFLOP/s", "fp8_sustained_tflops": "TFLOP/s"}
ROUNDING = 0.1  # sound GPUs show 0.02


@criterion(
    "performance.gemm",
    category="reliability",
    severity="critical",
    kind="benchmark",
    also=["kubernetes", "slurm", "standalone"],
    facts=GPUS,
    thresholds={**dict.fromkeys(UNITS), "below_peers": 0.1},
    footprint=Footprint("a job on all GPUs of each sampled node", images=("pytorch",), gpu_minutes=0.5),
    fix="Have the provider check the named GPU's clocks, power limit and cooling, or replace it.",
)
def test_gemm(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """Every GPU reaches its matmul throughput.

    With all of a node's GPUs working at once on random data, each reaches its model's reference in dense BF16
    products (and FP8 where supported), in bursts and sustained, and in a memory copy. The products are right, and no
    GPU is more than 10% below the median of its model.
    """
    runs = valid_runs(cluster, findings, "gemm", ALWAYS)
    peers: dict[tuple[str, str], list[float]] = {}
    for gpu in (gpu for run in runs for gpu in run.gpus):
        for figure, value in gpu.figures.items():
            peers.setdefault((gpu.name, figure), []).append(value)
    medians = {key: median(values) for key, values in peers.items()}
    for run in runs:
        with findings.on(run.node):
            judge(run, medians, findings, thresholds)


def judge(run: NodeRun, medians: dict[tuple[str, str], float], findings: Findings, thresholds: Thresholds) -> None:
    figures = [figure for figure in UNITS if any(figure in gpu.figures for gpu in run.gpus)]
    bounds = {
        figure: gpu_performance.bound(run.model, figure) if thresholds[figure] is None else thresholds[figure]
        for figure in figures
    }
    for gpu in run.gpus:
        require_right(gpu, gpu_performance.bound(run.model, "peak_tflops"), findings)
        for figure in filter(gpu.figures.__contains__, figures):
            value, usual = gpu.figures[figure], medians[gpu.name, figure]
            findings.measure(figure, value, UNITS[figure], at_least=bounds[figure], at={"gpu": gpu.index})
            findings.require(
                value >= usual * (1 - thresholds["below_peers"]),
                f"{figure} on GPU {gpu.index} is {value:.4g}, where its peers' median is {usual:.4g}",
            )
    for figure in filter(partial(gpu_performance.bound, run.model), UNITS):
        if lacking := [gpu.index for gpu in run.gpus if figure not in gpu.figures]:
            raise Unobservable(f"GPU {lacking[0]} reported no {figure}, although its model has a reference for it")
    if unjudged := [figure for figure, bound in bounds.items() if bound is None]:
        raise no_reference(run.model, run.gpus[0].name, unjudged)
    findings.note(f"every GPU sustains at least {bounds['bf16_sustained_tflops']:.4g} BF16 TFLOP/s, with right answers")


def require_right(gpu: GpuRun, peak: float | None, findings: Findings) -> None:
    for precision, error in gpu.product_errors.items():
        findings.require(error <= ROUNDING, f"GPU {gpu.index} computed a wrong {precision.upper()} product")
    if not gpu.product_errors:
        raise Unobservable(f"GPU {gpu.index}'s products were not checked")
    if peak and max(gpu.figures["bf16_burst_tflops"], gpu.figures["bf16_sustained_tflops"]) > peak * 1.1:
        raise Unobservable(f"GPU {gpu.index} was timed above its dense peak, so the run was not valid")
