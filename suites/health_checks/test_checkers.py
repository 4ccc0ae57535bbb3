"""Whether the provider's own tooling would notice a fault."""

from pytest_clustermax.api import Cluster, Findings, NeedsAnswer, Node, Unobservable, criterion
from pytest_clustermax.facts.gpu import GPU_KEEPERS, GPUS
from pytest_clustermax.facts.health_checkers import DCGM_WATCHES
from pytest_clustermax.facts.rdma import RDMA_PORTS
from pytest_clustermax.facts.system import VIRTUALIZATION
from pytest_clustermax.kube.remediation import NVSENTINEL
from pytest_clustermax.parsers.health_checkers import patterns
from pytest_clustermax.probes import active_checks, passive_checkers
from pytest_clustermax.probes.fabric import external_ports
from pytest_clustermax.probes.gpu_health import require_schedulable
from pytest_clustermax.probes.passive_checkers import GPUD, Checker, PassiveCheckers

EVERYWHERE = ["kubernetes", "slurm", "standalone"]
NEEDED_WATCHES = frozenset({"PCIe", "Memory", "Thermal"})


@criterion(
    "health_checks.dcgm-watches",
    category="reliability",
    severity="critical",
    also=EVERYWHERE,
    facts=[*GPUS, GPU_KEEPERS, VIRTUALIZATION, DCGM_WATCHES, *passive_checkers.FACTS],
    fix="Run nv-hostengine and set its watches at boot (dcgmi health -s a), or run GPUd or NVSentinel.",
)
def test_dcgm_watches(cluster: Cluster, findings: Findings) -> None:
    """Background GPU health watches are on.

    On every schedulable GPU node, the DCGM host engine watches at least PCIe, memory and temperature on all GPUs and
    reports no failure. A running GPUd or NVSentinel that checks GPU memory and has no failed GPU check is equivalent.
    The exporter's embedded engine is not. RDC on AMD needs provider evidence.
    """
    checkers = PassiveCheckers(cluster)
    for node in cluster.workers:
        with findings.on(node):
            require_schedulable(node)
            running = [each for each in checkers.on(node) if each.name in (GPUD, NVSENTINEL) and not each.stopped]
            if equivalent := next((each for each in running if "GPU memory errors" in each.topics), None):
                failing = [result.check for result in equivalent.gpu_results if not result.healthy]
                assert not failing, f"{equivalent.name} reports {', '.join(failing)}"
                findings.note(f"{equivalent.name} reports {len(equivalent.gpu_results)} healthy GPU checks")
            else:
                judge_dcgm(node, findings)


def judge_dcgm(node: Node, findings: Findings) -> None:
    if node.gpus[0].vendor == "amd":
        raise NeedsAnswer("show RDC's health watches, or an equivalent, running on every node")
    try:
        groups = node.read(DCGM_WATCHES)
    except Unobservable:
        engine_may_run = "nv-hostengine" in node.read(GPU_KEEPERS) or node.read(VIRTUALIZATION).container
        assert engine_may_run, "no DCGM host engine, GPUd or NVSentinel is watching the GPUs"
        raise
    watching = [group for group in groups if group.systems >= NEEDED_WATCHES]
    unwatched = [gpu.index for gpu in node.gpus if not any(g.gpus is None or gpu.index in g.gpus for g in watching)]
    assert not unwatched, f"DCGM's PCIe, memory and thermal watches are not all on for GPUs {unwatched}"
    for group in watching:
        assert group.health != "Failure", f"DCGM reports a failure: {', '.join(group.failing) or 'see dcgmi health -c'}"
        if group.health not in ("Healthy", "Warning"):
            raise Unobservable("dcgmi health -c gave no overall health")
    findings.note(f"DCGM watches {len(node.gpus)} GPUs, overall health {max(str(g.health) for g in watching)}")


@criterion(
    "health_checks.coverage",
    category="reliability",
    severity="critical",
    also=EVERYWHERE,
    facts=[VIRTUALIZATION, RDMA_PORTS, *passive_checkers.FACTS],
    fix="Run a passive checker with a check for each named gap, and schedule active checks whose results are readable.",
)
def test_coverage(cluster: Cluster, findings: Findings) -> None:
    """Both passive and active checks are in place.

    On every schedulable GPU node, running checkers (NHC or another health program, GPUd, NVSentinel, Node Problem
    Detector) together cover lost GPUs, GPU and CPU memory errors, PCIe errors, link flaps, temperature, Xids and
    fabric ports, going by their checks' names and code. A scheduled active check has run there in the last week.
    Checks below a virtual machine, unreadable ones and results without a time need provider evidence.
    """
    checkers = PassiveCheckers(cluster)
    workers = [node for node in cluster.workers if node.listed.in_service] or cluster.workers
    for node in workers:
        with findings.on(node, part="passive"):
            judge_passive(node, [checker for checker in checkers.on(node) if not checker.stopped], findings)
    with findings.on(part="active"):
        checked = {run.node for schedule in active_checks.schedules(cluster) for run in schedule.runs}
        for node in workers:
            with findings.on(node):
                if node.name not in checked:
                    raise NeedsAnswer("no result of a scheduled check is visible; show the last one, with its time")
                findings.note("a scheduled check ran in the last week")


