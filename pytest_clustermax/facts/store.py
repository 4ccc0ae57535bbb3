"""Facts of many nodes: collected together, once per run, and saved as one evidence file per node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pytest_clustermax.config.schema import Config
from pytest_clustermax.evidence import Evidence, describe_reason, restore_reason
from pytest_clustermax.facts.fact import Fact, batch_of
from pytest_clustermax.locks import locked
from pytest_clustermax.transport.base import Output
from pytest_clustermax.transport.hosts import NOT_RECORDED
from pytest_clustermax.verdicts import Inconclusive, Unobservable

Value = TypeVar("Value")
FanOut = Callable[[str, Sequence[str], float], Mapping[str, Output | Inconclusive]]
"""Runs a script on the named nodes, with a time limit."""
_NODE_TYPES = 16


class FactStore:
    def __init__(
        self, group: str, nodes: Callable[[], Sequence[str]], fan_out: FanOut, config: Config, evidence: Evidence
    ) -> None:
        self._group, self._nodes, self._fan_out = group, nodes, fan_out
        self._config, self._evidence = config, evidence
        self._saved: dict[str, dict[str, Any]] = {}
        self._values: dict[tuple[str, str], Any] = {}
        self._parsers: dict[str, Callable[[Output], Any]] = {}

    def collect(self, facts: Iterable[Fact[Any]]) -> None:
        """Read from every node, in one batch, those of the facts that no process of this run has read."""
        if self._evidence.replaying:
            return
        with locked(self._lock):
            index = ("facts", self._group, "collected", "index")
            done = self._evidence.read(index) or []
            wanted = {fact.name: fact for fact in facts if fact.name not in done}
            if not wanted:
                return
            batch = batch_of(wanted.values(), self._config, login_path=self._group != "kubernetes")
            for node, result in self._fan_out(batch.script, self._nodes(), batch.timeout).items():
                outputs = batch.split(result.stdout) if isinstance(result, Output) else {}
                lost = (
                    Unobservable(f"its facts did not come back: {result.problem}")
                    if isinstance(result, Output)
                    else result
                )
                records = {name: asdict(outputs[name]) if name in outputs else describe_reason(lost) for name in wanted}
                key = ("facts", self._group, node)
                self._evidence.write(key, (self._evidence.read(key) or {}) | records)
            self._evidence.write(index, [*done, *wanted])

    def read(self, node: str, fact: Fact[Value]) -> Value:
        """A fact that no criterion declared costs another batch."""
        if (node, fact.name) not in self._values:
            if fact.name not in self._parsers:  # nodes of one type often print the same
                self._parsers[fact.name] = lru_cache(_NODE_TYPES)(fact.value)
            self._values[node, fact.name] = self._parsers[fact.name](self.output(node, fact))
            del self._saved[node][fact.name]  # the raw text is most of a large run's memory
        value: Value = self._values[node, fact.name]
        return value

    def output(self, node: str, fact: Fact[Any]) -> Output:
        if not self._load(node, fact):
            self.collect([fact])
            if not self._load(node, fact):
                raise Unobservable(f"{NOT_RECORDED} ({fact.name})")
        record = self._saved[node][fact.name]
        if "kind" in record:
            raise restore_reason(record)
        return Output(**record)

    def _load(self, node: str, fact: Fact[Any]) -> bool:
        if fact.name not in self._saved.get(node, {}):
            self._saved[node] = self._evidence.read(("facts", self._group, node)) or {}
        return fact.name in self._saved[node]

    @property
    def _lock(self) -> Path:
        return self._evidence.locks / f"facts-{self._group}"
