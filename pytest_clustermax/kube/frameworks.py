"""Job operators and batch schedulers: which are installed, and whether their controllers run."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.resources import Resource
from pytest_clustermax.kube.workloads import Workload, workloads
from pytest_clustermax.verdicts import Forbidden

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


@dataclass(frozen=True)
class Framework:
    name: str
    group: str
    plural: str
    """A kind that shows it to be installed."""
    images: str
    """A pattern for its controllers' images."""
    scheduler: str | None = None
    """The `schedulerName` that it answers to, as its chart ships."""

    def resource(self, kube: Kube) -> Resource | None:
        return kube.resource(self.group, self.plural)

    def controllers(self, kube: Kube) -> list[Workload]:
        return [workload for workload in workloads(kube) if workload.runs(self.images)]

    def outage(self, kube: Kube) -> str | None:
        """Set only if its controllers are seen and none has a ready pod. A managed cluster may hide them."""
        with suppress(Forbidden):
            found = self.controllers(kube)
            if found and not any(workload.ready for workload in found):
                return found[0].state
        return None


MPI_JOB = Framework("MPIJob", "kubeflow.org", "mpijobs", "mpi-operator")
MPI_JOB_V1 = Framework("MPIJob", "kubeflow.org", "mpijobs", "mpi-operator|training-operator")
"""The Training Operator runs only this older version of the kind."""
PYTORCH_JOB = Framework("PyTorchJob", "kubeflow.org", "pytorchjobs", "training-operator")
TRAIN_JOB = Framework("TrainJob", "trainer.kubeflow.org", "trainjobs", "trainer-controller-manager")
JOB_SET = Framework("JobSet", "jobset.x-k8s.io", "jobsets", "jobset")
KUEUE = Framework("Kueue", "kueue.x-k8s.io", "localqueues", "kueue")
VOLCANO = Framework("Volcano", "scheduling.volcano.sh", "podgroups", "vc-scheduler", "volcano")
KAI = Framework("KAI Scheduler", "scheduling.run.ai", "podgroups", "kai-scheduler/scheduler", "kai-scheduler")
COSCHEDULING = Framework(
    "coscheduling",
    "scheduling.x-k8s.io",
    "podgroups",
    "scheduler-plugins/kube-scheduler",
    "scheduler-plugins-scheduler",
)
NATIVE_GANGS = Framework("native gang scheduling", "scheduling.k8s.io", "podgroups", "(?!)")

GANG_SCHEDULERS = {framework.name: framework for framework in (VOLCANO, KAI, COSCHEDULING, NATIVE_GANGS, KUEUE)}


def installed(kube: Kube, frameworks: Iterable[Framework]) -> list[Framework]:
    return [framework for framework in frameworks if framework.resource(kube)]
