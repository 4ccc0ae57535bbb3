"""What a drill needs of a platform, and how it chooses its node."""

import shlex
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster
from pytest_clustermax.jobs.job import Job, JobRefused
from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.parsers import visible_gpus
from pytest_clustermax.probes.slurm_settings import parsed
from pytest_clustermax.transport.base import Output
from pytest_clustermax.verdicts import NotRun, Unobservable


@dataclass(frozen=True)
class Standing:
    """A node as its scheduler sees it now."""

    state: str
    in_service: bool
    holds: frozenset[str] = frozenset()
    """What someone has put on it to keep work off: a drain, a cordon, taints."""
    gpus: int = 0
    notes: frozenset[str] = frozenset()
    """What else is said of it, which may explain a hold: conditions, labels, the names of annotations."""


class Controls(ABC):
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.settings = cluster, cluster.config.drills

    @abstractmethod
    def standings(self) -> dict[str, Standing]: ...

    @abstractmethod
    def other_work(self, node: str) -> str | None:
        """What runs on the node that is not this run's."""

    @abstractmethod
    def run(self, node: str, script: str, timeout: float | None = None) -> Output:
        """On the node's own system, whether or not it is in service."""

    @abstractmethod
    def out_of_service(self, node: str) -> AbstractContextManager[Entry | None]:
        """Drain or cordon the node. Releasing the entry from the ledger leaves it so."""

    def privileged(self, script: str) -> str:
        return f"sudo -n sh -c {shlex.quote(script)}" if self.settings.sudo else script

    def gpus_in_job(self, node: str, gpus: int) -> int:
        """How many GPUs a new job on the node can use, when it asks for so many."""
        log = self._job_log(node, gpus, jobspecs.read("visible_gpus.sh"))
        return len(parsed("the GPU job's output", lambda: visible_gpus.parse(log)).gpus)

    def obstacle(self, node: str) -> str | None:
        """Why no drill may start on the node now."""
        standing = self.standings().get(node)
        if standing is None:
            return "it is not among the audited nodes"
        return self.other_work(node) if standing.in_service else f"it is {standing.state}"

    def control_role(self, node: str) -> str | None:
        """What the whole cluster would lose if the node were rebooted or replaced, by the drill or by the provider."""
        signs = self.run(node, jobspecs.read("control_plane.sh")).text("looking for a control plane").splitlines()
        if signs[-1:] != ["end"]:
            raise Unobservable("the search for a control plane was cut short")
        return signs[0] if len(signs) > 1 else None

    def choose_node(self) -> str:
        if not self.cluster.settings.disruptive or not self.settings.nodes:
            raise NotRun("a drill needs both --cluster-disruptive and a node in `drills.nodes`")
        audited = {node.name for node in self.cluster.workers}
        refusals = []
        for node in self.settings.nodes:
            obstacle = self.obstacle(node) if node in audited else "it is not among the audited workers"
            obstacle = obstacle or self.control_role(node)
            if obstacle is None:
                return node
            refusals.append(f"{node}: {obstacle}")
        raise Unobservable(f"no node in `drills.nodes` may be used ({'; '.join(refusals[:5])})")

    def _job_log(self, node: str, gpus: int, script: str) -> str:
        return self._log_of(Job("drill", script, [node], gpus))

    def _log_of(self, job: Job) -> str:
        (task,) = self.cluster.jobs.run(job).tasks
        if not task.ok:
            raise JobRefused(f"the GPU job {task.problem}")
        return task.log
