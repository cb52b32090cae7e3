"""Tests built from small independent samples, against the truth of a sample 100 times as large."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import configuration, fit_model
from scipy import stats
from toy_higgs import BACKGROUNDS, EDGES, simulated

from hwwbell.analysis.fit.closest_state import MARGIN
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.likelihood import Fit, as_written
from hwwbell.analysis.fit.witness_checks import FIVE_PERCENT, expectation, trial_states
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.analysis.stats.toys import Ensemble, toy_q0

pytestmark = pytest.mark.slow
SAMPLES, EVENTS, BACKGROUND_WEIGHT = 100, 80_000, 2
CHANCE = 1e-5
SIGMAS = stats.norm.isf(CHANCE / 2)


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """By null, the test with the true templates, and the test of each small sample."""
    backgrounds = tuple(BACKGROUNDS)
    model = fit_model(tmp_path_factory.mktemp("small_samples"), backgrounds=backgrounds)
    config = configuration(model, backgrounds, observables=EDGES, min_effective_events=1e-3)
    model, random = read_fit_model(config), np.random.default_rng(0)
    truth = simulated(config, random, 100 * EVENTS, 1e-5)
    samples = [simulated(config, random, EVENTS, BACKGROUND_WEIGHT) for _ in range(SAMPLES)]
    return {
        null: (Fit.against(null, truth, model), [Fit.against(null, x, model) for x in samples])
        for null in ("separable", "dephased", "product")
    }


@pytest.mark.parametrize(
    ("null", "allowed"), [("separable", 0.03), ("dephased", 0), ("product", 0)]
)
def test_the_projected_z_is_unbiased_and_its_error_covers(fits, null, allowed):
    """Against `separable`, the smoothing and the fit of the state leave a small bias."""
    truth, samples = fits[null]
    true_z = expected_significance(truth.likelihood(Model.projected))[0]
    true_z /= 1 - MARGIN if truth.is_witness else 1  # the distance to the closest state itself
    z, errors = np.transpose([fit.projected_z() for fit in samples])
    plain = np.mean([expected_significance(x.likelihood(Model.projected))[0] for x in samples])
    covered = np.abs(z - true_z) < errors
    print(f"{null}: true {true_z:.2f}, plain {plain:.2f}, projected {z.mean():.2f}")
    print(f"scatter {z.std():.2f}, mean error {errors.mean():.2f}, covered {covered.mean():.0%}")

    # The truth has the error of 100 samples too.
    error_of_mean = z.std() * np.sqrt(1 / SAMPLES + 1 / 100)
    assert z.mean() == pytest.approx(true_z, abs=SIGMAS * error_of_mean + allowed * true_z)
    assert z.std() / errors.mean() == pytest.approx(1, abs=SIGMAS / np.sqrt(2 * SAMPLES))
    assert covered.sum() >= stats.binom.ppf(CHANCE, SAMPLES, 0.68)


def rejections(model, yields, toys, seed):
    """Count the toys beyond the 5% point. The sample's noise is real, so they draw none of it."""
    data = Ensemble(yields, model.initial).draw(model.projected(), toys, seed)
    return np.sum(~(toy_q0(model, data, model.at(alpha=0)) < FIVE_PERCENT**2))


def limit_for(toys):
    """Return the most rejections that 5% may give. A true rate of 6% exceeds it 9 times in 10."""
    limit = stats.binom.isf(CHANCE, toys, 0.05)
    assert stats.binom.sf(limit, toys, 0.06) > 0.9
    return limit


@pytest.mark.parametrize("with_mc_statistics", [True, False])
def test_no_true_separable_state_is_rejected_too_often(fits, with_mc_statistics):
    """Without MC statistics the backgrounds must be known, so only the signal is a small sample."""
    truth, samples = fits["separable"]
    variant = as_written if with_mc_statistics else Model.projected
    if not with_mc_statistics:
        (exact,) = truth.channels
        for_signal = [x.channels[0].stored["hww"] for x in samples]
        channels = [replace(exact, stored=exact.stored | {"hww": own}) for own in for_signal]
        samples = [Fit.against("separable", [x], truth.fit_model) for x in channels]
    models = [
        variant(fit.model) if with_mc_statistics else fit.likelihood(variant) for fit in samples
    ]

    others = trial_states(truth)
    states = {"closest": replace(truth.hypothesis.null, margin=0)} | {
        x: others[x] for x in ("dephased", "random 2")
    }
    for number, (name, state) in enumerate(states.items()):
        yields = expectation(truth, state)
        counts = [rejections(x, yields, 200, (number, i)) for i, x in enumerate(models)]
        print(f"{name}, with MC statistics {with_mc_statistics}: {np.mean(counts) / 200:.2%}")
        assert sum(counts) <= limit_for(200 * SAMPLES), name


def test_the_nulls_own_toys_are_rejected_at_the_nominal_rate(fits):
    model, toys = fits["separable"][1][0].written.model, 20_000
    null = model.at(alpha=0)
    q0 = toy_q0(model, Ensemble.of(model, null).draw(model, toys, (0,)), null)
    count = np.sum(~(q0 < FIVE_PERCENT**2))
    print(f"own null: {count / toys:.2%}")
    assert stats.binom.ppf(CHANCE, toys, 0.05) <= count <= limit_for(toys)
