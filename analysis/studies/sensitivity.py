"""Studies of how a test's results change with its bins, its categories and the luminosity."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from distributed import Future

from hwwbell.analysis.config import Observable
from hwwbell.analysis.fit.closest_state import MARGIN
from hwwbell.analysis.fit.likelihood import Fit, as_written
from hwwbell.analysis.records.study import Rows, Table, rows_by, rows_of, with_error
from hwwbell.analysis.stages.tuning import start_sums, unbinned_significance
from hwwbell.analysis.stats.intervals import BANDS, expected_limits
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import goodness_of_fit, null_fit
from hwwbell.analysis.stats.toys import Ensemble, Tally, toy_deviances
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.subject import Subject, both_significances
from hwwbell.errors import HwwbellError

LIMITS = tuple(f"limit_{band:+d}_sigma" if band else "limit" for band in BANDS)
Binning = int | tuple[float, ...]
"""A number of bins over the configured range, or the bins' edges."""
SCENARIOS = [("Run 2", 139, 34), ("Runs 2 and 3", 450, 50), ("HL-LHC", 3000, 200)]
"""Some years of the LHC, with their luminosity in 1/fb and their mean collisions per crossing."""


def _with_bins(subject: Subject, choice: Binning) -> Subject:
    """Return the subject with another binning of its test's observable.

    The score's bins are tuned, so for the score `choice` is the largest number of bins.
    """
    config, name = subject.config, subject.test.observable
    if name == "score":
        return subject.changed(score=config.score.model_copy(update={"max_bins": choice}))
    given = config.observables[name]
    if isinstance(choice, int):
        choice = tuple(np.linspace(given.bins[0], given.bins[-1], choice + 1))
    observable = Observable(bins=choice, outside=given.outside)
    return subject.changed(observables=config.observables | {name: observable})


def _rebinned(subject: Subject, choices: dict[str, Binning]) -> dict[str, Fit | Future]:
    """Return the test's fit as configured, and a fit for each other binning in `choices`."""
    others = {name: _with_bins(subject, x).refit(subject.tables) for name, x in choices.items()}
    return {"as configured": subject.fit, **others}


def binning(subject: Subject) -> Rows:
    """Return the expected Z for other numbers of bins and, for I3, other ranges and layouts."""
    choices: dict[str, Binning] = {f"{n} bins": n for n in (5, 7, 9, 12, 15, 20, 30)}
    if subject.test.observable == "score":
        choices = {f"at most {n} bins": n for n in (10, 14, 28, 60)}
    elif subject.test.observable == "i3":
        for end in (5, 8, 10, 15, 20):
            choices[f"9 bins in ±{end}"] = tuple(np.linspace(-end, end, 10))
        choices.update(CASES.i3_layouts)
    return rows_by("binning", subject.each(both_significances, _rebinned(subject, choices)))


def _goodness(fit: Fit, toys: int) -> dict[str, float]:
    """Return the Standard Model's goodness of fit, from toys and from the asymptotic formula.

    The p-value is the share of the toys, drawn from the best fit, that fit worse than the data do.
    A toy whose fit failed counts as fitting better. Where no toy fits worse, only the upper bound
    `p_high` is known.
    """
    model, data = fit.model, fit.model.observed()
    if not fit.config.unblind:
        data = Ensemble(model.observed_counts, model.initial).draw(model, 1, (0,))
    entangled, best = model.entangled(), null_fit(model, data, value=1.0).checked()
    tally = Tally.of(toy_deviances(entangled, best.parameters[0], toys), best.deviance[0])
    p_low, p_high = tally.interval()
    return {
        "bins": len(model.observed_counts),
        "deviance": float(best.deviance[0]),
        "p_from_toys": tally.reached / tally.toys,
        "p_low": p_low,
        "p_high": p_high,
        "p_asymptotic": float(goodness_of_fit(entangled, best)[0]),
        "failed_toys": tally.failed,
    }


def goodness(subject: Subject) -> Rows:
    """Return the entangled model's goodness of fit for several binnings.

    While the data are blind, one pseudo-experiment stands in for them.
    """
    counts = (15,) if subject.test.observable == "score" else (9, 12, 15, 20)
    fits = _rebinned(subject, {f"{n} bins": n for n in counts})
    return rows_by("binning", subject.each(_goodness, fits, subject.toys // 4))


def luminosity(subject: Subject) -> Rows:
    """Return the expected Z from a quarter to ten times the luminosity L, beside Z ~ sqrt(L)."""
    fit, exposures = subject.fit, np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7, 10])
    columns = {
        "luminosity": exposures * subject.config.luminosity,
        "projected_z": fit.significances(Model.projected, exposures),
        "expected_z": fit.significances(as_written, exposures),
        "square_root_z": fit.significance(Model.projected) * np.sqrt(exposures),
    }
    return rows_of(columns)


