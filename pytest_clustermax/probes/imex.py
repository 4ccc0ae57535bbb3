"""The IMEX channel without which NCCL cannot use NVLink between nodes."""

from dataclasses import replace

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster
from pytest_clustermax.jobs.job import Job, JobResult
from pytest_clustermax.jobs.pod_template import with_device_claim
from pytest_clustermax.probes.node_groups import RACK_MODELS, reference_model
from pytest_clustermax.probes.pods import require_rights

RIGHT = "create computedomains.resource.nvidia.com"


def run_with_channel(cluster: Cluster, job: Job) -> JobResult:
    """On Kubernetes a ComputeDomain hands out the channel. Elsewhere Slurm or the host does, unasked."""
    on_kubernetes = cluster.platform.name == "kubernetes"
    domains = on_kubernetes and cluster.kubernetes.kube.resource("resource.nvidia.com", "computedomains")
    if not domains:
        return cluster.jobs.run(job)
    require_rights(cluster, domains)
    name = cluster.new_name("imex")
    values = {"api_version": domains.api_version, "name": name, "nodes": job.size}
    domain = jobspecs.manifest("kubernetes/compute-domain.yaml.j2", **values)
    with cluster.kubernetes.workspace.holding(domains, domain):
        return cluster.jobs.run(replace(job, pod=with_device_claim(job.pod, "imex", name)))


def run_on_best_links(cluster: Cluster, job: Job) -> JobResult:
    """For a job that lets NCCL choose. In an NVLink rack, NCCL stops with an error if it has no channel."""
    nodes = [node for node in cluster.nodes if node.name in job.pinned]
    products = [f"{reference_model(node)} {node.listed.labels.get('nvidia.com/gpu.product')}" for node in nodes]
    in_rack = any(model in product for model in RACK_MODELS for product in products)
    if len(nodes) > 1 and in_rack and job.env.get("NCCL_MNNVL_ENABLE") != "0":
        return run_with_channel(cluster, job)
    return cluster.jobs.run(job)
