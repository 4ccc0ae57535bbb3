"""Deletes the Kubernetes objects in a run's ledger, and waits until they are gone."""

from contextlib import suppress

from pytest_clustermax.interrupts import in_parallel, ticks
from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.jobs.run import Run
from pytest_clustermax.jobs.run_labels import RUN_LABEL, job_selector
from pytest_clustermax.kube.api import Api, NotFound
from pytest_clustermax.kube.resources import (
    PODS,
    VOLUMES,
    Object,
    condition,
    dig,
    holds,
    labels_of,
    name_of,
)
from pytest_clustermax.verdicts import Forbidden, Inconclusive, Unobservable

_NO_DISCOVERY = "NamespaceDeletionDiscoveryFailure"
_OWNING_NO_PODS = ("Namespace", "PersistentVolumeClaim", "Pod", "PodGroup", "Service", "VolumeSnapshot")


class ObjectRemoval:
    def __init__(self, run: Run, api: Api) -> None:
        self._run, self._api = run, api
        self.by_kind = {
            "kubernetes-object": self._remove_object,
            "kubernetes-pods": self._remove_pods,
            "kubernetes-volume": self._remove_volume,
        }

    def _remove_object(self, entry: Entry) -> None:
        path = entry.details["path"]
        item = self._api.find(path)
        if item is None or labels_of(item).get(RUN_LABEL) != self._run.id:
            return
        kind = item.get("kind")
        volume = self._volume_made_for(item) if kind == "PersistentVolumeClaim" else None
        policy = "Background" if kind in _OWNING_NO_PODS else "Foreground"
        with suppress(NotFound):
            options = {"propagationPolicy": policy, "preconditions": {"uid": item["metadata"]["uid"]}}
            self._api.call("DELETE", path, options)
        self._await_removal(path)
        if volume:
            self._run.ledger.remove(volume)

    def _volume_made_for(self, claim: Object) -> Entry | None:
        """The volume that was provisioned for this claim, now in the ledger. Never one that existed before."""
        name = dig(claim, "spec", "volumeName")
        with suppress(Forbidden):
            volume = self._api.find(VOLUMES.path(name=name)) if name else None
            if (
                volume
                and dig(volume, "metadata", "annotations", "pv.kubernetes.io/provisioned-by")
                and dig(volume, "spec", "claimRef", "uid") == claim["metadata"]["uid"]
                and volume["metadata"]["creationTimestamp"] >= claim["metadata"]["creationTimestamp"]
            ):
                entry = Entry("kubernetes-volume", f"persistentvolume {name}", {"path": VOLUMES.path(name=name)})
                self._run.ledger.record(entry)
                return entry
        return None

    def _remove_volume(self, entry: Entry) -> None:
        """Its provisioner deletes it, once told not to retain it."""
        path = entry.details["path"]
        if dig(self._api.find(path), "spec", "persistentVolumeReclaimPolicy", default="Delete") != "Delete":
            self._api.call("PATCH", path, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
        self._await_removal(path)

    def _remove_pods(self, entry: Entry) -> None:
        namespace, selector = entry.details["namespace"], job_selector(self._run.id, entry.details["name"])
        deleted: set[str] = set()
        for _ in ticks(self._run.timeouts.probe, first=0.1):
            paths = {
                PODS.path(namespace, name_of(p)) for p in self._api.items(PODS.path(namespace), labelSelector=selector)
            }
            if not paths:
                return
            # Without grace, because a kubelet that never started the pod will never confirm its end either.
            outcomes = in_parallel(
                lambda path: self._api.raw("DELETE", path, {"gracePeriodSeconds": 0}), paths - deleted
            )
            for outcome in outcomes.values():
                if isinstance(outcome, Inconclusive) and not isinstance(outcome, NotFound):
                    raise outcome
            deleted |= paths
        raise Unobservable("deleted, but still terminating")

    def _await_removal(self, path: str) -> None:
        for _ in ticks(self._run.timeouts.probe, first=0.1, longest=1):
            item = self._api.find(path)
            if item is None:
                return
            if holds(item, _NO_DISCOVERY) and not holds(item, "NamespaceContentRemaining"):
                said = condition(item, _NO_DISCOVERY).get("message")
                raise Unobservable(f"emptied and deleted, but it stays until a broken API answers again: {said}")
        raise Unobservable("deleted, but still terminating")
