"""GPUs and fabric under load together."""

import datetime
from statistics import median

from pytest_clustermax.api import (
    Cluster,
    Findings,
    Footprint,
    JobResult,
    Node,
    NotRun,
    Thresholds,
    Unobservable,
    criterion,
)
from pytest_clustermax.facts.kernel_log import KERNEL_LOG
from pytest_clustermax.facts.port_counters import PORT_COUNTERS
from pytest_clustermax.parsers import collectives, kernel_log
from pytest_clustermax.parsers.rank_records import records
from pytest_clustermax.probes import distributed, imex, node_groups
from pytest_clustermax.probes.burn_in import BurnIn, burn_in_job
from pytest_clustermax.probes.fabric import compute_ports
from pytest_clustermax.probes.slow_nodes import groups_of
from pytest_clustermax.reference.collectives import network_kind

GROUP = 16  # nodes in one job, so that one failure does not end the whole burn-in
SPAN = 3  # windows whose median is compared, so that one hiccup does not count


@criterion(
    "health_checks.burn-in",
    category="reliability",
    severity="major",
    kind="benchmark",
    also=["kubernetes", "slurm"],
    facts=node_groups.LAYOUT_FACTS,
    thresholds={"throughput_loss": 0.05},
    footprint=Footprint(
        "with `multinode.burn_in`, jobs that take the sampled nodes that long; in an NVLink rack on Kubernetes, also "
        "a ComputeDomain",
        rights=(imex.RIGHT,),
        images=("pytorch",),
    ),
    fix="Have the provider check the named nodes' cooling, power and optics, then run the burn-in again.",
)
def test_burn_in(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """GPUs and fabric survive being loaded together.

    Large matmuls and all-to-all traffic run at the same time on the sampled nodes for `multinode.burn_in`. No value
    is wrong, no collective fails, no node logs a GPU error, no link goes down, and throughput never stays 5% below
    where it began. The verdict gives the duration.
    """
    duration = cluster.config.multinode.burn_in
    if duration is None:
        raise NotRun("set `multinode.burn_in` to a duration; ClusterMAX uses 8h")
    nodes = {node.name: node for node in cluster.sample()}
    types = (
        [[node.name for node in alike] for alike in node_groups.alike_nodes(cluster)] if len(nodes) > 1 else [[*nodes]]
    )
    groups = [group for names in types for group in groups_of(names, GROUP)]
    for group, run in node_groups.at_once(lambda group: burn_in_job(cluster, group), groups).items():
        with findings.on(*group):
            if not isinstance(run, BurnIn):
                raise run
            for node in [node for node in cluster.nodes if node.name in group]:
                for check in (check_kernel_log, check_links):
                    with findings.on(node):
                        check(node, run, findings)
            judge_load(cluster, group, run.result, duration, findings, thresholds)


def check_kernel_log(node: Node, run: BurnIn, findings: Findings) -> None:
    before, after = run.before.of(node.name, KERNEL_LOG), run.after.of(node.name, KERNEL_LOG)
    period = after.now - before.now
    assert after.uptime >= period, "the node rebooted"
    events = kernel_log.gpu_events("\n".join(after.recent(period)))
    errors = sorted({str(event) for event in events if event.kind != "notice"})
    assert not errors, f"the kernel logged {', '.join(errors)}"
    if not after.covers(period):
        raise Unobservable("the kernel log no longer reaches back to the start of the burn-in")
    findings.note("no GPU error in the kernel log")


def check_links(node: Node, run: BurnIn, findings: Findings) -> None:
    adapters = sorted({port.device for port in compute_ports(node)})
    before, after = (reading.of(node.name, PORT_COUNTERS).link_downs for reading in (run.before, run.after))
    flapped = [name for name in adapters if name in before and after.get(name) != before[name]]
    assert not flapped, f"the link of {', '.join(flapped)} went down"
    uncounted = [port.device for port in compute_ports(node) if port.device not in before and port.kind != "efa"]
    if uncounted:
        raise Unobservable(f"link flaps are not counted for {', '.join(uncounted)}")
    findings.note("no link went down" if set(adapters) & set(before) else "no RDMA link counts flaps")


def judge_load(
    cluster: Cluster, group: tuple[str, ...], result: JobResult, duration: float, findings: Findings, bounds: Thresholds
) -> None:
    log = distributed.whole_log(result)
    windows, paths = records(log, "window"), collectives.paths(log)
    lasted = datetime.timedelta(seconds=round(windows[-1]["elapsed"] if windows else 0))
    wrong = [task.node for task in result.tasks if records(task.log, "wrong")]
    assert not wrong, f"wrong values after {lasted} on {', '.join(wrong)}"
    assert not paths.network_error, f"a collective failed after {lasted}: {paths.network_error}"
    assert not (windows and paths.gpu_error), f"the job failed after {lasted}: {paths.gpu_error}"
    distributed.require_whole(cluster, group, result)
    if len(windows) <= 2 * SPAN or windows[-1]["elapsed"] < duration:
        raise Unobservable(f"the load lasted only {lasted}")
    if not distributed.on_gpus(result):
        raise Unobservable(f"the load lasted {lasted}, but {distributed.NOT_ON_GPUS}")
    has_rdma = any(compute_ports(node) for node in cluster.nodes if node.name in group)
    assert not (has_rdma and "tcp" in map(network_kind, paths.networks)), (
        "NCCL fell back to TCP and left the fabric idle"
    )
    rates = [window["tflops"] for window in windows[1:]]  # the first is spent warming up
    spans = [median(rates[start : start + SPAN]) for start in range(len(rates) - SPAN + 1)]
    findings.measure("throughput_loss", (1 - min(spans) / spans[0]) * 100, "%", at_most=bounds["throughput_loss"] * 100)
    if len(group) == 1 and len(cluster.workers) > 1:
        raise Unobservable(f"it ran alone for {lasted}, with no other node of its type to load the fabric with")
    if len(group) > 1 and not paths.networks and "MNNVL" not in paths.inside:
        raise Unobservable(f"the load lasted {lasted}, but NCCL's log shows no channel between the nodes")
    fabric = ", loading multi-node NVLink, and not the NICs" if len(group) > 1 and not paths.networks else ""
    findings.note(f"held its throughput for {lasted} on {len(group)} nodes{fabric}")
