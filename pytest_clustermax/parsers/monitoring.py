"""The answers of Prometheus, Alertmanager, Grafana and Loki, and where they listen."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from pytest_clustermax.parsers import files

Labels = dict[str, str]

# A process's name, cut to the kernel's 15 characters: its service and default port.
PROCESSES = {
    "prometheus": ("prometheus", 9090),
    "victoria-metric": ("prometheus", 8428),
    "alertmanager": ("alertmanager", 9093),
    "prometheus-aler": ("alertmanager", 9093),
    "grafana": ("grafana", 3000),
    "grafana-server": ("grafana", 3000),
    "loki": ("loki", 3100),
}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Host:
    name: str
    booted: float
    read_at: float
    """Both in seconds since 1970, by the node's clock."""


@dataclass(frozen=True)
class Rule:
    name: str
    query: str
    problem: str
    """Empty if its last evaluation succeeded."""


@dataclass(frozen=True)
class Route:
    receiver: str
    integrations: tuple[str, ...]
    group_wait: float


@dataclass(frozen=True)
class Notifications:
    succeeded: float
    failed: float
    """Attempts."""
    unfinished: float
    by_receiver: bool
    """Otherwise all receivers with the same kind of integration are counted together."""


@dataclass(frozen=True)
class Panel:
    query: str
    legend: str
    source: str | None
    """The data source's uid or name; None for the default."""


def host(text: str) -> Host:
    values = files.assignments(text)
    return Host(values["name"], float(values["booted"]), float(values["now"]))


def listeners(text: str) -> list[tuple[str, str]]:
    """Each running service with its address, as seen from its own machine."""
    found = []
    for process, address in re.findall(r"^(\S+) ?(.*)$", text, re.MULTILINE):
        service, default_port = PROCESSES[process]
        listening = re.search(r"[= ]([\w.-]*|\[[0-9a-fA-F:]+\]):(\d+)$", address)
        bound = listening[1] if listening and listening[1] not in ("", "0.0.0.0", "[::]") else "127.0.0.1"
        found.append((service, f"http://{bound}:{listening[2] if listening else default_port}"))
    return list(dict.fromkeys(found))


def data(body: str) -> Any:
    """What a Prometheus or Loki answer holds. A partial answer would make series look missing."""
    answer = json.loads(body)
    if answer["status"] != "success" or answer.get("isPartial") or answer.get("warnings"):
        raise ValueError(str(answer.get("error") or answer.get("warnings") or "it is partial"))
    return answer["data"]


def vector(body: str) -> list[tuple[Labels, float]]:
    return [(dict(series["metric"]), float(series["value"][1])) for series in data(body)["result"]]


def last_times(body: str) -> list[tuple[Labels, float]]:
    """The time of each series' last point in a range query."""
    return [(dict(series["metric"]), float(series["values"][-1][0])) for series in data(body)["result"]]


def alert_rules(body: str) -> list[Rule]:
    return [
        Rule(rule["name"], rule["query"], "" if rule["health"] == "ok" else rule.get("lastError") or "not evaluated")
        for group in data(body)["groups"]
        for rule in group["rules"]
        if rule["type"] == "alerting"
    ]


def routes(status: str, labels: Mapping[str, str]) -> list[Route]:
    """Where Alertmanager would send an alert with these labels, from its /api/v2/status."""
    kinds = integrations(status)
    return [
        Route(leaf["receiver"], kinds[leaf["receiver"]], _duration(leaf.get("group_wait", "30s")))
        for leaf in _leaves(_configuration(status)["route"], labels)
    ]


def integrations(status: str) -> dict[str, tuple[str, ...]]:
    """Those of each receiver."""
    return {
        receiver["name"]: tuple(key.removesuffix("_configs") for key in receiver if key.endswith("_configs"))
        for receiver in _configuration(status)["receivers"]
    }


