"""Serving with prefill and decode on different nodes."""

from pytest_clustermax.api import (
    Cluster,
    Findings,
    Footprint,
    JobResult,
    NeedsAnswer,
    NotApplicable,
    NotRun,
    Thresholds,
    Unobservable,
    criterion,
)
from pytest_clustermax.config.multinode import Inference
from pytest_clustermax.facts.gpu import GPUS
from pytest_clustermax.facts.port_counters import PORT_COUNTERS
from pytest_clustermax.parsers import serving as parse
from pytest_clustermax.parsers.sections import sections
from pytest_clustermax.parsers.serving import Served
from pytest_clustermax.probes import serving
from pytest_clustermax.probes.distributed import require_ended
from pytest_clustermax.probes.node_groups import RACK_MODELS
from pytest_clustermax.probes.serving import ServingRun, ServingTrial


@criterion(
    "performance.disaggregated-inference",
    category="orchestration",
    severity="major",
    kind="benchmark",
    also=["kubernetes"],
    facts=GPUS,
    thresholds={"output_tokens_per_s": None, "p99_ttft_ms": None, "scaling_gain": 0.1, "transferred": 0.5},
    footprint=Footprint(
        "with `multinode.inference`, a pod that sends requests to the deployment. With its `manifest`, also that "
        "file's objects in the run's namespace; with `install`, two Services and vLLM workers that take two nodes, "
        "then four, and fetch a tokenizer",
        rights=("list pods", "create services"),
        images=("pytorch", "probe", "llm_d_server", "llm_d_sidecar"),
        gpu_minutes=10,
    ),
    fix="Give the workers RDMA devices and a KV connector, and check the router's rule for when to split a request.",
)
def test_disaggregated_inference(cluster: Cluster, findings: Findings, thresholds: Thresholds) -> None:
    """Split prefill and decode serving performs.

    A deployment that the user names, or that we install and remove, has prefill and decode workers on different nodes,
    and answers every request of a fixed mix at the configured throughput and p99 time to first token. The decode
    workers receive the KV cache of at least half the prompt tokens, no transfer fails, and their nodes' RDMA adapters
    receive those bytes. A second deployment with more replicas is at least 10% faster. Not applicable with one GPU
    node.
    """
    if len(cluster.workers) < 2:
        raise NotApplicable("there is only one GPU node")
    settings = serving.deployment(cluster)
    trial = trial_of(cluster, settings)
    prefill, decode, run = trial.prefill, trial.decode, trial.run
    served = all_served(run.result, settings.requests)
    with findings.on(*sorted({*prefill, *decode}), part="speed"):
        throughput, ttft = thresholds["output_tokens_per_s"], thresholds["p99_ttft_ms"]
        findings.measure("output", served.output_tokens_per_second, "tokens/s", at_least=throughput)
        findings.measure("p99_ttft", served.p99_ttft_ms, "ms", at_most=ttft)
        if throughput is None or ttft is None:
            raise NotRun("measured; set the thresholds `output_tokens_per_s` and `p99_ttft_ms` for this model")
        findings.note(f"{served.completed} requests at {served.output_tokens_per_second:.0f} tokens/s")
    with findings.on(*decode, part="KV cache"):
        moved = transferred_bytes(run, settings, thresholds["transferred"])
        products = [
            node.listed.labels.get("nvidia.com/gpu.product", "") for node in cluster.nodes if node.name in decode
        ]
        if not went_by_rdma(run, prefill, decode, moved):
            assert any(model in product for model in RACK_MODELS for product in products), (
                f"the RDMA adapters did not receive the {moved / 1e9:.3g} GB that moved, so it went over TCP"
            )
            raise NeedsAnswer("the cache did not cross the RDMA adapters; show that it moves over NVLink")
        findings.note(f"{moved / 1e9:.3g} GB moved, matched by the RDMA adapters' counters")
    with findings.on(part="scaling"):
        if not (settings.scaled_url or settings.scaled_manifest or settings.install):
            setting = "scaled_manifest" if settings.manifest else "scaled_url"
            raise NotRun(f"set `multinode.inference.{setting}` to the same model with more replicas")
        larger = serving.scaled_serving_job(cluster)
        scaled = all_served(larger, settings.requests)
        if len({sections(result.tasks[0].log).get("model") for result in (run.result, larger)}) > 1:
            raise Unobservable("the two deployments serve different models")
        gain = scaled.output_tokens_per_second / served.output_tokens_per_second - 1
        findings.measure("scaling_gain", gain * 100, "%", at_least=thresholds["scaling_gain"] * 100)
        findings.note(f"more replicas give {gain:.0%} more")


def trial_of(cluster: Cluster, settings: Inference) -> ServingTrial:
    if not settings.namespace:
        return serving.installed_trial(cluster)
    prefill, decode = (serving.nodes_of(serving.workers(cluster, role)) for role in ("prefill", "decode"))
    assert len({*prefill, *decode}) > 1, "prefill and decode run on the same node"
    return ServingTrial(prefill, decode, serving.serving_job(cluster))


def all_served(result: JobResult, requests: int) -> Served:
    require_ended(result)
    try:
        served = parse.results(sections(result.tasks[0].log)["result"])[-1]
    except (ValueError, LookupError) as error:
        raise Unobservable(f"the load generator's output could not be read: {error}") from None
    if not served.completed:
        raise Unobservable(f"no request was answered ({'; '.join(served.errors)}); see `multinode.inference`")
    assert served.completed >= requests, "; ".join(
        [f"{requests - served.completed} of {requests} requests failed", *served.errors]
    )
    return served


def transferred_bytes(run: ServingRun, settings: Inference, share: float) -> float:
    """The endpoint answers just as well when a decode worker does its own prefill."""
    log = sections(run.result.tasks[0].log)
    before, after = (parse.transfers(log.get(moment, "")) for moment in ("before", "after"))
    if before is None or after is None:
        raise NeedsAnswer("the decode workers' vLLM NIXL counters could not be read; show that the cache moves by RDMA")
    count, moved = after.count - before.count, after.bytes - before.bytes
    if count < 0:
        raise Unobservable("the decode workers' counters went back, so one of them restarted")
    assert after.failed <= before.failed, f"{after.failed - before.failed:.0f} transfers failed"
    own_prefill = "so the decode workers do their own prefill"
    assert count >= share * settings.requests, f"only {count:.0f} transfers were counted, {own_prefill}"
    if after.received_tokens is None:
        raise NeedsAnswer(
            "this vLLM counts transfers for each tensor-parallel rank, and not prompt tokens by source; show that "
            "most prompts are prefilled on the prefill workers"
        )
    received = after.received_tokens - (before.received_tokens or 0)
    prompts = max(received + after.computed_tokens - before.computed_tokens, settings.requests * settings.input_tokens)
    assert received >= share * prompts, f"only {received / prompts:.0%} of prompt tokens came as a cache, {own_prefill}"
    if moved <= 0:
        raise Unobservable("the workers counted no bytes")
    return moved


def went_by_rdma(run: ServingRun, prefill: list[str], decode: list[str], moved: float) -> bool:
    received = 0
    for node in decode:
        first, last = (reading.of(node, PORT_COUNTERS).received_bytes for reading in (run.before, run.after))
        if not first.keys() & last.keys():
            raise NeedsAnswer("a decode node shows no RDMA byte counter; show that the cache moves by RDMA or NVLink")
        received += sum(last[adapter] - first[adapter] for adapter in first.keys() & last.keys())
    crossing = 1 - len({*prefill} & {*decode}) / (len(prefill) * len(decode))  # the rest stays inside a node
    return received >= 0.5 * crossing * moved
