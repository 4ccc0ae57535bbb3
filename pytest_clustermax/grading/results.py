"""The shape of results.json. Fields may be added; none is renamed or removed within a schema number."""

import datetime

from pydantic import BaseModel, ConfigDict, Field

from pytest_clustermax.criteria import Criterion
from pytest_clustermax.verdicts import Verdict


class Record(BaseModel):
    model_config = ConfigDict(populate_by_name=True, defer_build=True)


class Finding(Record):
    verdict: Verdict
    nodes: list[str] = []
    message: str = ""


class Measurement(Record):
    name: str
    value: float
    unit: str
    threshold: float | None = None
    lower_is_better: bool = False
    node: str | None = None
    at: dict[str, str | int | float] = {}
    """Where in a series it stands, such as {"gpu": 3}, {"size_bytes": 1024}, {"step": 10} or {"tier": "data"}."""


class CriterionResult(Record):
    id: str
    title: str = ""
    category: str = ""
    severity: str
    kind: str = ""
    markers: list[str] = []
    rule: str = ""
    fix: str = ""
    test: str = ""
    """Its pytest id, which runs it alone."""
    verdict: Verdict = Verdict.UNKNOWN
    nodes_examined: int = 0
    nodes_total: int = 0
    nodes_unexamined: list[str] = []
    """Those that could not be read or that a probe or benchmark left out, whatever a person has answered since."""
    summary: str = ""
    findings: list[Finding] = []
    notes: list[str] = []
    measurements: list[Measurement] = []
    thresholds: dict[str, float | None] = {}
    seconds: float = 0

    @classmethod
    def pending(cls, criterion: Criterion, test: str = "") -> "CriterionResult":
        """What stands for a criterion that never finishes."""
        names = ("id", "title", "category", "severity", "kind", "markers", "rule", "fix")
        return cls(**{name: getattr(criterion, name) for name in names}, test=test).unfinished("it did not finish")

    def unfinished(self, reason: str, verdict: Verdict = Verdict.UNKNOWN) -> "CriterionResult":
        findings = [Finding(verdict=verdict, message=reason)]
        return self.model_copy(update={"verdict": verdict, "summary": reason, "findings": findings})


class Results(Record):
    schema_: int = Field(default=1, alias="schema")
    cluster: str
    platforms: list[str]
    selection: str
    complete: bool
    """Every selected criterion ran to its end."""
    run: str = ""
    """The id in the name or label of everything that the run created."""
    version: str = ""
    started: datetime.datetime | None = None
    seconds: float = 0
    score: float | None = None
    """From 0 to 1, over what was judged; None if nothing was. See `grading.score`."""
    coverage: float = 0
    """From 0 to 1: how much of what applies was judged."""
    command: list[str] = []
    """With a criterion's `test` appended, it runs that criterion again."""
    modes: list[str] = []
    """Those in force, of acceptance, disruptive, read-only, redacted, replay and sweep."""
    observed: datetime.date | None = None
    """In a replay, the day on which the evidence was gathered."""
    acceptance_gaps: dict[str, str] = {}
    """Under --cluster-acceptance, each critical criterion that was not fully judged, and why."""
    left_out: list[CriterionResult] = []
    """Criteria that apply to these platforms and were not selected."""
    leftovers: list[str] = []
    """What the run created and may not have removed."""
    criteria: list[CriterionResult]
