"""The sentences and tables that the terminal, the notebook and the page share.

The prose is in `wording.jinja`. This module formats the numbers in it.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from hwwbell.analysis.records.run import RunRecord, StoredConfig
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT, Observed, TestResult
from hwwbell.analysis.report.labels import NULLS, Labels

__all__ = [
    "MIN_GOODNESS_OF_FIT",
    "TextTable",
    "cutflow_rows",
    "headline",
    "limits",
    "rounded",
    "sentences",
    "significance_table",
    "study_table",
    "template",
]

BUNDLED_BACKGROUNDS = {
    "bundled:wjets": "fake leptons",
    "bundled:wt": "Wt",
    "bundled:wz": "other dibosons",
}
"""The backgrounds whose absence from an analysis of the bundled events is pointed out."""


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


def alpha_text(observed: Observed) -> str:
    """Return the fitted alpha with its 68% interval, or with its error if the interval is open."""
    if observed.alpha_error > 1000:  # the null imitates the Standard Model exactly
        return "any value"
    low, high = observed.alpha_interval or (None, None)
    if low is None or high is None:
        return f"{observed.alpha:.2f} ± {observed.alpha_error:.2f}"
    return f"{observed.alpha:z.2f} +{high - observed.alpha:.2f} −{observed.alpha - low:.2f}"


def fit_text(observed: Observed) -> str:
    """Return the goodness of fit as a p-value, or as an upper limit if no toy fits worse."""
    if observed.goodness_of_fit == 0 and observed.goodness_of_fit_interval:
        return f"p < {observed.goodness_of_fit_interval[1]:.1g}"
    return f"p = {observed.goodness_of_fit:.2g}"


def luminosity_text(
    needed: float | None, ends: tuple[float | None, float | None], unit: str = ""
) -> str:
    """Return a luminosity with its range, such as '410 (350 to 480)'."""
    low, high = (end and rounded(end, 3) for end in ends)
    if needed is None:
        return f"over {low}{unit}" if low else "–"
    text = rounded(needed, 3) + unit
    return f"{text} ({low} to {high or '∞'})" if low else text


def missing_from_bundle(config: StoredConfig) -> list[str] | None:
    """Return what the bundled events of a run lack; None if the run uses none."""
    datasets = [dataset for sample in config.samples.values() for dataset in sample.datasets]
    patterns = [pattern for dataset in datasets for pattern in dataset.files]
    if not any(pattern.startswith("bundled:") for pattern in patterns):
        return None
    lacking = [] if config.detector or any(each.detector for each in datasets) else ["pile-up"]
    return lacking + [what for name, what in BUNDLED_BACKGROUNDS.items() if name not in patterns]


@cache
def template(name: str) -> jinja2.Template:
    """Return one of this folder's templates. Those of HTML, which is all others, are escaped."""
    is_text = name == "wording"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=not is_text,
        trim_blocks=is_text,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {"wording": sys.modules[__name__], "nulls": NULLS}
    environment.filters["fixed"] = lambda value, decimals: f"{value:.{decimals}f}"
    return environment.get_template(f"{name}.jinja")


def sentences(macro: str, results: RunRecord, *, labelled: bool = False, **more: Any) -> list[str]:
    """Return the lines of a macro of `wording.jinja`, which is called with the arguments `more`.

    A test is named by its label if `labelled`, and else by its name.
    """
    known = {"results": results, "labels": Labels(results), "labelled": labelled}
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


def _significances(test: TestResult) -> list[str]:
    observed = []
    if seen := test.observed:
        z = "withheld" if seen.z is None else f"{seen.z:.2f}"
        observed = [z, alpha_text(seen), fit_text(seen)]
    return [
        *observed,
        f"{test.projected_z:.2f} ± {test.projected_z_error:.2f}",
        f"{test.expected_z:.2f}",
        luminosity_text(test.luminosity_3sigma, test.luminosity_3sigma_range),
        luminosity_text(test.luminosity_5sigma, test.luminosity_5sigma_range),
    ]


def significance_table(results: RunRecord, *, labelled: bool = False) -> TextTable:
    """Return a row for each test, under its name or, if `labelled`, under its label."""
    z = "Z of pseudo-data" if results.headline.data_kind == "injected" else "Observed Z"
    observed = [z, "α", "Goodness of fit"] if results.headline.observed else []
    expected = ["Projected Z", "With MC stats", "3σ [fb⁻¹]", "5σ [fb⁻¹]"]
    labels = Labels(results)
    rows = [[labels.test(x) if labelled else x.name, *_significances(x)] for x in results.tests]
    return TextTable(["Test", *observed, *expected], rows)


def study_table(rows: Rows) -> TextTable:
    """Return the rows of a study, to three digits."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{float(f'{value:.3g}'):g}"
        return "–" if value is None else str(value)

    cells = [[cell(value) for value in row.values()] for row in rows]
    return TextTable(list(rows[0]) if rows else [], cells)
