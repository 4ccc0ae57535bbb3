"""Rules that the per-GPU benchmarks share: first whether a run was valid, then whether it was fast enough."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pytest_clustermax.api import Cluster, Findings, Node, NotRun, Unobservable
from pytest_clustermax.parsers import nvbandwidth, workloads
from pytest_clustermax.parsers.sections import sections
from pytest_clustermax.parsers.workloads import GpuRun
from pytest_clustermax.probes.gpu_workloads import Workload, on_every_gpu
from pytest_clustermax.probes.node_jobs import require_finished
from pytest_clustermax.probes.torch_job import gpu_count
from pytest_clustermax.reference import gpu_models
from pytest_clustermax.reference.gpu_models import GpuModel
from pytest_clustermax.verdicts import Inconclusive


@dataclass(frozen=True)
class NodeRun:
    node: Node
    gpus: list[GpuRun]
    """Those that finished. Never empty."""

    @property
    def model(self) -> GpuModel | None:
        return whole_gpu_model(self.node, {gpu.name for gpu in self.gpus})


def valid_runs(cluster: Cluster, findings: Findings, workload: Workload, figures: Iterable[str]) -> list[NodeRun]:
    """Runs the workload, records what went wrong with it, and returns the results that have these figures."""
    nodes, runs = {node.name: node for node in cluster.nodes}, []
    for name, task in on_every_gpu(cluster, workload).items():
        node, problems, gpus = nodes[name], list[Exception](), []
        try:
            gpus = workloads.records(task.log, "gpu", GpuRun)
            if not any(gpu.error for gpu in gpus) and (fault := workloads.hardware_fault(task.log)):
                raise AssertionError(fault)
            if "nvbandwidth" in (log := sections(task.log)):
                gpus = nvbandwidth.host_copies(log["nvbandwidth"], near_memory="perhaps far memory" not in log)
            require_finished(task, "the workload")
            if sorted(gpu.index for gpu in gpus) != list(range(gpu_count(node))):
                raise Unobservable(f"its output covers {len(gpus)} of {gpu_count(node)} GPUs")
        except ValueError as error:
            problems.append(Unobservable(f"its output could not be read: {error}"))
        except (Inconclusive, AssertionError) as problem:
            problems.append(problem)
        troubles = {gpu.index: trouble for gpu in gpus if (trouble := _trouble(gpu, figures))}
        for each in [*problems, *troubles.values()]:
            with findings.on(node):
                raise each
        if finished := [gpu for gpu in gpus if gpu.index not in troubles]:
            runs.append(NodeRun(node, sorted(finished, key=lambda gpu: gpu.index)))
    return runs


def _trouble(gpu: GpuRun, figures: Iterable[str]) -> Exception | None:
    if gpu.error:
        kind = AssertionError if workloads.hardware_fault(gpu.error) else Unobservable
        return kind(f"GPU {gpu.index}: {gpu.error}")
    missing = [figure for figure in figures if figure not in gpu.figures]
    return Unobservable(f"GPU {gpu.index} reported no {', '.join(missing)}") if missing else None


def whole_gpu_model(node: Node, names: set[str]) -> GpuModel | None:
    """The model of whole GPUs that PyTorch calls by these names. ROCm may give a generic name, so the PCI id helps."""
    if len(names) != 1:
        return None
    with suppress(Inconclusive):
        if any(gpu.partitioned for gpu in node.gpus):
            return None
        if node.gpus[0].vendor == "amd":
            return node.gpus[0].model
    return gpu_models.identify(*names)


def no_reference(model: GpuModel | None, name: str, thresholds: Iterable[str]) -> Inconclusive:
    settings = ", ".join(f"`{threshold}`" for threshold in thresholds)
    if model:
        return NotRun(f"measured, but {model.id} has no reference; set this criterion's threshold {settings}")
    return Unobservable(f"measured, but {name} is not a whole GPU of a known model; set the threshold {settings}")


def require_repeatable(gpu: GpuRun, findings: Findings) -> None:
    for kernel, count in gpu.mismatches.items():
        findings.require(not count, f"GPU {gpu.index} gave {count} wrong results ({kernel})")
