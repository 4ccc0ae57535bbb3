from itertools import permutations
from types import SimpleNamespace

import pytest

from pytest_clustermax.facts.kernel_log import KERNEL_LOG
from pytest_clustermax.facts.port_counters import PORT_COUNTERS
from pytest_clustermax.facts.rdma import RDMA_PORTS
from pytest_clustermax.probes.burn_in import BurnIn, burn_in_job
from pytest_clustermax.probes.collectives import LOOPBACK, NVLINK, collective_jobs
from pytest_clustermax.probes.pair_tests import ADAPTER_PATHS, perftest_job, rails
from pytest_clustermax.probes.readings import Reading
from pytest_clustermax.transport.base import Output
from tests.harness import collectives as made
from tests.harness import nodes_with, recorded, shared
from tests.harness.collectives import IB, SOCKET, collectives, fabric_nodes, job_of, record, torchrun
from tests.harness.kernel_log import NOW, kernel_log
from tests.harness.recorded import rdma_files, rdma_ports, shown

PAIR = ("gpu01", "gpu02")
PAIRWISE = "health_checks.rdma-pairwise"


@pytest.mark.parametrize(
    ("speed", "paths", "verdict"),
    [
        (45, IB, "pass"),
        (23, IB, "fail"),
        (45, SOCKET, "fail"),
        (45, IB + "NCCL INFO Channel 00 : 0[0] -> 1[1] via SHM/direct/direct\n", "unknown"),
        (370, made.NVLINK, "unknown"),
    ],
)
def test_loopback(speed, paths, verdict):
    probes = {(collective_jobs, LOOPBACK, ("gpu01",)): collectives(["gpu01"], {"all_reduce": speed}, paths)}
    assert recorded("health_checks.nccl-loopback", fabric_nodes(1), probes=probes).verdict == verdict


def test_what_needs_rdma_does_not_apply_without_it():
    for id in ("health_checks.nccl-loopback", PAIRWISE):
        assert recorded(id, fabric_nodes(ports={})).verdict == "not_applicable"


def perftest(pair, changes=()):
    outputs = {f"{rail} latency": made.perftest_latency(2.5) for rail in range(8)}
    for test in ("host", "host back", "GPU", "GPU back"):
        outputs |= {f"{rail} {test}": made.perftest_bandwidth(390) for rail in range(8)}
    return job_of(
        pair, "", "".join(f"@@ {name}\n{text}\n" for name, text in (outputs | dict(changes)).items()) + "@@ end"
    )


@pytest.mark.parametrize(
    ("changes", "verdict", "said"),
    [
        ({}, "pass", "8 rails meet 340 Gb/s"),
        ({"6 host back": made.perftest_bandwidth(339)}, "fail", "mlx5_6:1 write from host is 339 Gb/s"),
        ({"7 GPU": made.perftest_bandwidth(90)}, "fail", "mlx5_7:1 write from GPU is 90"),
        ({"2 latency": made.perftest_latency(30)}, "fail", "mlx5_2:1 latency is 30"),
        ({"0 GPU": "Couldn't allocate MR\nfailed to create mr"}, "fail", "GPUDirect RDMA does not work"),
        ({"3 host": " Completion with error at client"}, "fail", "mlx5_3:1: Completion with error"),
        (dict.fromkeys(["0 host", "0 GPU"], "Couldn't allocate MR"), "unknown", "the host test on mlx5_0:1"),
        ({"0 GPU": "this perftest was built without GPU support"}, "unknown", "without GPU support"),
        ({"5 host": made.perftest_bandwidth(390)[:-20]}, "unknown", "gave no result"),
    ],
)
def test_rails(changes, verdict, said):
    result = recorded(PAIRWISE, fabric_nodes(), probes={(perftest_job, PAIR): perftest(PAIR, changes)})
    assert (result.verdict, said in result.summary) == (verdict, True), result.summary


@pytest.mark.parametrize(
    ("gbps", "changes", "verdict", "said"),
    [
        (400, {"2 latency": made.perftest_latency(18)}, "pass", "40 µs"),
        (400, {"2 latency": made.perftest_latency(90)}, "fail", "latency is 90"),
        (400, {"4 GPU": made.perftest_bandwidth(190)}, "fail", "write from GPU is 190"),
        (400, {"0 host": "Write verb is not supported with this EFA device"}, "unknown", "not supported"),
        (100, {}, "unknown", "update the driver"),
        (0, {}, "unknown", "line rate is not known"),
    ],
)
def test_efa_rails(gbps, changes, verdict, said):
    nodes = fabric_nodes(ports=made.efa_files(8, gbps))
    result = recorded(PAIRWISE, nodes, probes={(perftest_job, PAIR): perftest(PAIR, changes)})
    assert (result.verdict, said in result.summary) == (verdict, True), result.summary


def test_the_slow_rail_is_pinned_on_its_node():
    nodes, slow = fabric_nodes(4), {"5 host": made.perftest_bandwidth(190)}
    probes = {(perftest_job, pair): perftest(pair, slow if "gpu02" in pair else {}) for pair in permutations(nodes, 2)}
    result = recorded(PAIRWISE, nodes, probes=probes)
    assert (nodes_with("fail", result), result.nodes_examined) == (["gpu02"], 4)
    assert "mlx5_5:1" in result.summary


