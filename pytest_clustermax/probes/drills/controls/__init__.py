"""What a drill needs of each platform. Everything here is live, since a drill watches things change."""

from pytest_clustermax.cluster import Cluster
from pytest_clustermax.probes.drills.controls.base import Controls, Standing
from pytest_clustermax.probes.drills.controls.kubernetes import KubernetesControls
from pytest_clustermax.probes.drills.controls.slurm import SlurmControls
from pytest_clustermax.probes.drills.controls.standalone import StandaloneControls

__all__ = ["Controls", "Standing", "controls_for"]


def controls_for(cluster: Cluster) -> Controls:
    if cluster.platform.name == "slurm":
        return SlurmControls(cluster)
    return KubernetesControls(cluster) if cluster.platform.name == "kubernetes" else StandaloneControls(cluster)