def _configuration(status: str) -> Any:
    try:
        return yaml.safe_load(json.loads(status)["config"]["original"])
    except yaml.YAMLError:
        raise ValueError("its configuration is not YAML") from None


def _leaves(route: dict[str, Any], labels: Mapping[str, str]) -> list[dict[str, Any]]:
    inherited = {key: route[key] for key in ("receiver", "group_wait") if key in route}
    leaves = []
    for child in route.get("routes", []):
        if _matches(child, labels):
            leaves += _leaves(inherited | child, labels)
            if not child.get("continue"):
                break
    return leaves or [route]


def _matches(route: dict[str, Any], labels: Mapping[str, str]) -> bool:
    tests = [(name, "=", value) for name, value in route.get("match", {}).items()]
    tests += [(name, "=~", value) for name, value in route.get("match_re", {}).items()]
    for matcher in route.get("matchers", []):
        if not (parts := re.fullmatch(r'(\w+)(=~|!~|!=|=)(".*")', matcher)):
            raise ValueError(f"the matcher {matcher} is not understood")
        tests.append((parts[1], parts[2], json.loads(parts[3])))
    return all(
        bool(re.fullmatch(value if "~" in operator else re.escape(value), labels.get(name, ""))) != ("!" in operator)
        for name, operator, value in tests
    )


def _duration(text: str) -> float:
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|[smhd])", text))


def notifications(exposition: str, route: Route) -> Notifications:
    """Alertmanager's counters for a route's integrations."""
    from prometheus_client.parser import text_string_to_metric_families

    counts: dict[str, float] = defaultdict(float)
    by_receiver = False
    for family in text_string_to_metric_families(exposition):
        for sample in family.samples:
            ours = sample.labels.get("receiver_name", route.receiver) == route.receiver
            if ours and sample.labels.get("integration") in route.integrations:
                counts[sample.name.removeprefix("alertmanager_")] += sample.value
                by_receiver |= "receiver_name" in sample.labels
    failed = counts["notification_requests_failed_total"]
    succeeded = counts["notification_requests_total"] - failed
    unfinished = counts["notifications_total"] - counts["notifications_failed_total"] - succeeded
    return Notifications(succeeded, failed, unfinished, by_receiver)


def receivers_in_use(alerts: str, apart_from: str) -> set[str]:
    """Where the alerts of /api/v2/alerts go, except the one with this name."""
    others = [alert for alert in json.loads(alerts) if alert["labels"].get("alertname") != apart_from]
    return {receiver["name"] for alert in others for receiver in alert["receivers"]}


def data_sources(settings: str) -> dict[str | None, str]:
    """Grafana's Prometheus sources from /api/frontend/settings: the uid for each name and uid, and None's default."""
    answer = json.loads(settings)
    uids = {name: found["uid"] for name, found in answer["datasources"].items() if found.get("type") == "prometheus"}
    kinds = [found.get("type", "") for found in answer["datasources"].values()]
    if not uids and (plugins := [kind for kind in kinds if re.search("prometheus|victoriametrics", kind)]):
        raise ValueError(f"its metrics come through the plugin {plugins[0]}, which the audit cannot query")
    default = uids.get(answer.get("defaultDatasource")) or next(iter(uids.values()), None)
    return {**uids, **{uid: uid for uid in uids.values()}, **({None: default} if default else {})}


def panels(dashboard: str) -> list[Panel]:
    return list(_panels(json.loads(dashboard)["dashboard"]))


def _panels(parent: dict[str, Any]) -> Iterator[Panel]:
    for panel in parent.get("panels", []) + parent.get("rows", []):
        yield from _panels(panel)
        for target in panel.get("targets", []):
            source = target.get("datasource") or panel.get("datasource")
            source = source.get("uid") if isinstance(source, dict) else source
            if target.get("expr") and not target.get("hide"):
                chosen = None if not source or source.startswith("$") or source == "default" else source
                yield Panel(target["expr"], target.get("legendFormat", ""), chosen)
