"""Bands, yields, the control-region fit and template cleaning, on histograms written by hand."""

from dataclasses import replace
from unittest.mock import Mock

import cabinetry
import numpy as np
import pyhf
import pytest
from made_up import BINS, SHAPES, SIGNAL, TILT, configuration, fit_model, histogram, made_up_fit
from scipy.stats import chi2, power_divergence

import hwwbell
from hwwbell.analysis.fit import comparisons
from hwwbell.analysis.fit.cleaning import cleaned_sides
from hwwbell.analysis.fit.comparisons import compare, fit_controls, postfit, prefit
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.varied_templates import cleaning_effect, varied_templates
from hwwbell.analysis.fit.workspaces import standard_model
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.fitter import STARTS

DATA = {"data": {"role": "data", "datasets": [{"files": "data.root"}]}}
FLAT = np.hypot(0.017, 0.034)
"""The luminosity and the lepton efficiency of the default fit model."""
BINNED = {"feature": "met", "bins": list(range(BINS + 1))}
REGIONS = {
    "wide": {"cuts": {"mll": [0, 50]}},
    "side": {"role": "control", "cuts": {"mll": [50, 100]}, **BINNED},
    "far": {"role": "validation", "cuts": {"mll": [100, 200]}, **BINNED},
    "near": {"role": "validation", "cuts": {"mll": [40, 60]}, **BINNED},
}


def channel(config, region, mc_error=0.01, **samples):
    name = f"{region}-met"
    histograms = {
        f"{name}/{sample}/nominal": histogram({"all": values}, config.variations, mc_error)
        for sample, values in samples.items()
    }
    return Templates.of(config, name, histograms)


def test_the_band_before_the_fit_has_every_error_in_quadrature(tmp_path):
    fit = made_up_fit(configuration(fit_model(tmp_path), variations=["slope"]))
    signal, background = SIGNAL["entangled"], SHAPES[0]
    total = signal + background
    plotted = standard_model(fit.channels, fit.fit_model)
    (of_test,) = prefit(fit)
    of_plot = compare(fit.channels[0], plotted)
    # A test gives the signal the larger of its two hypotheses' MC errors.
    for found, noisy in ((of_plot, signal), (of_test, np.max(list(SIGNAL.values()), axis=0))):
        mc_variance = 0.01**2 * (noisy**2 + background**2)
        errors = np.sqrt(mc_variance + (FLAT**2 + TILT**2) * total**2)
        error = np.sqrt(mc_variance.sum() + (FLAT * total.sum()) ** 2 + (TILT @ total) ** 2)
        assert found.total.errors == pytest.approx(errors, rel=1e-3)
        assert found.total.error == pytest.approx(error, rel=1e-3)
        assert found.samples["hww"].values == pytest.approx(signal)
        assert found.data_kind == "asimov" and found.data == pytest.approx(total)


def test_a_samples_error_is_its_own_and_not_its_share_of_the_bins(tmp_path):
    """Eight events of weight 5 lie under a large sample."""
    both, few = ("ww", "ttbar"), np.array([5.0, 10, 5, 15, 5])
    config = configuration(fit_model(tmp_path, backgrounds=both), both)
    histograms = {
        "wide-met/ww/nominal": histogram({"all": SHAPES[0]}, mc_error=0.02),
        "wide-met/ttbar/nominal": histogram({"all": few}, mc_error=np.pad(np.sqrt(5 / few), 1)),
    }
    wide = Templates.of(config, "wide-met", histograms)
    model = standard_model([wide], read_fit_model(config))
    found = compare(wide, model).samples
    assert found["ttbar"].error == pytest.approx(np.hypot(np.sqrt(8 * 5**2), 40 * FLAT), rel=1e-4)
    assert found["ww"].errors == pytest.approx(np.hypot(0.02, FLAT) * SHAPES[0], rel=1e-3)

    # A fit that knows each bin's total exactly leaves both samples the variance v1 v2 / (v1 + v2).
    known = BestFit(model.fixing(True), model.asimov())
    reduced = (1 / (5 * few) + 1 / (0.02 * SHAPES[0]) ** 2) ** -0.5
    for name in both:
        assert compare(wide, model, known).samples[name].errors == pytest.approx(reduced, rel=1e-4)


