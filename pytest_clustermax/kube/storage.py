"""What the API shows of a StorageClass before any claim is made."""

import re

from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.resources import STORAGE_CLASSES, VOLUMES, Object, Resource, dig, name_of

CSI_NODES = Resource("storage.k8s.io/v1", "csinodes")
_CSI_NAME = re.compile(r"([\w.-]+[.-])?csi([.-][\w.-]+)?")  # not iscsi-targetd, which needs no node driver


def volumes_of(kube: Kube, storage_class: str) -> list[Object]:
    return [item for item in kube.items(VOLUMES) if dig(item, "spec", "storageClassName", default="") == storage_class]


def why_unusable(kube: Kube, storage_class: str) -> str | None:
    """Set only if it is certain that no pod will get a volume of this class."""
    named = (item["provisioner"] for item in kube.items(STORAGE_CLASSES) if name_of(item) == storage_class)
    provisioner = next(named, "")
    if provisioner == "kubernetes.io/no-provisioner" and not volumes_of(kube, storage_class):
        return f"class {storage_class} has no provisioner and no pre-made volume"
    if _CSI_NAME.fullmatch(provisioner) and (nodes := kube.items(CSI_NODES)):  # a virtual cluster may list none
        drivers = {driver["name"] for node in nodes for driver in dig(node, "spec", "drivers", default=[])}
        if provisioner not in drivers:
            return f"no node runs {provisioner}, the CSI driver of class {storage_class}"
    return None
