"""The headline's diagnostics, and what a run says of its own limits."""

import numpy as np
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, histogram, made_up_fit
from scipy.optimize import brentq

from hwwbell.analysis.fit import headline
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.outcome import summarise
from hwwbell.analysis.fit.simulation_limits import noise_floor
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats import diagnostics
from hwwbell.analysis.stats.fitter import Fits
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.processors.rows import QUARTERS


@pytest.fixture
def fit(tmp_path):
    return made_up_fit(configuration(fit_model(tmp_path), variations=["jes"]))


def alpha_error(model):
    return diagnostics.BestFit(model, model.observed()).errors[model.poi]


def test_a_groups_impact_is_what_the_error_loses_when_it_is_fixed(fit):
    impacts = {x.group: x.impact for x in headline.attempt("impacts_by_group", fit).value}
    model, total = fit.written.model, alpha_error(fit.written.model)
    members = {
        "MC statistics": [f"staterror_wide[{i}]" for i in range(5)],
        "detector": ["luminosity", "lepton_efficiency"],
        "theory": ["jes"],
        "rates": ["signal_rate", "ww_rate"],
    }
    for group, names in members.items():
        without = alpha_error(model.fixing(np.isin(model.names, names)))
        assert impacts[group] == pytest.approx(np.sqrt(abs(total**2 - without**2)), abs=1e-4)
    slope, expected = SIGNAL["entangled"] - SIGNAL["longitudinal"], SIGNAL["entangled"] + SHAPES[0]
    assert impacts["data statistics"] == pytest.approx((slope**2 / expected).sum() ** -0.5)
    assert impacts["total"] == pytest.approx(total)


def test_the_scan_passes_through_z_and_through_the_interval(fit):
    scan, interval = (headline.attempt(x, fit).value for x in ("alpha_scan", "alpha_interval"))
    signed_root = np.sign(np.array(scan.alpha) - 1) * np.sqrt(scan.deviance)
    assert np.interp(0, scan.alpha, signed_root) == pytest.approx(-fit.significance(), abs=0.01)
    for end in interval:
        at_end = null_fit(fit.written.model, fit.written.model.observed(), value=end).deviance[0]
        assert at_end == pytest.approx(1, abs=5e-3)
        assert np.interp(end, scan.alpha, scan.deviance) == pytest.approx(1, abs=0.1)


def test_a_pull_is_marked_when_the_fit_knows_it_to_half_of_its_prior(tmp_path):
    config = configuration(fit_model(tmp_path), variations=["jes"])
    for scale, tight in ((1, []), (100, ["jes"])):
        pulls = headline.attempt("pulls", made_up_fit(config, scale, mc_error=1e-3)).value
        assert [pull.name for pull in pulls if pull.is_tight] == tight


def test_a_ranking_fit_that_fails_is_named_and_the_others_stand(fit, monkeypatch):
    whole, real_fit = headline.attempt("ranking", fit).value, diagnostics.fit
    jes = fit.written.model.names.index("jes")

    def failing(model, data, start=None, hold=None):
        fits = real_fit(model, data, start, hold)
        converged = fits.converged if hold is None else fits.converged & ~hold[:, jes]
        return Fits(fits.parameters, fits.deviance, converged)

    monkeypatch.setattr(diagnostics, "fit", failing)
    attempts = [headline.attempt("ranking", fit), headline.Attempt("pulls", failure="no minimum")]
    result, _, failures = headline.completed(summarise(fit, fit.config.tests[0]), attempts)
    failed, *others = result.ranking
    assert (failed.name, failed.failed, failed.postfit_up) == ("jes", True, None)
    assert others == [impact for impact in whole if impact.name != "jes"]
    assert failures == ["pulls: no minimum", "ranking: a fit with 'jes' held did not converge"]


def noisy_fit(folder, noise, background=SHAPES[0]):
    """The two halves of the signal differ from the whole by +-`noise`."""
    config, signal = configuration(fit_model(folder)), histogram(SIGNAL)
    for sign, quarter in zip((1, 1, -1, -1), QUARTERS, strict=True):
        position = signal.axes[1].index(quarter)
        signal.view().value[0, position, 1:-1] += sign * noise
    histograms = {
        "wide-mll/hww/nominal": signal,
        "wide-mll/ww/nominal": histogram({"all": background}),
    }
    channels = [Templates.of(config, "wide-mll", histograms)]
    return Fit.against("longitudinal", channels, read_fit_model(config))


def test_the_luminosities_are_where_the_projection_crosses(tmp_path):
    fit = noisy_fit(tmp_path, 0)
    result = summarise(fit, fit.config.tests[0])
    assert (result.noise_floor, result.projected_z_bound) == (0, None)
    crossing = brentq(lambda x: fit.significance(Model.projected, x / 139) - 5, 10, 1e5)
    assert result.luminosity_5sigma == pytest.approx(crossing, rel=1e-4)


def test_a_z_within_the_noise_is_a_bound_with_the_events_that_would_resolve_it(tmp_path):
    noise = np.array([-90.0, -60, 90, 60, -60])
    fit = noisy_fit(tmp_path, noise)
    result = summarise(fit, fit.config.tests[0])
    assert result.projected_z < 2 * result.noise_floor
    assert result.projected_z_bound > result.projected_z
    assert result.luminosity_3sigma is None and result.luminosity_5sigma is None
    needed = result.limited_by[0]
    assert (needed.sample, needed.cause) == ("hww", "noise")
    with_more = noisy_fit(tmp_path, noise / np.sqrt(needed.factor))
    assert 2 * noise_floor(with_more) == pytest.approx(result.projected_z, rel=0.02)


def test_halves_that_differ_by_more_than_a_bin_holds_still_have_a_floor(tmp_path):
    fit = noisy_fit(tmp_path, np.array([0, 0, 600.0, 0, 0]), background=1e-6 * SHAPES[0])
    assert noise_floor(fit) > 5


def test_the_sample_whose_mc_statistics_cost_most_is_named(tmp_path):
    config = configuration(fit_model(tmp_path), ("ww", "wt"))
    fit = made_up_fit(config, mc_error=0.08)
    (limit,) = summarise(fit, config.tests[0]).limited_by
    assert (limit.sample, limit.cause) == ("ww", "mc_statistics") and limit.share > 0.7
    with_more = made_up_fit(config, mc_error=0.08 / np.sqrt(limit.factor))
    assert with_more.significance() / fit.significance(Model.projected) == pytest.approx(
        0.9, abs=0.01
    )
