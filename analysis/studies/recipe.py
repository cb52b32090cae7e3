"""Fits of I3 to events in memory, which show how the paper's choices change its significance.

The choices are the null hypothesis, the range of I3, and whether the cDDPM is told each event's
true process, its *tag*. This module is the only place where true tags reach a fit. Data have no
tags, so the rows that use them are marked as not applicable to data.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np

from hwwbell.analysis.config import FIT_MODELS, Config, Observable, load_config
from hwwbell.analysis.fit.fit_model import is_flat, names_in, parameter_of
from hwwbell.analysis.fit.hypotheses import ENTANGLED, POI, STANDARD_TERM, Hypothesis, Term
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.records.study import Table, rows_by, spectra, with_error
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.cases import CASES, Against
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import mean_and_error
from hwwbell.processors.histogram import Binned, fill_histogram
from hwwbell.processors.regions import Region
from hwwbell.processors.rows import Rows
from hwwbell.samples.variations import NOMINAL
from hwwbell.yaml_files import read_yaml

NINE_BINS = np.array(load_config("paper").observables["i3"].bins)
"""The paper's bins of I3, from -10 to 10."""
FULL_RANGE = np.array(load_config("default").observables["i3"].bins)
"""The default analysis's bins of I3, which lose no event."""
SCENARIO_I = {"ww": 0.20, "ttbar": 0.10, "ztautau": 0.15}
"""The paper's relative uncertainty of each background's normalisation."""
OTHER_PRIOR = 0.20
NO_SIGNAL: Final = "no signal"
ONE_TAG, TRUE_TAGS, TRUTH = "one tag", "true tags", "true I3"
WINDOWS = {"nine bins": NINE_BINS, "full range": FULL_RANGE}


def paper_priors(config: Config) -> dict[str, float]:
    """Return the relative width of each background's normalisation prior, as the paper has it."""
    return {name: SCENARIO_I.get(name, OTHER_PRIOR) for name in config.with_role("background")}


def with_priors(fit: Fit, widths: dict[str, float]) -> Fit:
    """Return the test with a normalisation prior of the given relative width on each background.

    The prior replaces any free rate or normalisation systematic of that background alone.
    """
    flat = [*fit.fit_model["NormFactors"], *filter(is_flat, fit.fit_model["Systematics"])]

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        name = sample["name"]
        if name not in widths:
            return [sample]
        own = [parameter_of(entry) for entry in flat if names_in(entry, "Samples") == [name]]
        kept = [modifier for modifier in sample["modifiers"] if modifier["name"] not in own]
        sides = {"hi": 1 + widths[name], "lo": 1 - widths[name]}
        prior = {"name": f"{name} prior", "type": "normsys", "data": sides}
        return [sample | {"modifiers": [*kept, prior]}]

    return fit.altered(surgery.with_samples(fit.workspace, change))


def _as_rows(data: TrainingEvents, i3: Array, *, is_signal: bool) -> Rows:
    """Return one process's events as the histogram stage takes them, without any variation."""
    no_columns = np.zeros((len(data), 0))
    columns = {
        "value": i3,
        "event_id": data.event_id,
        "weight": data.generated_weight,
        "shift": np.zeros(len(data), int),
        "factors": no_columns,
        "spin": data.spin if is_signal else no_columns,
        "true_star_mass": np.minimum(data.decay.mass_plus, data.decay.mass_minus),
        "true_heavy_mass": np.maximum(data.decay.mass_plus, data.decay.mass_minus),
    }
    return Rows(columns, [NOMINAL], [])


