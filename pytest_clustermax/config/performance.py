"""The `images:` and `benchmarks:` sections."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from pytest_clustermax.config.values import Bytes, RemotePath, Seconds, Section, Text

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


def _as_text(value: Any) -> Any:
    """YAML reads the 1 of `NCCL_IB_DISABLE: 1` as a number."""
    return str(int(value)) if isinstance(value, int) else value


def _trainer(name: Any) -> Any:
    return str(name).strip().lower().removesuffix("-lm")


class Images(Section):
    probe: Text = "docker.io/library/debian:12.11-slim"
    """Inspection and probe pods. Needs a POSIX shell, coreutils and chroot."""
    fio: Text = "docker.io/library/debian:12.11-slim"
    """Holds fio, or can fetch it with apt."""
    pytorch: Text = "nvcr.io/nvidia/pytorch:26.03-py3"
    """Workloads on NVIDIA GPUs."""
    pytorch_rocm: Text = "docker.io/rocm/pytorch:rocm7.2.2_ubuntu24.04_py3.12_pytorch_release_2.10.0"
    """Workloads on AMD GPUs."""
    nccl_tests: Text = "ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c"
    """Holds the nccl-tests binaries."""
    dcgm: Text = "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"
    """Holds `dcgmi` and `nv-hostengine`."""
    vllm: Text = "docker.io/vllm/vllm-openai:v0.11.0"
    """Holds PyTorch and the server of `benchmarks.model_load`."""
    llm_d_server: Text = "docker.io/vllm/vllm-openai:v0.19.1"
    """Holds vLLM and NIXL, for `multinode.inference.install`."""
    llm_d_sidecar: Text = "ghcr.io/llm-d/llm-d-routing-sidecar:v0.8.0"
    """llm-d's routing sidecar, for the same."""
    prime_rl: Text = "ghcr.io/primeintellect-ai/prime-rl:v0.8.1.dev67"
    """Holds prime-rl, in /app."""


class Fio(Section):
    file_size: Bytes = Field(default=4 << 30, ge=1 << 20)
    """Each stream's file."""
    streams: PositiveInt = 8
    """fio jobs per client."""
    runtime: Seconds = Field(default=30, ge=1)
    """Of each of the six access patterns."""


class Training(Section):
    trainer: Annotated[Literal["torchtitan", "megatron"], BeforeValidator(_trainer)] = "torchtitan"
    """TorchTitan 0.2.2 is fetched with pip where it is missing. Megatron-LM needs Transformer Engine."""
    steps: int = Field(default=30, ge=20)
    """The first ten are warm-up."""
    megatron_source: Text = "https://github.com/NVIDIA/Megatron-LM/archive/refs/tags/core_v0.16.1.tar.gz"
    """The address of a source archive, or the path of a checkout on the nodes or in the image."""


class Rl(Section):
    prime_rl: RemotePath | None = None
    """An installed checkout of prime-rl v0.8.1.dev67; `/app` in `images.prime_rl`. Unset, nothing runs."""
    model: Text = "PrimeIntellect/Qwen3-0.6B-Reverse-Text-SFT"
    """Its name on the model hub, or the path of a copy."""
    trainer_benchmark: bool = False
    """Afterwards run prime-rl's own benchmark of its trainer, on all of the node's GPUs. It needs `uv`."""


class ModelLoad(Section):
    path: RemotePath | None = None
    """A model's folder, with its `.safetensors` files. Unset, nothing runs."""
    claim: Text | None = None
    """Kubernetes: the claim, in the audit's namespace, that holds the model. It is mounted at /models."""
    server: Text = 'vllm serve "$MODEL" --host 127.0.0.1 --port "$PORT" --tensor-parallel-size "$GPUS"'
    """Shell that starts an OpenAI-compatible server."""
    time_limit: Seconds = 1800
    """For reading the weights, and again for the server."""


class Benchmarks(Section):
    python: Text = "python3"
    """The interpreter, on the nodes or in the image, that has PyTorch."""
    setup: str = ""
    """POSIX shell that runs before each PyTorch workload, such as `. /opt/venv/bin/activate`."""
    env: dict[VariableName, Annotated[str, BeforeValidator(_as_text)]] = {}
    """Variables for each PyTorch workload, such as `NCCL_IB_HCA`."""
    burn_duration: Seconds = 600
    """Of `health_checks.gpu-burn`."""
    fio: Fio = Fio()
    training: Training = Training()
    rl: Rl = Rl()
    model_load: ModelLoad = ModelLoad()
