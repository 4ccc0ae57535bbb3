import math
import re

import pytest

from pytest_clustermax import reference
from pytest_clustermax.reference import gpu_models
from tests.harness import h100_node, nodes_with
from tests.harness.gpu_workloads import gpu_lines, on_gpus, real_log

ID = "performance.gemm"
ALL = range(8)


def gemm(*logs, **options):
    return on_gpus(ID, "gemm", *logs, **options)


def test_a_real_h100_passes():
    result = gemm(real_log("gemm"), gpus=1)
    assert (result.verdict, len(result.measurements)) == ("pass", 5)


def test_a_real_h100_shared_with_a_hog_fails_on_sustained_work_though_its_bursts_look_sound():
    result = gemm(real_log("gemm-hogged"), gpus=1)
    assert result.verdict == "fail"
    slow = {m.name for m in result.measurements if m.value < m.threshold}
    assert slow == {"bf16_sustained_tflops", "fp8_sustained_tflops", "memory_gb_s"}


def test_one_gpu_behind_its_peers_is_named_though_it_meets_the_reference():
    result = gemm(gpu_lines("gemm"), gpu_lines("gemm", changed=[5], scale=0.89))
    assert (nodes_with("fail", result), nodes_with("pass", result)) == (["gpu02"], ["gpu01"])
    assert "on GPU 5" in result.summary
    assert all(m.value > m.threshold for m in result.measurements)


def test_gpus_that_are_all_slow_alike_fail():
    assert gemm(gpu_lines("gemm", changed=ALL, scale=0.8)).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "verdict", "cause"),
    [
        ({"product_errors": {"bf16": 0.02, "fp8": 3.1}}, "fail", "wrong FP8"),
        ({"product_errors": {"bf16": math.nan}}, "fail", "wrong BF16"),
        ({"product_errors": {}}, "unknown", "not checked"),
        ({"error": "AcceleratorError: CUDA error: uncorrectable ECC error encountered"}, "fail", "GPU 2"),
        ({"error": "OutOfMemoryError: CUDA out of memory."}, "unknown", "out of memory"),
        ({"figures": {}}, "unknown", "reported no"),
        ({"scale": 2}, "unknown", "above its dense peak"),
    ],
)
def test_a_run_is_judged_valid_before_it_is_judged_fast(change, verdict, cause):
    result = gemm(gpu_lines("gemm", changed=[2], **change))
    assert result.verdict == verdict
    assert cause in result.summary


@pytest.mark.parametrize(
    ("log", "status", "cause"),
    [
        (gpu_lines("gemm", gpus=7), 0, "7 of 8"),
        (gpu_lines("gemm")[:-60], 0, "cut short"),
        ("", 0, "0 of 8"),
        (gpu_lines("gemm"), None, "did not finish"),
        (gpu_lines("gemm", gpus=7), 124, "time limit"),
    ],
)
def test_incomplete_output_is_unknown(log, status, cause):
    result = gemm(log, status=status)
    assert result.verdict == "unknown"
    assert cause in result.summary


@pytest.mark.parametrize(("name", "verdict"), [("NVIDIA H100 NVL", "not_run"), ("NVIDIA H100", "unknown")])
def test_another_model_is_not_held_to_the_h100_sxm_until_thresholds_are_set(name, verdict):
    log = gpu_lines("gemm", changed=ALL, scale=0.7, name=name)
    result = gemm(log)
    assert (result.verdict, len(result.measurements)) == (verdict, 40)
    thresholds = {ID: {m.name: 400 for m in result.measurements}}
    assert gemm(log, config={"thresholds": thresholds}).verdict == "pass"


def test_a_slice_of_a_gpu_has_no_reference():
    result = gemm(gpu_lines("gemm", changed=ALL, scale=0.14), facts=h100_node(current_mig="Enabled"))
    assert result.verdict == "unknown"


def test_every_reference_figure_has_a_known_model_and_source():
    table = reference.load("gpu_performance")
    assert set(table["models"]) <= {model.id for model in gpu_models.models()}
    assert {source for figures in table["models"].values() for _, source in figures.values()} == set(table["sources"])


def test_a_gpu_that_has_fp8_does_not_pass_without_it():
    result = gemm(re.sub(r'"fp8_(\w+)_tflops"', r'"other_\1"', gpu_lines("gemm")))
    assert (result.verdict, "no fp8_burst_tflops" in result.summary) == ("unknown", True)
