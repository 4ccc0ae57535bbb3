"""Active checks of each GPU: its host link, its endurance and its answers."""

from collections import Counter

from pytest_clustermax.api import Cluster, Findings, Footprint, NotRun, Thresholds, Unobservable, criterion
from pytest_clustermax.facts.gpu import GPUS
from pytest_clustermax.parsers.workloads import GpuRun
from pytest_clustermax.reference import gpu_performance
from pytest_clustermax.suites.performance.gpu_results import no_reference, require_repeatable, valid_runs

JOB = "a job on all GPUs of each sampled node"
DIRECTIONS = ("to_device_gb_s", "to_host_gb_s")


@criterion(
    "health_checks.host-device-bandwidth",
    category="reliability",
    severity="major",
    kind="benchmark",
    facts=GPUS,
    thresholds={"host_gb_s": None},
    footprint=Footprint(JOB, images=("pytorch",), gpu_minutes=0.3),
    fix="Have the provider reseat the GPU or its riser, and check the PCIe link's width and generation.",
)
def test_host_device_bandwidth(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """Host and GPU exchange data at link speed.

    Copies of 1 GiB between each GPU and pinned memory on its own NUMA node arrive intact, and reach 60% of the limit
    of the model's host link in each direction. GPUs take turns, as several may share a PCIe switch. It uses
    nvbandwidth where that is installed, and else PyTorch.
    """
    for run in valid_runs(cluster, findings, "host_copy", DIRECTIONS):
        with findings.on(run.node):
            bound = thresholds["host_gb_s"]
            bound = gpu_performance.bound(run.model, "host_gb_s") if bound is None else bound
            for gpu in run.gpus:
                require_repeatable(gpu, findings)
                for direction in DIRECTIONS:
                    judged = bound if gpu.near_memory else None
                    findings.measure(direction, gpu.figures[direction], "GB/s", at_least=judged, at={"gpu": gpu.index})
            if bound is None:
                raise no_reference(run.model, run.gpus[0].name, ["host_gb_s"])
            for gpu in run.gpus:
                if not gpu.near_memory and min(map(gpu.figures.__getitem__, DIRECTIONS)) < bound:
                    raise Unobservable(f"GPU {gpu.index} was slow, but the job could not use that GPU's own NUMA node")
            findings.note(f"every GPU copies at least {bound:.3g} GB/s each way ({run.gpus[0].software.split(',')[0]})")


@criterion(
    "health_checks.gpu-burn",
    category="reliability",
    severity="major",
    kind="benchmark",
    facts=GPUS,
    thresholds={"minutes": 10, "spread": 0.1},
    footprint=Footprint(JOB, images=("pytorch",), gpu_minutes=10),
    fix="Have the provider check the named GPU's cooling and power supply, or replace it.",
)
def test_gpu_burn(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """GPUs hold up under full load.

    All GPUs of a node multiply matrices across most of their memory for ten minutes, with no wrong result, no Xid and
    no thermal or hardware slowdown (on AMD, no uncorrectable error or critical temperature). In the last tenth of the
    run, each is within 10% of the node's fastest.
    """
    for run in valid_runs(cluster, findings, "burn", ["final_tflops", "seconds"]):
        with findings.on(run.node):
            least = max(gpu.figures["final_tflops"] for gpu in run.gpus) * (1 - thresholds["spread"])
            for gpu in run.gpus:
                at = {"gpu": gpu.index}
                require_repeatable(gpu, findings)
                findings.require(not gpu.faults, f"GPU {gpu.index}: {', '.join(gpu.faults)}")
                findings.measure("final_tflops", gpu.figures["final_tflops"], "TFLOP/s", at_least=least, at=at)
                if "hottest_celsius" in gpu.figures:
                    findings.measure("hottest_celsius", gpu.figures["hottest_celsius"], "°C", at=at)
            if blind := next((gpu for gpu in run.gpus if gpu.unwatched), None):
                raise Unobservable(f"GPU {blind.index}'s errors and slowdowns could not be watched: {blind.unwatched}")
            minutes = min(gpu.figures["seconds"] for gpu in run.gpus) / 60
            if minutes < thresholds["minutes"]:
                raise NotRun(
                    f"{minutes:.1f} minutes is too short to show poor cooling; raise `benchmarks.burn_duration`"
                )
            findings.note(f"{minutes:.1f} minutes at full load with no error or slowdown")


@criterion(
    "health_checks.silent-corruption",
    category="reliability",
    severity="major",
    kind="benchmark",
    facts=GPUS,
    footprint=Footprint(JOB, images=("pytorch",), gpu_minutes=0.5),
    fix="Take the node out of service and have the provider replace the named GPU.",
)
def test_silent_corruption(cluster: Cluster, findings: Findings) -> None:
    """GPUs compute identical answers.

    Seven deterministic kernels on fixed inputs give the same bits in every repeat, and on all GPUs of the same model,
    PyTorch and driver. A GPU that most of its peers disagree with fails; with no majority, they all do.
    """
    runs = valid_runs(cluster, findings, "corruption", ["repeats", "processors"])
    answers: dict[object, Counter[object]] = {}
    for gpu in (gpu for run in runs for gpu in run.gpus):
        answers.setdefault(peer_group(gpu), Counter())[tuple(gpu.digests.items())] += 1
    for run in runs:
        with findings.on(run.node):
            for gpu in run.gpus:
                require_repeatable(gpu, findings)
                if not gpu.digests:
                    raise Unobservable(f"GPU {gpu.index} reported no answers")
                votes = answers[peer_group(gpu)]
                others = votes.total() - votes[tuple(gpu.digests.items())]
                findings.require(
                    others < votes.total() / 2,
                    f"GPU {gpu.index}'s answers differ from those of {others} of its {votes.total() - 1} peers",
                )
                findings.measure("repeats", gpu.figures["repeats"], "", at={"gpu": gpu.index})
            compared = answers[peer_group(run.gpus[0])].total()
            peers = f"and on {compared} like GPUs" if compared > 1 else "with no like GPU to compare"
            findings.note(f"the same bits in every repeat, {peers}")


def peer_group(gpu: GpuRun) -> object:
    """Other hardware or software may rightly round in another order."""
    return gpu.name, gpu.figures["processors"], gpu.software
