import json
from datetime import datetime, timezone

import pytest

from pytest_clustermax.api import Forbidden, Unobservable
from pytest_clustermax.facts.gpu import GPU_KEEPERS
from pytest_clustermax.facts.health_checkers import DCGM_WATCHES, GPUD_STATES
from pytest_clustermax.facts.monitoring import HOST
from pytest_clustermax.facts.system import VIRTUALIZATION
from pytest_clustermax.probes.active_checks import ENDED, WAITING
from pytest_clustermax.probes.clock import now
from pytest_clustermax.transport.base import Output
from tests.criteria.common.test_fabric_ports import NVSWITCH_MANAGEMENT
from tests.harness import grade, h100_node, live_cluster, nodes_with, recorded
from tests.harness.grading import grade_on
from tests.harness.recorded import not_found, rdma_files, rdma_ports
from tests.lab.host import wait_for

NOW = 1_800_000_000
WATCHES, COVERAGE, SCHEDULE = (f"health_checks.{name}" for name in ("dcgm-watches", "coverage", "active-schedule"))
STATUS, REMEDIATION = "monitoring.health-status", "kubernetes.node-remediation"
NODE = (
    h100_node(2)
    | rdma_ports(rdma_files(1))
    | {GPUD_STATES: "", HOST: f"name=gpu01\nnow={NOW}\nbooted=0\n", VIRTUALIZATION: "cpu=cpu 1 0 0 0 0 0 0 0\nend=1\n"}
)
ALL_CONDITIONS = ["GpuCount", "GpuEcc", "EdacErrors", "GpuPcie", "IBLinkFlap", "GpuThermal", "GpuXid"]


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def check(id, verdict, words="", facts=(), **options):
    result = recorded(id, NODE | dict(facts), probes={(now,): NOW}, **options)
    said = " | ".join(finding.message for finding in result.findings)
    assert (result.verdict, words in said) == (verdict, True), said


def table(state):
    return "".join(f"| {system:15} | {state:10} |\n" for system in ("PCIe", "NVLINK", "Memory", "Thermal"))


def dcgm(default="On", members=None, health="Healthy"):
    report = f"| Overall Health | {health} |\n|    -> Memory system | {health} |\n"
    own = f"@@ watches 2\n{table('On')}@@ health 2\n{report}" if members else ""
    groups = f"|    -> Group ID    | 2 |\n|    -> Entities    | {members} |\n" if members else ""
    return {DCGM_WATCHES: f"@@ groups\n{groups}@@ watches 0\n{table(default)}@@ health 0\n{report}{own}@@ end\n"}


def gpud(age=30, health="Healthy"):
    names = [f"accelerator-nvidia-{name}" for name in ("ecc", "gpu-counts", "temperature", "error-xid", "infiniband")]
    states = [{"component": name, "states": [{"health": health, "time": ago(age)}]} for name in [*names, "memory"]]
    return {GPUD_STATES: json.dumps(states)}


def workload(image, *args):
    template = {"metadata": {}, "spec": {"containers": [{"image": f"mirror.example/{image}:v1", "args": list(args)}]}}
    metadata = {"name": image, "namespace": "ops"}
    return {"metadata": metadata, "spec": {"template": template}, "status": {"availableReplicas": 1}}


def cron_job(succeeded=3600, priority="low", **spec):
    container = {
        "image": "checks",
        "args": ["dcgmi diag -r 3; nvbandwidth"],
        "resources": {"limits": {"nvidia.com/gpu": 8}},
    }
    spec["jobTemplate"] = {"spec": {"template": {"spec": {"containers": [container], "priorityClassName": priority}}}}
    return {
        "metadata": {"name": "weekly", "namespace": "ops"},
        "spec": spec,
        "status": {"lastSuccessfulTime": ago(succeeded)},
    }


