"""Which nodes and conditions a remediation controller acts on."""

import pytest

from pytest_clustermax.probes.clock import now
from tests.criteria.health_checks.test_checkers import NOW, ago, kubernetes, workload
from tests.criteria.kubernetes.helpers import expect
from tests.harness import recorded

ID, GROUP = "kubernetes.node-remediation", "remediation.medik8s.io"
LABELS = {"pool": "gpu", "a/site": "a"}


def judge(*running, condition="GpuXid", labels=LABELS, evidence=()):
    options = kubernetes([condition], running=running)
    options["evidence"]["kubernetes", "nodes"][0]["metadata"]["labels"] = labels
    options["evidence"] |= dict(evidence)
    return recorded(ID, probes={(now,): NOW}, **options)


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["GpuXid", "--node-label=pool=gpu"], "pass"),
        (["GpuXid", "--node-label", "pool=cpu"], "fail"),
        (["GpuXid", "--node-label=pool=gpu", "--node-label=draino-enabled=true"], "fail"),
        (["GpuXid", "--node-label-expr=metadata.labels.pool == 'gpu' && metadata.labels['a/site'] == 'a'"], "pass"),
        (["GpuXid", "--node-label-expr=metadata.labels.pool == 'cpu'"], "fail"),
        (["GpuXid", "--node-label-expr=metadata.labels.pool == 'gpu' || true"], "not_run"),
        (["GpuXid", "--node-label=pool=$(POOL)"], "not_run"),
        (["GpuXid=True,10m"], "pass"),
        (["GpuXid=Unknown,10m"], "fail"),
        (["GpuXid=False"], "fail"),
        (["-c", "exec /draino GpuXid"], "pass"),
        (["-c", "exec /draino --dry-run GpuXid"], "fail"),
    ],
)
def test_draino(arguments, verdict):
    expect(judge(workload("draino", *arguments)), verdict)


def test_draino_may_be_set_through_variables_whose_values_are_hidden():
    draino = workload("draino", "GpuXid")
    draino["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "DRAINO_DRY_RUN", "value": "[hidden]"}]
    expect(judge(draino), "not_run", "cannot be read")


def test_a_node_that_nvsentinel_is_told_to_leave_alone():
    running = workload("gpu-health-monitor"), workload("fault-quarantine")
    labels = {"k8saas.nvidia.com/ManagedByNVSentinel": "false"}
    expect(judge(*running, condition="GpuMemWatch", labels=labels), "fail", "does not select the node")


def health_check(phase="Enabled", **spec):
    spec = {"unhealthyConditions": [{"type": "GpuXid", "status": "True"}]} | spec
    return {
        ("kubernetes", "get", "/apis"): {"groups": [{"name": GROUP, "versions": [{"version": "v1alpha1"}]}]},
        ("kubernetes", "get", f"/apis/{GROUP}/v1alpha1"): {"resources": [{"name": "nodehealthchecks"}]},
        ("kubernetes", f"nodehealthchecks.{GROUP}"): [
            {"metadata": {"name": "gpus"}, "spec": spec, "status": {"phase": phase}}
        ],
    }


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "pass"),
        ({"selector": {"matchLabels": {"pool": "gpu"}}}, "pass"),
        ({"selector": {"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]}}, "fail"),
        ({"phase": "Paused"}, "fail"),
        ({"unhealthyConditions": [{"type": "Ready", "status": "False"}]}, "fail"),
        ({"unhealthyConditions": [{"type": "GpuXid", "status": "Unknown"}]}, "fail"),
        ({"maxUnhealthy": "0%"}, "fail"),
    ],
)
def test_node_health_check(settings, verdict):
    expect(judge(workload("node-healthcheck-operator"), evidence=health_check(**settings)), verdict)


def test_a_node_health_check_needs_its_operator_and_a_node_that_has_not_opted_out():
    operator = workload("node-healthcheck-rhel9-operator")
    expect(judge(evidence=health_check()), "fail", "nothing acts")
    expect(judge(operator | {"status": {}}, evidence=health_check()), "fail", "nothing acts")
    labels = {f"{GROUP}/exclude-from-remediation": "true"}
    expect(judge(operator, labels=labels, evidence=health_check()), "fail", "does not select")


@pytest.mark.parametrize(
    ("restarts", "ran", "since", "verdict"),
    [(40, 60, 20, "fail"), (2, 60, 20, "pass"), (40, 60, 86400, "pass"), (40, 86400, 20, "pass")],
)
def test_a_controller_that_is_up_only_between_crashes(restarts, ran, since, verdict):
    draino = workload("draino", "GpuXid")
    draino["spec"]["selector"] = {"matchLabels": {"app": "draino"}}
    last = {"terminated": {"startedAt": ago(since + ran), "finishedAt": ago(since)}}
    pod = {"status": {"containerStatuses": [{"restartCount": restarts, "lastState": last}]}}
    expect(judge(draino, evidence={("kubernetes", "pods-ops-app=draino"): [pod]}), verdict)
