"""Takes a node out of service, reboots it and compares it with what it was."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TypeVar

from pydantic import TypeAdapter

from pytest_clustermax.cluster import Cluster, observed, remover
from pytest_clustermax.facts.fact import Fact, batch_of, text_fact
from pytest_clustermax.facts.gpu import AMD_SMI, NVIDIA_SMI
from pytest_clustermax.facts.rdma import RDMA_PORTS
from pytest_clustermax.facts.system import MOUNTS
from pytest_clustermax.interrupts import ticks
from pytest_clustermax.jobs.job import StillQueued
from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.parsers.boot_state import BootState, lasting_mounts
from pytest_clustermax.probes.drills.controls import Controls, controls_for
from pytest_clustermax.probes.drills.own_machines import on_own_machines
from pytest_clustermax.verdicts import NotRun, Unobservable

Value = TypeVar("Value")
_READ_BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
_BOOT_ID = text_fact("boot-id", _READ_BOOT_ID, str.strip)
_ACS_BRIDGES = text_fact(
    "acs-bridges",
    """command -v lspci >/dev/null && { [ -n "$SUDO" ] || [ "$(id -u)" = 0 ]; } || exit 0
    $SUDO lspci -vvv 2>/dev/null | grep -c 'ACSCtl:.*ReqRedir+'; :""",
    lambda text: int(text) if text.strip() else None,
)
_REBOOTING = "rebooting-node"
_CUT_OFF = 128  # from here on, an exit status means a signal or a lost connection, as a reboot gives


@dataclass(frozen=True)
class Reboot:
    node: str
    seconds: float
    problem: str | None
    before: BootState


@observed
def reboot(cluster: Cluster, limit: float) -> Reboot:
    controls, command = controls_for(cluster), cluster.config.drills.reboot_command
    if command is None:
        raise NotRun("`drills.reboot_command` is not set")
    node = controls.choose_node()
    before = _boot_state(controls, node)
    if before.boot_id in on_own_machines(cluster, _READ_BOOT_ID):
        raise Unobservable(f"{node} shares its kernel with the audit or its login node, so it was not rebooted")
    offered = controls.standings()[node].gpus
    usable = controls.gpus_in_job(node, offered)
    if obstacle := controls.obstacle(node) or (None if usable else "a job on it sees no GPU"):
        raise Unobservable(f"{node} may not be used: {obstacle}")
    with controls.out_of_service(node) as hold:
        if work := controls.other_work(node):
            raise Unobservable(f"{node} was not rebooted, because {work}")
        started = time.monotonic()
        problem = _reboot_and_compare(controls, node, command, before, hold, limit)
    problem = problem or _wait_for_job(controls, node, offered, usable, started + limit - time.monotonic())
    return Reboot(node, time.monotonic() - started, problem, before)


def _reboot_and_compare(
    controls: Controls, node: str, command: str, before: BootState, hold: Entry | None, limit: float
) -> str | None:
    """Meanwhile the ledger holds, in place of the drain, an entry that lifts it only from a node that is whole."""
    ledger, guard = controls.cluster.run.ledger, None
    if hold:
        guard = _guard(controls.cluster, node, before, hold, limit)
        ledger.record(guard)
        ledger.release(hold)
    refusal = _issue(controls, node, command)
    problem, rebooted = (None, False) if refusal else _wait_until_whole(controls, node, before, limit)
    if hold and guard:
        if problem and rebooted:
            problem += "; it was left out of service"
        else:
            ledger.record(hold)
        ledger.release(guard)
    if refusal:
        raise Unobservable(f"`drills.reboot_command` failed (see `drills.sudo`): {refusal}")
    return problem


def _guard(cluster: Cluster, node: str, before: BootState, hold: Entry, limit: float) -> Entry:
    state = TypeAdapter(BootState).dump_python(before, mode="json")
    details = {"platform": cluster.platform.name, "node": node, "before": state, "hold": asdict(hold)}
    details["overdue_at"] = time.time() + limit
    return Entry(_REBOOTING, f"{hold.name} during its reboot", details)


@remover(_REBOOTING)
def _lift_if_whole(cluster: Cluster, guard: Entry) -> None:
    controls, node = controls_for(cluster.on(guard.details["platform"])), guard.details["node"]
    standing = controls.standings().get(node)
    if standing and standing.holds and not standing.in_service:  # otherwise someone has put it back
        if guard.details["platform"] == "kubernetes":
            cluster.kubernetes.workspace.reopen()
        problem, rebooted = _compare(controls, node, TypeAdapter(BootState).validate_python(guard.details["before"]))
        if not rebooted and (wait := guard.details["overdue_at"] - time.time()) > 0:
            raise Unobservable(f"it stays out of service, because it may yet reboot; clean up again in {wait:.0f} s")
        if rebooted and problem:
            raise Unobservable(f"it stays out of service, because {problem}")
    cluster.run.ledger.remove(Entry(**guard.details["hold"]))


def _issue(controls: Controls, node: str, command: str) -> str | None:
    """Why the command was refused."""
    output = None
    with suppress(Unobservable):  # the reboot may end the connection
        output = controls.run(node, controls.privileged(command))
    return output.problem if output and not output.timed_out and 0 < output.status < _CUT_OFF else None


def _wait_until_whole(controls: Controls, node: str, before: BootState, limit: float) -> tuple[str | None, bool]:
    for _ in ticks(limit, first=1, longest=10):
        problem, rebooted = _compare(controls, node, before)
        if problem is None:
            break
    return problem, rebooted


def _compare(controls: Controls, node: str, before: BootState) -> tuple[str | None, bool]:
    """What is wrong now, and whether the node went down at all."""
    try:
        now = _boot_state(controls, node)
    except Unobservable as reason:
        return f"it does not answer ({reason})", True
    if now.boot_id == before.boot_id:
        return "its boot id is the same, so it did not reboot", False
    losses = now.losses_since(before)
    return f"it came back with {', '.join(losses)}" if losses else None, True


def _wait_for_job(controls: Controls, node: str, offered: int, usable: int, limit: float) -> str | None:
    problem = None
    for _ in ticks(limit, first=1, longest=10):
        try:
            standing = controls.standings().get(node)
            if not (standing and standing.in_service):
                problem = f"it is {standing.state if standing else 'gone from the cluster'}"
            elif (seen := controls.gpus_in_job(node, offered)) < usable:
                problem = f"a job sees {seen} of {usable} GPUs"
            else:
                return None
        except StillQueued:
            raise
        except Unobservable as refusal:
            problem = f"it runs no GPU job ({refusal})"
    return problem


def _boot_state(controls: Controls, node: str) -> BootState:
    facts = (_BOOT_ID, NVIDIA_SMI, AMD_SMI, RDMA_PORTS, MOUNTS, _ACS_BRIDGES)
    batch = batch_of(facts, controls.cluster.config, login_path=False)
    outputs = batch.split(controls.run(node, batch.script, batch.timeout).stdout)

    def read(fact: Fact[Value]) -> Value:
        if fact.name not in outputs:
            raise Unobservable(f"{fact.name} did not come back")
        return fact.value(outputs[fact.name])

    return BootState(
        boot_id=read(_BOOT_ID),
        gpus=sum(len(listing.gpus) for listing in (read(NVIDIA_SMI), read(AMD_SMI)) if not listing.error),
        ports=frozenset(f"{port.name} at {port.gbps:g} Gb/s" for port in read(RDMA_PORTS) if port.active),
        mounts=lasting_mounts(read(MOUNTS)),
        acs_bridges=read(_ACS_BRIDGES),
    )
