"""Studies that histogram the reconstructed events again."""

import numpy as np

from hwwbell.analysis.config import Observable
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import goodness_of_fit, null_fit
from hwwbell.analysis.stats.toys import Ensemble, Tally, toy_deviances
from hwwbell.analysis.studies.subject import Subject, both_significances

__all__ = ["binning", "goodness"]

Binning = int | tuple[float, ...]
"""So many bins over the configured range, or these edges."""
# The paper names these layouts and gives no edges.
LAYOUTS = {
    "narrow centre": (-10, -6, -4, -2.5, -1, 1, 2.5, 4, 6, 10),
    "wide centre": (-10, -8, -6, -4.5, -3, 3, 4.5, 6, 8, 10),
    "fine tails": (-10, -9, -8, -6, -2, 2, 6, 8, 9, 10),
    "asymmetric": (-10, -6, -3, 0, 2, 4, 5.5, 7, 8.5, 10),
}


def _settings(subject: Subject, choice: Binning) -> dict[str, object]:
    """The settings of the configuration that give the test this binning."""
    config, name = subject.config, subject.test.observable
    if name == "score":
        return {"score": config.score.model_copy(update={"max_bins": choice})}
    given = config.observables[name]
    if isinstance(choice, int):
        choice = tuple(np.linspace(given.bins[0], given.bins[-1], choice + 1))
    return {
        "observables": config.observables | {name: Observable(bins=choice, outside=given.outside)}
    }


def binning(subject: Subject) -> Rows:
    """Z for other numbers of bins and, for I3, other ranges and layouts."""
    choices: dict[str, Binning] = {f"{n} bins": n for n in (5, 7, 9, 12, 15, 20, 30)}
    if subject.test.observable == "score":
        choices = {f"at most {n} bins": n for n in (10, 14, 28, 60)}
    elif subject.test.observable == "i3":
        for end in (5, 8, 10, 15, 20):
            choices[f"9 bins in ±{end}"] = tuple(np.linspace(-end, end, 10))
        choices.update(LAYOUTS)
    fits = [subject.fit, *subject.rebinned(_settings(subject, x) for x in choices.values())]
    found = subject.map(both_significances, [(fit,) for fit in fits])
    return [
        {"binning": name, **z} for name, z in zip(["as configured", *choices], found, strict=True)
    ]


def _goodness(model: Model, toys: int, is_blind: bool) -> dict[str, float]:
    """The share of toys from the Standard Model's best fit that fit worse than the data do.

    A failed toy counts as fitting better. Where no toy fits worse, only `p_high` means anything.
    """
    data = model.observed()
    if is_blind:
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
    """The entangled model's goodness of fit from toys, for several binnings. While the data are
    blind, one pseudo-experiment stands in for them."""
    counts = (15,) if subject.test.observable == "score" else (9, 12, 15, 20)
    fits = [subject.fit, *subject.rebinned(_settings(subject, n) for n in counts)]
    is_blind = not subject.config.unblind
    found = subject.map(_goodness, [(fit.model, subject.toys // 4, is_blind) for fit in fits])
    names = ["as configured", *(f"{n} bins" for n in counts)]
    return [{"binning": name, **row} for name, row in zip(names, found, strict=True)]
