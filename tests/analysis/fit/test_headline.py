"""The headline's diagnostics, and what a run says of its own limits."""

import json
from dataclasses import replace

import numpy as np
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, histogram, made_up_fit
from scipy.optimize import brentq

from hwwbell.analysis.fit import all_fits
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.headline import EXTRAS
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.outcome import summarise
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats import diagnostics
from hwwbell.analysis.stats.fitter import Fits, fit as fit_data
from hwwbell.analysis.stats.significance import expected_significance, null_fit
from hwwbell.errors import HwwbellError
from hwwbell.processors.rows import QUARTERS


@pytest.fixture
def fit(tmp_path):
    return made_up_fit(configuration(fit_model(tmp_path), variations=["jes"]))


def alpha_error(model):
    return diagnostics.BestFit(model, model.observed()).errors[model.poi]


def test_a_groups_impact_is_what_the_error_loses_when_it_is_fixed(fit):
    impacts = {x.group: x.impact for x in EXTRAS["impacts_by_group"](fit)}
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
    scan, interval = (EXTRAS[x](fit) for x in ("alpha_scan", "alpha_interval"))
    signed_root = np.sign(np.array(scan.alpha) - 1) * np.sqrt(scan.deviance)
    assert np.interp(0, scan.alpha, signed_root) == pytest.approx(-fit.significance(), abs=0.01)
    for end in interval:
        at_end = null_fit(fit.written.model, fit.written.model.observed(), value=end).deviance[0]
        assert at_end == pytest.approx(1, abs=5e-3)
        assert np.interp(end, scan.alpha, scan.deviance) == pytest.approx(1, abs=0.1)


def test_a_pull_is_marked_when_the_fit_knows_it_to_half_of_its_prior(tmp_path):
    config = configuration(fit_model(tmp_path), variations=["jes"])
    for scale, tight in ((1, []), (100, ["jes"])):
        pulls = EXTRAS["pulls"](made_up_fit(config, scale, mc_error=1e-3))
        assert [pull.name for pull in pulls if pull.is_tight] == tight


def test_a_ranking_fit_that_fails_is_named_and_the_others_stand(fit, monkeypatch):
    whole, real_fit = EXTRAS["ranking"](fit), diagnostics.fit
    jes = fit.written.model.names.index("jes")

    def failing(model, data, start=None, hold=None):
        fits = real_fit(model, data, start, hold)
        converged = fits.converged if hold is None else fits.converged & ~hold[:, jes]
        return Fits(fits.parameters, fits.deviance, converged)

    monkeypatch.setattr(diagnostics, "fit", failing)
    failed, *others = EXTRAS["ranking"](fit)
    assert (failed.name, failed.failed, failed.postfit_up) == ("jes", True, None)
    assert others == [impact for impact in whole if impact.name != "jes"]


def test_a_diagnostic_that_fails_is_named_and_the_others_stand():
    def failing():
        raise HwwbellError("no minimum")

    tried = {"pulls": all_fits._tried(failing), "ranking": all_fits._tried(list)}
    fields, failures = json.loads(all_fits._stored(tried)[all_fits.FIELDS])
    assert fields == {"ranking": []} and failures == ["pulls: no minimum"]


def noisy_fit(folder, noise):
    """The two halves of the signal differ from the whole by +-`noise`."""
    config, signal = configuration(fit_model(folder)), histogram(SIGNAL)
    for sign, quarter in zip((1, 1, -1, -1), QUARTERS, strict=True):
        position = signal.axes[1].index(quarter)
        signal.view().value[0, position, 1:-1] += sign * noise
    histograms = {
        "wide-mll/hww/nominal": signal,
        "wide-mll/ww/nominal": histogram({"all": SHAPES[0]}),
    }
    channels = [Templates.of(config, "wide-mll", histograms)]
    return Fit.against("longitudinal", channels, read_fit_model(config))


def test_the_luminosities_are_where_the_projection_and_its_band_cross(tmp_path):
    fit = noisy_fit(tmp_path, np.array([-9.0, -6, 9, 6, -6]))
    result, projection = summarise(fit, fit.config.tests[0]), fit.projection()

    def crossing(errors):
        return 139 * brentq(lambda x: [1, errors] @ projection.unbiased([x])[:, 0] - 5, 0.1, 100)

    found = result.luminosity_5sigma, *result.luminosity_5sigma_range
    assert found == pytest.approx([crossing(0), crossing(1), crossing(-1)], rel=2e-3)


def test_noise_raises_the_error_of_z_and_not_z(tmp_path):
    """Halves that differ by 2 n show noise of the size n^2 / 3, which the whole sample lacks."""
    noise = np.array([-45.0, -30, 45, 30, -30])
    quiet, noisy = (noisy_fit(tmp_path, x) for x in (0, noise))
    (z, error), (noisy_z, noisy_error) = quiet.projected_z(), noisy.projected_z()
    assert z == pytest.approx(expected_significance(quiet.model.projected())[0], rel=1e-3)
    # The Z^2 of the noise, from a fit of the Standard Model plus the noise.
    model = quiet.model.projected().entangled()
    of_noise = fit_data(model, model.dataset(model.observed_counts + noise)).deviance[0]
    assert z**2 - noisy_z**2 == pytest.approx(of_noise / 3, rel=0.2)
    assert noisy_error > 3 * error > 0


def test_the_sample_whose_mc_statistics_cost_most_is_named(tmp_path):
    config = configuration(fit_model(tmp_path), ("ww", "wt"))
    fit = made_up_fit(config, mc_error=0.08)
    (limit,) = summarise(fit, config.tests[0]).limited_by
    assert (limit.sample, limit.cause) == ("ww", "mc_statistics") and limit.share > 0.7
    with_more = made_up_fit(config, mc_error=0.08 / np.sqrt(limit.factor))
    without = expected_significance(fit.model.projected())[0]
    assert with_more.significance() / without == pytest.approx(0.9, abs=0.01)

    # A bin's share is what Z^2 gains when that bin's MC variance falls by a little.
    model, gains = fit.model, []
    for position in np.flatnonzero(model.mc_statistics):
        width = model.width * np.where(np.arange(len(model.width)) == position, 0.99, 1)
        z = [expected_significance(x)[0] for x in (replace(model, width=width), model)]
        gains.append(z[0] ** 2 - z[1] ** 2)
    by_bin = np.sum(list(limit.bins.values()), axis=0)
    assert by_bin == pytest.approx(gains / np.sum(gains), abs=0.05)  # the signal's errors differ
