"""Kubernetes' part in a drill."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.jobs import cordon
from pytest_clustermax.jobs.job import Job, JobRefused
from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.jobs.run_labels import RUN_LABEL
from pytest_clustermax.kube import nodes as node_objects
from pytest_clustermax.kube.resources import NODES, PODS, Object, dig, labels_of, name_of
from pytest_clustermax.probes.drills.controls.base import Controls, Standing
from pytest_clustermax.probes.slurm_pods import gpus_held
from pytest_clustermax.transport.base import Output, Transport
from pytest_clustermax.verdicts import Forbidden

# Kubernetes sets these by itself, whatever the provider's tooling does.
_BUILT_IN_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_CONTROL_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")
)


class KubernetesControls(Controls):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._api = cluster.kubernetes.kube.api
        self._shells: dict[str, Transport] = {}

    def standings(self) -> dict[str, Standing]:
        selector = self.cluster.kubernetes.workspace.settings.node_selector.items()
        nodes = [node for node in self._api.items(NODES.path()) if selector <= labels_of(node).items()]
        return {name_of(node): _standing(node) for node in nodes}

    def other_work(self, node: str) -> str | None:
        for pod in self._api.items(PODS.path(), fieldSelector=f"spec.nodeName={node}"):
            ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
            if not ended and labels_of(pod).get(RUN_LABEL) != self.cluster.run.id and not _is_infrastructure(pod):
                return f"it runs the pod {pod['metadata']['namespace']}/{name_of(pod)}"
        return None

    def control_role(self, node: str) -> str | None:
        labels = labels_of(self._api.get(NODES.path(name=node)))
        if label := next((label for label in _CONTROL_LABELS if label in labels), None):
            return f"it has the label {label}"
        return super().control_role(node)

    def run(self, node: str, script: str, timeout: float | None = None) -> Output:
        shell = self._shells.pop(node, None) or self.cluster.kubernetes.transport(node)
        output = shell.run(script, timeout)
        self._shells[node] = shell  # one that failed is not kept: a drain or a reboot ends its pod
        return output

    def privileged(self, script: str) -> str:
        """The inspection pod sees the host read-only and through chroot, where systemctl does nothing."""
        return f"nsenter -t 1 -m sh -c {shlex.quote(script)}"

    @contextmanager
    def out_of_service(self, node: str) -> Iterator[Entry]:
        if not self.cluster.kubernetes.kube.may("patch", NODES):
            raise Forbidden("the user lacks the right to patch nodes, which cordoning needs")
        entry = cordon.entry(self._api, node, self.cluster.run.id)
        with self.cluster.run.ledger.holding(entry):
            cordon.cordon(self._api, entry)
            yield entry

    def _job_log(self, node: str, gpus: int, script: str) -> str:
        """The resource is named here, because a replacement was not there when the run began."""
        offered = node_objects.gpu_resources(self._api.get(NODES.path(name=node)))
        if sum(offered.values()) < max(gpus, 1):
            raise JobRefused(f"the node offers {sum(offered.values())} GPUs through a device plugin")
        limits = {name: str(count) for name, count in offered.items() if count}
        pod = {"spec": {"containers": [{"name": "task", "resources": {"limits": limits}}]}}
        return self._log_of(Job("drill", script, [node], pod=pod))


def _standing(node: Object) -> Standing:
    holds = {
        f"tainted {taint['key']}"
        for taint in dig(node, "spec", "taints", default=[])
        if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(_BUILT_IN_TAINTS)
    }
    holds |= {"cordoned"} if dig(node, "spec", "unschedulable") else set()
    state = node_objects.state(node)
    gpus = sum(node_objects.gpu_resources(node).values())
    return Standing(state, state == "ready", frozenset(holds), gpus, _notes(node))


def _notes(node: Object) -> frozenset[str]:
    """An annotation's value is left out, since it may hold anything."""
    notes = {f"label {key}={value}" for key, value in labels_of(node).items()}
    notes |= {f"annotation {key}" for key in dig(node, "metadata", "annotations", default={})}
    notes |= {f"taint {taint['key']}={taint.get('value', '')}" for taint in dig(node, "spec", "taints", default=[])}
    for condition in dig(node, "status", "conditions", default=[]):
        notes.add(f"condition {condition['type']}={condition['status']} {condition.get('reason', '')}".strip())
    return frozenset(notes)


def _is_infrastructure(pod: Object) -> bool:
    """A per-node agent or a system pod, unless it holds a GPU, is a Slurm worker or is in the control plane."""
    owners = {owner["kind"] for owner in dig(pod, "metadata", "ownerReferences", default=[])}
    system = bool(owners & {"DaemonSet", "Node"}) or pod["metadata"]["namespace"] == "kube-system"
    slurmd = any(container["name"] == "slurmd" for container in pod["spec"]["containers"])
    control_plane = labels_of(pod).get("tier") == "control-plane"
    return system and not (gpus_held(pod) or dig(pod, "spec", "resourceClaims") or slurmd or control_plane)