def direct_fit(
    config: Config,
    data: TrainingEvents,
    i3: Array,
    null: Against = "product",
    edges: Array = NINE_BINS,
) -> Fit:
    """Build a fit to the histogram of `i3`, which has one value for each event of `data`.

    The fit needs no run, and its only systematics are the paper's normalisation priors. As in the
    paper, the null has the Standard Model's yield, except that the rate of `separable` is free.
    Against `NO_SIGNAL`, alpha is the signal strength.
    """
    binning = Observable(bins=tuple(edges), outside="rescale")
    settings = {
        "regions": {"signal": Region()},
        "observables": {"i3": binning},
        "unblind": False,
        "min_effective_events": 0,
        "equal_yields": null != "separable",
    }
    config = config.model_copy(update=settings)
    mass_grid = config.separable.grid.refined() if null == "separable" else None
    channel, histograms = Binned("signal", "value", binning.bins, mass_grid), {}
    for index, name in enumerate(data.processes):
        own = (data.process == index) & np.isfinite(i3)
        rows = _as_rows(data[own], i3[own], is_signal=index == 0)
        filled = fill_histogram(channel, rows, channel.cells(rows), rows.templates())
        histograms[f"signal-i3/{name}/{NOMINAL}"] = filled

    channels = [Templates.of(config, "signal-i3", histograms)]
    alpha = {"Name": POI, "Samples": config.signal, "Nominal": 1, "Bounds": [-10, 10]}
    model = read_yaml(FIT_MODELS / "paper.yaml") | {"NormFactors": [alpha], "Systematics": []}
    if null == NO_SIGNAL:
        signal = Term(STANDARD_TERM, ENTANGLED, (POI,))
        fit = Fit.of(Hypothesis((signal,), ENTANGLED, {POI: (0, 9)}), channels, model)
    else:
        fit = Fit.against(null, channels, model)
    return with_priors(fit, paper_priors(config))


def _fitted(
    case: tuple[str, str, Against], config: Config, data: TrainingEvents, values: Columns
) -> dict[str, object]:
    """Fit one `case` of `CASES.direct_fits`, and return its significances as a table's row."""
    kind, window, null = case
    fit = direct_fit(config, data, values[kind], null, WINDOWS[window])
    is_applicable = kind == ONE_TAG
    return {
        "case": f"{kind}, {window}, against {null}{'' if is_applicable else ' *'}",
        "statistics_only": fit.significance(Model.statistics_only),
        "with_normalisations": fit.significance(Model.projected),
        "use": "applicable to data" if is_applicable else "* not applicable to data",
    }


def _points(subject: Subject, data: TrainingEvents, values: Columns) -> Table:
    """Tabulate the significance of each of the `CASES.direct_fits`. `values` has each I3."""
    topics = CASES.direct_fits
    cases = {case: case for group in topics.values() for case in group}
    row_of = subject.each(_fitted, cases, subject.config, subject.share(data), values)
    return Table("points", [{"point": x, **row_of[case]} for x in topics for case in topics[x]])


def _means(data: TrainingEvents, values: Columns) -> Table:
    """Tabulate the signal's mean true and reconstructed I3 in each of four spin states."""
    own, rows = data.has_truth(), {}
    for state in ("entangled", "dephased", "longitudinal", "product"):
        weight = data.weight_if(state)[own]
        true, found = (mean_and_error(values[kind][own], weight) for kind in (TRUTH, ONE_TAG))
        rows[state] = with_error("true", *true) | with_error("reconstructed", *found)
    return Table("means", rows_by("state", rows))


def _shapes(data: TrainingEvents, values: Columns) -> Table:
    """Tabulate each process's histograms of the true I3 and of both reconstructed ones."""
    rows = []
    for index, name in enumerate(data.processes):
        if (own := data.has_truth(index)).any():
            curves = {kind: (i3[own], data.weight[own]) for kind, i3 in values.items()}
            rows += spectra(FULL_RANGE, curves, sample=name)
    return Table("closure", rows)


def demonstrations(subject: Subject, one_tag: Array, true_tags: Array) -> Iterator[Table]:
    """Yield the tables of significances, means and shapes of I3 in the paper's signal region.

    `one_tag` and `true_tags` are the reconstructed I3 of the events in `subject.region`.
    """
    data = subject.region
    values = {TRUTH: data.true_i3, TRUE_TAGS: true_tags, ONE_TAG: one_tag}
    yield _points(subject, data, values)
    yield _means(data, values)
    yield _shapes(data, values)
