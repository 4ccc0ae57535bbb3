"""The single-GPU targets. Run on an idle H100 or H200, with PyTorch and this plugin installed:

    python benchmarks/single_gpu.py PATH/TO/mamf-finder.py

mamf-finder is in stas00/ml-engineering, under compute/accelerator/benchmarks.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pytest_clustermax import jobspecs

DATA_SHEET_GB_S = {"NVIDIA H100 80GB HBM3": 3350, "NVIDIA H200": 4800}
CRITERIA = "gemm or host_device_bandwidth or silent_corruption or training_mfu"

# Each search has a process of its own. Its clock starts where mamf-finder's does: after imports and CUDA's start.
SEARCH = """
import json, time, torch, gemm
card = torch.cuda.get_device_properties(0)
start = time.time()
tflops, shape = gemm.search(card.multi_processor_count, torch.bfloat16)
seconds = time.time() - start
unrested = gemm.burst(shape, torch.bfloat16, rest=0)
print(json.dumps({"tflops": tflops, "unrested": unrested, "shape": shape, "seconds": seconds, "gpu": card.name,
                  "gb_s": gemm.memory_gb_s()}))
"""


def output_of(*arguments, cwd):
    return subprocess.run(
        [sys.executable, "-B", *arguments], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def quick_scan(mamf_finder, folder):
    """Its best median, and the seconds that it says it took."""
    shapes = ["--m_range", "0", "20480", "256", "--n", "4096", "--k", "4096"]
    log = output_of(mamf_finder, *shapes, "--output_file=scan.txt", cwd=folder)
    minutes, seconds = re.search(r"Elapsed time: 0:(\d+):(\d+)", log).groups()
    return float(re.search(r"median: +([\d.]+) TFLOPS", log)[1]), int(minutes) * 60 + int(seconds)


def suite_seconds(folder):
    """The whole pytest run, which must pass."""
    start = time.time()
    options = ["--cluster=local", f"--cluster-report={folder}/report", "-k", CRITERIA, "-q"]
    print(output_of("-m", "pytest", *options, cwd=Path(__file__).parents[1]))
    return time.time() - start


def main(mamf_finder):
    with tempfile.TemporaryDirectory() as folder:
        searches = [json.loads(output_of("-c", SEARCH, cwd=jobspecs.DIRECTORY / "workloads")) for _ in range(5)]
        print(*searches, sep="\n")
        peer_tflops, peer_seconds = quick_scan(Path(mamf_finder).absolute(), folder)
        print(f"mamf-finder: {peer_tflops} TFLOP/s in {peer_seconds} s")
        together = suite_seconds(folder)
    tflops = [search["tflops"] for search in searches]
    unrested = [search["unrested"] for search in searches]  # mamf-finder takes no rest between shapes
    memory = median(search["gb_s"] for search in searches) / DATA_SHEET_GB_S[searches[0]["gpu"]]
    targets = [
        ("slowest result over mamf-finder's", min(tflops) / peer_tflops, 0.99, None),
        ("the same with no rest before the burst", min(unrested) / peer_tflops, 0.99, None),
        ("longest search over mamf-finder's", max(search["seconds"] for search in searches) / peer_seconds, None, 0.2),
        ("spread of five searches", max(tflops) / min(tflops) - 1, None, 0.02),
        ("memory bandwidth over the data sheet's", memory, 0.88, None),
        ("seconds for all but the burn", together, None, 120),
    ]
    missed = 0
    for name, value, least, most in targets:
        met = value >= least if least else value <= most
        missed += not met
        print(f"{name}: {value:.3f} (target {least or most}: {'met' if met else 'MISSED'})")
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
