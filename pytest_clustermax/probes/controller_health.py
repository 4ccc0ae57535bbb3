"""Whether a controller is up, and stays up."""

from contextlib import suppress

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.kube.resources import dig
from pytest_clustermax.kube.workloads import Workload, pods_of
from pytest_clustermax.parsers.health_checkers import timestamp
from pytest_clustermax.probes.clock import now
from pytest_clustermax.verdicts import Inconclusive

_RESTARTS = 3
_STABLE = 600  # seconds for which a container must run before the kubelet forgets its crashes


def trouble(cluster: Cluster, workload: Workload) -> str | None:
    """One that crashes over and over counts as available between crashes, so its pods are read too."""
    if not workload.healthy:
        return workload.state
    with suppress(Inconclusive):  # without its pods, the workload's own status stands
        for pod in pods_of(cluster.kubernetes.kube, workload):
            for container in dig(pod, "status", "containerStatuses", default=[]):
                last = dig(container, "lastState", "terminated", default={})
                began, ended = (timestamp(last.get(key)) for key in ("startedAt", "finishedAt"))
                repeated = container.get("restartCount", 0) >= _RESTARTS
                if repeated and began and ended and max(ended - began, now(cluster) - ended) < _STABLE:
                    return f"{workload.name} keeps crashing: {container['restartCount']} restarts"
    return None
