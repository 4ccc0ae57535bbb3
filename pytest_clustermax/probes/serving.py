"""Sends load from a pod to an inference deployment that the user names or that we install."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.config.multinode import Inference
from pytest_clustermax.facts.port_counters import PORT_COUNTERS
from pytest_clustermax.jobs.job import Job, JobResult
from pytest_clustermax.kube.resources import PODS, Object, holds
from pytest_clustermax.probes import serving_stacks
from pytest_clustermax.probes.readings import Reading, read_now
from pytest_clustermax.verdicts import NotRun, Unobservable

_ROOM = {"spec": {"containers": [{"name": "task", "resources": {"limits": {"cpu": "4", "memory": "8Gi"}}}]}}


@dataclass(frozen=True)
class ServingRun:
    before: Reading
    result: JobResult
    after: Reading


@dataclass(frozen=True)
class ServingTrial:
    prefill: list[str]
    decode: list[str]
    """The workers' nodes."""
    run: ServingRun


def deployment(cluster: Cluster) -> Inference:
    if cluster.config.multinode.inference is None:
        raise NotRun(
            "under `multinode.inference`, name a prefill/decode deployment, give its manifest or set `install`"
        )
    return cluster.config.multinode.inference


def workers(cluster: Cluster, role: str) -> list[Object]:
    """The ready pods of the role `prefill` or `decode`. Never empty."""
    settings = deployment(cluster)
    pods = cluster.kubernetes.kube.items(PODS, settings.namespace, getattr(settings, f"{role}_pods"))
    if ready := [pod for pod in pods if holds(pod, "Ready")]:
        return ready
    raise Unobservable(f"no ready pod in {settings.namespace} matches `multinode.inference.{role}_pods`")


def nodes_of(pods: list[Object]) -> list[str]:
    return sorted({pod["spec"]["nodeName"] for pod in pods})


@observed
def serving_job(cluster: Cluster) -> ServingRun:
    """On the deployment that is running."""
    settings = deployment(cluster)
    return _watched_load(cluster, str(settings.url), workers(cluster, "decode"), settings.metrics_port)


@observed
def installed_trial(cluster: Cluster) -> ServingTrial:
    settings = deployment(cluster)
    stack = serving_stacks.stack_of(cluster, settings, scaled=False)
    with serving_stacks.running(cluster, settings, stack) as pods:
        prefill, decode = nodes_of(pods["prefill"]), nodes_of(pods["decode"])
        if len({*prefill, *decode}) < 2:
            raise Unobservable("prefill and decode were put on one node; give the manifest's pods an anti-affinity")
        run = _watched_load(cluster, stack.url, pods["decode"], stack.metrics_port, stack.headers)
        return ServingTrial(prefill, decode, run)


@observed
def scaled_serving_job(cluster: Cluster) -> JobResult:
    settings = deployment(cluster)
    if not (settings.install or settings.scaled_manifest):
        return cluster.jobs.run(_load(cluster, str(settings.scaled_url), []))
    stack = serving_stacks.stack_of(cluster, settings, scaled=True)
    with serving_stacks.running(cluster, settings, stack):
        return cluster.jobs.run(_load(cluster, stack.url, [], stack.headers))


def _watched_load(
    cluster: Cluster, url: str, decoders: list[Object], metrics_port: int, headers: Mapping[str, str] = {}
) -> ServingRun:
    """The load, between two readings of the decode nodes' RDMA counters."""
    addresses = [f"[{ip}]" if ":" in ip else ip for ip in (pod["status"]["podIP"] for pod in decoders)]
    job = _load(cluster, url, [f"http://{host}:{metrics_port}/metrics" for host in addresses], headers)
    nodes = [name for name in nodes_of(decoders) if name in cluster.kubernetes.node_objects]
    before = read_now(cluster, nodes, [PORT_COUNTERS])
    return ServingRun(before, cluster.jobs.run(job), read_now(cluster, nodes, [PORT_COUNTERS]))


def _load(cluster: Cluster, url: str, metrics: list[str], headers: Mapping[str, str] = {}) -> Job:
    settings = deployment(cluster)
    patience = 0 if settings.namespace else cluster.config.timeouts.probe  # a new router finds its workers late
    arguments = settings.model_dump(mode="json", exclude={"manifest", "scaled_manifest"})
    arguments |= {"url": url, "metrics": metrics, "headers": dict(headers), "patience": patience}
    return Job(
        "inference-load",
        f"python3 serving_load.py {shlex.quote(json.dumps(arguments))}",
        time_limit=settings.time_limit + patience,
        files={"serving_load.py": jobspecs.read("workloads/serving_load.py")},
        image=settings.image or cluster.config.images.pytorch,
        pod=_ROOM,
    )
