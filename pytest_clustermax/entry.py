"""The module that pytest loads in every project. It adds the options, and imports the rest only with --cluster."""

import argparse

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("clustermax", "auditing a GPU cluster").addoption
    add("--cluster", metavar="FILE", help="audit the cluster that FILE describes; `local` is this machine")
    add("--cluster-report", metavar="DIR", help="where reports and evidence go (default: reports/<name>-<time>)")
    add("--cluster-platform", metavar="NAME", help="with several platforms, the one that shared criteria use")
    add("--cluster-read-only", action="store_true", help="create no job, pod or file on the cluster")
    add("--cluster-sweep", action="store_true", help="benchmark every node, not at most four")
    add("--cluster-disruptive", action="store_true", help="allow faults and reboots on the nodes listed for that")
    add("--cluster-acceptance", action="store_true", help="sweep, and exit 10 if a critical criterion is not judged")
    add("--cluster-plan", action="store_true", help="print what the run would create and need; run nothing")
    add("--cluster-replay", metavar="DIR", help="grade a saved run's evidence again, with no cluster")
    add("--cluster-redact", action="store_true", help="replace host names, addresses and serial numbers in reports")


def _auditing(options: argparse.Namespace) -> bool:
    """--cluster-plan alone counts, so that it is an error and never runs the surrounding project's tests."""
    return options.cluster is not None or options.cluster_replay is not None or bool(options.cluster_plan)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if _auditing(early_config.known_args_namespace):
        from pytest_clustermax.plugin import collection, garbage

        garbage.scan_rarely(early_config)
        collection.shut_out_host_project(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if _auditing(config.option):
        from pytest_clustermax.plugin import startup

        startup.configure(config)
