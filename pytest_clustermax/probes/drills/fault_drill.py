"""Injects a fault, then times the provider's reaction and the way back. It never drains or resumes anything."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.interrupts import ticks
from pytest_clustermax.jobs.job import StillQueued
from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.probes.drills.controls import Controls, Standing, controls_for
from pytest_clustermax.probes.drills.faults import Fault, fault_for
from pytest_clustermax.probes.drills.own_machines import on_own_machines
from pytest_clustermax.probes.drills.reactions import REMOVED
from pytest_clustermax.verdicts import NotApplicable, Unobservable

_POLL = 2
_IDENTITY = "uname -n && cat /proc/sys/kernel/random/boot_id"


@dataclass(frozen=True)
class Detection:
    node: str
    fault: str
    injected_at: float
    """Seconds since the epoch, on this machine."""
    seconds: float
    """Until the reaction was seen, or for which none was."""
    reaction: str | None
    gpus: int
    """That a job on the node could use beforehand."""
    holds: frozenset[str]
    """What was on the node beforehand."""
    nodes: frozenset[str]
    """Every node that was there beforehand."""
    notes: frozenset[str] = frozenset()
    """What was newly said of the node by the time of the reaction."""
    others: frozenset[str] = frozenset()
    """Other nodes that were taken out of service in the same way meanwhile."""


@dataclass(frozen=True)
class Recovery:
    seconds: float
    """Since the injection."""
    node: str | None
    """The one that ran the job."""
    problem: str = ""
    still_held: bool = False
    """The node never came back into service."""


@observed
def fault_detection(cluster: Cluster) -> Detection:
    if cluster.platform.name == "standalone":
        raise NotApplicable("a standalone machine has no scheduler to take it out of service")
    controls, fault = controls_for(cluster), fault_for(cluster.config.drills, cluster.run.id)
    node = controls.choose_node()
    if controls.run(node, _IDENTITY).text("reading its name").strip() in on_own_machines(cluster, _IDENTITY):
        raise Unobservable(f"{node} runs the audit or is its login node, which the provider might reboot")
    controls.run(node, controls.privileged(fault.check)).text("the fault cannot be injected (see `drills.sudo`)")
    gpus = controls.gpus_in_job(node, controls.standings()[node].gpus)
    if obstacle := controls.obstacle(node) or (None if gpus else "a job on it sees no GPU"):
        raise Unobservable(f"{node} may not be used: {obstacle}")
    before = controls.standings()
    withdraw = controls.privileged(fault.withdraw)
    withdrawal = {"platform": cluster.platform.name, "nodes": [node], "script": withdraw}
    entry = Entry("script", f"synthetic fault on {node}", withdrawal)
    with cluster.run.ledger.holding(entry):
        controls.run(node, controls.privileged(fault.inject)).text("injecting the fault")
        watched = Detection(node, fault.description, time.time(), 0, None, gpus, before[node].holds, frozenset(before))
        watched = _watch(controls, watched, fault, before)
        with suppress(Unobservable):  # the ledger tries again
            if node not in controls.standings() or controls.run(node, withdraw).ok:
                cluster.run.ledger.release(entry)
    return watched


def _watch(controls: Controls, drill: Detection, fault: Fault, before: dict[str, Standing]) -> Detection:
    node, started = drill.node, time.monotonic()
    for _ in ticks(controls.settings.watch, longest=_POLL):
        now = controls.standings()
        drill = replace(drill, seconds=time.monotonic() - started)
        if node not in now:
            return replace(drill, reaction=REMOVED)
        drill = replace(drill, notes=now[node].notes - before[node].notes)
        if holds := now[node].holds - drill.holds:
            others = {name for name in now.keys() & before if holds <= now[name].holds - before[name].holds}
            return replace(drill, reaction=", ".join(sorted(holds)), others=frozenset(others - {node}))
        if work := controls.other_work(node):
            raise Unobservable(f"the fault on {node} was withdrawn early, because {work}")
        if fault.renew:
            with suppress(Unobservable):  # the reaction itself may have cut us off
                controls.run(node, controls.privileged(fault.renew))
    return drill


@observed
def fault_recovery(cluster: Cluster, limit: float) -> Recovery:
    """Wait until `limit` seconds after the injection for the node, or a new one, to run a job with as many GPUs."""
    drill, controls = fault_detection(cluster), controls_for(cluster)
    remaining = drill.injected_at + limit - time.time()
    problem, still_held, blind = "", True, None
    for _ in ticks(remaining, longest=5 * _POLL):
        try:
            standings, blind = controls.standings(), None
        except Unobservable as reason:  # an hour is long enough for a controller to restart
            blind = reason
            continue
        candidates = [
            name
            for name, standing in standings.items()
            if (name == drill.node or (name not in drill.nodes and standing.gpus >= drill.gpus))
            and standing.in_service
            and standing.holds <= drill.holds
        ]
        still_held = still_held and drill.node not in candidates
        if still_held:
            problem = _whereabouts(standings.get(drill.node))
        for name in candidates:
            try:
                seen = controls.gpus_in_job(name, drill.gpus)
            except StillQueued:
                raise
            except Unobservable as refusal:
                problem = f"{name} is in service, but {refusal}"
                continue
            if seen >= drill.gpus:
                if remaining <= 0:
                    raise Unobservable("the node was back when first looked at, which was after the time limit")
                return Recovery(time.time() - drill.injected_at, name)
            problem = f"{name} is in service, but a job sees {seen} of {drill.gpus} GPUs"
    if blind:
        raise blind
    return Recovery(time.time() - drill.injected_at, None, problem, still_held)


def _whereabouts(standing: Standing | None) -> str:
    if standing is None:
        return "the node is gone, and no other has joined"
    return f"the node is still {', '.join(sorted(standing.holds)) or standing.state}"
