"""Times the Kubernetes suite on the lab, and counts its API calls in the server's audit log.

    python -m benchmarks.kubernetes_suite [--nodes 1000] [--skip-probes]

Exits 1 if a target is missed.
"""

import argparse
import io
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.shared_lab import borrowed
from pytest_clustermax import catalog
from tests.harness import audit
from tests.lab import add_ons
from tests.lab.host import TOOLS, wait_for

INSPECT = ("-m", "kubernetes and inspect")
WITH_PROBES = ("-m", "kubernetes and (inspect or probe)", "-n", "4")
WITHOUT_FACTS = [id for id, declared in catalog.criteria().items() if not declared.facts + declared.login_facts]
API_ONLY = (*INSPECT, "-k", " or ".join(WITHOUT_FACTS), "--cluster-read-only")


def measure(lab, config, options):
    """Seconds and API calls."""
    logged, started = lab.audit_log.stat().st_size, time.monotonic()
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        run = audit(Path(directory), config, *options)
        seconds = time.monotonic() - started
        assert run.results["complete"], run.output
    slowest = sorted(run.criteria.values(), key=lambda result: -result["seconds"])[:3]
    print("  slowest:", ", ".join(f"{result['id']} {result['seconds']:.1f} s" for result in slowest))
    with lab.audit_log.open() as log:
        log.seek(logged)
        return seconds, sum(json.loads(line)["stage"] == "ResponseComplete" for line in log)


def add_nodes(lab, count):
    """Node objects of a usual size. They have no kubelet, so a taint keeps pods off them."""
    api, status = add_ons.system_api(lab), lab.get("node node1")["status"]
    status["images"] = [{"names": [f"registry.example/image-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(20)]
    labels = {f"example.com/feature-{n}": "true" for n in range(90)}
    spec = {"taints": [{"key": "benchmark", "effect": "NoSchedule"}]}
    for batch in range(0, count, 100):  # one request for all of them could time out
        lab.undo_kubectl(f"delete --raw '/api/v1/nodes?labelSelector=benchmark%3D{batch // 100}'")
    nodes = [
        add_ons.item(
            "v1", "Node", f"extra{n:04}", None, labels | {"benchmark": str(n // 100)}, spec=spec, status=status
        )
        for n in range(count)
    ]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda node: api.call("POST", "/api/v1/nodes", node), nodes))
    wait_for(lambda: "not-ready" not in lab.kubectl("get nodes -o jsonpath={..taints}"), "the node controller", 600)


def figures(lab, extra_nodes, probes):
    """Each figure's name, value and target."""
    namespace = lab.namespace()
    one_cpu = {"kubernetes.cpu-manager": {"cpus": 1}}  # the lab's nodes may have only two
    config = lab.config({"namespace": namespace, "private": True}, thresholds=one_cpu)
    seconds, calls = measure(lab, config, INSPECT)
    yield "inspections, seconds", seconds, 10
    yield "inspections, API calls", calls, 80
    if probes:  # with the add-ons whose absence a probe has to wait out
        add_ons.route_balancer_address(lab)
        lab.stage(add_ons.ingress_class("served"))
        steps = add_ons.load_balancer, add_ons.route_addresses, add_ons.policy_enforcer(lab)
        with add_ons.controllers(lab, namespace, *steps), add_ons.web_proxy(lab, namespace) as outside:
            config["kubernetes"]["egress_url"] = outside
            yield "inspections and probes with -n 4, seconds", measure(lab, config, WITH_PROBES)[0], 90
    few = measure(lab, config, API_ONLY)[0]
    add_nodes(lab, extra_nodes)
    yield f"API-only criteria with {extra_nodes} more nodes, added seconds", measure(lab, config, API_ONLY)[0] - few, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--skip-probes", action="store_true")
    options = parser.parse_args()
    os.environ["PATH"] += f":{TOOLS}/bin"
    missed = False
    with borrowed("kubernetes") as lab:
        for name, value, target in figures(lab, options.nodes, not options.skip_probes):
            print(f"{name}: {round(value, 1)} (target: at most {target})", flush=True)
            missed |= value > target
    return missed


if __name__ == "__main__":
    sys.exit(main())
