"""The fit model is what the manual says, whatever things are called."""

from copy import deepcopy

import numpy as np
import pyhf
import pytest
from cabinetry.smooth import smooth_353qh_twice
from made_up import SHAPES, SIGNAL, TILT, configuration, fit_model, made_up_fit, modifiers

import hwwbell
from hwwbell.analysis.fit.fit_files import fit_files
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.large_bins import scaling
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance

FLAT = {"Type": "Normalization", "Up": {"Normalization": 0.1}, "Down": {"Normalization": -0.1}}
SHAPE = {"Type": "NormPlusShape", "Up": {"VariationPath": "x"}, "Down": {"VariationPath": "x"}}


def both_z(fit):
    return fit.significance(Model.projected), fit.significance()


def test_an_added_background_has_a_free_rate_unless_the_model_gives_it_a_prior(tmp_path):
    fit = made_up_fit(configuration(fit_model(tmp_path), ("ww", "wt")))
    assert modifiers(fit, "wt")["wt_rate"] == "normfactor"

    def with_prior(model):
        model["Systematics"].append({"Name": "wt_prior", "Samples": "wt", **FLAT})

    constrained = made_up_fit(configuration(fit_model(tmp_path, with_prior), ("ww", "wt")))
    assert "wt_rate" not in modifiers(constrained, "wt")
    assert constrained.significance() > fit.significance()


def test_a_data_driven_background_does_not_follow_the_luminosity(tmp_path):
    fakes = {"fakes": {"datasets": [{"files": "data.root", "data": True}]}}
    fit = made_up_fit(configuration(fit_model(tmp_path), samples=fakes))
    assert {"luminosity", "lepton_efficiency"} <= modifiers(fit, "ww").keys()
    assert modifiers(fit, "fakes").keys() == {"fakes_rate", "staterror_wide"}


@pytest.mark.parametrize(
    "name",
    [
        "bootstrap_jes",
        "minus_one",
        "staterror_wide",
        "rate_x",
        "unfolding_ww",
        "wt_rate",
        "double_flip",
    ],
)
def test_a_variations_name_changes_nothing(tmp_path, name):
    plain, named = (
        made_up_fit(configuration(fit_model(tmp_path), ("ww", "wt"), [x])) for x in ("jes", name)
    )
    assert both_z(named) == pytest.approx(both_z(plain), rel=1e-7)
    without = made_up_fit(configuration(fit_model(tmp_path), ("ww", "wt")))
    assert both_z(without)[0] > 1.05 * both_z(plain)[0]
    pyhf.Workspace(named.workspace).model()


@pytest.mark.parametrize("name", ["asimov", "hww_sm", "hww_null", "signal", "luminosity"])
def test_a_samples_name_changes_nothing(tmp_path, name):
    plain, named = (
        made_up_fit(configuration(fit_model(tmp_path), ("ww", x))) for x in ("wt", name)
    )
    assert both_z(named) == pytest.approx(both_z(plain), rel=1e-7)


def test_fixing_a_systematic_by_its_entry_fixes_the_parameter_that_it_shares(tmp_path):
    def change(model):
        model["Systematics"].append({"Name": "jes", "ModifierName": "shared", **SHAPE})
        model["General"]["Fixed"] = [{"Name": "jes", "Value": 0}]

    fixed = made_up_fit(configuration(fit_model(tmp_path, change), variations=["jes"]))
    assert both_z(fixed) == pytest.approx(both_z(made_up_fit(configuration(fit_model(tmp_path)))))


def test_asimov_data_follow_a_rates_nominal_value(tmp_path):
    def change(model):
        model["NormFactors"][-1]["Nominal"] = 1.3

    fit = made_up_fit(configuration(fit_model(tmp_path, change)))
    assert fit.model.observed_counts == pytest.approx(SIGNAL["entangled"] + 1.3 * SHAPES[0])


def test_with_a_free_rate_alpha_is_a_strength_and_z_is_the_same(tmp_path):
    fit = made_up_fit(configuration(fit_model(tmp_path), variations=["jes"]))
    assert expected_significance(fit.model)[0] == pytest.approx(fit.significance(), rel=1e-6)
    mixed = 1.2 * (0.3 * SIGNAL["entangled"] + 0.7 * SIGNAL["longitudinal"]) + SHAPES[0]
    for model, alpha in ((fit.model, 0.3), (fit.written.model, 0.36)):
        best = BestFit(model, model.dataset(mixed)).parameters
        assert best[model.poi] == pytest.approx(alpha, abs=1e-3)


def test_a_signal_rate_with_narrow_bounds_keeps_them(tmp_path):
    def change(model):
        model["NormFactors"][1]["Bounds"] = [0.99, 1.01]

    held, free = (made_up_fit(configuration(fit_model(tmp_path, x))) for x in (change, None))
    assert held.written is held and held.significance() >= free.significance()


def test_smoothing_is_what_stock_cabinetry_does_to_the_samples_that_it_names(tmp_path):
    def change(model):
        smoothing = {"Algorithm": "353QH, twice", "Samples": "hww"}
        model["Systematics"].append({"Name": "jes", "Smoothing": smoothing, **SHAPE})

    built = made_up_fit(configuration(fit_model(tmp_path, change), variations=["jes"])).built
    raw = SIGNAL["entangled"] * (1 + TILT)
    smoothed = smooth_353qh_twice(1 + TILT) * SIGNAL["entangled"]
    up = built.templates["wide_hww_sm_jes_wide_Up"][0]
    assert up == pytest.approx(smoothed * raw.sum() / smoothed.sum()) and up != pytest.approx(raw)
    assert built.templates["wide_ww_jes_wide_Up"][0] == pytest.approx(SHAPES[0] * (1 + TILT))
    assert b"Smoothing" not in fit_files("a", built)["fits/a/cabinetry.yaml"]


