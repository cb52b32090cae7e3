"""Checks that no separable state passes the test against the closest one for entangled."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from hwwbell.analysis.fit.hypotheses import POI, SeparableState
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import HALVES
from hwwbell.analysis.records.validation import BestMimic, FalseRejections
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import discovery, expected_significance, null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_q0
from hwwbell.physics.arrays import Array

RANDOM_STATES = 20
CLOSEST_TOYS = 10
"""The closest state, on which the test's size rests, gets so many times the others' toys."""
TOY_TOLERANCE = 1e-3
"""The precision of a toy's q0. That is 0.0003 in Z at the 5% threshold, and halves the steps."""
FIVE_PERCENT, ONE_PERCENT = -ndtri([0.05, 0.01])
"""The values of Z that the null exceeds so often."""


def expectation(fit: Fit, state: SeparableState) -> Array:
    """Return the expected events in each bin, (bin,), if the signal is in the spin `state`."""
    return fit.model.asimov().counts[0] - fit.signal() + fit.signal(state)


def _false_z(model: Model, yields: Array) -> float:
    """Return the median Z that data with the expectation `yields`, (bin,), would give.

    Z has the sign of the fitted alpha, so it is positive if the data look more entangled than the
    null.
    """
    test = discovery(model, model.dataset(yields))
    rise = test.null.checked().deviance[0] - test.free.checked().deviance[0]
    return float(np.copysign(np.sqrt(max(rise, 0)), test.free.parameters[0, model.poi]))


def _at_standard_yield(fit: Fit, rates: Array) -> SeparableState:
    """Return the separable state with these `rates`, scaled to the Standard Model's yield."""
    without_truth = fit.signal("unknown").sum()
    own = fit.signal(SeparableState(rates, rate_without_truth=0)).sum()
    return SeparableState(rates * (fit.signal().sum() - without_truth) / own)


def trial_states(fit: Fit) -> dict[str, SeparableState]:
    """Return separable states with the Standard Model's yield: four simple ones, and random ones.

    Most are far from the Standard Model, so every other random one is mixed with the closest.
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
    """Return the largest Z that a closest separable state fakes in the projected test.

    The closest state is fitted to each half of the signal's simulated events, without the margin,
    and is then taken as the true signal.
    """
    model = fit.likelihood(Model.projected)
    mimics = [replace(fit.part(half).closest(Model.projected), margin=0) for half in HALVES]
    return BestMimic(
        mass_bins=mimics[0].rates.shape[1],
        z_against_finer_null=expected_significance(model)[0],
        false_z=max(0.0, *(_false_z(model, expectation(fit, mimic)) for mimic in mimics)),
    )


def _toy_significances(model: Model, toys: Data, yields: Array) -> Array:
    """Return the Z of each toy, (toys,), or NaN where its fit failed.

    `yields` is the expectation that the toys fluctuate around. Its fit is where their fits start.
    """
    model = replace(model, tolerance=TOY_TOLERANCE)
    start = null_fit(model, model.dataset(yields)).parameters[0]
    return np.sqrt(toy_q0(model, toys, start))


def _with_mc_variances(fit: Fit, of_signal: Array | float) -> Model:
    """Return the likelihood whose MC variances are the backgrounds' plus `of_signal`."""
    model, channels = fit.model, fit.channels
    names = [f"staterror_{x.region}[{i}]" for x in channels for i in range(len(x.edges) - 1)]
    variances = np.concatenate([channel.background().variances for channel in channels])
    errors = np.sqrt(variances + of_signal) / model.asimov().counts[0]
    widths = {name: error for name, error in zip(names, errors, strict=True) if error > 0}
    kept = zip(model.names, model.width, strict=True)
    return replace(model, width=np.array([widths.get(name, width) for name, width in kept]))


def _row(state: str, z: Array, projected_false_z: float) -> FalseRejections:
    """Summarise the significances `z` of the toys of one state. A failed toy counts as rejected."""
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


def _toys_across_halves(
    tested: Fit, other_half: Fit, state: SeparableState, toys: int, seed: tuple[int, ...]
) -> Array:
    """Return Z in the test of one half of the signal, for toys from `state` in the other half.

    The two halves really differ by their noise, so the fit is told of both halves' errors. The
    backgrounds are the same events on both sides, so the toys draw their noise.
    """
    yields = expectation(other_half, state)
    of_null = np.hstack([x.signal(tested.hypothesis.null).variances for x in tested.channels])
    of_signal = of_null + np.hstack([x.signal(state).variances for x in other_half.channels])
    data = Ensemble(yields, tested.model.initial).draw(_with_mc_variances(tested, 0), toys, seed)
    return _toy_significances(_with_mc_variances(tested, of_signal), data, yields)


def false_rejections(fit: Fit) -> list[FalseRejections]:
    """Return how often toys from separable states are wrongly found to be entangled.

    The first row is for the workspace's own null, and the others are for the `trial_states`. To
    avoid overfitting, a trial state's toys are made from one half of the signal's simulated events,
    and are tested with the closest state and the templates of the other half, both ways round. All
    toys are tested with MC statistics, as data would be.
    """
    model, toys = fit.written.model, fit.config.validation_toys
    own_null = Ensemble.of(model, model.at(**{POI: 0}))
    data = own_null.draw(model, CLOSEST_TOYS * toys, (0,))
    rows = [_row("closest", _toy_significances(model, data, own_null.yields), 0.0)]

    halves = [fit.part(half) for half in HALVES]
    projected = [half.likelihood(Model.projected) for half in halves]
    # A state that was fitted to the toys' half would carry that half's noise as if it were real.
    states = [trial_states(half) for half in halves]
    for number, name in enumerate(states[0], start=1):
        z, false_z = [], []
        for side, (tested, other) in enumerate((halves, halves[::-1])):
            state = states[side][name]
            z.append(_toys_across_halves(tested, other, state, math.ceil(toys / 2), (number, side)))
            false_z.append(_false_z(projected[side], expectation(other, state)))
        rows.append(_row(name, np.concatenate(z), float(np.mean(false_z))))
    return rows
