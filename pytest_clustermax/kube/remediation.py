"""The controllers that take a faulty node out of service: what each acts on, and on which nodes."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from pytest_clustermax.kube.nodes import healthy_status
from pytest_clustermax.kube.reader import Kube
from pytest_clustermax.kube.resources import Object, dig, name_of, selects_labels
from pytest_clustermax.kube.workloads import Workload, workloads

NVSENTINEL = "NVSentinel"
_NVSENTINEL_OPT_OUTS = ("nvsentinel.dgxc.nvidia.com/managed", "k8saas.nvidia.com/ManagedByNVSentinel")
_MEDIK8S_OPT_OUT = "remediation.medik8s.io/exclude-from-remediation"
_DRAINO_VARIABLES = ("DRAINO_DRY_RUN", "DRAINO_NODE_LABEL", "DRAINO_NODE_LABEL_EXPR")
_LABEL_EQUALS = re.compile(r"""metadata\.labels(?:\.(\w+)|\[['"]([^'"]+)['"]\]) *== *['"]([^'"]+)['"]""")


@dataclass(frozen=True)
class Controller:
    name: str
    workload: Workload
    acts_on: frozenset[str]
    """Node conditions, or the name of a detector whose events it takes directly."""
    selector: Object | None
    """A label selector for its nodes. None where the settings that choose them cannot be read."""

    def covers(self, labels: Mapping[str, str]) -> bool:
        return self.selector is not None and selects_labels(self.selector, labels)


def controllers(kube: Kube) -> Iterator[Controller]:
    """Those that are set to act, whether or not their pods run."""
    for workload in workloads(kube):
        if workload.runs("node-healthcheck-(rhel\\d+-)?operator"):
            yield from _health_checks(kube, workload)
        elif workload.runs("draino") and not _dry_run(workload):
            watched = (word.partition(",")[0].partition("=") for word in _words(workload))
            faults = frozenset(kind for kind, _, status in watched if _is_fault(kind, status))
            yield Controller("draino", workload, faults, _draino_selector(workload))
        elif workload.runs("fault-quarantine(-module)?") and not _dry_run(workload):
            selector = {"matchExpressions": [_unless(label, "false") for label in _NVSENTINEL_OPT_OUTS]}
            yield Controller("NVSentinel's quarantine", workload, frozenset([NVSENTINEL]), selector)


def _health_checks(kube: Kube, operator: Workload) -> Iterator[Controller]:
    for check in kube.custom("remediation.medik8s.io", "nodehealthchecks"):
        spec = check["spec"]
        blocked = spec.get("maxUnhealthy") in (0, "0", "0%") or spec.get("minHealthy") == "100%"
        if dig(check, "status", "phase") in ("Enabled", "Remediating") and not blocked:
            watched = spec.get("unhealthyConditions") or []
            faults = frozenset(each["type"] for each in watched if _is_fault(each["type"], each.get("status")))
            terms = [*dig(spec, "selector", "matchExpressions", default=[]), _unless(_MEDIK8S_OPT_OUT, "true")]
            selector = dig(spec, "selector", default={}) | {"matchExpressions": terms}
            yield Controller(f"Node Health Check {name_of(check)}", operator, faults, selector)


def _draino_selector(workload: Workload) -> Object | None:
    """Of its expression language, only comparisons of labels joined by `and` are understood."""
    variables = {variable["name"] for each in _containers(workload) for variable in each.get("env") or []}
    labels, expressions = _values(workload, "--node-label"), _values(workload, "--node-label-expr")
    if variables.intersection(_DRAINO_VARIABLES) or "$" in "".join(labels + expressions):
        return None
    wanted = [label.partition("=")[::2] for label in labels]
    for term in (term for text in expressions if text for term in re.split("&&| and ", text)):
        if not (comparison := _LABEL_EQUALS.fullmatch(term.strip())):
            return None
        wanted.append((comparison[1] or comparison[2], comparison[3]))
    terms = [
        {"key": key, "operator": "In", "values": [value]} if value else {"key": key, "operator": "Exists"}
        for key, value in wanted
    ]
    return {"matchExpressions": terms}


def _is_fault(kind: str, status: str | None) -> bool:
    """A watch for `Unknown`, or for the healthy status, does not fire on a fault."""
    return (status or "True") not in ("Unknown", healthy_status(kind))


def _unless(label: str, value: str) -> Object:
    return {"key": label, "operator": "NotIn", "values": [value]}


def _dry_run(workload: Workload) -> bool:
    return any(re.fullmatch(r"--?dry-run(=(true|t|1))?", word, re.IGNORECASE) for word in _words(workload))


def _values(workload: Workload, flag: str) -> list[str]:
    words = _words(workload)
    joined = [word.partition("=")[2] for word in words if word.startswith(f"{flag}=")]
    return joined + [value for name, value in pairwise(words) if name == flag]


def _words(workload: Workload) -> list[str]:
    """Its command lines, and those that they hand to a shell."""
    words = [word for each in _containers(workload) for word in each.get("command", []) + each.get("args", [])]
    for script in [word for flag, word in pairwise(words) if flag == "-c"]:
        with suppress(ValueError):
            words += shlex.split(script)
    return words


def _containers(workload: Workload) -> list[Object]:
    return list(workload.item["spec"]["template"]["spec"]["containers"])
