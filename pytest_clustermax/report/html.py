"""The scorecard's markup. pytest-html escapes none of it, so all text passes through an autoescaping template."""

import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from pytest_clustermax.grading.evaluate import as_text
from pytest_clustermax.grading.ranges import ranges
from pytest_clustermax.grading.results import CriterionResult, Results
from pytest_clustermax.grading.score import WEIGHTS
from pytest_clustermax.report import overview, plots, series, text
from pytest_clustermax.report.heat_map import HeatMap
from pytest_clustermax.report.template_cache import TemplateCache
from pytest_clustermax.verdicts import Verdict

HEADER_CELLS = ["<th>Verdict</th>", "<th>Criterion</th>"]


def scorecard(results: Results) -> str:
    criteria = overview.worst_first(results.criteria)
    return render(
        "scorecard.html",
        results=results,
        criteria=criteria,
        heat_map=HeatMap(criteria),
        reproduce=lambda result: shlex.join([*results.command, result.test]),
    )


def row_cells(result: CriterionResult | None) -> list[str]:
    return [f"<td>{escape(cell)}</td>" for cell in ((result.verdict.label, result.id) if result else ("", ""))]


def _with_code(words: str) -> Markup:
    """Rules and remedies put commands and settings in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(words))))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        bytecode_cache=TemplateCache(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"ranges": ranges, "percent": overview.percent, "figure": series.figure}
    environment.filters |= {"printable": as_text, "with_code": _with_code}
    environment.globals |= {"overview": overview, "plots": plots, "series": series, "text": text}
    environment.globals |= {"Verdict": Verdict, "WEIGHTS": WEIGHTS}
    return environment
