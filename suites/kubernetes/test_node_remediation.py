"""Whether a GPU fault takes a node out of service."""

from pytest_clustermax.api import Cluster, Findings, Kube, NeedsAnswer, criterion
from pytest_clustermax.kube import remediation
from pytest_clustermax.kube.resources import dig
from pytest_clustermax.probes.controller_health import trouble
from pytest_clustermax.probes.passive_checkers import PassiveCheckers


@criterion(
    "kubernetes.node-remediation",
    category="reliability",
    severity="critical",
    also=["health_checks"],
    fix="Give the detector GPU rules on every GPU node, and have draino, Node Health Check or NVSentinel act on them.",
)
def test_node_remediation(cluster: Cluster, kube: Kube, findings: Findings) -> None:
    """Node faults lead to cordon and repair.

    On every GPU node a running detector reports GPU conditions, and draino, Node Health Check or NVSentinel's
    quarantine is running, not as a dry run, selects the node and is set to act on one of them. Stock Node Problem
    Detector and an observing NVSentinel do not pass. GPUd, and a cloud's automation outside the cluster, need provider
    evidence.
    """
    checkers, objects = PassiveCheckers(cluster), cluster.kubernetes.node_objects
    controllers = [found for found in remediation.controllers(kube) if not trouble(cluster, found.workload)]
    for node in cluster.workers:
        with findings.on(node):
            detectors = [checker for checker in checkers.in_conditions(node) if checker.gpu_results]
            running = [detector for detector in detectors if not detector.stopped]
            assert running or not detectors, f"{detectors[0].name} has stopped: {detectors[0].stopped}"
            signals = {detector.name for detector in running}
            signals |= {result.check for detector in running for result in detector.gpu_results}
            listening = [controller for controller in controllers if controller.acts_on & signals]
            if acting := [controller for controller in listening if controller.covers(node.listed.labels)]:
                findings.note(f"{acting[0].name} acts on what {running[0].name} reports")
                continue
            if unread := [controller for controller in listening if controller.selector is None]:
                raise NeedsAnswer(f"the settings of {unread[0].name} cannot be read; show that it acts on this node")
            gap = f"nothing acts on what {running[0].name} reports" if running else "no detector reports GPU conditions"
            gap += f": {listening[0].name} does not select the node" if listening else ""
            assert dig(objects[node.name], "spec", "providerID") or checkers.has_ready_pod(node, "gpud"), gap
            raise NeedsAnswer(f"in the cluster, {gap}; show the provider's automation that cordons and repairs")
