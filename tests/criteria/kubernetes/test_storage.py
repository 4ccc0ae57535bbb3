from unittest.mock import Mock

import pytest

from pytest_clustermax.kube import storage
from pytest_clustermax.kube.resources import STORAGE_CLASSES
from tests.criteria.kubernetes.helpers import check_all
from tests.harness import grade
from tests.lab.add_ons import stage_together
from tests.lab.kubernetes import storage_class

DEFAULT, RWX = "kubernetes.default-storage-class", "kubernetes.rwx-storage"


def shared_tier(name):
    return [{"name": "data", "class": name, "shared": True}]


def test_volumes_are_judged_by_using_them(kubernetes_lab, configure):
    lab, viewer = kubernetes_lab, {"kubeconfig": kubernetes_lab.user("view")}
    stage_together(
        lab,
        storage_class("local", "lab/local"),
        storage_class("dead", "example.com/nfs"),
        storage_class("dead-on-first-use", "example.com/nfs", volumeBindingMode="WaitForFirstConsumer"),
    )
    denied, brief = "lacks the right to create persistentvolumeclaims in namespace default", {"probe": 8}
    check_all(
        (DEFAULT, configure(), "pass", "a pod wrote to a new volume of class shared"),
        (RWX, configure(), "pass", "pods on node1 and node2 shared a volume of class shared"),
        (RWX, configure(storage=shared_tier("local"), timeouts={"probe": 15}), "fail", "never appeared"),
        (RWX, configure(storage=shared_tier("dead"), timeouts=brief), "fail", "example.com/nfs"),
        (RWX, configure(storage=shared_tier("dead-on-first-use"), timeouts=brief), "fail", "example.com/nfs"),
        (RWX, configure({"node_selector": {"kubernetes.io/hostname": "node1"}}), "unknown", "works on one node"),
        (DEFAULT, lab.config(viewer), "unknown", denied),
        (RWX, lab.config(viewer), "unknown", denied),
    )
    assert lab.remains() == []


def test_two_defaults_are_reported_and_a_retained_volume_is_removed(kubernetes_lab, configure):
    kubernetes_lab.stage(storage_class("keeps", "lab/shared", default=True, reclaimPolicy="Retain"))
    result = grade(DEFAULT, configure())
    assert result.notes == ["2 classes are marked default: keeps, shared", "a pod wrote to a new volume of class keeps"]
    assert kubernetes_lab.remains() == []


def test_a_class_that_can_never_work_fails_without_a_claim(kubernetes_lab, configure):
    lab = kubernetes_lab
    lab.replace_default_class()
    check_all((DEFAULT, configure(), "fail", "no StorageClass is marked default"))
    dead, static = (
        storage_class("dead", "nfs.csi.k8s.io", True),
        storage_class("static", "kubernetes.io/no-provisioner"),
    )
    stage_together(lab, dead, static)
    check_all(
        (DEFAULT, configure(), "fail", "no node runs nfs.csi.k8s.io"),
        (RWX, configure(storage=shared_tier("dead")), "fail", "dead: no node runs nfs.csi.k8s.io"),
        (RWX, configure(storage=shared_tier("static")), "fail", "no provisioner and no pre-made volume"),
    )


def test_a_pre_made_volume_is_left_alone(kubernetes_lab, configure):
    spec = {"storageClassName": "shared", "capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "precious"}}
    kubernetes_lab.stage(volume | {"spec": spec | {"hostPath": {"path": "/precious"}}})
    assert grade(DEFAULT, configure()).verdict == "not_run"
    assert "claimRef" not in kubernetes_lab.get("pv precious")["spec"]


@pytest.mark.parametrize(
    ("provisioner", "needs_driver"),
    [("ebs.csi.aws.com", True), ("csi.vastdata.com", True), ("iscsi-targetd", False), ("example.com/csi", False)],
)
def test_only_a_csi_driver_must_run_on_the_nodes(provisioner, needs_driver):
    listed = {STORAGE_CLASSES: [storage_class("fast", provisioner)], storage.CSI_NODES: [{"spec": {"drivers": []}}]}
    assert bool(storage.why_unusable(Mock(items=listed.get), "fast")) == needs_driver
