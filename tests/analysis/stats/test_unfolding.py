"""Each way of unfolding, on a problem with a known answer."""

import numpy as np
import pytest
from scipy import stats

from hwwbell.analysis.stats import unfolding
from hwwbell.models.omnifold import Weighted, omnifold
from hwwbell.models.settings import Optimiser
from hwwbell.physics.comparisons import closure, ks_between, mean_and_error

TRUE, MEASURED = np.linspace(-2.85, 2.85, 20), np.linspace(-4, 4, 41)
RESPONSE = np.diff(stats.norm.cdf(MEASURED[:, None], TRUE + 0.2, 0.25), axis=0) * 0.8
PRIOR = 3e4 * stats.norm.pdf(TRUE, 0, 1.5)
TRUTH = 4e4 * stats.norm.pdf(TRUE, 0.3, 1.3)


@pytest.mark.parametrize("name", unfolding.METHODS)
def test_a_shifted_and_smeared_gaussian_comes_back_with_the_right_errors(name):
    method, counts = unfolding.METHODS[name], RESPONSE @ TRUTH
    estimate, covariance = method(RESPONSE, PRIOR, counts)
    assert np.abs(estimate - TRUTH).max() < 0.01 * TRUTH.max() < 0.1 * np.abs(PRIOR - TRUTH).max()
    assert method(RESPONSE, PRIOR, RESPONSE @ PRIOR)[0] == pytest.approx(PRIOR, rel=1e-3)
    draws = np.random.default_rng(0).poisson(counts, (1600, 40))
    toys = [method(RESPONSE, PRIOR, x) for x in draws]
    pulls = np.array([(x - estimate) / np.sqrt(np.diag(matrix)) for x, matrix in toys])
    # The L-curve picks its strength anew in each toy, which its errors do not include. That adds
    # 13%. The median scatters by at most 1.2% between seeds.
    assert np.median(np.abs(pulls)) == pytest.approx(0.674, rel=0.2 if name == "tikhonov" else 0.06)
    assert covariance == pytest.approx(covariance.T, abs=1e-6 * covariance.max())


def test_one_bayesian_step_by_hand():
    response, counts = np.array([[0.8, 0.4], [0.2, 0.6]]), np.array([90.0, 30.0])
    estimate, _ = unfolding.bayesian(response, np.ones(2), counts, iterations=1)
    assert estimate == pytest.approx([90 * 2 / 3 + 30 / 4, 90 / 3 + 30 * 3 / 4])
    assert unfolding.bayesian(response, np.ones(2), counts, 2000)[0] == pytest.approx([105, 15])


def test_regularisation_trades_variance_for_bias():
    errors = {
        x: np.trace(f(RESPONSE, PRIOR, RESPONSE @ TRUTH)[1]) for x, f in unfolding.METHODS.items()
    }
    assert errors.pop("inversion") > 10 * max(errors[x] for x in ("bayesian", "svd", "spline"))


def test_closure_measures_by_hand():
    truth, found = np.array([0.5, 0.5, 1.5, 1.5]), np.array([[0.5, 1.5, 1.5, 1.5]])
    measured = closure(truth, found, np.ones(4), np.array([0, 1, 2]))
    assert (measured["bias"], measured["rms"]) == pytest.approx((0.25, 0.5))
    first, second = np.random.default_rng(0).normal(size=(2, 500))
    expected = stats.ks_2samp(first, second).statistic
    assert ks_between((first, np.ones(500)), (second, np.ones(500))) == pytest.approx(expected)
    assert mean_and_error(first, np.ones(500))[1] == pytest.approx(stats.sem(first, ddof=0))


@pytest.mark.slow
def test_omnifold_approaches_a_known_mean_at_the_known_rate():
    """With unit smearing of a unit Gaussian, each iteration closes about half of the gap."""
    random, ids, ones = np.random.default_rng(0), np.arange(60_000), np.ones(60_000)
    truth, other = random.normal([[[0]], [[0.5]]], size=(2, 60_000, 1))
    simulation, data = (Weighted(ids, random.normal(x), ones) for x in (truth, other))
    optimiser = Optimiser(rounds=2, steps_per_round=150)
    means = [
        np.average(truth[:, 0], weights=x) for x in omnifold(simulation, truth, data, optimiser, 6)
    ]
    # Brief training leaves the means 0.01 low, and they scatter by 0.008 between seeds.
    assert means == pytest.approx(0.5 * (1 - 0.5 ** np.arange(1, 7)), abs=0.05)
