"""Kubeflow's operators."""

from pytest_clustermax.api import Cluster, Findings, Footprint, Kube, NeedsAnswer, criterion
from pytest_clustermax.config.multinode import JobKind
from pytest_clustermax.interrupts import in_parallel
from pytest_clustermax.jobs.job_kinds import CARRIERS
from pytest_clustermax.kube import rbac
from pytest_clustermax.kube.frameworks import MPI_JOB, MPI_JOB_V1, PYTORCH_JOB, TRAIN_JOB, Framework
from pytest_clustermax.kube.resources import DEPLOYMENTS, Resource, dig
from pytest_clustermax.probes.alternatives import Trial
from pytest_clustermax.probes.controller_health import trouble
from pytest_clustermax.probes.operator_jobs import run_as
from pytest_clustermax.probes.tenant_rights import require_of_tenant
from pytest_clustermax.verdicts import Inconclusive

CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
KINDS: dict[JobKind, Framework] = {"MPIJob": MPI_JOB, "PyTorchJob": PYTORCH_JOB, "TrainJob": TRAIN_JOB}


@criterion(
    "kubernetes.mpi-operator",
    category="orchestration",
    severity="major",
    fix="Install or repair the MPI Operator, or let the tenant create CRDs and cluster roles.",
)
def test_mpi_operator(cluster: Cluster, kube: Kube, findings: Findings) -> None:
    """MPI Operator is present or installable.

    MPIJobs, or Kubeflow Trainer with an MPI runtime, are served by an available controller. If neither is installed,
    the tenant may create the CRDs, cluster roles, bindings and Deployment that installing takes.
    """
    served = MPI_JOB.resource(kube)
    offered = [MPI_JOB_V1 if served.api_version.endswith("/v1") else MPI_JOB] if served else []
    if not any(workload.healthy for framework in offered for workload in framework.controllers(kube)):
        runtimes = kube.custom(TRAIN_JOB.group, "clustertrainingruntimes")
        offered += [TRAIN_JOB] if any(dig(item, "spec", "mlPolicy", "mpi") is not None for item in runtimes) else []
    if not offered:
        require_of_tenant(
            cluster, ["create"], [CRDS, rbac.CLUSTER_ROLES, rbac.CLUSTER_ROLE_BINDINGS, DEPLOYMENTS], None
        )
        findings.note("it is not installed, and the user may install it")
        return
    controllers = [workload for framework in offered for workload in framework.controllers(kube)]
    assert controllers, f"{offered[0].name}s are accepted, but no controller is installed to run them"
    available = [workload.name for workload in controllers if not trouble(cluster, workload)]
    assert available, trouble(cluster, controllers[0])
    findings.note(f"{available[0]} is available")


@criterion(
    "kubernetes.kubeflow-training",
    category="orchestration",
    severity="major",
    kind="probe",
    footprint=Footprint(
        "a CPU-only job of two workers for each installed kind",
        rights=("create mpijobs", "create pytorchjobs", "create trainjobs"),
        images=("probe", "nccl_tests"),
    ),
    fix="Repair the operator of the kind named, and the DNS names and traffic between its pods.",
)
def test_kubeflow_training(cluster: Cluster, kube: Kube, findings: Findings) -> None:
    """Kubeflow training jobs run to completion.

    In a two-worker CPU-only job of each installed kind (MPIJob v2beta1, PyTorchJob, TrainJob), the second worker
    reaches the first at the address that the operator gives, and both succeed. With none, a person's answer is needed.
    """
    installed = [kind for kind in KINDS if kube.serves(CARRIERS[kind].resource)]
    if not installed:
        raise NeedsAnswer("none of MPIJob v2beta1, PyTorchJob and TrainJob is served; show that they are supported")

    def attempt(kind: JobKind) -> Trial:
        return Trial(False, outage) if (outage := KINDS[kind].outage(kube)) else run_as(cluster, kind, 2)

    for kind, trial in in_parallel(attempt, installed).items():
        with findings.on(part=kind):
            if isinstance(trial, Inconclusive):
                raise trial
            assert trial.works, trial.said
            findings.note(trial.said)
