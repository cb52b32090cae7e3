"""The sentences and tables that the terminal, the notebook and the page share."""

from html import escape
from typing import Any, NamedTuple

from hwwbell.analysis.records.run import RunRecord, StoredConfig
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT, Limitation, Observed, TestResult
from hwwbell.analysis.report.labels import NULLS, Labels

__all__ = [
    "TextTable",
    "cutflow_rows",
    "headline",
    "limits",
    "luminosity_text",
    "significance_table",
    "study_table",
]

BUNDLED_BACKGROUNDS = {
    "bundled:wjets": "fake leptons",
    "bundled:wt": "Wt",
    "bundled:wz": "other dibosons",
}
ASSUMED = "W decays are taken to follow the Standard Model: this is no loophole-free Bell test."
ASSUMED_BY_THE_WITNESS = (
    "The test assumes that the W pair has no spin along its own axis (Jz = 0, as from a spin-0 "
    "parent), and that W bosons have the Standard Model's line shape and decays: it is no "
    "loophole-free Bell test."
)


class TextTable(NamedTuple):
    """A table whose cells are text."""

    header: list[str]
    rows: list[list[str]]

    def as_html(self) -> str:
        """Return the table as HTML, for a notebook."""
        rows = [("th", self.header), *(("td", row) for row in self.rows)]
        lines = ["".join(f"<{tag}>{escape(x)}</{tag}>" for x in cells) for tag, cells in rows]
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def luminosity_text(per_fb: float) -> str:
    """Return a luminosity to three digits."""
    return _rounded(per_fb, 3)


def cutflow_rows(results: RunRecord, region: str) -> list[tuple[str, dict[str, float]]]:
    """Return each step up to `region`, with the events of each sample."""
    config = results.provenance.configuration
    steps = [*results.cutflow[""].items(), *results.cutflow.get(region, {}).items()]
    rows = [
        (Labels(config).cut(step), {sample: events for sample, (events, _) in by_sample.items()})
        for step, by_sample in steps
    ]
    return [*rows, ("BDT", results.yields[region])] if config.regions[region].bdt else rows


def _alpha(observed: Observed) -> str:
    if observed.alpha_error > 1000:  # the null imitates the Standard Model exactly
        return "any value"
    low, high = observed.alpha_interval or (None, None)
    if low is None or high is None:
        return f"{observed.alpha:.2f} ± {observed.alpha_error:.2f}"
    return f"{observed.alpha:z.2f} +{high - observed.alpha:.2f} −{observed.alpha - low:.2f}"


def _goodness_of_fit(observed: Observed) -> str:
    if observed.goodness_of_fit == 0 and observed.goodness_of_fit_interval:
        return f"p < {observed.goodness_of_fit_interval[1]:.1g}"
    return f"p = {observed.goodness_of_fit:.2g}"


def _luminosity(
    needed: float | None, ends: tuple[float | None, float | None], unit: str = ""
) -> str:
    """Return a luminosity with its range, such as '410 (350 to 480)'."""
    low, high = (end and luminosity_text(end) for end in ends)
    if needed is None:
        return f"over {low}{unit}" if low else "–"
    text = luminosity_text(needed) + unit
    return f"{text} ({low} to {high or '∞'})" if low else text


def _significances(test: TestResult) -> list[str]:
    observed = []
    if seen := test.observed:
        z = "withheld" if seen.z is None else f"{seen.z:.2f}"
        observed = [z, _alpha(seen), _goodness_of_fit(seen)]
    return [
        *observed,
        f"{test.projected_z:.2f} ± {test.projected_z_error:.2f}",
        f"{test.expected_z:.2f}",
        _luminosity(test.luminosity_3sigma, test.luminosity_3sigma_range),
        _luminosity(test.luminosity_5sigma, test.luminosity_5sigma_range),
    ]


def _title(results: RunRecord, test: TestResult, labelled: bool) -> str:
    return Labels(results.provenance.configuration).test(test) if labelled else test.name


