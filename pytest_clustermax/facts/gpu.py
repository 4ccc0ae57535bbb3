"""GPUs and their driver."""

import shlex
from collections.abc import Callable

from pytest_clustermax import jobspecs
from pytest_clustermax.facts.fact import Fact, text_fact
from pytest_clustermax.facts.system import PCI_DEVICES
from pytest_clustermax.parsers import gpu_driver, gpus
from pytest_clustermax.parsers.gpu_driver import Runtime
from pytest_clustermax.parsers.gpus import GpuListing
from pytest_clustermax.transport.base import Output, last_words
from pytest_clustermax.verdicts import Unobservable


def _listing(tool: str, parse: Callable[[str], GpuListing]) -> Callable[[Output], GpuListing]:
    def interpret(output: Output) -> GpuListing:
        if output.missing and "not found" in output.stderr:
            return GpuListing(error=f"{tool} is not installed", installed=False)
        if output.timed_out:
            return GpuListing(error=f"driver unresponsive: {tool} did not return")
        if output.ok:
            return parse(output.stdout)
        said = last_words(output.stderr) or last_words(output.stdout.partition("<?xml")[0])
        return GpuListing(error=f"{tool} fails: {said or f'exit status {output.status}'}")

    return interpret


def _runtime(tool: str, parse: Callable[[str], Runtime]) -> Callable[[Output], Runtime]:
    def interpret(output: Output) -> Runtime:
        if output.missing:
            raise Unobservable(f"the node needs {tool} to show that the compute runtime starts")
        if output.timed_out or (tool == "rocminfo" and not output.ok):
            return Runtime(error=output.problem)
        return parse(output.text(tool))

    return interpret


# The list of supported clocks is two thirds of the output.
NVIDIA_SMI = Fact(
    "nvidia-smi",
    'xml=$(smi -q -x); status=$?; printf "%s\\n" "$xml" | sed "/<supported_graphics_clock>/d"; exit $status',
    _listing("nvidia-smi", gpus.nvidia_smi),
)
AMD_SMI = Fact("amd-smi", "amd-smi static", _listing("amd-smi", gpus.amd_smi))
# Set where the probe was confined to a job, as pam_slurm_adopt does, and so may not open every GPU.
HIDDEN_GPUS = text_fact(
    "hidden-gpus",
    "for device in /dev/nvidia[0-9]* /dev/dri/renderD*; do true <$device; done 2>&1 | grep 'not permitted'; :",
    lambda text: len(text.splitlines()),
)
GPUS = (PCI_DEVICES, NVIDIA_SMI, AMD_SMI, HIDDEN_GPUS)
"""What `node.gpus` reads."""

LOADED_DRIVERS = text_fact(
    "loaded-drivers",
    """[ -d /sys/module ] || [ -e /proc/driver/nvidia ] || { echo /sys/module is not visible >&2; exit 1; }
    show /proc/driver/nvidia/version /sys/module/nvidia/version /sys/module/amdgpu/version /sys/module/amdgpu/initstate
    [ -d /sys/module/amdgpu ] || exit 0
    dpkg-query -W -f 'package=${Version}\\n' amdgpu-dkms || rpm -q --qf 'package=%{VERSION}-%{RELEASE}\\n' amdgpu-dkms
    exit 0""",
    gpu_driver.loaded,
)
GPU_KEEPERS = text_fact(
    "gpu-keepers", "grep -hsxE 'nv-fabricmanage|nv-hostengine|dcgm-exporter' /proc/[0-9]*/comm; :", str.split
)
"""Running daemons that hold every GPU open, and so keep it initialised as persistence mode would."""
CUDA_RUNTIME = Fact(
    "cuda-runtime",
    f"python3 -I -B -S -c {shlex.quote(jobspecs.read('facts/cuda_init.py'))}",
    _runtime("python3", gpu_driver.cuda_runtime),
)
ROCM_RUNTIME = Fact("rocm-runtime", "rocminfo", _runtime("rocminfo", gpu_driver.rocm_runtime))
GPU_TOPOLOGY = text_fact("gpu-topology", "smi topo -m", gpus.topology)
