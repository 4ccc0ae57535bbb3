"""The loaded alert rules, and a test alert."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_clustermax import reference
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.interrupts import ticks
from pytest_clustermax.kube.api import NotFound
from pytest_clustermax.parsers import monitoring as parse
from pytest_clustermax.parsers import promql
from pytest_clustermax.parsers.monitoring import Notifications, Route, Rule
from pytest_clustermax.probes.monitoring import metrics
from pytest_clustermax.probes.monitoring.client import Client
from pytest_clustermax.probes.monitoring.discovery import client
from pytest_clustermax.verdicts import Unobservable

_ALERTS = "/api/v2/alerts"


@dataclass(frozen=True)
class Delivery:
    routes: list[Route]
    sent: bool = False
    """False where the alert would have gone to another receiver, or nowhere."""
    suppressed: bool = False
    succeeded: float = 0
    failed: float = 0
    seconds: float = 0
    unfinished: float = 0
    rivals: tuple[str, ...] = ()
    """Receivers of other alerts whose deliveries the same counters count."""


@observed
def alertmanagers(cluster: Cluster) -> int | None:
    """How many the store sends its alerts to. None for a store that does not say."""
    try:
        store = client(cluster, "prometheus")
        return store.get("/api/v1/alertmanagers", lambda body: len(parse.data(body)["activeAlertmanagers"]))
    except NotFound:
        return None


@observed
def loaded_rules(cluster: Cluster) -> list[Rule]:
    return client(cluster, "prometheus").get("/api/v1/rules", parse.alert_rules, type="alert", exclude_alerts="true")


def rules_on(cluster: Cluster, topic: str) -> list[Rule]:
    """The rules about a topic of reference/metrics.yaml. One that cannot fire has that as its `problem`."""
    found = []
    for rule in loaded_rules(cluster):
        used = promql.selectors(rule.query)
        watched = [
            selector
            for metric, *others in reference.load("metrics")["alerts"][topic]
            if all(re.search(pattern, rule.query, re.IGNORECASE | re.DOTALL) for pattern in others)
            for selector in used
            if re.search(metric, selector if selector.startswith("up{") else selector.partition("{")[0], re.IGNORECASE)
        ]
        if watched:
            needed = promql.selectors(re.split(r"\bunless\b", rule.query)[0]) + watched  # an exception may be empty
            absent = [selector for selector in dict.fromkeys(needed) if not metrics.exists(cluster, selector)]
            has_a_live_branch = re.search(r"\bor\b", rule.query) and set(watched) - set(absent)
            dead = f"no fresh series for {', '.join(absent)}" if absent and not has_a_live_branch else ""
            found.append(replace(rule, problem=rule.problem or dead))
    return found


@observed
def send_test_alert(cluster: Cluster, limit: float) -> Delivery:
    """The route is worked out first, so that nobody but the named receiver is ever paged.

    The alert has no end time, so Alertmanager resolves it by itself if this process is killed.
    """
    settings, manager = cluster.config.monitoring, client(cluster, "alertmanager")
    name = cluster.new_name("test-alert")
    labels = {**settings.test_labels, "alertname": name, "clustermax_test": "true"}
    routes, kinds = manager.get("/api/v2/status", lambda body: (parse.routes(body, labels), parse.integrations(body)))
    if {route.receiver for route in routes} != {settings.test_receiver} or not routes[0].integrations:
        return Delivery(routes)

    route = routes[0]

    def counts() -> Notifications:
        return manager.get("/metrics", lambda text: parse.notifications(text, route))

    def in_use() -> set[str]:
        return manager.get(
            _ALERTS, lambda body: parse.receivers_in_use(body, name), silenced="false", inhibited="false"
        )

    alert = {"labels": labels, "annotations": {"summary": "Test alert from pytest-clustermax. No action is needed."}}
    before, used, result, posted = counts(), in_use(), Delivery(routes, sent=True), time.monotonic()
    alike = {receiver for receiver, own in kinds.items() if set(own) & set(route.integrations)}
    manager.request(_ALERTS, body=[alert])
    try:
        for elapsed in ticks(limit):
            if _held(manager, name)["state"] == "suppressed":
                return replace(result, suppressed=True)
            latest = counts()
            if time.monotonic() - posted < route.group_wait:  # whatever was sent so far was for other alerts
                before = latest
            used |= in_use()
            result = replace(
                result,
                succeeded=latest.succeeded - before.succeeded,
                failed=latest.failed - before.failed,
                unfinished=latest.unfinished - before.unfinished,
                rivals=tuple(sorted(used & ({route.receiver} if latest.by_receiver else alike))),
                seconds=elapsed,
            )
            if result.succeeded >= len(route.integrations) and (result.unfinished <= 0 or result.failed):
                break
        return result
    finally:
        with suppress(Unobservable):
            started = _held(manager, name)["startsAt"]
            manager.request(_ALERTS, body=[alert | {"startsAt": started, "endsAt": started}])


def _held(manager: Client, name: str) -> dict[str, str]:
    def read(body: str) -> dict[str, str]:
        (alert,) = json.loads(body)
        return {"state": alert["status"]["state"], "startsAt": alert["startsAt"]}

    return manager.get(_ALERTS, read, filter=f'alertname="{name}"')
