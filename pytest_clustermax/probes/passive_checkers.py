"""Finds the passive health checkers that watch a node."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.facts.health_checkers import GPUD_STATES, HEALTH_PROGRAM
from pytest_clustermax.facts.monitoring import HOST
from pytest_clustermax.kube.nodes import healthy_status
from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.remediation import NVSENTINEL
from pytest_clustermax.kube.resources import PODS, Object, condition, dig, holds
from pytest_clustermax.kube.workloads import workloads
from pytest_clustermax.parsers import health_checkers as parse
from pytest_clustermax.parsers import slurm_hooks
from pytest_clustermax.parsers.health_checkers import Result
from pytest_clustermax.platforms.node import Node
from pytest_clustermax.probes.clock import now
from pytest_clustermax.verdicts import Inconclusive

FACTS = (GPUD_STATES, HEALTH_PROGRAM, HOST)
GPUD, CONDITIONS = "GPUd", "the node problem detector"

_GPUD_INTERVAL = 60
_HEARTBEAT = 300  # how often Node Problem Detector renews a condition that has not changed
_KUBERNETES_OWN = re.compile(r"Ready|\w+Pressure|NetworkUnavailable|DrainScheduled|EtcdIsVoter|Slurm\w+")
_NVSENTINEL_CONDITION = re.compile(r"Gpu\w+Watch|GpuDcgm\w+|SysLogs\w+")


@dataclass(frozen=True)
class Checker:
    name: str
    topics: frozenset[str]
    results: tuple[Result, ...] = ()
    """Empty where the tenant cannot read them."""
    stopped: str = ""
    """Why its results are not current."""
    opaque: bool = False
    """Part of it could not be read, so it may cover more."""

    @property
    def gpu_results(self) -> list[Result]:
        return [result for result in self.results if parse.about_gpus(result.check)]


class PassiveCheckers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[str, set[str]] = {}

    @cached_property
    def _node_objects(self) -> dict[str, Object]:
        return self._cluster.kubernetes.node_objects

    def on(self, node: Node) -> list[Checker]:
        found = list(self.in_conditions(node)) if self._cluster.platform.name == "kubernetes" else []
        if self._cluster.platform.name == "slurm":
            found += self._health_program(node)
        try:
            return found + self._gpud(node)
        except Inconclusive as reason:
            if not found:
                raise
            return [*found, Checker(f"whatever runs on the host ({reason})", frozenset(), opaque=True)]

    def in_conditions(self, node: Node) -> Iterator[Checker]:
        conditions = dig(self._node_objects[node.name], "status", "conditions", default=[])
        results = [_result(each) for each in conditions if not _KUBERNETES_OWN.fullmatch(each["type"])]
        if sentinel := [result for result in results if _NVSENTINEL_CONDITION.fullmatch(result.check)]:
            # It writes a condition only on a change, so its pods say whether the condition is current.
            needed = {"syslog" if result.check.startswith("SysLogs") else "gpu" for result in sentinel}
            down = sorted(kind for kind in needed if not self.has_ready_pod(node, f"{kind}-health-monitor"))
            yield _checker(NVSENTINEL, sentinel, f"its {down[0]}-health-monitor pod is not ready" if down else "")
        if others := [result for result in results if result not in sentinel]:
            checks = [each for each in others if parse.about_gpus(each.check) or parse.topics("passive", [each.check])]
            yield _checker(CONDITIONS, others, self._overdue(checks, _HEARTBEAT))

    def has_ready_pod(self, node: Node, image: str) -> bool:
        if image not in self._pods:
            self._pods[image] = _nodes_running(self._cluster.kubernetes.kube, image)
        return node.name in self._pods[image]

    def _gpud(self, node: Node) -> list[Checker]:
        results = node.read(GPUD_STATES)
        # Its Xid components keep the time of the last event, and others run at longer intervals.
        polled = [result for result in results if re.search("nvidia-(ecc|temperature|gpu-counts)", result.check)]
        return [_checker(GPUD, results, self._overdue(polled, _GPUD_INTERVAL, node))] if results else []

    def _health_program(self, node: Node) -> list[Checker]:
        schedule = slurm_hooks.health_schedule(self._cluster.slurm.slurm.configuration)
        if not schedule.periodic:
            return []
        program = node.read(HEALTH_PROGRAM)
        opaque = bool(program.hook.files("binary", "unreadable"))
        if not opaque and not (program.hook.files("executable") and program.hook.files("acts", "checks")):
            return []
        return [
            Checker("NHC" if program.hook.files("nhc") else "Slurm's health program", program.topics, opaque=opaque)
        ]

    def _overdue(self, results: list[Result], interval: float, clock: Node | None = None) -> str:
        """Facts and objects are read at the start of a run, so their age is taken at that time."""
        read_at = clock.read(HOST).read_at if clock else self._newest_heartbeat
        late = [result.check for result in results if read_at - (result.time or 0) > 2 * interval]
        return f"{', '.join(late)} had no result in {2 * interval / 60:g} minutes" if late else ""

    @cached_property
    def _newest_heartbeat(self) -> float:
        beats = (condition(item, "Ready").get("lastHeartbeatTime") for item in self._node_objects.values())
        return max(parse.timestamp(beat) or 0 for beat in beats) or now(self._cluster)


def _checker(name: str, results: list[Result], stopped: str) -> Checker:
    return Checker(name, parse.topics("passive", (result.check for result in results)), tuple(results), stopped)


def _result(reported: Object) -> Result:
    good = healthy_status(reported["type"])
    return Result(reported["type"], reported["status"] == good, parse.timestamp(reported.get("lastHeartbeatTime")))


def _nodes_running(kube: Kube, image: str) -> set[str]:
    namespaces = {workload.name.partition("/")[0] for workload in workloads(kube) if workload.runs(image)}
    return {
        dig(pod, "spec", "nodeName")
        for namespace in namespaces
        for pod in kube.items(PODS, namespace)
        if holds(pod, "Ready") and any(image in container["image"] for container in pod["spec"]["containers"])
    }