def fixed_values(fit):
    """The values of the fixed parameters, as pyhf reads them from the written workspace."""
    config = pyhf.Workspace(fit.written.workspace).model().config
    settings = zip(config.par_names, config.suggested_init(), config.suggested_fixed(), strict=True)
    return {name: value for name, value, is_fixed in settings if is_fixed}


def test_a_fixed_rate_has_its_fixed_value_and_not_its_nominal_one(tmp_path):
    def change(model):
        model["NormFactors"][2]["Nominal"] = 1
        model["General"]["Fixed"] = [{"Name": "ww_rate", "Value": 1.2}]

    fit = made_up_fit(configuration(fit_model(tmp_path, change)))
    assert fixed_values(fit)["ww_rate"] == 1.2
    assert fit.model.observed_counts == pytest.approx(SIGNAL["entangled"] + 1.2 * SHAPES[0])


def sharing_a_parameter(**fixed):
    def change(model):
        for name in ("ww", "wt"):
            entry = {"Name": f"{name}_size", "ModifierName": "size", "Samples": name}
            model["Systematics"].append(entry | deepcopy(FLAT))
        model["General"]["Fixed"] = [{"Name": name, "Value": x} for name, x in fixed.items()]

    return change


@pytest.mark.parametrize("name", ["ww_size", "wt_size"])
def test_a_shared_parameter_is_fixed_by_any_of_its_entries(tmp_path, name):
    model = fit_model(tmp_path, sharing_a_parameter(**{name: 0.5}))
    assert fixed_values(made_up_fit(configuration(model, ("ww", "wt"))))["size"] == 0.5


def test_a_parameter_cannot_be_fixed_at_two_values(tmp_path):
    model = fit_model(tmp_path, sharing_a_parameter(ww_size=0, wt_size=1))
    with pytest.raises(hwwbell.HwwbellError, match="'size' is fixed at both 0 and 1"):
        read_fit_model(configuration(model, ("ww", "wt")))


def edit(section, index, **keys):
    return lambda model: (model[section] if index is None else model[section][index]).update(keys)


def add(section, **keys):
    return lambda model: model[section].append(keys)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (edit("NormFactors", 2, Bounds=[2, 5]), r"ww_rate: its Nominal, 1, is not inside \[2, 5\]"),
        (edit("NormFactors", 2, Nominal=7), "ww_rate: its Nominal, 7"),
        (edit("NormFactors", 2, Bounds=[0, float("nan")]), "ww_rate: its Nominal"),
        (edit("NormFactors", 0, Samples="ww"), "'alpha' belongs to the signal"),
        (edit("General", None, Fixed=[{"Name": "luminosity", "Value": 9}]), "fixed Value, 9"),
        (edit("General", None, HistogramFolder="mine"), "fills in the paths"),
        (edit("Regions", 0, Filter="mll < 50"), "wide: 'Filter' would have no effect"),
        (edit("Samples", 1, Weight="2"), "ww: 'Weight' would have no effect"),
        (add("Samples", Name="wx", DisableStaterror=True), "no sample 'wx'"),
        (edit("Systematics", 0, Down={"Normalization": -1.5}), "above -1"),
        (edit("Systematics", 0, Down={"Symmetrize": True}), "'Symmetrize' would have no effect"),
        (edit("Systematics", 0, Smoothing={"Algorithm": "353QH, twice"}), "has no shape"),
        (edit("Systematics", 0, ModifierName="ww_rate"), "that of a NormFactor"),
    ],
)
def test_what_cannot_be_applied_is_refused(tmp_path, change, cause):
    with pytest.raises(hwwbell.HwwbellError, match=rf"model\.yaml: .*{cause}"):
        read_fit_model(configuration(fit_model(tmp_path, change)))


def test_scaling_a_bin_keeps_its_variance_and_stops_at_its_mc_error():
    events, variance = np.array([500.0, 1e5, 1e5, 1e5]), np.array([1e4, 1e8, 1e6, 0])
    scale, error_scale = scaling(events, variance, 2000)
    assert events / scale + variance * error_scale**2 == pytest.approx(events + variance)
    assert (scale * events)[[0, 1, 3]] == pytest.approx([500, 2000, 1e5])
    assert 2000 < scale[2] * events[2] < 1e4 and error_scale[2] > 0


def test_a_workspace_with_scaled_bins_gives_the_errors_of_the_plain_counts(tmp_path):
    config = configuration(fit_model(tmp_path), variations=["jes"], observable="score")
    fit = made_up_fit(config, scale=4, mc_error=0.025)
    assert fit.written.model.observed_counts == pytest.approx([2000] * 5)
    plain, scaled = (
        BestFit(x, x.observed()).errors for x in (fit.unscaled.model, fit.written.model)
    )
    is_shared = ~fit.written.model.mc_statistics
    assert scaled[is_shared] == pytest.approx(plain[is_shared], rel=0.01)
    as_counts = config.model_copy(
        update={"score": config.score.model_copy(update={"max_bin_events": None})}
    )
    assert made_up_fit(as_counts, 4, 0.025).written.model.observed_counts.min() > 3000
