"""Slurm's part in a drill."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_clustermax.jobs.ledger import Entry
from pytest_clustermax.probes.drills.controls.base import Controls, Standing
from pytest_clustermax.transport.base import Output
from pytest_clustermax.verdicts import Unobservable

# Newer releases of Slurm append these to a drain's reason when the node falls silent and when it returns.
_WITHOUT_REBOOT_NOTES = "sed -E 's/( : (Not responding|Node unexpectedly rebooted))+$//'"
_SLURM_SERVER = re.compile(r"SlurmctldHost(\[\d+\])?|AccountingStorage(Backup)?Host")


class SlurmControls(Controls):
    def standings(self) -> dict[str, Standing]:
        standings = {}
        for name, node in self.cluster.slurm.slurm.nodes_now().items():
            # Slurm itself marks a silent node down.
            held = node.state.startswith(("drain", "fail", "down")) and node.reason != "Not responding"
            usable = node.in_service and not node.powered_down
            standings[name] = Standing(node.status, usable, frozenset([node.status] if held else []), node.gpus)
        return standings

    def other_work(self, node: str) -> str | None:
        slurm = self.cluster.slurm.slurm
        jobs = slurm.run(f"squeue -h -a -w {shlex.quote(node)} -o %j").text("squeue").splitlines()
        # Under PrivateData, squeue hides other people's jobs and only the node's state shows them.
        listed = slurm.nodes_now().get(node)
        busy = listed and listed.busy and not jobs
        foreign = any(not name.startswith(f"clustermax-{self.cluster.run.id}-") for name in jobs)
        return "it is given to other work" if busy or foreign else None

    def control_role(self, node: str) -> str | None:
        slurm = self.cluster.slurm.slurm
        own = [node, *(listed.hostname for listed in slurm.nodes if listed.name == node)]
        own += self.run(node, "uname -n && { hostname -I 2>/dev/null || :; }").text("reading its names").split()
        for setting, value in slurm.configuration.items():
            if _SLURM_SERVER.fullmatch(setting) and value not in ("", "(null)"):
                names = re.findall(r"[^()\s]+", value)  # name(address)
                # The setting may give an alias, which only the address ties to the node.
                resolved = self.run(node, f"getent ahosts {shlex.join(names)} | cut -d' ' -f1").stdout.split()
                if set(map(_short_name, own)) & set(map(_short_name, names + resolved)):
                    return f"it is Slurm's {setting.partition('[')[0]}"
        return super().control_role(node)

    def run(self, node: str, script: str, timeout: float | None = None) -> Output:
        try:
            return self.cluster.slurm.over_ssh(script, node, timeout or self.cluster.config.timeouts.command)
        except Unobservable as reason:
            raise Unobservable(f"a drill needs SSH, since a drained node runs no job: {reason}") from None

    @contextmanager
    def out_of_service(self, node: str) -> Iterator[Entry]:
        reason, quoted = f"clustermax-{self.cluster.run.id} reboot drill", shlex.quote(node)
        show = f"sinfo -h -N -n {quoted} -o '%T|%E' | head -n 1"
        sudo = "sudo -n " if self.settings.sudo else ""
        update = f'{sudo}"$(command -v scontrol)" update nodename={quoted}'
        resume = f"case $({show} | {_WITHOUT_REBOOT_NOTES}) in *'|{reason}') {update} state=resume ;; esac"
        entry = Entry("script", f"drain of node {node}", {"platform": "slurm", "nodes": None, "script": resume})
        drain = f"""case $({show}) in
            idle\\|* | completing\\|* | planned\\|* | maint\\|* | reserved\\|*)
              {update} state=drain reason='{reason}' ;;
            *) echo "the node is no longer idle" >&2; exit 1 ;;
            esac"""
        with self.cluster.run.ledger.holding(entry):
            self.cluster.slurm.slurm.run(drain).text("draining needs a Slurm operator's rights or `drills.sudo`")
            yield entry

    def _job_log(self, node: str, gpus: int, script: str) -> str:
        listed = self.cluster.slurm.slurm.nodes_now().get(node)  # a replacement was not there when the run began
        options = [f"--partition={listed.partitions[0]}"] if listed else []
        outputs = self.cluster.slurm.srun.run(script, [node], gpus=gpus, options=options)
        return next(iter(outputs.values())).text("the GPU job")


def _short_name(host: str) -> str:
    """Without its domain; an address stays whole."""
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()
