"""Finding a component's Deployments and DaemonSets in any namespace, and telling whether they are healthy."""

import re
from dataclasses import dataclass

from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.resources import DAEMON_SETS, DEPLOYMENTS, PODS, Object, dig, labels_of, name_of


@dataclass(frozen=True)
class Workload:
    name: str
    """namespace/name"""
    wanted: int
    ready: int
    images: tuple[str, ...]
    labels: dict[str, str]
    item: Object

    @property
    def healthy(self) -> bool:
        """Zero ready out of zero wanted is not healthy."""
        return self.ready >= self.wanted > 0

    @property
    def state(self) -> str:
        return (
            f"{self.name} has {self.ready} of {self.wanted} pods ready" if self.wanted else f"{self.name} is on no node"
        )

    def runs(self, image_pattern: str) -> bool:
        """Whether an image's last path parts match, whatever mirror serves it."""
        return any(re.search(rf"(^|/)({image_pattern})([:@]|$)", image) for image in self.images)


def workloads(kube: Kube) -> list[Workload]:
    """Every Deployment and DaemonSet in the cluster."""
    deployments = [
        _workload(item, dig(item, "spec", "replicas", default=1), dig(item, "status", "availableReplicas", default=0))
        for item in kube.items(DEPLOYMENTS)
    ]
    return deployments + [
        _workload(item, *(dig(item, "status", key, default=0) for key in ("desiredNumberScheduled", "numberReady")))
        for item in kube.items(DAEMON_SETS)
    ]


def pods_of(kube: Kube, workload: Workload) -> list[Object]:
    selector = dig(workload.item, "spec", "selector", "matchLabels", default={})
    namespace = workload.item["metadata"]["namespace"]
    return kube.items(PODS, namespace, ",".join(map("=".join, selector.items()))) if selector else []


def _workload(item: Object, wanted: int, ready: int) -> Workload:
    template = item["spec"]["template"]
    images = tuple(container.get("image", "") for container in template["spec"]["containers"])
    name = f"{item['metadata']['namespace']}/{name_of(item)}"
    return Workload(name, wanted, ready, images, labels_of(template) | labels_of(item), item)
