"""Checks that no separable state passes the test against the closest one for entangled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from hwwbell.analysis.fit.closest_state import StateFinder
from hwwbell.analysis.fit.hypotheses import POI, SeparableState
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import HALVES
from hwwbell.analysis.records.validation import BestMimic, FalseRejections
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import discovery, expected_significance, null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_q0
from hwwbell.physics.arrays import Array

__all__ = ["best_mimic", "expectation", "false_rejections", "trial_states"]

RANDOM_STATES = 20
CLOSEST_TOYS = 10
"""The closest state, on which the test's size rests, gets so many times the others' toys."""
FIVE_PERCENT, ONE_PERCENT = -ndtri([0.05, 0.01])
"""The values of Z that the null exceeds so often."""


def expectation(fit: Fit, state: SeparableState) -> Array:
    """The expected events in all bins, if the signal is in `state`."""
    return fit.model.asimov().counts[0] - fit.signal() + fit.signal(state)


def _false_z(model: Model, yields: Array) -> float:
    """The median Z of data with that expectation, signed as the fitted alpha is."""
    test = discovery(model, model.dataset(yields))
    rise = test.null.checked().deviance[0] - test.free.checked().deviance[0]
    return float(np.copysign(np.sqrt(max(rise, 0)), test.free.parameters[0, model.poi]))


def _at_standard_yield(fit: Fit, rates: Array) -> SeparableState:
    without_truth = fit.signal("unknown").sum()
    own = fit.signal(SeparableState(rates, rate_without_truth=0)).sum()
    return SeparableState(rates * (fit.signal().sum() - without_truth) / own)


def trial_states(fit: Fit) -> dict[str, SeparableState]:
    """Separable states with the Standard Model's yield: four simple ones, and random ones.

    The random ones live on the refined grid, so the null has not been fitted to their kind. Most
    states are far from the Standard Model, so every other one is mixed with the closest.
    """
    assert isinstance(fit.hypothesis.null, SeparableState)
    grid = fit.config.separable.grid.refined()
    polarisation, light_bin, _ = np.indices(grid.shape)
    is_transverse, is_heavy = polarisation == 0, light_bin >= grid.shape[1] / 2
    rates = {
        "dephased": np.ones(grid.shape),
        "only |0,0>": 1.0 * ~is_transverse,
        "only transverse": 1.0 * is_transverse,
        "transverse at high W* mass": 1.0 * (is_transverse == is_heavy),
    }
    random, extremes = np.random.default_rng(0), grid.extreme_states()
    closest = _at_standard_yield(fit, fit.hypothesis.null.rates).rates
    for index in range(RANDOM_STATES):
        # From a few extreme states to nearly all of them.
        concentration = 10 ** random.uniform(-1.5, 0)
        amounts = random.dirichlet(np.full(len(extremes), concentration))
        drawn = _at_standard_yield(fit, np.tensordot(amounts, extremes, axes=1)).rates
        share = random.uniform(0, 0.3) if index % 2 else 1.0
        rates[f"random {index + 1}"] = share * drawn + (1 - share) * closest
    return {name: _at_standard_yield(fit, values) for name, values in rates.items()}


def best_mimic(fit: Fit) -> BestMimic:
    """The closest state on the refined grid, and how far it gets past the projected test."""
    mimic = StateFinder(fit.channels, refined=True).closest(fit.model.projected())
    return BestMimic(
        mass_bins=mimic.rates.shape[1],
        z_against_finer_null=expected_significance(fit.with_null(mimic).model.projected())[0],
        false_z=max(_false_z(fit.likelihood(Model.projected), expectation(fit, mimic)), 0.0),
    )


def _toy_significances(model: Model, yields: Array, toys: int, seed: tuple[int, ...]) -> Array:
    """Z of each toy around `yields`; NaN where its fit failed."""
    data = Ensemble(yields, model.initial).draw(model, toys, seed)
    start = null_fit(model, model.dataset(yields)).parameters[0]
    return np.sqrt(toy_q0(model, data, start))


def _row(state: str, z: Array, projected_false_z: float) -> FalseRejections:
    failed = np.isnan(z)
    return FalseRejections(
        state=state,
        toys=len(z),
        failed=int(failed.sum()),
        median_z=np.nanmedian(z),
        rejected=np.mean(failed | (z > FIVE_PERCENT)),
        rejected_at_1_percent=np.mean(failed | (z > ONE_PERCENT)),
        error=np.sqrt(0.05 * 0.95 / len(z)),
        projected_false_z=max(projected_false_z, 0.0),
    )


@dataclass(frozen=True)
class _Trial:
    """The test that one half of the signal gives, and the other half to make pseudo-data of."""

    written: Model
    projected: Model
    other_half: Fit


def false_rejections(fit: Fit) -> list[FalseRejections]:
    """Toys from the workspace's own null, and from each of the `trial_states`.

    Those are made of one half of the signal's events, and tested with the closest state and the
    templates of the other, both ways round. Toys use the model as written, as data would.
    """
    model, toys = fit.model, fit.config.validation_toys
    own_null = model.expected(model.at(**{POI: 0})[None])[0]
    rows = [_row("closest", _toy_significances(model, own_null, CLOSEST_TOYS * toys, (0,)), 0.0)]

    halves = [fit.part(half) for half in HALVES]
    trials = [
        _Trial(tested.model, tested.likelihood(Model.projected), other)
        for tested, other in (halves, halves[::-1])
    ]
    for number, (name, state) in enumerate(trial_states(fit).items(), start=1):
        z, false_z = [], []
        for side, trial in enumerate(trials):
            yields = expectation(trial.other_half, state)
            z.append(_toy_significances(trial.written, yields, -(-toys // 2), (number, side)))
            false_z.append(_false_z(trial.projected, yields))
        rows.append(_row(name, np.concatenate(z), float(np.mean(false_z))))
    return rows