def judge_passive(node: Node, checkers: list[Checker], findings: Findings) -> None:
    covered = {topic for checker in checkers for topic in checker.topics}
    if gaps := [topic for topic in patterns("passive") if topic not in covered]:
        gaps = [topic for topic in gaps if topic != "fabric ports" or external_ports(node)]
    if gaps:
        machine = node.read(VIRTUALIZATION)
        if machine.hypervisor or machine.container or any(checker.opaque for checker in checkers):
            raise NeedsAnswer(f"show the checks, which the tenant cannot see, for {', '.join(gaps)}")
        assert checkers, "no checker is running"
        for topic in gaps:
            findings.require(False, f"nothing checks {topic}")
        return
    names = ", ".join(checker.name for checker in checkers if checker.topics)
    if not any(checker.results for checker in checkers):
        raise NeedsAnswer(f"{names} covers every topic; show where its last result and time can be read")
    findings.note(f"{names} covers every topic")


@criterion(
    "monitoring.health-status",
    category="monitoring",
    severity="major",
    also=["health_checks"],
    facts=passive_checkers.FACTS,
    fix="Publish each check's result and time as node conditions or through GPUd, and restart a checker that stopped.",
)
def test_health_status(cluster: Cluster, findings: Findings) -> None:
    """Health results are visible and fresh.

    For each GPU node, the tenant can read the result and time of each GPU check, as node conditions or from GPUd,
    beside the scheduler's state. No checker has been silent for twice its interval. Results shown elsewhere need a
    person's evidence.
    """
    checkers = PassiveCheckers(cluster)
    for node in cluster.workers:
        with findings.on(node):
            visible = [checker for checker in checkers.on(node) if checker.gpu_results]
            if not visible:
                raise NeedsAnswer("show where the tenant reads each check's result and time for a node")
            for checker in visible:
                assert not checker.stopped, f"{checker.name} has stopped: {checker.stopped}"
                undated = [result.check for result in checker.gpu_results if result.time is None]
                assert not undated, f"{', '.join(undated)} has no time"
                failing = ", ".join(result.check for result in checker.results if not result.healthy) or "none"
                findings.note(f"{checker.name} shows {len(checker.results)} current results (failing: {failing})")
            findings.note(f"the node is {node.listed.state}")


@criterion(
    "health_checks.active-schedule",
    category="reliability",
    severity="major",
    fix="Schedule diagnostics and bandwidth tests for every idle node at least weekly, at a low priority.",
)
def test_active_schedule(cluster: Cluster, findings: Findings) -> None:
    """Idle nodes get active checks every week.

    CronJobs or recurring Slurm jobs run both diagnostics and bandwidth tests, are not suspended, have succeeded in
    the last seven days and yield to real work. Every idle node has a result from that period. Automation, priorities
    and results that the tenant cannot see need provider evidence.
    """
    schedules = active_checks.schedules(cluster)
    for topic in patterns("active"):
        with findings.on(part=topic):
            found = [schedule for schedule in schedules if topic in schedule.topics]
            if not found:
                raise NeedsAnswer("no schedule is visible; show the automation and last week's results")
            working = [schedule for schedule in found if not schedule.broken]
            assert working, "; ".join(f"{schedule.name} {schedule.broken}" for schedule in found)
            checked = {run.node for schedule in working for run in schedule.runs}
            for node in (node for node in cluster.workers if node.listed.in_service):
                with findings.on(node):
                    judge_recency(cluster, node, node.name in checked, findings)
            for schedule in working:
                assert schedule.yields is not False, f"{schedule.name} takes GPUs at the priority of real work"
            if unclear := [schedule.name for schedule in working if schedule.yields is None]:
                raise NeedsAnswer(f"show that {', '.join(unclear)} yields to real work")


def judge_recency(cluster: Cluster, node: Node, checked: bool, findings: Findings) -> None:
    if checked:
        findings.note("ran in the last week")
    elif cluster.platform.name != "slurm":
        raise Unobservable("no finished pod of the last week is left; a longer job history would show it")
    elif node.listed.idle:
        raise AssertionError("the node is idle, and none ran on it in the last week")
    else:
        raise Unobservable("none ran in the last week, but the node may have been busy throughout")
