"""Saves and loads a sharded checkpoint on a shared tier, in a directory or claim of its own."""

from contextlib import ExitStack
from dataclasses import replace

from pytest_clustermax.cluster import Cluster, observed
from pytest_clustermax.jobs.job import JobResult
from pytest_clustermax.probes.distributed import distributed_job
from pytest_clustermax.probes.storage_tiers import tiers
from pytest_clustermax.probes.torch_job import gpu_count

_SLOWEST = 100e6  # bytes per second that the time limit allows for
_CLAIM_HEADROOM = 1.5
_NO_IMEX = {"NCCL_MNNVL_ENABLE": "0"}  # the ranks exchange little, so it need not ask for a channel


@observed
def checkpoint_job(cluster: Cluster, tier_name: str, nodes: tuple[str, ...]) -> JobResult:
    tier = next(tier for tier in tiers(cluster) if tier.name == tier_name)
    share = cluster.config.multinode.checkpoint_size
    total = share * sum(max(gpu_count(node), 1) for node in cluster.nodes if node.name in nodes)
    job = distributed_job(cluster, "checkpoint", "checkpoint.py", nodes, 2 * total / _SLOWEST, [share], _NO_IMEX)
    job = replace(job, scratch=tier.path)
    with ExitStack() as stack:
        if cluster.platform.name == "kubernetes":
            size = max(tier.capacity or 0, int(total * _CLAIM_HEADROOM))
            claim = stack.enter_context(cluster.kubernetes.workspace.claim(tier.storage_class, shared=True, size=size))
            job = replace(job, claims={"/volume": claim}, scratch="/volume")
        return cluster.jobs.run(job)