def test_a_rail_that_is_down_is_not_left_out():
    nodes = fabric_nodes()
    nodes["gpu02"] = nodes["gpu02"] | rdma_ports(rdma_files(7))
    assert "gpu02 has 7 active rails, not 8" in recorded(PAIRWISE, nodes).summary


def test_each_rail_gets_a_near_gpu_of_its_own():
    paths = ADAPTER_PATHS.value(Output(0, shared("samples/nvidia-smi/topo-8gpu-8nic-nv18.txt").read_text()))
    ports = RDMA_PORTS.value(Output(0, rdma_ports(rdma_files(4, first=4))[RDMA_PORTS]))
    node = SimpleNamespace(order=None, read={ADAPTER_PATHS: paths, RDMA_PORTS: ports}.get)
    assert [rail.gpu for rail in rails(node)] == [4, 5, 6, 7]


def trays(*racks):
    tags = {"product_name": "NVIDIA GB200", "cliqueId": "1", "gpus": 4}
    return {f"gpu0{n}": fabric_nodes(1, clusterUuid=rack, **tags)["gpu01"] for n, rack in enumerate(racks, 1)}


MNNVL = made.NVLINK.replace("CUMEM", "MNNVL")
CHANNEL = "@@ imex channels\nchannel0\n@@ run\n"


@pytest.mark.parametrize(
    ("log", "verdict", "said"),
    [
        (CHANNEL + MNNVL, "pass", "over multi-node NVLink"),
        (CHANNEL + made.NVLINK + IB, "fail", "fell back to the network"),
        (CHANNEL.replace("channel0\n", "") + IB, "fail", "no IMEX channel"),
        (CHANNEL + "NCCL WARN MNNVL (cliqueSize 8) is available but not working", "fail", "IMEX does not work"),
        (CHANNEL, "unknown", "which path"),
    ],
)
def test_imex_is_tried_inside_one_rack(log, verdict, said):
    same_rack = ("gpu01", "gpu03")
    probes = {(collective_jobs, NVLINK, same_rack): collectives(same_rack, {"all_reduce": 830}, log + "\n", gpus=4)}
    result = recorded("health_checks.nvl72-imex", trays("aa", "bb", "aa"), probes=probes)
    assert (result.verdict, said in result.summary) == (verdict, True), result.summary


def test_imex_without_a_domain():
    assert recorded("health_checks.nvl72-imex", fabric_nodes() | {"gpu03": {}}).verdict == "not_applicable"
    assert recorded("health_checks.nvl72-imex", {"gpu03": {}}).verdict == "unknown"
    assert recorded("health_checks.nvl72-imex", trays("0000-00", "0000-00")).verdict == "unknown"


XID = "NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus."


def reading(*lines, later=0, uptime=None, downs=3):
    log = kernel_log(*lines, uptime=uptime or 100_000 + later)[KERNEL_LOG].replace(str(NOW), str(NOW + later))
    counters = shown({f"/sys/class/infiniband/mlx5_{n}/ports/1/counters/link_downed": downs for n in range(8)})
    return {KERNEL_LOG.name: Output(0, log), PORT_COUNTERS.name: Output(0, counters + "end\n")}


def burnt(rates=(500,) * 12, said=IB, second=None, **options):
    windows = "".join(record("window", elapsed=300 * n, tflops=rate) for n, rate in enumerate(rates, 1))
    after = {"gpu01": reading(f"[99000.000000] {XID}", later=3700), "gpu02": reading(later=3700, **(second or {}))}
    if "line" in options:
        after["gpu02"] = reading(options.pop("line"), later=3700)
    run = BurnIn(Reading(dict.fromkeys(PAIR, reading())), torchrun(PAIR, said + windows, **options), Reading(after))
    config = {"multinode": {"burn_in": "1h"}}
    return recorded("health_checks.burn-in", fabric_nodes(), probes={(burn_in_job, PAIR): run}, config=config)


@pytest.mark.parametrize(
    ("options", "verdict", "said"),
    [
        ({}, "pass", "for 1:00:00 on 2 nodes"),
        ({"rates": [600, *[500] * 5, 300, *[500] * 5]}, "pass", "for 1:00:00"),
        ({"rates": [500] * 5 + [470] * 3 + [500] * 4}, "fail", "throughput_loss is 6 %"),
        ({"line": f"[101000.000000] {XID}"}, "fail", "gpu02: the kernel logged Xid 79"),
        ({"second": {"downs": 4}}, "fail", "went down"),
        ({"second": {"uptime": 200}}, "fail", "gpu02: the node rebooted"),
        ({"said": record("wrong", rank=0)}, "fail", "wrong values"),
        ({"said": "CUDA error: uncorrectable ECC error encountered\n", "status": 1}, "fail", "ECC"),
        ({"said": SOCKET}, "fail", "left the fabric idle"),
        ({"rates": [500] * 11}, "unknown", "lasted only 0:55:00"),
        ({"status": None}, "unknown", "did not finish"),
        ({"backend": "gloo"}, "unknown", "gloo"),
    ],
)
def test_burn_in(options, verdict, said):
    result = burnt(**options)
    assert (result.verdict, said in result.summary) == (verdict, True), result.summary


def test_burn_in_needs_a_duration():
    assert recorded("health_checks.burn-in", fabric_nodes()).verdict == "not_run"