def kubernetes(conditions=(), age=60, running=(), cron_jobs=(), ran_on="gpu01", provider=None):
    reported = [{"type": name, "status": "False", "lastHeartbeatTime": ago(age)} for name in conditions]
    reported.append({"type": "Ready", "status": "True", "lastHeartbeatTime": ago(0)})
    status = {"conditions": reported, "capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "8"}}
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    pods = [{"spec": each["spec"]["template"]["spec"] | {"nodeName": "gpu01"}, "status": ready} for each in running]
    ended = {"phase": "Succeeded", "startTime": ago(3600)}
    pods.append({"metadata": {"labels": {"job-name": "weekly-2934"}}, "spec": {"nodeName": ran_on}, "status": ended})
    objects = {
        "nodes": [{"metadata": {"name": "gpu01"}, "spec": {"providerID": provider}, "status": status}],
        "deployments.apps": list(running),
        "daemonsets.apps": [],
        "pods-ops": pods,
        "cronjobs.batch": cron_jobs if isinstance(cron_jobs, Forbidden) else list(cron_jobs),
        "priorityclasses.scheduling.k8s.io": [{"metadata": {"name": "low"}, "value": -10}],
    }
    return {"on": "kubernetes", "evidence": {("kubernetes", name): value for name, value in objects.items()}}


def test_dcgm_watches():
    check(WATCHES, "pass", "2 GPUs", dcgm())
    check(WATCHES, "pass", facts=dcgm("Off", "GPU 0, GPU 1"))
    check(WATCHES, "fail", "GPUs [0, 1]", dcgm("Off"))
    check(WATCHES, "fail", "GPUs [1]", dcgm("Off", "GPU 0"))
    check(WATCHES, "fail", "failure: Memory", dcgm(health="Failure"))
    absent = {DCGM_WATCHES: not_found("dcgmi")}
    check(WATCHES, "fail", "no DCGM host engine", absent | {GPU_KEEPERS: "dcgm-exporter\n"})
    check(WATCHES, "unknown", "dcgmi", absent | {GPU_KEEPERS: "nv-hostengine\n"})
    check(WATCHES, "pass", "GPUd", absent | gpud())
    check(WATCHES, "fail", "GPUd reports", absent | gpud(health="Unhealthy"))
    check(WATCHES, "fail", facts=absent | gpud(age=900))
    check(WATCHES, "pass", "NVSentinel", absent, **kubernetes(["GpuMemWatch"], 10**6, [workload("gpu-health-monitor")]))
    check(WATCHES, "fail", facts=absent, **kubernetes(["GpuMemWatch"]))


def test_a_checker_that_does_not_look_at_the_gpus_is_no_equivalent():
    absent = {DCGM_WATCHES: not_found("dcgmi"), GPU_KEEPERS: ""}
    blind = gpud()[GPUD_STATES].replace('"health"', '"reason": "NVIDIA NVML library is not loaded", "health"')
    check(WATCHES, "fail", facts=absent | {GPUD_STATES: blind})
    check(COVERAGE, "fail", "no checker is running", {GPUD_STATES: blind})
    check(WATCHES, "fail", facts=absent, **kubernetes(["SysLogsXIDError"], running=[workload("syslog-health-monitor")]))


def test_coverage():
    check(COVERAGE, "pass", **kubernetes(ALL_CONDITIONS, cron_jobs=[cron_job()]))
    check(COVERAGE, "not_run", "no result of a scheduled check", **kubernetes(ALL_CONDITIONS))
    check(COVERAGE, "fail", "no checker is running", **kubernetes(ALL_CONDITIONS, age=900))
    check(COVERAGE, "fail", "no checker is running")
    check(COVERAGE, "fail", "nothing checks PCIe errors", gpud())
    guest = {VIRTUALIZATION: NODE[VIRTUALIZATION] + "/sys/class/dmi/id/sys_vendor:QEMU\n"}
    check(COVERAGE, "not_run", "cannot see", guest)
    check(COVERAGE, "unknown", facts={GPUD_STATES: Unobservable("not examined")})


def test_nvswitch_management_ports_need_no_fabric_check():
    cluster = kubernetes([name.replace("IBLink", "Link") for name in ALL_CONDITIONS], cron_jobs=[cron_job()])
    check(COVERAGE, "fail", "nothing checks fabric ports", **cluster)
    check(COVERAGE, "pass", facts=rdma_ports(NVSWITCH_MANAGEMENT), **cluster)


def test_health_status():
    check(STATUS, "pass", "failing: accelerator-nvidia-ecc", gpud(health="Unhealthy"))
    check(STATUS, "fail", "no result in 2 minutes", gpud(age=900))
    check(STATUS, "pass", "the node is ready", **kubernetes(["GpuXid"]))
    check(STATUS, "fail", "GpuXid had no result", **kubernetes(["GpuXid"], age=900))
    check(STATUS, "not_run", **kubernetes(["KernelDeadlock"]))
    check(STATUS, "unknown", facts={GPUD_STATES: "<html>"})


def test_cron_jobs():
    check(SCHEDULE, "pass", **kubernetes(cron_jobs=[cron_job()]))
    check(SCHEDULE, "fail", "is suspended", **kubernetes(cron_jobs=[cron_job(suspend=True)]))
    check(SCHEDULE, "fail", "has not succeeded", **kubernetes(cron_jobs=[cron_job(succeeded=9 * 86400)]))
    check(SCHEDULE, "fail", "priority of real work", **kubernetes(cron_jobs=[cron_job(priority=None)]))
    check(SCHEDULE, "unknown", **kubernetes(cron_jobs=[cron_job()], ran_on="gpu02"))
    check(SCHEDULE, "unknown", **kubernetes(cron_jobs=Forbidden("list cronjobs")))
    check(SCHEDULE, "not_run", **kubernetes())


@pytest.mark.parametrize(
    ("ended", "verdict"),
    [
        ("gpu[01-02]|COMPLETED", "pass"),
        ("gpu02|COMPLETED", "fail"),
        ("gpu01|FAILED", "fail"),
        ("gpu01|PENDING", "fail"),
    ],
)
def test_slurm_schedules(ended, verdict):
    outputs = {WAITING: "dcgm-diag-nccl|100|BeginTime\n", ENDED: f"dcgm-diag-nccl|{ended}\nmy-nccl|gpu01|COMPLETED\n"}
    check(
        SCHEDULE, verdict, on="slurm", evidence={("slurm", query): Output(0, text) for query, text in outputs.items()}
    )


def test_node_remediation():
    monitor, draino = workload("gpu-health-monitor"), workload("draino", "KernelDeadlock", "GpuXid")
    check(REMEDIATION, "pass", "draino", **kubernetes(["GpuXid"], running=[draino]))
    check(REMEDIATION, "fail", "no detector", **kubernetes(["KernelDeadlock"], running=[draino]))
    check(REMEDIATION, "fail", "has stopped", **kubernetes(["GpuXid"], 900, [draino]))
    check(REMEDIATION, "fail", "nothing acts", **kubernetes(["GpuEcc"], running=[draino]))
    check(REMEDIATION, "fail", **kubernetes(["GpuXid"], running=[workload("draino", "--dry-run", "GpuXid")]))
    check(REMEDIATION, "fail", "nothing acts", **kubernetes(["GpuMemWatch"], running=[monitor]))
    for dry_run, verdict in (("true", "fail"), ("false", "pass")):
        quarantine = workload("fault-quarantine", f"--dry-run={dry_run}")
        check(REMEDIATION, verdict, **kubernetes(["GpuMemWatch"], running=[monitor, quarantine]))
    check(REMEDIATION, "not_run", "provider's automation", **kubernetes(provider="gce://project/zone/gpu01"))
    check(REMEDIATION, "unknown", on="kubernetes", evidence={("kubernetes", "deployments.apps"): Forbidden("list")})


def test_a_real_slurm_with_a_health_program_and_a_schedule(slurm_lab):
    login, first = slurm_lab.login, slurm_lab.hosts["gpu01"]
    program = "#!/bin/sh\n# TODO: edac\nexit 0\ndmesg | grep Xid\ndcgmi health -c\n"
    slurm_lab.plant(first, "/etc/slurm/health.d/gpu", program, 0o755)
    dcgmi = f"#!/bin/sh\ncase $* in *-f) printf '{table('On')}' ;; *-c) echo '| Overall Health | Healthy |' ;; esac\n"
    slurm_lab.plant(first, "/usr/local/bin/dcgmi", dcgmi, 0o755)
    slurm_lab.undo(login, "scancel -n dcgm-diag-nccl")
    submit = "sbatch -J dcgm-diag-nccl --nice=100 -w gpu01 -o /dev/null --wrap true"
    login.sh(f"{submit} --begin=now+1day; {submit}")
    wait_for(lambda: "COMPLETED" in login.sh("sacct -a -X -n --name dcgm-diag-nccl -o State"), "the check")
    with live_cluster(slurm_lab.config()) as cluster:
        for id in (WATCHES, SCHEDULE):
            result = grade_on(cluster, id)
            assert nodes_with("pass", result) == ["gpu01"], result.findings
            assert nodes_with("fail", result) == ["gpu02", "gpu03", "gpu04"]
        said = " ".join(f.message for f in grade_on(cluster, COVERAGE).findings if "gpu01" in f.nodes)
    assert ("CPU memory errors" in said, "Xid" in said, "PCIe" in said) == (True, False, False), said


def test_real_node_conditions_and_a_suspended_cron_job(kubernetes_lab):
    namespace, image = kubernetes_lab.namespace(), kubernetes_lab.image_named("mirror.example/planetlabs/draino:1")

    def patch(condition):
        return f"patch node node1 --subresource status -p '{json.dumps({'status': {'conditions': [condition]}})}'"

    kubernetes_lab.undo_kubectl(patch({"type": "GpuXid", "$patch": "delete"}))
    beat = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    kubernetes_lab.kubectl(patch({"type": "GpuXid", "status": "False", "lastHeartbeatTime": beat}))
    pod = {"containers": [{"name": "main", "image": image, "command": ["sh", "-c", "sleep 600", "GpuXid"]}]}
    pod["containers"][0]["args"] = ["--node-label=kubernetes.io/hostname=node1"]
    labels = {"app": "draino"}
    draino = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    job = {"spec": {"template": {"spec": pod | {"restartPolicy": "Never"}}}}
    for api, kind, name, spec in (
        ("apps/v1", "Deployment", "draino", draino),
        ("batch/v1", "CronJob", "dcgm-diag", {"schedule": "@weekly", "suspend": True, "jobTemplate": job}),
    ):
        metadata = {"name": name, "namespace": namespace}
        kubernetes_lab.stage({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec})
    wait_for(
        lambda: kubernetes_lab.get(f"deployment draino -n {namespace}")["status"].get("availableReplicas"), "draino"
    )
    with live_cluster(kubernetes_lab.config({"namespace": namespace})) as cluster:
        result = grade_on(cluster, REMEDIATION)
        assert (nodes_with("pass", result), nodes_with("fail", result)) == (["node1"], ["node2"]), result.summary
        assert nodes_with("pass", grade_on(cluster, STATUS)) == ["node1"]
        assert "dcgm-diag is suspended" in grade_on(cluster, SCHEDULE).summary
    on_node1 = kubernetes_lab.config({"node_selector": {"kubernetes.io/hostname": "node1"}})
    assert grade(REMEDIATION, on_node1).verdict == "pass"
