"""How far a test of the score can go: with other categories, with no loss, and with more data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.records.study import Plot, Table
from hwwbell.analysis.stages.score_sums import mean_of
from hwwbell.analysis.stages.tuning import sum_folds, unbinned_significance
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError

__all__ = ["ceiling", "projections"]

CATEGORIES: dict[str, tuple[str, list[tuple[float, float]]]] = {
    "by jets": ("n_jets", [(0, 1), (1, inf)]),
    "by jets, with a category for VBF": ("n_jets", [(0, 1), (1, 2), (2, inf)]),
    "by the softer lepton's flavour": ("leading_is_electron", [(0, 1), (1, inf)]),
}
"""The feature that splits each signal region, and the window of each category."""


@dataclass(frozen=True)
class Scenario:
    """Some years of the LHC, with their mean number of collisions in a bunch crossing."""

    name: str
    luminosity: float
    pile_up: float


SCENARIOS = (
    Scenario("Run 2", 139, 34),
    Scenario("Runs 2 and 3", 450, 50),
    Scenario("HL-LHC", 3000, 200),
)


def _changed(subject: Subject, **settings: object) -> Fit:
    """The subject's test alone, with other settings, from the event files on."""
    alone = {"tests": (subject.test,), "state": None} | settings
    config = subject.config.model_copy(update=alone)
    (fit,) = replace(subject, config=config, test=config.tests[0]).rebinned([{}])
    return fit


def _with_categories(subject: Subject, feature: str, windows: list[tuple[float, float]]) -> Fit:
    """The test with each signal region split, and as many bins in all as before."""
    config, regions = subject.config, {}
    for name in subject.test.regions:
        region = config.regions[name]
        if region.role != "signal" or feature in region.cuts:
            regions[name] = region
            continue
        for number, window in enumerate(windows):
            cuts = region.cuts | {feature: window}
            regions[f"{name}_category_{number}"] = region.model_copy(update={"cuts": cuts})
    bins = max(config.score.max_bins // len(windows), 2)
    return _changed(
        subject,
        regions=regions,
        tests=(subject.test.model_copy(update={"regions": tuple(regions)}),),
        score=config.score.model_copy(update={"max_bins": bins}),
        plots=type(config.plots)(features=()),
    )


def _unbinned(subject: Subject) -> tuple[float, float]:
    """Z without binning: with the systematics that are variations, and without them."""
    config, test = subject.config, subject.test
    folds = subject.client.gather(sum_folds(subject.client, config, subject.tables))
    regions = [mean_of([part for fold in folds for part in fold[name]]) for name in test.regions]
    unvaried = [replace(sums, variation_changes={}) for sums in regions]
    return (
        unbinned_significance(config, test.against, regions),
        unbinned_significance(config, test.against, unvaried),
    )


def ceiling(subject: Subject) -> Iterator[Table]:
    """What categories give, and what the networks' densities hold at the most."""
    if subject.test.observable != "score":
        raise HwwbellError(f"the study is for a test of the score, not '{subject.test.key}'")
    fits = {"as configured": subject.fit}
    for name in list(CATEGORIES)[: subject.sized(1, None, None)]:
        fits[name] = _with_categories(subject, *CATEGORIES[name])
    significances = {
        name: (fit.significance(Model.projected), fit.significance(Model.statistics_only))
        for name, fit in fits.items()
    }
    significances["unbinned"] = _unbinned(subject)
    yield Table(
        "z",
        "Z with the signal region split into categories, and without any binning. The last is the "
        "most that any use of these networks can give, and errs on the high side.",
        [
            {"analysis": name, "projected_z": projected, "statistics_only_z": statistics_only}
            for name, (projected, statistics_only) in significances.items()
        ],
        Plot("analysis", ("projected_z", "statistics_only_z")),
    )


def projections(subject: Subject) -> Iterator[Table]:
    """The test at the luminosity and pile-up of each of the `SCENARIOS`."""
    config, rows = subject.config, []
    as_trained = config.reconstruction.model_copy(update={"allow_other_detector": True})
    if not any(config.detectors):
        raise HwwbellError("the study changes the pile-up, so it needs a 'detector'")
    for scenario in SCENARIOS[: subject.sized(1, None, None)]:
        crowded = replace(subject, config=config.with_detectors(pile_up=scenario.pile_up))
        fit = _changed(crowded, luminosity=scenario.luminosity, reconstruction=as_trained)
        z, error = fit.projected_z()
        significances = {
            "projected_z": z,
            "projected_z_error": error,
            "expected_z": fit.significance(),
        }
        rows.append(vars(scenario) | significances)
    yield Table(
        "z",
        "Z at later luminosities and their pile-up. The collision energy, the networks and the "
        "systematics stay as they are, and the detector has no upgrade.",
        rows,
        Plot("name", ("projected_z", "expected_z")),
    )
