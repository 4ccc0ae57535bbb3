"""Client and server tests between two nodes: iperf3 on the front-end network, and perftest on each rail."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_clustermax import jobspecs
from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.facts.fact import text_fact
from pytest_clustermax.facts.gpu import GPU_TOPOLOGY
from pytest_clustermax.jobs.job import Job, JobResult
from pytest_clustermax.parsers import gpus
from pytest_clustermax.parsers.rdma import RdmaPort
from pytest_clustermax.parsers.sections import sections
from pytest_clustermax.platforms.node import Node
from pytest_clustermax.probes.fabric import compute_ports
from pytest_clustermax.probes.torch_job import gpu_count, has_amd_gpus, require_started
from pytest_clustermax.verdicts import Inconclusive, Unobservable

_LEADER = '"$CLUSTERMAX_LEADER"'
_NEAREST_FIRST = ("PIX", "PXB", "PHB", "NODE", "SYS")
_EFA_OPTIONS = ("-c", "SRD", "-x", "0")  # EFA has no reliable connections, and is addressed by its only GID
_PERFTEST_SECONDS = 20  # allowed for each test; it sends for 4


def _paths_to_adapters(matrix: str) -> dict[str, list[str]]:
    legend, rows = dict(re.findall(r"(NIC\d+): (\S+)", matrix)), list(gpus.topology(matrix).values())
    return {legend.get(column, column): [row[column] for row in rows] for column in rows[0]}


ADAPTER_PATHS = text_fact("adapter-paths", GPU_TOPOLOGY.script, _paths_to_adapters)
"""For each RDMA adapter, its path to each GPU."""


@dataclass(frozen=True)
class PairTest:
    name: str
    server: str
    client: str
    """Shell commands, which may use `$port`."""


@dataclass(frozen=True)
class Rail:
    port: RdmaPort
    gpu: int
    """The nearest."""


@dataclass(frozen=True)
class PairRun:
    server: str
    client: str
    outputs: dict[str, str]
    """The client's, by test."""


def pair_run(result: JobResult) -> PairRun:
    """Raises Unobservable unless the client came to its end."""
    for task in result.tasks:
        require_started(task)
    server, client = result.tasks
    if "end" not in sections(client.log):
        raise Unobservable(f"the client on {client.node} {client.problem} (see evidence/jobs/{result.name})")
    return PairRun(server.node, client.node, sections(client.log))


@observed
def iperf_job(cluster: Cluster, pair: tuple[str, ...]) -> JobResult:
    """The idle round trip first; then each way, throughput and the loss of a trickle of datagrams."""
    seconds = math.ceil(cluster.config.multinode.tcp_runtime)
    stream, trickle = f"-P 4 -t {seconds}", f"-u -l 1200 -b 2M -t {seconds}"
    options = {"idle": "-b 10M -t 1", "tcp": stream, "tcp back": f"{stream} -R"}
    options |= {"udp": trickle, "udp back": f"{trickle} -R"}
    client = f"iperf3 -c {_LEADER} -p $port --json --connect-timeout 5000"
    tests = [PairTest(name, "iperf3 -s -1 -p $port", f"{client} {words}") for name, words in options.items()]
    before = (
        '. ./provide.sh\nprovide iperf3 iperf3 >reason || stop "$(cat reason); install it, or set \\`images.probe\\`"'
    )
    job = _pair_job(cluster, "iperf3", pair, tests, before, len(tests) * seconds)
    return cluster.jobs.run(replace(job, files={"provide.sh": jobspecs.read("provide.sh")}))


def rails(node: Node) -> list[Rail]:
    """In the order of their PCI addresses. Without a topology, rails are spread evenly over the GPUs."""
    ports = sorted(compute_ports(node), key=lambda port: (port.bus_id or "", port.name))
    paths: dict[str, list[str]] = {}
    with suppress(Inconclusive):
        paths = node.read(ADAPTER_PATHS)
    found, used = [], Counter[int]()
    for number, port in enumerate(ports):
        distances = [(*_NEAREST_FIRST, path).index(path) for path in paths.get(port.device, [])]
        choices = [(distance, used[gpu], gpu) for gpu, distance in enumerate(distances)]
        gpu = min(choices)[-1] if choices else number * gpu_count(node) // len(ports)
        used[gpu] += 1
        found.append(Rail(port, gpu))
    return found


@observed
def perftest_job(cluster: Cluster, pair: tuple[str, ...]) -> JobResult:
    """For each rail N, the tests `N latency`, `N host`, `N host back`, `N GPU` and `N GPU back`."""
    nodes = [node for node in cluster.nodes if node.name in pair]
    rails_by_node, tests = {node.name: rails(node) for node in nodes}, []
    efa = any(rail.port.kind == "efa" for rail in rails_by_node[nodes[0].name])
    options = [*(_EFA_OPTIONS if efa else ()), *cluster.config.multinode.perftest_options]
    latency = "ib_send_lat" if efa else "ib_write_lat"  # every generation of EFA can send; not every one can write
    for n in range(min(map(len, rails_by_node.values()))):
        common = f'-d "$device{n}" -i "$number{n}" -p $port -F $(partition "$device{n}" "$number{n}")'
        common += f" {shlex.join(options)}"
        bandwidth = f"$limited ib_write_bw {common} -s 1048576 -q 4 -D 4 --report_gbits"
        commands = {"latency": f"$limited {latency} {common} -s 2 -n 10000"}
        for memory, command in (("host", bandwidth), ("GPU", f'from_gpu "$gpu{n}" {bandwidth}')):
            commands |= {memory: command, f"{memory} back": f"{command} --reversed"}
        tests += [PairTest(f"{n} {name}", command, f"{command} {_LEADER}") for name, command in commands.items()]
    remedy = (
        "set `images.nccl_tests` to an image that has it" if cluster.platform.name == "kubernetes" else "install it"
    )
    before = jobspecs.render(
        "fabric/perftest.sh.j2",
        rails_by_node=rails_by_node,
        gpu_option="use_rocm" if has_amd_gpus(nodes[0]) else "use_cuda",
        missing=f"perftest is missing; {remedy}",
    )
    job = _pair_job(cluster, "perftest", pair, tests, before, len(tests) * _PERFTEST_SECONDS)
    return cluster.jobs.run(
        replace(job, gpus=min(map(gpu_count, nodes)), rdma=True, image=cluster.config.images.nccl_tests)
    )


def _pair_job(
    cluster: Cluster, purpose: str, pair: Sequence[str], tests: Sequence[PairTest], before: str, seconds: float
) -> Job:
    patience, first_port = math.ceil(cluster.config.timeouts.probe), cluster.config.multinode.first_port
    script = jobspecs.render("fabric/pair.sh.j2", tests=tests, before=before, patience=patience, first_port=first_port)
    return Job(purpose, script, nodes=tuple(pair), time_limit=seconds + 2 * patience, whole_nodes=True)