def _limits(exposure: float, fit: Fit) -> dict[str, float | None]:
    """Return the expected limit on 1 - alpha with its bands, at `exposure` times the luminosity."""
    found = expected_limits(fit.likelihood(Model.projected, exposure), exposure)
    return dict(zip(LIMITS, found, strict=True))


def limits(subject: Subject) -> Rows:
    """Return the projected 95% CLs upper limit on the separable fraction 1 - alpha.

    Each row is for one luminosity. A limit is None where even a wholly separable state is not
    excluded.
    """
    exposures = {x * subject.config.luminosity: x for x in (1, 2, 5, 10, 20, 50, 100)}
    return rows_by("luminosity", subject.each(_limits, exposures, subject.share(subject.fit)))


def _with_categories(subject: Subject, feature: str, edges: tuple[float, ...]) -> Subject:
    """Return the subject with each signal region split into categories at a `feature`'s `edges`.

    The categories share the score's bins, so that the fit has as many bins as before.
    """
    config, regions = subject.config, {}
    for name in subject.test.regions:
        region = config.regions[name]
        if region.role != "signal" or feature in region.cuts:
            regions[name] = region
            continue
        for number, window in enumerate(pairwise(edges)):
            cuts = region.cuts | {feature: window}
            regions[f"{name}_category_{number}"] = region.model_copy(update={"cuts": cuts})
    bins = max(config.score.max_bins // (len(edges) - 1), 2)
    test = subject.test.model_copy(update={"regions": tuple(regions)})
    score = config.score.model_copy(update={"max_bins": bins})
    no_plots = type(config.plots)(features=())
    return replace(subject, test=test).changed(regions=regions, score=score, plots=no_plots)


def _unbinned(subject: Subject) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the Z of the unbinned score, with the configured variations and without them.

    The null has the refined cells and the margin of the binned test, so that the two compare.
    """
    given, test = subject.config.separable, subject.test
    refined = given.model_copy(update={"mass_edges": given.grid.refined().light_edges})
    config = subject.changed(separable=refined).config
    varied = start_sums(subject.client, config, subject.tables)[1].result()
    unvaried = {key: replace(own, variation_changes={}) for key, own in varied.items()}
    after_margin = 1 - MARGIN * (test.against == "separable")
    columns = {"projected_z": varied, "statistics_only_z": unvaried}
    for row, held_out in {"unbinned": True, "unbinned, overfitted": False}.items():
        z_of = partial(unbinned_significance, config, test, held_out=held_out)
        yield row, {name: after_margin * z_of(sums) for name, sums in columns.items()}


def ceiling(subject: Subject) -> Iterator[Table]:
    """Yield a table of the score's Z with categories, and without any binning."""
    if subject.test.observable != "score":
        raise HwwbellError(f"the study is for a test of the score, not '{subject.test.key}'")
    fits = {"as configured": subject.fit}
    for name, split in list(CASES.categories.items())[: subject.sized(1, None, None)]:
        fits[name] = _with_categories(subject, *split).refit().result()
    variants = {"projected_z": Model.projected, "statistics_only_z": Model.statistics_only}
    z = {name: {x: fit.significance(variants[x]) for x in variants} for name, fit in fits.items()}
    yield Table("z", rows_by("analysis", z | dict(_unbinned(subject))))


def projections(subject: Subject) -> Iterator[Table]:
    """Yield a table of the test's Z at the luminosity and pile-up of each of the `SCENARIOS`."""
    config, rows = subject.config, []
    as_trained = config.reconstruction.model_copy(update={"allow_other_detector": True})
    if not any(config.detectors):
        raise HwwbellError("the study changes the pile-up, so it needs a 'detector'")
    for name, per_fb, pile_up in SCENARIOS[: subject.sized(1, None, None)]:
        crowded = replace(subject, config=config.with_detectors(pile_up=pile_up))
        fit = crowded.changed(luminosity=per_fb, reconstruction=as_trained).refit().result()
        z = with_error("projected_z", *fit.projected_z()) | {"expected_z": fit.significance()}
        rows.append({"name": name, "luminosity": per_fb, "pile_up": pile_up, **z})
    yield Table("z", rows)
