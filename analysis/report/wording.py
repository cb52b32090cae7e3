"""The sentences and tables that the terminal, the notebook and the page share.

The prose is in `wording.jinja`.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT
from hwwbell.analysis.report.labels import WORDS, Labels


class TextTable(NamedTuple):
    """A table whose cells are text."""

    header: list[str]
    rows: list[list[str]]


def rounded(value: float, digits: int) -> str:
    """Return a number to so many significant digits, without an exponent.

    Examples:
        >>> rounded(12345.6, 2)
        '12,000'
    """
    return f"{float(f'{value:.{digits}g}'):,.10g}"


@cache
def template(name: str) -> jinja2.Template:
    """Return a template of this folder. All but `wording` write HTML, and escape their values."""
    is_text = name == "wording"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=not is_text,
        trim_blocks=is_text,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {"wording": sys.modules[__name__], "nulls": WORDS["nulls"]}
    environment.filters |= {"rounded": rounded, "fixed": lambda x, decimals: f"{x:z.{decimals}f}"}
    return environment.get_template(f"{name}.jinja")


def sentences(macro: str, results: RunRecord, *, labelled: bool = False, **more: Any) -> list[str]:
    """Return the lines of a macro of `wording.jinja`, which is called with the arguments `more`.

    A test is named by its label if `labelled`, and else by its name.
    """
    known = {"results": results, "labels": Labels(results), "labelled": labelled}
    known["least_p"] = MIN_GOODNESS_OF_FIT
    text = getattr(template("wording").make_module(known), macro)(**more)
    return [line for line in text.splitlines() if line]


def headline(results: RunRecord) -> list[str]:
    """Return the answer and what it assumes, a sentence at a time. An observed result is first."""
    return sentences("headline", results)


def limits(results: RunRecord, *, labelled: bool = False) -> list[str]:
    """Return sentences on what the result rests on, and on what an analyst should look into."""
    return sentences("limits", results, labelled=labelled)


def cutflow_rows(labels: Labels, region: str) -> list[tuple[str, dict[str, float]]]:
    """Return the label of each step up to `region`, with the events of each sample after it."""
    results = labels.results
    steps = [*results.cutflow[""].items(), *results.cutflow.get(region, {}).items()]
    rows = [
        (labels.cut(step), {sample: events for sample, (events, _) in by_sample.items()})
        for step, by_sample in steps
    ]
    return [*rows, ("BDT", results.yields[region])] if labels.config.regions[region].bdt else rows


def significance_table(results: RunRecord, *, labelled: bool = False) -> TextTable:
    """Return a row for each test, under its name or, if `labelled`, under its label."""
    header, *rows = (x.split(" | ") for x in sentences("table", results, labelled=labelled))
    return TextTable(header, rows)


def study_table(rows: Rows) -> TextTable:
    """Return the rows of a study, to three digits."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{float(f'{value:.3g}'):g}"
        return "–" if value is None else str(value)

    cells = [[cell(value) for value in row.values()] for row in rows]
    return TextTable(list(rows[0]) if rows else [], cells)
