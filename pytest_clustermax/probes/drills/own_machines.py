"""The machines without which the audit could not undo a drill."""

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.config.hosts import LOCAL


def on_own_machines(cluster: Cluster, script: str) -> set[str]:
    """What the script prints here and on Slurm's login node."""
    addresses = {LOCAL, cluster.config.slurm.login if cluster.config.slurm else LOCAL}
    return {cluster.run.hosts.transport(address).run(script).stdout.strip() for address in addresses}
