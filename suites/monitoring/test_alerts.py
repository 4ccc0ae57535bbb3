"""Whether a fault would raise an alert, and the alert would reach someone."""

import re
from contextlib import suppress

from pytest_clustermax.api import Cluster, Findings, Footprint, NeedsAnswer, NotRun, Thresholds, Unobservable, criterion
from pytest_clustermax.facts.rdma import RDMA_PORTS
from pytest_clustermax.parsers.monitoring import Rule
from pytest_clustermax.probes.fabric import external_ports
from pytest_clustermax.probes.monitoring import alerts
from pytest_clustermax.probes.monitoring.metrics import LOGIN_FACTS

GPU_FAULTS = ("lost GPUs", "fatal Xids", "uncorrected ECC errors", "thermal throttling")
MAY_FIRE_LATER = re.compile(r"no fresh series for \w*XID\w*(\{[^}]*\})?|not evaluated")
RULE_KINDS = (("monitoring.coreos.com", "prometheusrules"), ("operator.victoriametrics.com", "vmrules"))


@criterion(
    "monitoring.alert-rules",
    category="monitoring",
    severity="major",
    facts=[RDMA_PORTS],
    login_facts=LOGIN_FACTS,
    fix="Load a rule for each named fault, collect the metrics that it reads, and let the tenant add rules.",
)
def test_alert_rules(cluster: Cluster, findings: Findings) -> None:
    """Alerts cover GPU faults and can be extended.

    For lost GPUs, fatal Xids, uncorrected ECC errors, thermal throttling, dead nodes and, with RDMA, fabric links,
    a loaded rule evaluates without error on metrics that have fresh series. Rules are recognised by their queries,
    not their names. The tenant may create rule objects on Kubernetes; elsewhere that needs a person's evidence.
    """
    alerts.loaded_rules(cluster)
    for topic in (*GPU_FAULTS, "dead nodes", *(["fabric links"] if may_have_rdma(cluster) else [])):
        with findings.on(part=topic):
            rules = alerts.rules_on(cluster, topic)
            assert rules, "no loaded rule watches this"
            require_a_live_rule(rules, findings)
    with findings.on(part="adding rules"):
        kube = cluster.kubernetes.kube if cluster.config.kubernetes else None
        kinds = [kind for group, plural in RULE_KINDS if kube and (kind := kube.resource(group, plural))]
        if not kube or not kinds:
            raise NeedsAnswer("show how the tenant adds an alert rule")
        namespace = (cluster.config.kubernetes and cluster.config.kubernetes.namespace) or kube.identity.namespace
        assert any(kube.may("create", kind, namespace) for kind in kinds), f"the user may not create {kinds[0].name}"
        findings.note("the user may create rule objects")


def may_have_rdma(cluster: Cluster) -> bool:
    seen = []
    for node in cluster.workers:
        with suppress(Unobservable, NotRun):
            seen.append(bool(external_ports(node)))
    return any(seen) or not seen


def require_a_live_rule(rules: list[Rule], findings: Findings) -> None:
    live = [rule.name for rule in rules if not rule.problem]
    reasons = "; ".join(f"{rule.name} cannot fire: {rule.problem}" for rule in rules[:3])
    if not live and any(MAY_FIRE_LATER.fullmatch(rule.problem) for rule in rules):
        raise Unobservable(f"{reasons} (an Xid series may appear only with the first error, a new rule run only later)")
    assert live, reasons
    findings.note(f"watched by {live[0]}")


@criterion(
    "health_checks.nccl-stall",
    category="reliability",
    severity="major",
    login_facts=LOGIN_FACTS,
    fix="Alert on GPUs at full utilisation with low power draw, or run a watchdog on the collectives' progress.",
)
def test_nccl_stall(cluster: Cluster, findings: Findings) -> None:
    """Hung collectives are caught.

    A loaded alert rule, on metrics with fresh series, flags GPUs that are fully utilised at low power or activity, or
    NCCL or RCCL operations that stop advancing. Detection that the tenant cannot see needs provider evidence.
    """
    rules = alerts.rules_on(cluster, "hung collectives")
    if not rules:
        raise NeedsAnswer("no loaded rule watches for hung collectives; show the watchdog that does")
    require_a_live_rule(rules, findings)


@criterion(
    "monitoring.alert-delivery",
    category="monitoring",
    severity="major",
    kind="probe",
    login_facts=LOGIN_FACTS,
    thresholds={"seconds": 300},
    footprint=Footprint("one labelled test alert, resolved afterwards", ("create services/proxy",), images=(), gpus=0),
    fix="Route the test alert's labels to the receiver, and check the receiver's address and credentials.",
)
def test_alert_delivery(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """An alert reaches a receiver.

    A labelled test alert is routed to `monitoring.test_receiver` alone, and Alertmanager counts a successful
    delivery within five minutes. An alert that would reach any other receiver is not sent. It is unknown while other
    alerts are firing whose deliveries Alertmanager counts together with this one's.
    """
    wanted = cluster.config.monitoring.test_receiver
    if not wanted:
        raise NotRun("set `monitoring.test_receiver` to the receiver that may be sent a test alert")
    delivery = alerts.send_test_alert(cluster, thresholds["seconds"])
    routed = ", ".join(route.receiver for route in delivery.routes)
    assert any(route.integrations for route in delivery.routes), f"alerts go to {routed}, which discards them"
    if not delivery.sent:
        raise NotRun(f"the test alert would go to {routed}; set `monitoring.test_labels` to reach only {wanted}")
    if delivery.suppressed:
        raise Unobservable("the test alert was silenced or inhibited")
    assert delivery.succeeded >= len(delivery.routes[0].integrations), (
        f"it was not delivered to {wanted} in {thresholds['seconds']:g} s ({delivery.failed:g} attempts failed)"
    )
    if delivery.failed:
        raise Unobservable(f"Alertmanager counts both deliveries and failures; check that {wanted} got the alert")
    if delivery.rivals:
        raise Unobservable(
            f"a delivery was counted, but other alerts go to {', '.join(delivery.rivals)}; check that {wanted} got ours"
        )
    if delivery.unfinished > 0:
        raise Unobservable(f"one delivery was counted and another has not ended; check that {wanted} got the alert")
    findings.measure("delivery_time", delivery.seconds, "s")
    findings.note(f"delivered to {wanted} by {', '.join(delivery.routes[0].integrations)}")
