"""Passive health: error counters, link states and versions."""

from collections.abc import Callable

from pytest_clustermax.config.schema import Config
from pytest_clustermax.facts.fact import Fact, text_fact
from pytest_clustermax.parsers import gpu_health, link_health, versions
from pytest_clustermax.parsers.link_health import Counters, Sampled

RDMA_ERRORS = {
    "errors": (
        "symbol_error",
        "port_rcv_errors",
        "link_error_recovery",
        "link_downed",
        "local_link_integrity_errors",
        "excessive_buffer_overrun_errors",
        "rx_icrc_encapsulated",
    ),
    "discards": ("port_xmit_discards", "rx_drops"),
    "retransmits": ("local_ack_timeout_err", "packet_seq_err", "roce_adp_retrans", "retrans_pkts"),
}
"""The counters of InfiniBand, RoCE and EFA adapters, by the threshold that applies."""


def _read_twice(name: str, script: str, read: Callable[[str], Counters]) -> Fact[Sampled]:
    def twice(config: Config) -> str:
        seconds = f"{min(config.health.sample_interval, config.timeouts.command / 3):.1f}"
        return f"""sample() {{ {script}; }}
        before=$(sample 2>/dev/null); printf '@@ before\\n%s\\n@@ after\\n' "$before"
        [ -z "$before" ] || {{ sleep {seconds}; sample; }}
        printf '\\n@@ seconds\\n{seconds}\\n'"""

    return text_fact(name, twice, link_health.sampled(read))


_PCI = "/sys/bus/pci/devices"
_PORTS = "/sys/class/infiniband/*/ports/*"
_ON_AMD = "[ -e /dev/kfd ] || exit 0; "

# A server has hundreds of PCI devices. Only its GPUs and network adapters are judged.
_ON_CARDS = f"""on_cards() {{
  for class in $(grep -lsE '^0x(02|03|0c06|12)' {_PCI}/*/class); do for name; do echo ${{class%class}}$name; done; done
}}; """
PCIE_WIDTHS = text_fact(
    "pcie-widths", _ON_CARDS + "show $(on_cards current_link_width max_link_width)", link_health.pcie_widths
)
PCIE_COUNTERS = _read_twice(
    "pcie-counters",
    _ON_CARDS + "grep -s ^TOTAL_ /dev/null $(on_cards 'aer_dev_*'); show $(on_cards pcie_replay_count); "
    "smi -q -x | grep -E '<gpu id=|<replay_counter>'",
    link_health.pcie_counters,
)
RDMA_COUNTERS = _read_twice(
    "rdma-counters",
    f"for name in {' '.join(name for names in RDMA_ERRORS.values() for name in names)}; do "
    f"show {_PORTS}/*counters/$name /sys/class/infiniband/*/hw_counters/$name; done",
    link_health.rdma_counters,
)
PARTITION_KEYS = text_fact(
    "partition-key-tables", f"grep -Hsv '^0x0000$' {_PORTS}/pkeys/*; :", link_health.partition_keys
)
PORT_DOWNS = text_fact(
    "port-downs",
    f"""for port in /sys/class/net/*; do [ ! -e "$port/device" ] || show "$port/flags" "$port/carrier_down_count"; done
    show {_PORTS}/state {_PORTS}/link_layer {_PORTS}/counters/link_downed""",
    link_health.port_downs,
)
NVLINK_SPEEDS = text_fact("nvlink-speeds", "smi nvlink -s", link_health.nvlink_speeds)
NVLINK_COUNTERS = _read_twice(
    "nvlink-counters", "smi nvlink -e | grep -E '^GPU |Errors:|recovery'", link_health.nvlink_counters
)
XGMI_LINKS = text_fact("xgmi-links", _ON_AMD + "amd-smi xgmi --link-status", link_health.xgmi_links)
XGMI_COUNTERS = _read_twice(
    "xgmi-counters", "[ -e /dev/kfd ] && amd-smi metric --ecc-blocks", link_health.xgmi_counters
)
# Without these flags amd-smi also reads the XGMI error state, which clears it under the provider's own checker.
AMD_METRICS = text_fact("amd-metrics", _ON_AMD + "amd-smi metric --usage --temperature --ecc", gpu_health.amd_values)
AMD_BAD_PAGES = text_fact("amd-bad-pages", _ON_AMD + "$SUDO amd-smi bad-pages", gpu_health.amd_values)
VERSIONS = text_fact(
    "software-versions",
    """echo "kernel=$(uname -r)"
    for runtime in containerd crio; do echo "$runtime=$($runtime --version 2>/dev/null | head -n 1)"; done
    echo "enroot=$(enroot version 2>/dev/null)"
    show /sys/module/mlx5_core/version /sys/module/efa/version /sys/module/bnxt_re/version
    show /sys/class/infiniband/*/fw_ver /sys/class/infiniband/*/board_id""",
    versions.installed,
)
