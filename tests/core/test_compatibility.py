"""What users wrote and stored against the release in tests/data/released must keep working. Never edit those files.

The run is the release's own, of the lab. Its logs, its other reports, indentation and most of `left_out` were dropped
for size, and the machine's paths and ids were replaced.
"""

import json
import shutil

import yaml

from pytest_clustermax import catalog, cli
from pytest_clustermax.config.settings import UserFiles
from pytest_clustermax.plugin.selection import check_files
from tests.core import interface
from tests.harness.audit import CHECKOUT
from tests.report.commands import replay

RELEASED = CHECKOUT / "tests/data/released"
FROZEN = yaml.safe_load((RELEASED / "interface.yaml").read_text())
PREFIX, NAMESPACE = "clustermax-ba43aa52", "test-025074a8"
RUN_LABEL = "pytest-clustermax/run=ba43aa52"


def test_no_name_has_gone():
    today = interface.names()
    gone = {kind: set(names.split()) - today[kind] for kind, names in FROZEN["names"].items()}
    assert {kind: names for kind, names in gone.items() if names} == {}


def test_no_stored_format_requires_a_new_key():
    today = interface.required()
    for name, text in FROZEN["required"].items():
        old = set(text.split())
        old_mappings = {"", *old, *(key.rpartition(".")[0] for key in old)}  # a new section may require its own keys
        new = {key for key in today.get(name, set()) - old if key.rpartition(".")[0] in old_mappings}
        assert not new, f"{name}: give these a default"


def test_the_configuration_and_answers_load():
    files = UserFiles(str(RELEASED / "config.yaml"), offline=True)
    check_files(files, catalog.criteria())
    assert files.config.benchmarks.fio.file_size == 4 << 20
    assert files.answers["provider.offboarding"].answer is False


def test_the_run_replays_and_compares(tmp_path):
    stored = json.loads((RELEASED / "run/results.json").read_bytes())
    shutil.copytree(RELEASED / "run", tmp_path / "report")
    again = replay(tmp_path, "again")
    assert again.exit_code == 1
    assert again.verdicts == {criterion["id"]: criterion["verdict"] for criterion in stored["criteria"]}
    assert cli.main(["compare", str(tmp_path / "report"), str(again.report)]) == 0


def clean_up(tmp_path, config, kinds, namespace=NAMESPACE):
    """As if the run had been killed before it removed anything of these kinds."""
    lines = (RELEASED / "run/ledger.jsonl").read_text().replace(NAMESPACE, namespace).strip().splitlines()
    created = [line for line in lines if json.loads(line).get("created", {}).get("kind", "").startswith(kinds)]
    shutil.copy(RELEASED / "run/run.json", tmp_path)
    (tmp_path / "ledger.jsonl").write_text("\n".join(created))
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    assert cli.main(["cleanup", str(tmp_path), f"--cluster={tmp_path}/config.yaml"]) == 0


def test_its_ledger_cleans_up_slurm_and_machines(slurm_lab, tmp_path):
    directory = f"/data/{PREFIX}-fio-0a50c"
    slurm_lab.undo(slurm_lab.login, f"scancel -n {PREFIX}-sbatch-07c39; rm -rf {directory}")
    slurm_lab.login.sh(f"mkdir {directory}; sbatch -H -J {PREFIX}-sbatch-07c39 -D /tmp --wrap true", user="tenant")
    clean_up(tmp_path, slurm_lab.config() | slurm_lab.standalone_config("gpu01"), ("script", "slurm"))
    assert slurm_lab.remains() == []


def test_its_ledger_cleans_up_kubernetes(kubernetes_lab, tmp_path):
    namespace = kubernetes_lab.namespace()
    kubernetes_lab.kubectl(f"create job {PREFIX}-volume-48c3b -n {namespace} --image=absent")
    kubernetes_lab.kubectl(f"label jobs --all -n {namespace} {RUN_LABEL}")
    clean_up(tmp_path, kubernetes_lab.config({"namespace": namespace}), "kubernetes", namespace)
    assert kubernetes_lab.get(f"jobs -n {namespace}")["items"] == []
