"""The test against the closest separable state, on the default run's histograms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import hwwbell
from hwwbell.analysis.fit import witness_checks
from hwwbell.analysis.fit.all_fits import fit_of_test
from hwwbell.analysis.fit.closest_state import MARGIN, closest_amounts, state_yields
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.hypotheses import SeparableState
from hwwbell.analysis.fit.likelihood import as_written
from hwwbell.analysis.fit.state import measure_state, state_fit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import discovery, expected_significance


def headline_fit(run, **settings):
    config = hwwbell.load_config(**settings)
    stored = (run.folder / "histograms.root").read_bytes()
    return fit_of_test(config, config.tests[0], read_fit_model(config), stored)


@pytest.fixture(scope="module")
def fit(default):
    return headline_fit(default)


def z_against(fit, state):
    return expected_significance(fit.with_null(state).model.projected())[0]


def test_the_populations_add_up_to_the_dephased_signal(fit):
    every_rate_1 = SeparableState(np.ones_like(fit.hypothesis.null.rates))
    assert fit.signal(every_rate_1) == pytest.approx(fit.signal("dephased"), rel=1e-5)


def test_no_other_state_is_closer_in_the_full_likelihood(fit):
    """The least-squares solution, against a general minimiser of the exact Z."""
    closest = replace(fit.closest(Model.projected), margin=0)
    z = z_against(fit, closest)
    others = [x.rates for x in list(witness_checks.trial_states(fit).values())[:6]]

    def mixed_z(amounts):
        rates = closest.rates + np.tensordot(amounts, others, axes=1)
        return z_against(fit, replace(closest, rates=rates))

    best = minimize(mixed_z, [0.05] * 6, bounds=[(0, 9)] * 6, options={"maxfun": 60, "eps": 1e-4})
    assert (1 - MARGIN) * z < best.fun < 1.1 * z
    assert z_against(fit, fit.closest(Model.projected)) == pytest.approx((1 - MARGIN) * z, rel=5e-3)


@pytest.mark.parametrize("variant", [as_written, Model.projected])
def test_no_state_of_the_grid_fakes_a_significance(fit, variant):
    """Every state is a sum of the extreme ones. Even those that rest on a few events must fail."""
    total, model = fit.signal().sum(), fit.likelihood(variant)
    signals = state_yields(fit.channels, fit.config.separable.grid.refined().extreme_states()).T
    signals = np.array([x * total / x.sum() for x in signals[:-1] if x.sum() > 0])
    yields = fit.model.asimov().counts - fit.signal() + signals
    # Such a state is far from the null, where the likelihood is not quite Gaussian.
    assert discovery(model, model.dataset(yields)).significance().max() < 0.05 * fit.significance(
        variant
    )


def test_a_state_of_the_refined_grid_gets_past_a_null_on_the_coarse_one(fit):
    grid, projected = fit.config.separable.grid, fit.projection()
    states, whitening = (
        np.repeat(grid.extreme_states(), 2, axis=2),
        projected.covariance.whitening(),
    )
    amounts = closest_amounts(
        whitening @ state_yields(fit.channels, states), whitening @ fit.signal()
    )
    coarse = SeparableState(np.tensordot(amounts[:-1], states, axes=1), amounts[-1])
    mimic = replace(fit.closest(Model.projected), margin=0)
    # By the triangle inequality, the mimic fakes at least what the coarse null overstates.
    overstated = z_against(fit, coarse) - z_against(fit, mimic)
    model, yields = fit.with_null(coarse).model.projected(), witness_checks.expectation(fit, mimic)
    assert witness_checks._false_z(model, yields) > 0.5 * overstated > 0


def test_the_scan_has_the_state_of_each_luminosity(fit):
    for exposure in (0.1, 20):
        again = expected_significance(fit.likelihood(as_written, exposure), exposure)[0]
        assert fit.significance(as_written, exposure) == pytest.approx(again, rel=0.03)


def test_the_runs_own_toys_are_rejected_no_more_often_than_they_should_be(default):
    """They are too few to see 6%. That is left to `test_small_samples.py`."""
    rows = default.results["validation"]["false_rejections"]
    assert sum(row["state"].startswith("random") for row in rows) == 20
    for row in rows:
        # The two halves' fixed noise can add a false Z of 0.3, which turns 5% into 9%.
        rate = 0.05 if row["state"] == "closest" else 0.09
        most = stats.binom.isf(1e-5 / len(rows), row["toys"], rate)
        assert row["failed"] == 0 and row["rejected"] * row["toys"] <= most, row
    assert rows[0]["rejected"] == pytest.approx(0.05, abs=4.5 * rows[0]["error"])


def test_equal_yields_leaves_the_measured_state_alone(default):
    tests = [{"observable": "score", "against": "product", "regions": ["wide"]}]
    config = hwwbell.load_config(equal_yields=True, tests=tests, validation_toys=0)
    stored = (default.folder / "histograms.root").read_bytes()
    state = measure_state(state_fit(config, read_fit_model(config), stored)).as_json()
    for name, quantity in default.results["state"]["projected"]["quantities"].items():
        found = state["projected"]["quantities"][name]
        assert found["interval_68"] == pytest.approx(quantity["interval_68"])
