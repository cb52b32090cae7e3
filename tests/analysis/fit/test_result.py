"""The numbers behind the figures of a result, against pyhf, toys and closed formulas."""

import numpy as np
import pyhf
import pytest
from made_up import BINS
from scipy import stats
from test_observed import BACKGROUND, NULL, STANDARD, unblinded

from hwwbell.analysis.fit.comparisons import PLOT_TOYS, p_value, postfit
from hwwbell.analysis.fit.difference import difference, merged
from hwwbell.analysis.fit.headline import EXTRAS
from hwwbell.analysis.records.diagnostics import Pull
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_q0

TOYS = 1000


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    signal = 0.6 * STANDARD + 0.5 * NULL + [30, -20, 0, 10, 40]
    return unblinded(tmp_path_factory.mktemp("result"), signal, 1.05 * BACKGROUND)


def test_the_fitted_null_and_standard_model_are_those_of_pyhf(fit):
    workspace, bins = pyhf.Workspace(fit.workspace), difference(fit)
    model, order = workspace.model(), [number for x in bins for _, number in x.bins]
    assert sorted(order) == list(range(BINS))
    for alpha, field in ((1, "standard_model"), (0, "null")):
        best = pyhf.infer.mle.fixed_poi_fit(alpha, workspace.data(model), model, tolerance=1e-10)
        expected = model.expected_actualdata(best)
        assert [getattr(x, field) for x in bins] == pytest.approx(expected[order], rel=1e-4)
    assert postfit(fit)[0].null == pytest.approx(expected, rel=1e-4)
    assert [x.data for x in bins] == np.array(workspace.observations["wide"])[order].tolist()


def test_the_order_of_the_bins_does_not_depend_on_the_data(fit, tmp_path):
    other = unblinded(tmp_path, NULL + np.array([200, 0, -100, 300, 0]))
    assert [x.bins for x in difference(other)] == [x.bins for x in difference(fit)]


def test_an_error_bar_is_the_scatter_of_toys_around_their_fitted_null(tmp_path):
    """The formula ignores the rates' bounds, so the signal's rate is put far from them, at 5."""
    fit = unblinded(tmp_path, 5 * NULL)
    model, bins = fit.model, difference(fit)
    (truth,) = null_fit(model, model.observed()).parameters
    toys = Ensemble.of(model, truth).draw(model, TOYS, (0,))
    scatter = np.std(toys.counts - model.expected(null_fit(model, toys, truth).parameters), axis=0)
    order = [x.bins[0][1] for x in bins]
    # Four times the relative error of a standard deviation from so many toys.
    assert [x.error for x in bins] == pytest.approx(scatter[order], rel=4 / np.sqrt(2 * TOYS))


def test_bins_with_the_same_relative_excess_are_merged_at_no_loss():
    events = np.array([100.0, 5000, 40, 900, 70, 300])
    excess = events * [0.1, 0, -0.2, 0.1, -0.2, 0]
    assert [set(x.tolist()) for x in merged(excess, events, 3)] == [{2, 4}, {1, 5}, {0, 3}]


def test_the_ranges_of_the_expected_z_hold_their_share_of_toys(fit):
    model = fit.written.model
    toys = Ensemble.of(model, model.initial).draw(model, TOYS, (0,))
    z = np.sqrt(toy_q0(model, toys, model.initial))
    test = TestResult.model_construct(expected_z=fit.significance())
    for share in (0.68, 0.95):
        tail = (1 - share) / 2
        above = np.mean(z > test.expected_z_range(share)[1])
        assert above == pytest.approx(tail, abs=4 * np.sqrt(tail / TOYS))


def test_the_expected_scan_has_its_minimum_at_1_and_the_expected_z_at_0(fit):
    scan = EXTRAS["expected_alpha_scan"](fit)
    at = dict(zip(scan.alpha, scan.deviance, strict=True))
    assert (at[1], at[0]) == pytest.approx((0, fit.significance() ** 2), abs=1e-3)


def test_the_p_value_of_a_plot_is_that_of_chi2_for_many_events_and_of_poisson_for_few():
    expected, data = np.array([900.0, 2500, 1600]), np.array([990.0, 2600, 1630])
    covariance = 0.03**2 * np.outer(expected, expected)
    chi2 = (data - expected) @ np.linalg.solve(np.diag(expected) + covariance, data - expected)
    error = 4 * 0.5 / np.sqrt(PLOT_TOYS)  # four times the largest binomial error
    assert p_value(data, expected, covariance) == pytest.approx(stats.chi2.sf(chi2, 3), abs=error)
    few = p_value(np.array([2.0]), np.array([0.6]), np.zeros((1, 1)))
    assert few == pytest.approx(stats.poisson.sf(1, 0.6), abs=error)


def test_a_pull_is_in_widths_of_its_prior():
    known = {"value_under_null": 0, "constrained": True, "mc_statistics": True}
    pull = Pull(name="staterror_wide[3]", value=1.03, error=0.01, constraint=0.5, **known)
    assert pull.in_priors == pytest.approx((1.5, 0.5))
