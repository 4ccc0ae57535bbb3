"""What Node labels and schedulers' objects say about the fabric's layout."""

import re
from collections.abc import Collection

from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.resources import Object, dig, labels_of, name_of, selects_labels

# The labels of Topograph, GPU feature discovery and the clouds. Zones and regions say nothing about the fabric.
_FABRIC_LABEL = re.compile(
    r"(^|[/._-])(rack|leaf|leafgroup|block|subblock|clique)([._-]?(id|name))?$"
    r"|^network\.topology\.nvidia\.com/accelerator$|/network-node-layer-3$|^topology\.[\w.]+/tier-[01]$"
)
_NO_PLACE = re.compile(r"(0{8}[0-]*\.\d+|\.\d+|true|false)?")  # GPUs outside an NVLink domain have a clique of zeros


def place(node: Object, extra_labels: Collection[str]) -> dict[str, str]:
    """The labels that name the node's leaf group, rack or NVLink domain."""
    return {
        key: value
        for key, value in labels_of(node).items()
        if (key in extra_labels or _FABRIC_LABEL.search(key)) and not _NO_PLACE.fullmatch(value)
    }


def level_sets(kube: Kube) -> dict[str, set[str]]:
    """The node labels of each Kueue or KAI Topology. Kueue heeds only those that a ResourceFlavor names."""
    flavored = {dig(flavor, "spec", "topologyName") for flavor in kube.custom("kueue.x-k8s.io", "resourceflavors")}
    kueue = [item for item in kube.custom("kueue.x-k8s.io", "topologies") if name_of(item) in flavored]
    return {
        f"{owner} Topology {name_of(item)}": {level["nodeLabel"] for level in dig(item, "spec", "levels", default=[])}
        for owner, items in (("Kueue", kueue), ("KAI", kube.custom("kai.scheduler", "topologies")))
        for item in items
    }


def hypernode_selectors(kube: Kube) -> list[Object]:
    """The selectors by which Volcano's HyperNodes take nodes as members."""
    return [
        member.get("selector") or {}
        for item in kube.custom("topology.volcano.sh", "hypernodes")
        for member in dig(item, "spec", "members", default=[])
        if member.get("type") == "Node"
    ]


def selects(selector: Object, node: Object) -> bool:
    if pattern := dig(selector, "regexMatch", "pattern"):
        return bool(re.search(pattern, name_of(node)))
    if by_label := selector.get("labelMatch"):
        return selects_labels(by_label, labels_of(node))
    return bool(dig(selector, "exactMatch", "name") == name_of(node))