def significance_table(results: RunRecord, *, labelled: bool = False) -> TextTable:
    """Return a row for each test, under its name or, if `labelled`, under its label."""
    z = "Z of pseudo-data" if results.headline.data_kind == "injected" else "Observed Z"
    observed = [z, "α", "Goodness of fit"] if results.headline.observed else []
    expected = ["Projected Z", "With MC stats", "3σ [fb⁻¹]", "5σ [fb⁻¹]"]
    rows = [[_title(results, x, labelled), *_significances(x)] for x in results.tests]
    return TextTable(["Test", *observed, *expected], rows)


def study_table(rows: Rows) -> TextTable:
    """Return the rows of a study, to three digits."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{float(f'{value:.3g}'):g}"
        return "–" if value is None else str(value)

    cells = [[cell(value) for value in row.values()] for row in rows]
    return TextTable(list(rows[0]) if rows else [], cells)


def _fit_remarks(observed: Observed, labels: Labels) -> list[str]:
    """Return a sentence on the fitted signal's rate, and one on the parameters at a bound."""
    remarks = []
    if rate := observed.rates.get("signal_rate"):
        is_under = rate.value < observed.alpha - 0.005
        negative = ", under α, so the null's yield is negative" if is_under else ""
        remarks.append(f"The signal's rate is {rate.value:.2f} ± {rate.error:.2f}{negative}.")
    if observed.at_bounds:
        named = ", ".join(map(labels.parameter, observed.at_bounds))
        remarks.append(f"These parameters end at a bound: {named}.")
    return remarks


def _observation(test: TestResult, observed: Observed) -> str:
    found = (
        f"α = {_alpha(observed)} (68%; 0 for the null and 1 for the Standard Model) and a goodness "
        f"of fit of {_goodness_of_fit(observed)}"
    )
    if observed.injected:
        values = ", ".join(f"{name} = {value:g}" for name, value in observed.injected.items())
        return f"Injection test, not data: in pseudo-data with {values}, the fit finds {found}."
    if observed.z is None:
        cause = observed.withheld or "the entangled model does not fit the data"
        return f"No observed significance: {cause}. The fit gives {found}."
    return (
        f"Observed: {observed.z:.1f}σ against {NULLS[test.null]}, where {test.expected_z:.1f}σ is "
        f"expected, with {found}."
    )


def _projection(test: TestResult) -> str:
    needed = {
        3: (test.luminosity_3sigma, test.luminosity_3sigma_range),
        5: (test.luminosity_5sigma, test.luminosity_5sigma_range),
    }
    reached = [f"{z}σ at {_luminosity(*x, ' fb⁻¹')}" for z, x in needed.items() if x[0]]
    if not reached:
        return "The projection gives no luminosity for 3σ."
    return f"The projection reaches {' and '.join(reached)}."


def headline(results: RunRecord) -> list[str]:
    """Return the answer and what it assumes, a sentence at a time. An observed result is first."""
    test, observed = results.headline, []
    if test.observed:
        remarks = _fit_remarks(test.observed, Labels(results.provenance.configuration))
        observed = [_observation(test, test.observed), *remarks]
    return [
        *observed,
        f"At {results.luminosity:g} fb⁻¹, the expected significance against {NULLS[test.null]} is "
        f"{test.projected_z:.2f} ± {test.projected_z_error:.2f}σ (projected; "
        f"{test.expected_z:.1f}σ with the MC statistics of these samples).",
        _projection(test),
        f"Rejecting the '{test.null}' null shows {test.shows}.",
        ASSUMED_BY_THE_WITNESS if test.closest_state else ASSUMED,
    ]


