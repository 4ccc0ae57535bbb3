"""A standalone machine's part in a drill."""

from contextlib import AbstractContextManager, nullcontext

from pytest_clustermax.probes.drills.controls.base import Controls, Standing
from pytest_clustermax.transport.base import Output

_LOCAL_WORK = """\
if command -v nvidia-smi >/dev/null; then
  report=$(nvidia-smi -q -x) || { echo "nvidia-smi cannot say whether the GPUs are in use" >&2; exit 1; }
  case $report in *"<process_info>"*) echo "a process is using a GPU" ;; esac
fi
ls /sys/class/kfd/kfd/proc 2>/dev/null | grep -q . && echo "a process is using a GPU"
who | cut -d' ' -f1 | grep -qvxF "$(id -un)" && echo "another user is logged in"
exit 0"""


class StandaloneControls(Controls):
    def standings(self) -> dict[str, Standing]:
        return {node.name: Standing("up", True) for node in self.cluster.nodes}

    def other_work(self, node: str) -> str | None:
        return self.run(node, _LOCAL_WORK).text("looking for other work").partition("\n")[0] or None

    def run(self, node: str, script: str, timeout: float | None = None) -> Output:
        return self.cluster.platform.transport(node).run(script, timeout)

    def out_of_service(self, node: str) -> AbstractContextManager[None]:
        return nullcontext()
