"""Selects and runs criteria, in the one process of a plain run or in each xdist worker."""

import json
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import suppress

import pytest

from pytest_clustermax import catalog
from pytest_clustermax.cluster import Cluster
from pytest_clustermax.config.document import ConfigError
from pytest_clustermax.config.settings import UserFiles
from pytest_clustermax.criteria import KINDS, MARKERS, Criterion, criterion_of_item
from pytest_clustermax.fixtures.core import FINDINGS
from pytest_clustermax.grading.evaluate import as_text, collect_facts, evaluate, view_for
from pytest_clustermax.grading.findings import Findings
from pytest_clustermax.grading.results import CriterionResult
from pytest_clustermax.interrupts import pause
from pytest_clustermax.locks import locked
from pytest_clustermax.plugin import outcomes, selection
from pytest_clustermax.plugin.replay import SavedRun
from pytest_clustermax.report.directory import RunDirectory
from pytest_clustermax.verdicts import Inconclusive, Verdict

ACTIVITY_LOCK, SELECTION, USAGE_ERROR = "activity", "selection.json", "usage-error"
_RESULT = pytest.StashKey[CriterionResult]()


class Execution:
    def __init__(self, cluster: Cluster, directory: RunDirectory, files: UserFiles, saved: SavedRun | None) -> None:
        self._cluster, self._directory, self._files, self._saved = cluster, directory, files, saved
        self._known: dict[str, Criterion] = {}
        self._selected: list[Criterion] = []
        self._facts_collected = False

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if declared := criterion_of_item(item):
            for marker in declared.markers:
                if marker not in MARKERS:
                    item.config.addinivalue_line("markers", f"{marker}: the user's own criteria")
                item.add_marker(marker)
            item.extra_keyword_matches.add(declared.id)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        try:
            self._check(config, items)
            if self._saved and not (config.option.markexpr or config.option.keyword):
                self._select_as_saved(self._saved, config, items)
        except ConfigError as error:
            if not hasattr(config, "workerinput"):
                raise pytest.UsageError(str(error)) from None
            (self._directory.locks / USAGE_ERROR).write_text(str(error))  # for the controller to raise
            items.clear()
        _keep(config, items, self._applies)
        yield
        items.sort(key=lambda item: _turn(_criterion(item)))
        self._selected = [_criterion(item) for item in items]
        chosen = {declared.id for declared in self._selected}
        left_out = [
            declared for declared in self._known.values() if declared.id not in chosen and self._applies(declared)
        ]
        listing = {
            "selected": [CriterionResult.pending(_criterion(item), item.nodeid) for item in items],
            "left_out": [CriterionResult.pending(c).unfinished("not selected", Verdict.NOT_RUN) for c in left_out],
        }
        path = self._directory.locks / SELECTION
        with locked(path.with_suffix(".lock")):
            if not path.exists():
                path.write_text(json.dumps(listing, default=lambda result: result.model_dump(mode="json")))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Facts are read before any probe can occupy a node, and a benchmark or drill runs alone."""
        pause()
        activity = self._directory.locks / ACTIVITY_LOCK
        if not self._facts_collected and not item.config.option.setuponly:
            # A fault here is met again, and reported, by each criterion that reads a fact.
            with locked(activity, shared=True), suppress(Exception):
                collect_facts(self._selected, self._cluster)
            self._facts_collected = True
        with locked(activity, shared=_criterion(item).kind not in ("benchmark", "disruptive")):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        declared = _criterion(pyfuncitem)
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        findings = pyfuncitem.stash.setdefault(FINDINGS, Findings())
        pyfuncitem.stash[_RESULT] = evaluate(declared, view_for(declared, self._cluster), findings, arguments)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        log = "\n".join(content for _, content in report.sections)
        if log and call.when == "teardown":
            with suppress(OSError):
                self._cluster.run.evidence.keep_log(("output", _criterion(item).id), log)
        report.sections = []
        result = item.stash.get(_RESULT, None)
        if call.excinfo and (call.when != "teardown" or (result and result.verdict is not Verdict.FAIL)):
            result = self._without_body(item, call.excinfo.value)
        elif call.when != "call":
            report.longrepr = as_text(f"clean-up failed: {call.excinfo.value}") if call.excinfo else None
            return report
        result = result or CriterionResult.pending(_criterion(item))
        outcomes.stamp(report, result.model_copy(update={"test": item.nodeid}))
        return report

    def _without_body(self, item: pytest.Item, error: BaseException) -> CriterionResult:
        """The result when a fixture raised, or a marker skipped the test."""
        pending = CriterionResult.pending(_criterion(item))
        if isinstance(error, Inconclusive):
            return pending.unfinished(as_text(str(error)), error.verdict)
        return pending.unfinished(as_text(f"the check itself did not run: {type(error).__name__}: {error}"))

    def _applies(self, declared: Criterion) -> bool:
        settings = self._cluster.settings
        return declared.platform_among(settings.config.platforms, settings.platform) is not None

    def _select_as_saved(self, saved: SavedRun, config: pytest.Config, items: list[pytest.Item]) -> None:
        """The user's own criteria are code, which a saved run must not be able to load: the user names them."""
        ids = {result.id for result in saved.results.criteria}
        if missing := sorted(ids - self._known.keys()) if not config.option.file_or_dir else []:
            raise ConfigError(f"the run also had {missing[0]}; name its directory and `suites`, or only `suites`")
        _keep(config, items, lambda declared: declared.id in ids)

    def _check(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        collected = [_criterion(item) for item in items]
        self._known = {declared.id: declared for declared in collected} | catalog.criteria()
        counts = Counter(declared.id for declared in collected)
        for declared in collected:
            if counts[declared.id] > 1 or self._known[declared.id].test is not declared.test:
                raise ConfigError(f"more than one test is called {declared.id}; criteria cannot be parametrised")
        selection.check_files(self._files, self._known, config.args)
        own_markers = {marker.name for item in items for marker in item.iter_markers()}
        selection.check_markers(config.option.markexpr, {*MARKERS, *own_markers})


def _turn(declared: Criterion) -> tuple[int, float]:
    """Inspections come first, so that they see the cluster at rest. Long probes start early, beside the short ones."""
    minutes = declared.footprint.gpu_minutes if declared.footprint and declared.kind == "probe" else 0
    return KINDS.index(declared.kind), -minutes


def _keep(config: pytest.Config, items: list[pytest.Item], wanted: Callable[[Criterion], bool]) -> None:
    config.hook.pytest_deselected(items=[item for item in items if not wanted(_criterion(item))])
    items[:] = [item for item in items if wanted(_criterion(item))]


def _criterion(item: pytest.Item) -> Criterion:
    declared = criterion_of_item(item)
    if declared is None:
        raise ConfigError(f"{item.nodeid} is not a criterion; declare it with @criterion, or run it without --cluster")
    return declared