def _advice(title: str, limitation: Limitation, is_signal: bool) -> str:
    sample = limitation.sample
    more = f"{_rounded(max(limitation.factor, 1.1), 2)} times as many"
    how = " (isotropic W decays reweight with the least noise)" if is_signal else ""
    if limitation.cause == "closest_state":
        return (
            f"{title}: the null is fitted to the noise of '{sample}', which lowers the Z that data "
            f"can reach. Keeping 90% takes about {more} events of it, most of all near threshold."
        )
    if limitation.cause == "bins":
        return (
            f"{title}: '{sample}' has too few simulated events for all bins of the score, "
            f"which lowers Z. Simulate about {more}{how}."
        )
    return (
        f"{title}: MC statistics lower Z, and '{sample}' has {limitation.share:.0%} of their "
        f"variance: simulate more of it first{how}. Keeping 90% of Z takes about "
        f"{more} events overall."
    )


def _other_fits(results: RunRecord, labelled: bool) -> list[str]:
    """Return what the table does not show of the observed results after the first."""
    labels, sentences = Labels(results.provenance.configuration), []
    for test in results.tests[1:]:
        if (seen := test.observed) and (seen.withheld or seen.at_bounds):
            cause = [f"Z is withheld because {seen.withheld}."] if seen.withheld else []
            remarks = " ".join(cause + _fit_remarks(seen, labels))
            sentences.append(f"{_title(results, test, labelled)}: {remarks}")
    return sentences


def _bundle_limits(config: StoredConfig) -> list[str]:
    """Return a sentence on what the bundled events lack, if the run uses any."""
    datasets = [dataset for sample in config.samples.values() for dataset in sample.datasets]
    patterns = [pattern for dataset in datasets for pattern in dataset.files]
    if not any(pattern.startswith("bundled:") for pattern in patterns):
        return []
    lacking = [] if config.detector or any(each.detector for each in datasets) else ["pile-up"]
    lacking += [what for pattern, what in BUNDLED_BACKGROUNDS.items() if pattern not in patterns]
    without = f", with no {', no '.join(lacking)}" if lacking else ""
    return [f"The bundled events are a leading-order fast simulation{without}."]


def limits(results: RunRecord, *, labelled: bool = False) -> list[str]:
    """Return sentences on what the result rests on, and on what an analyst should look into."""
    provenance, config = results.provenance, results.provenance.configuration
    labels, sentences = Labels(config), _other_fits(results, labelled) + _bundle_limits(config)
    if config.yields:
        sentences.append("Yields are those stated in the configuration, not the cross sections'.")
    preselected = list(results.cutflow[""].values())[-1]
    is_blind = results.headline.data_kind != "observed"  # and then the preselection counts no data
    sentences += [
        f"No event of '{name}' is preselected: check its triggers and identification."
        for name, sample in config.samples.items()
        if not preselected.get(name, (0, 0))[0] and not (is_blind and sample.role == "data")
    ]
    sentences += [f"Skipped {path}: {cause}." for path, cause in provenance.skipped_files.items()]
    if tight := [pull for pull in results.headline.pulls if pull.is_tight]:
        named = ", ".join(f"{labels.parameter(x.name)} ({x.constraint:.0%})" for x in tight)
        sentences.append(f"The fit constrains these to under half of their priors: {named}.")
    p = results.control_fit.goodness_of_fit if results.control_fit else None
    if p is not None and p < MIN_GOODNESS_OF_FIT:
        sentences.append(
            f"The model does not describe the control regions: their fit has p = {p:.3f}."
        )
    if cleaning := results.headline.cleaning:
        sentences.append(
            f"Smoothing and pruning changed {len(cleaning.changes)} templates of the first test. "
            f"Without them, its projected Z is {cleaning.raw_projected_z:.2f} in place of "
            f"{results.headline.projected_z:.2f}."
        )
    sentences += [f"Incomplete: {failure}." for failure in results.failed_fits]
    title = _title(results, results.headline, labelled)
    advice = [
        _advice(title, limitation, config.samples[limitation.sample].role == "signal")
        for limitation in results.headline.limited_by
    ]
    return sentences + provenance.model_warnings + advice