def test_a_fixed_systematic_is_not_in_the_band(tmp_path):
    def fix(model):
        model["General"]["Fixed"] = [{"Name": "luminosity", "Value": 0}]

    config = configuration(fit_model(tmp_path, fix))
    only_ww = channel(config, "wide", mc_error=0, ww=SHAPES[0])
    model = standard_model([only_ww], read_fit_model(config))
    found = compare(only_ww, model)
    assert found.total.errors == pytest.approx(0.034 * SHAPES[0], rel=1e-3)


def test_errors_after_the_fit_are_cabinetrys(tmp_path):
    fit = made_up_fit(configuration(fit_model(tmp_path), variations=["slope"]))
    model, data = cabinetry.model_utils.model_and_data(fit.workspace)
    fitted = cabinetry.fit.fit(model, data, strategy=2)
    pyhf.set_backend("numpy", "scipy")
    theirs = cabinetry.model_utils.prediction(model, fit_results=fitted)
    (ours,) = postfit(fit)
    # cabinetry steps each parameter by its whole error, where hwwbell takes the derivative.
    assert ours.total.errors == pytest.approx(theirs.total_stdev_model_bins[0][-1], rel=0.03)
    background = model.config.samples.index("ww")
    error = theirs.total_stdev_model_channels[0][background]
    assert ours.samples["ww"].error == pytest.approx(error, rel=0.03)


def test_yields_of_large_score_bins_are_plain_counts(tmp_path):
    fit = made_up_fit(configuration(fit_model(tmp_path), observable="score"), scale=100)
    assert fit.written.built.scalings["wide"][0].max() < 1
    for (found,) in (prefit(fit), postfit(fit)):
        assert found.samples["ww"].values == pytest.approx(100 * SHAPES[0], rel=1e-4)


def test_the_control_fit_finds_a_rate_and_predicts_the_validation_regions(tmp_path):
    config = configuration(fit_model(tmp_path), samples=DATA, regions=REGIONS)
    side = channel(config, "side", 0, ww=SHAPES[0], data=1.3 * SHAPES[0])
    others = [channel(config, x, 0, ww=SHAPES[1], data=5 * SHAPES[1]) for x in ("far", "near")]
    found = fit_controls([side], others, read_fit_model(config))

    rate = next(pull for pull in found.pulls if pull.name == "ww_rate")
    counting = 1 / np.sqrt(1.3 * SHAPES[0].sum())
    assert rate.value == pytest.approx(1.3, rel=1e-4)
    assert rate.error == pytest.approx(1.3 * np.hypot(counting, FLAT), rel=1e-2)
    assert (found.degrees_of_freedom, found.goodness_of_fit, found.held) == (BINS - 1, 1, [])
    far, near = found.validation
    # The flat systematics cancel between the regions, which leaves the counting error.
    assert far.total.values == pytest.approx(1.3 * SHAPES[1], rel=1e-4)
    assert far.total.error == pytest.approx(counting * far.total.events, rel=1e-2)
    assert far.data == pytest.approx(5 * SHAPES[1])
    assert (near.data_kind, near.data) == ("blind", None)


def test_the_goodness_of_fit_is_that_of_a_chi_square(tmp_path):
    config = configuration(fit_model(tmp_path), samples=DATA, regions=REGIONS)
    data = SHAPES[0] + np.array([50, -50, 30, -30, 0])
    side = channel(config, "side", 0, ww=SHAPES[0], data=data)
    found = fit_controls([side], [], read_fit_model(config))
    deviance = power_divergence(data, SHAPES[0], lambda_="log-likelihood").statistic
    assert found.deviance == pytest.approx(deviance, rel=1e-4)
    # 4.5 binomial errors of 1,000 toys at p = 0.15.
    assert found.goodness_of_fit == pytest.approx(chi2.sf(deviance, BINS - 1), abs=0.051)


