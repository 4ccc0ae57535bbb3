import json
import re
from itertools import combinations
from statistics import median

import pytest

from pytest_clustermax.jobs.job import JobResult, Task
from pytest_clustermax.probes.training import training_run
from tests.harness import h100_node, nodes_with, recorded
from tests.harness.gpu_workloads import real_log

ID = "performance.training-mfu"
TITAN = real_log("torchtitan")
RECIPE = re.compile(r"^recipe (.*)$", re.MULTILINE)
MEGATRON = {"benchmarks": {"training": {"trainer": "Megatron-LM"}}}


def channel(network):
    return f"gpu01:7:9 [0] NCCL INFO Channel 00/0 : 8[0] -> 0[0] [receive] via {network}\n"


def at_speed(log, share):
    return re.sub(r"tps: ([\d,]+)", lambda found: f"tps: {int(found[1].replace(',', '')) * share:,.0f}", log)


def one_gpu(log, status=0, note="", config=None):
    run = JobResult("job", (Task("gpu01", 0, status, log, note),))
    return recorded(ID, h100_node(1), probes={(training_run, ("gpu01",)): run}, config=config)


def job_on(nodes, log=TITAN, path="NET/IB/0/GDRDMA", first_ranks=None):
    recipe, tasks = json.loads(RECIPE.search(log)[1]), []
    for place, node in enumerate(nodes):
        first = first_ranks[place] if first_ranks else place * 8
        ranks = [recipe | {"rank": first + gpu, "world": 8 * len(nodes)} for gpu in range(8)]
        said = "".join(f"recipe {json.dumps(rank)}\n" for rank in ranks) + channel(path) + RECIPE.sub("", log)
        tasks.append(Task(node, place, 0, said))
    return JobResult("job", tuple(tasks))


def two_nodes(**options):
    nodes = ("gpu01", "gpu02")
    return recorded(ID, dict.fromkeys(nodes, h100_node()), probes={(training_run, nodes): job_on(nodes, **options)})


def mfu(result):
    return next(m.value for m in result.measurements if m.name == "mfu")


def test_a_real_run_passes_and_our_mfu_agrees_with_the_trainers():
    result = one_gpu(TITAN)
    assert result.verdict == "pass"
    assert mfu(result) == pytest.approx(median(map(float, re.findall(r"mfu: ([\d.]+)", TITAN)[10:])), abs=0.02)


def test_a_real_run_beside_a_hog_fails():
    result = one_gpu(real_log("torchtitan-hogged"))
    assert (result.verdict, round(mfu(result))) == ("fail", 23)


def test_thirty_percent_is_enough_across_nodes_but_not_on_one():
    assert two_nodes(log=at_speed(TITAN, 0.6)).verdict == "pass"
    assert two_nodes(log=at_speed(TITAN, 0.55)).verdict == "fail"
    assert one_gpu(at_speed(TITAN, 0.6)).verdict == "fail"


def test_the_trainers_own_mfu_against_the_wrong_peak_is_ignored():
    result = one_gpu(TITAN.replace('"NVIDIA H100 80GB HBM3"', '"NVIDIA B300 SXM6 AC"'))
    assert (result.verdict, round(mfu(result))) == ("fail", 23)


def test_an_unknown_gpu_needs_its_peak_and_one_node_its_reference():
    log = TITAN.replace('"NVIDIA H100 80GB HBM3"', '"AMD Instinct MI350X"')
    assert one_gpu(log).verdict == "unknown"
    assert one_gpu(log, config={"thresholds": {ID: {"peak_tflops": 2300}}}).verdict == "fail"
    assert one_gpu(log, config={"thresholds": {ID: {"peak_tflops": 1000}}}).verdict == "not_run"
    assert one_gpu(log, config={"thresholds": {ID: {"peak_tflops": 1000, "one_node_mfu": "45%"}}}).verdict == "pass"


CUT = TITAN[: TITAN.index("step: 25")]
TORCHRUN_SUMMARY = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n====\n====\n"


@pytest.mark.parametrize(
    ("log", "status", "verdict", "cause"),
    [
        (re.sub(r"(step: 17  loss:) +\S+", r"\1      nan", TITAN), 0, "fail", "not finite at step 17"),
        (re.sub(r"loss: +\S+", "loss: 12.26900", TITAN), 0, "fail", "did not fall"),
        (CUT + "\nRuntimeError: CUDA error: unspecified launch failure\n", 1, "fail", "launch failure"),
        (
            CUT + "\n[rank0]: torch.OutOfMemoryError: CUDA out of memory.\n" + TORCHRUN_SUMMARY,
            1,
            "unknown",
            "of memory",
        ),
        (CUT, 0, "unknown", "24 of 30 steps"),
        (CUT, None, "unknown", "did not finish"),
        (RECIPE.sub("", TITAN), 0, "unknown", "one job of 1 ranks"),
        (at_speed(TITAN, 2), 0, "unknown", "above the GPU's dense peak"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_run_that_goes_wrong_says_how(log, status, verdict, cause):
    result = one_gpu(log, status)
    assert result.verdict == verdict
    assert cause in result.summary


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "pass"),
        ({"path": "P2P/MNNVL"}, "pass"),
        ({"path": "NET/Socket/0"}, "fail"),
        ({"path": "P2P/CUMEM"}, "unknown"),
        ({"first_ranks": [0, 0]}, "unknown"),
    ],
)
def test_several_nodes_prove_their_ranks_and_transport(options, verdict):
    assert two_nodes(**options).verdict == verdict


@pytest.mark.parametrize(("peer_said", "verdict"), [("", "fail"), ("OutOfMemoryError: CUDA out of memory.", "unknown")])
def test_a_network_error_fails_unless_a_peer_went_first(peer_said, verdict):
    nodes = ("gpu01", "gpu02")
    run = JobResult("job", (Task("gpu01", 0, 1, "ncclRemoteError: a call failed"), Task("gpu02", 1, 1, peer_said)))
    assert recorded(ID, dict.fromkeys(nodes, h100_node()), probes={(training_run, nodes): run}).verdict == verdict


def test_a_sweep_names_the_node_that_slows_its_group():
    nodes = [f"gpu{n:02}" for n in range(1, 9)]
    groups = [tuple(nodes[:4]), tuple(nodes[4:]), *((b, a) for a, b in combinations(nodes, 2) if b >= "gpu05" > a)]
    runs = {(training_run, group): job_on(group, at_speed(TITAN, 0.5 if "gpu06" in group else 1)) for group in groups}
    result = recorded(ID, dict.fromkeys(nodes, h100_node()), probes=runs, sweep=True)
    assert (nodes_with("fail", result), len(nodes_with("pass", result))) == (["gpu06"], 7)


def test_real_megatron_without_its_fused_kernels_is_measured_and_not_judged():
    result = one_gpu(real_log("megatron-unfused"), config=MEGATRON)
    assert result.verdict == "unknown"
    assert "Transformer Engine" in result.summary
    # Megatron-LM itself printed 127.5, having halved attention for the causal mask.
    assert result.measurements[1].value == pytest.approx(127.5, rel=0.02)


def test_megatron_is_judged_where_it_has_them():
    log = real_log("megatron-unfused").replace(', "lacks": "Transformer Engine"', "")
    config = MEGATRON | {"thresholds": {ID: {"one_node_mfu": 0.4}}}
    assert one_gpu(log, config=config).verdict == "fail"
    assert one_gpu(log.replace('"sequence": 1024', '"sequence": 4096'), config=config).verdict == "pass"
    assert "not finite" in one_gpu(re.sub(r" lm loss: \S+ \|", "", log), config=config).summary
