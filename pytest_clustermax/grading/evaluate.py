"""Runs a criterion's body and reduces what it found to one verdict."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pytest

from pytest_clustermax import secrets
from pytest_clustermax.cluster import Cluster
from pytest_clustermax.config.settings import Settings
from pytest_clustermax.criteria import Criterion
from pytest_clustermax.facts.fact import Fact
from pytest_clustermax.facts.store import FactStore
from pytest_clustermax.grading import answers, waivers
from pytest_clustermax.grading.findings import Findings, Outcome
from pytest_clustermax.grading.ranges import ranges
from pytest_clustermax.grading.results import CriterionResult, Finding
from pytest_clustermax.interrupts import in_parallel
from pytest_clustermax.jobs.ledger import READ_ONLY
from pytest_clustermax.platforms.node import Node
from pytest_clustermax.verdicts import Inconclusive, NotRun, Verdict, worst

NO_OBSERVATION = "holds"
_MAX_MESSAGE = 2000
_SUMMARISED = 3
_SAMPLING = ("probe", "benchmark")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")
_EXAMINED = (Verdict.PASS, Verdict.FAIL, Verdict.WAIVED, Verdict.NOT_APPLICABLE)


def view_for(criterion: Criterion, cluster: Cluster) -> Cluster:
    """The cluster with the criterion's platform in front."""
    settings = cluster.settings
    return cluster.on(criterion.platform_among(settings.config.platforms, settings.platform) or criterion.platforms[0])


def thresholds_for(criterion: Criterion, settings: Settings) -> dict[str, float | None]:
    return {**criterion.thresholds, **settings.config.thresholds.get(criterion.id, {})}


def collect_facts(criteria: Iterable[Criterion], cluster: Cluster) -> None:
    """One batch per node for all the criteria. A failure here is met again, and reported, by whoever reads a fact."""
    wanted: dict[FactStore, list[Fact[Any]]] = {}
    for criterion in criteria:
        with suppress(NotRun):
            _require_permission(criterion, cluster.settings)
            view = view_for(criterion, cluster)
            logins = view.slurm.login_facts if view.platform.name == "slurm" else view.platform.facts
            wanted.setdefault(view.platform.facts, []).extend(criterion.facts)
            wanted.setdefault(logins, []).extend(criterion.login_facts)
    in_parallel(lambda store: store.collect(wanted[store]), wanted)


def evaluate(
    criterion: Criterion, cluster: Cluster, findings: Findings, arguments: Mapping[str, Any]
) -> CriterionResult:
    """A body that takes `node` is called once for each node."""
    started = time.monotonic()
    findings.criterion = criterion.id
    workers: list[Node] = []
    try:
        _require_permission(criterion, cluster.settings)
        if "node" in arguments:
            for node in cluster.nodes:
                with findings.on(node):
                    criterion.test(**{**arguments, "node": node})
        else:
            criterion.test(**arguments)
    except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
        findings.record(error)
    outcomes = findings.outcomes or [Outcome(Verdict.PASS, (), "")]
    if criterion.kind in _SAMPLING and any(outcome.nodes for outcome in outcomes):
        with suppress(Inconclusive):
            workers = cluster.workers
    population = {node.name for node in workers}
    blind = {node for outcome in outcomes if outcome.verdict not in _EXAMINED for node in outcome.nodes}
    named = {node for outcome in outcomes for node in outcome.nodes}
    missed = {node for o in outcomes if o.verdict not in _EXAMINED and not o.needs_answer for node in o.nodes}
    if criterion.questions:
        outcomes = answers.attribute(criterion.id, outcomes, findings.notes, cluster.settings)
    else:
        outcomes = answers.apply(criterion.id, outcomes, cluster.settings)
    grouped = _grouped(waivers.apply(criterion.id, outcomes, cluster.settings))
    result = CriterionResult.pending(criterion)
    result.verdict = worst(finding.verdict for finding in grouped)
    result.findings = [finding for finding in grouped if finding.nodes or finding.message]
    result.notes = [] if criterion.questions else [as_text(note) for note in findings.notes]
    result.measurements = findings.measurements
    for measurement in result.measurements:
        measurement.name, measurement.unit = as_text(measurement.name), as_text(measurement.unit)
        measurement.node = measurement.node and as_text(measurement.node)
        measurement.at = {key: as_text(at) if isinstance(at, str) else at for key, at in measurement.at.items()}
    result.nodes_unexamined = [as_text(node) for node in sorted(missed | (population - named))]
    result.nodes_examined, result.nodes_total = len(named - blind), len(named | population)
    result.thresholds = thresholds_for(criterion, cluster.settings)
    result.summary = _summary(result)
    result.notes += _why_left_out(node for node in workers if node.name not in named)
    result.seconds = round(time.monotonic() - started, 3)
    return result


def as_text(text: str) -> str:
    """Safe in every report: no secret, no control character, no great length."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], secrets.scrub(text))
    return text if len(text) <= _MAX_MESSAGE else text[:_MAX_MESSAGE] + "..."


def _require_permission(criterion: Criterion, settings: Settings) -> None:
    if settings.read_only and criterion.kind not in ("inspect", "attest"):
        raise NotRun(READ_ONLY)
    if criterion.kind == "disruptive" and not settings.disruptive:
        raise NotRun("it injects a fault or reboots a node, which needs --cluster-disruptive")


def _why_left_out(nodes: Iterable[Node]) -> list[str]:
    """Of those that were out of service or busy. The rest were merely not in the sample."""
    by_state: dict[str, list[str]] = {}
    for node in nodes:
        if not (node.listed.in_service and node.listed.idle):
            by_state.setdefault(node.listed.state, []).append(node.name)
    return [as_text(f"{ranges(names)} left out: {state}") for state, names in by_state.items()]


def _grouped(outcomes: list[Outcome]) -> list[Finding]:
    """Nodes with the same verdict and message share a finding. The worst come first."""
    groups: dict[tuple[Verdict, str], dict[str, None]] = {}
    for outcome in outcomes:
        groups.setdefault((outcome.verdict, outcome.message), {}).update(dict.fromkeys(outcome.nodes))
    findings = [
        Finding(verdict=verdict, nodes=[as_text(node) for node in nodes], message=as_text(message))
        for (verdict, message), nodes in groups.items()
    ]
    return sorted(findings, key=lambda finding: list(Verdict).index(finding.verdict))


def _summary(result: CriterionResult) -> str:
    deciding = [finding for finding in result.findings if finding.verdict is result.verdict]
    notes = result.notes if result.verdict is Verdict.PASS else []
    parts = [": ".join(filter(None, [ranges(f.nodes), f.message])) for f in deciding[:_SUMMARISED]] + notes
    unsaid = len(deciding) + len(notes) - _SUMMARISED
    more = [f"and {unsaid} more"] if unsaid > 0 else []
    affected = len({node for finding in deciding for node in finding.nodes})
    count = f"{affected} of {result.nodes_total} nodes. " if affected and result.nodes_total > 1 else ""
    return as_text(count + ("; ".join(parts[:_SUMMARISED] + more) or NO_OBSERVATION))