def test_the_control_regions_data_are_fitted_from_several_starts(tmp_path, monkeypatch):
    config = configuration(fit_model(tmp_path), samples=DATA, regions=REGIONS)
    side = channel(config, "side", 0, ww=SHAPES[0], data=1.3 * SHAPES[0])
    monkeypatch.setattr(comparisons, "BestFit", fitted := Mock(wraps=comparisons.BestFit))
    fit_controls([side], [], read_fit_model(config))
    model, _ = fitted.call_args.args
    assert model.starts == STARTS


def test_a_rate_that_the_control_regions_cannot_tell_is_held(tmp_path):
    both = ("ww", "ttbar")
    config = configuration(fit_model(tmp_path, backgrounds=both), both, regions=REGIONS)
    side = channel(config, "side", ww=SHAPES[0], ttbar=0.1 * SHAPES[0])
    found = fit_controls([side], [], read_fit_model(config))
    assert found.held == ["ttbar_rate"] and found.goodness_of_fit is None
    assert [pull.name for pull in found.pulls if not pull.constrained] == ["ww_rate"]


def cleaned(tmp_path, observable="mll", **templates):
    settings = {"templates": templates, "plots": {"variations": "all"}}
    config = configuration(fit_model(tmp_path), ["ww"], ["slope"], observable, **settings)
    return made_up_fit(config)


def test_pruning_drops_the_shape_and_the_rate_apart(tmp_path):
    nominal = SHAPES[0]
    rate = 1 + TILT @ nominal / nominal.sum()
    largest_shape_change = np.abs((1 + TILT) / rate - 1).max()
    assert 0.015 < largest_shape_change < 0.03 and 1e-4 < abs(rate - 1) < 0.01
    for settings, up in (
        ({"prune_shape": 0.015, "prune_rate": 1e-4}, nominal * (1 + TILT)),
        ({"prune_shape": 0.03}, nominal * rate),
        ({"prune_rate": 0.01}, nominal * (1 + TILT) / rate),
    ):
        (region,) = varied_templates(cleaned(tmp_path, **settings))["slope"]
        assert region.samples["ww"].up == pytest.approx(up, rel=1e-9)
        assert region.samples["ww"].raw_up == pytest.approx(nominal * (1 + TILT))


def test_a_variation_that_is_all_pruned_is_gone_and_its_effect_is_reported(tmp_path):
    fit = cleaned(tmp_path, prune_shape=0.05, prune_rate=0.05)
    with_it = made_up_fit(configuration(fit_model(tmp_path), variations=["slope"]))
    without = made_up_fit(configuration(fit_model(tmp_path)))
    assert "slope" not in fit.model.names
    assert fit.significance() == pytest.approx(without.significance())
    effect = cleaning_effect(fit, "longitudinal")
    assert effect.raw_expected_z == pytest.approx(with_it.significance())
    assert effect.raw_expected_z < fit.significance()
    assert [(x.sample, x.shape_dropped, x.rate_dropped) for x in effect.changes] == [
        ("hww", True, True),
        ("ww", True, True),
    ]


def test_smoothing_removes_a_spike_and_keeps_the_total_and_a_slope(tmp_path):
    (wide,) = cleaned(tmp_path, smooth=["slope"]).channels
    stored, nominal = wide.stored["ww"]["nominal"], SHAPES[0]
    spiked, sloped = np.array([1, 1, 1.2, 1, 1]), np.linspace(0.9, 1.1, BINS)
    for side, ratio in (("up", spiked), ("down", sloped)):
        stored.moments[0, 0, stored.variations[f"slope_{side}"], 1:-1] = nominal * ratio
    up, down = cleaned_sides(replace(wide), "ww", "all", "slope")
    assert up == pytest.approx(nominal * (spiked @ nominal) / nominal.sum())
    assert down == pytest.approx(nominal * sloped)
    with pytest.raises(hwwbell.HwwbellError, match="only the score is fitted"):
        cleaned(tmp_path, "score", smooth=["slope"])
