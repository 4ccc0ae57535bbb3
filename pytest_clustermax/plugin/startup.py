"""Checks everything that the user gave, then registers the plugin's parts. Nothing here contacts the cluster."""

import sys
import tempfile
from pathlib import Path

import pytest

from pytest_clustermax import catalog
from pytest_clustermax.cluster import Cluster
from pytest_clustermax.config.document import ConfigError
from pytest_clustermax.config.hosts import LOCAL
from pytest_clustermax.config.settings import Settings, UserFiles
from pytest_clustermax.criteria import MARKERS
from pytest_clustermax.fixtures.core import CLUSTER
from pytest_clustermax.jobs import progress
from pytest_clustermax.plugin import collection, replay, selection, signals
from pytest_clustermax.plugin.controller import Controller
from pytest_clustermax.plugin.execution import Execution
from pytest_clustermax.plugin.outputs import Outputs
from pytest_clustermax.plugin.planning import Planning
from pytest_clustermax.plugin.progress import follow
from pytest_clustermax.plugin.replay import SavedRun
from pytest_clustermax.report.directory import RunDirectory


def configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", f"{marker}: ClusterMAX criteria")
    if config.option.help or config.option.markers:
        return
    collection.point_at_suites(config)
    try:
        _configure(config)
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None


def _configure(config: pytest.Config) -> None:
    option = config.option
    if sys.flags.optimize:
        raise ConfigError("criteria are asserts, which python -O and PYTHONOPTIMIZE switch off")
    if not option.cluster and not option.cluster_replay:
        raise ConfigError("--cluster needs a configuration file, or `local`")
    if option.cluster_replay is not None and option.cluster_plan:
        raise ConfigError("a replay creates nothing, so it has no --cluster-plan")
    saved = None if option.cluster_replay is None else SavedRun.load(_path(config, option.cluster_replay))
    files = saved.files(option.cluster) if saved else UserFiles(option.cluster)
    if not collection.own_directories(config.args):  # else once those are collected
        selection.check_files(files, catalog.criteria(), config.args)
        selection.check_markers(option.markexpr, MARKERS)
    platform = selection.choose_platform(files.config, option.markexpr, option.cluster_platform)
    if saved:
        settings = saved.settings(files)
    else:
        sweep = option.cluster_sweep or option.cluster_acceptance
        settings = Settings(
            files.config, platform, files.answers, option.cluster_read_only, sweep, option.cluster_disruptive
        )
    worker = getattr(config, "workerinput", None)
    if getattr(option, "maxschedchunk", 1) is None:  # or xdist queues a run of probes behind one long one
        option.maxschedchunk = 1
    only_listing = any(
        (option.cluster_plan, option.collectonly, option.showfixtures, option.setuponly, option.setupplan)
    )
    if worker:
        directory = RunDirectory.load(Path(worker["clustermax_directory"]))
    else:
        directory = _new_directory(config, files, saved, temporary=only_listing)
        replay.save_settings(directory, files, settings)

    cluster = config.stash[CLUSTER] = Cluster.open(settings, directory.id, directory.path, replaying=bool(saved))
    config.add_cleanup(cluster.close)
    config.pluginmanager.import_plugin("pytest_clustermax.fixtures.core")
    config.pluginmanager.register(Execution(cluster, directory, files, saved), "clustermax-execution")
    config.add_cleanup(signals.install(directory, worker=bool(worker)))
    if only_listing:
        option.xmlpath = option.htmlpath = None  # an empty report would replace the last one, and look green
    elif not worker:
        catalog.criteria()  # declares the probes' own removers, for the sweep
        config.add_cleanup(follow(directory.path / progress.FILE))
        controller = Controller(config, cluster, directory, saved)
        config.pluginmanager.register(controller, "clustermax-controller")
        config.pluginmanager.register(Outputs(config, controller, directory), "clustermax-outputs")
    if option.cluster_plan:
        config.pluginmanager.register(Planning(config, settings), "clustermax-planning")


def _new_directory(config: pytest.Config, files: UserFiles, saved: SavedRun | None, *, temporary: bool) -> RunDirectory:
    option = config.option
    requested = _path(config, option.cluster_report) if option.cluster_report else None
    if temporary:
        scratch = tempfile.TemporaryDirectory()
        config.add_cleanup(scratch.cleanup)
        requested = Path(scratch.name)
    if saved and not option.cluster:
        source = saved.directory.cluster
    else:
        source = LOCAL if option.cluster == LOCAL else str(_path(config, option.cluster))
    if saved:
        saved.check_apart_from(requested)
    directory = RunDirectory.create(
        requested, _path(config, "reports"), files.config.name, source, saved.directory.id if saved else None
    )
    if saved:
        saved.copy_evidence(directory)
    return directory


def _path(config: pytest.Config, argument: str) -> Path:
    return config.invocation_params.dir / Path(argument).expanduser()
