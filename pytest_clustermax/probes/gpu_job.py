"""Asks the scheduler for one GPU and looks at what arrives."""

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.jobs.job import Job, Task
from pytest_clustermax.kube.resources import Resource
from pytest_clustermax.parsers import visible_gpus
from pytest_clustermax.parsers.visible_gpus import VisibleGpus
from pytest_clustermax.transport.base import Output
from pytest_clustermax.verdicts import Unobservable


def seen_by_pod(cluster: Cluster, dra_class: str | None = None) -> tuple[str, VisibleGpus]:
    """The pod's node and its GPUs. With `dra_class`, the GPU is claimed from that DeviceClass."""
    task = one_gpu_pod(cluster, dra_class)
    if not task.ok:
        raise Unobservable(f"the test pod on {task.node} {task.problem}")
    return task.node, _parse(task.log)


def seen_by_slurm_job(cluster: Cluster, node: str) -> VisibleGpus:
    return _parse(one_gpu_slurm_job(cluster, node).text("the test job"))


@observed
def one_gpu_pod(cluster: Cluster, dra_class: str | None) -> Task:
    if dra_class is None:
        return cluster.jobs.run(Job("one-gpu", jobspecs.read("visible_gpus.sh"), gpus=1)).tasks[0]
    return _pod_with_claim(cluster, dra_class, 1)


@observed
def claimed_gpu_pod(cluster: Cluster, dra_class: str, node: str) -> Task:
    return _pod_with_claim(cluster, dra_class, [node])


def _pod_with_claim(cluster: Cluster, dra_class: str, nodes: list[str] | int) -> Task:
    platform, name = cluster.kubernetes, cluster.new_name("gpu")
    templates = platform.kube.resource("resource.k8s.io", "resourceclaimtemplates") or Resource(
        "resource.k8s.io/v1", ""
    )
    template = jobspecs.manifest(
        "kubernetes/gpu-claim.yaml.j2", name=name, api_version=templates.api_version, device_class=dra_class
    )
    pod = {
        "spec": {
            "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}],
            "containers": [{"name": "task", "resources": {"claims": [{"name": "gpu"}]}}],
        }
    }
    with platform.workspace.holding(templates, template):
        return cluster.jobs.run(Job("one-gpu", jobspecs.read("visible_gpus.sh"), nodes, pod=pod)).tasks[0]


@observed
def one_gpu_slurm_job(cluster: Cluster, node: str) -> Output:
    outputs = cluster.slurm.srun.run(jobspecs.read("visible_gpus.sh"), [node], gpus=1)
    return next(iter(outputs.values()))


def _parse(log: str) -> VisibleGpus:
    try:
        return visible_gpus.parse(log)
    except ValueError as error:
        raise Unobservable(str(error)) from None
