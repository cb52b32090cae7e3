"""`inject`: the fit recovers what was injected, and nothing calls the pseudo-data data."""

import numpy as np
import pyhf
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, made_up_fit

import hwwbell
from hwwbell.analysis.fit.likelihood import with_injection
from hwwbell.analysis.fit.observed import observed_result
from hwwbell.analysis.stats.diagnostics import BestFit

TRUTH = {"alpha": 0.5, "signal_rate": 1.3, "slope": -1.0, "staterror_wide[2]": 1.02}


def injected(folder, values, scale=1.0, is_headline=True, **settings):
    config = configuration(fit_model(folder), variations=["slope"], inject=values, **settings)
    plain = made_up_fit(config, scale)
    return plain, with_injection(plain, is_headline=is_headline)


def test_the_pseudo_data_are_the_mixture_in_every_form_of_the_fit(tmp_path):
    _, fit = injected(tmp_path, {"alpha": 0.4, "signal_rate": 1.5})
    by_hand = 0.4 * SIGNAL["entangled"] + 1.1 * SIGNAL["longitudinal"] + SHAPES[0]
    for form in (fit, fit.written):
        assert form.model.observed_counts == pytest.approx(by_hand)
    result = observed_result(fit)
    assert result.injected == {"alpha": 0.4, "signal_rate": 1.5}
    assert result.alpha == pytest.approx(0.4, abs=0.01 * result.alpha_error)


@pytest.mark.parametrize(("observable", "scale"), [("mll", 1), ("score", 100)])
def test_the_fit_recovers_every_parameter_also_in_scaled_bins(tmp_path, observable, scale):
    plain, fit = injected(tmp_path, TRUTH, scale, observable=observable)
    model = fit.written.model
    best = BestFit(model, model.observed())
    assert np.all(np.abs(best.parameters - model.at(**TRUTH)) <= 0.01 * best.errors)
    assert fit.significance() == plain.significance()
    assert fit.projected_z() == plain.projected_z()


def test_pyhf_finds_the_injected_values_in_the_workspace(tmp_path):
    _, fit = injected(tmp_path, TRUTH)
    workspace = pyhf.Workspace(fit.written.built.with_observed_auxiliary())
    assert workspace.measurement_names == ["injected_pseudo_data"]
    model = workspace.model()
    values = dict(zip(model.config.par_names, model.config.suggested_init(), strict=True)) | TRUTH
    # Data that equal their expectation, auxiliary ones included, have their best fit there.
    assert workspace.data(model) == pytest.approx(model.expected_data(list(values.values())))


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"slop": 1}, "inject.slop: the first test fits no such parameter.*slope"),
        ({"minus_one": -0.5}, "no such parameter"),
        ({"slope": 6}, "inject.slope: is outside its bounds, -5 to 5"),
        ({"alpha": float("nan")}, "inject.alpha"),
    ],
)
def test_a_value_that_no_fit_could_recover_is_refused(tmp_path, values, error):
    with pytest.raises(hwwbell.HwwbellError, match=error):
        injected(tmp_path, values)


def test_another_test_takes_the_parameters_that_it_has(tmp_path):
    _, fit = injected(tmp_path, {"alpha": 0.7, "elsewhere": 1}, is_headline=False)
    assert observed_result(fit).injected == {"alpha": 0.7}


def test_an_injection_cannot_be_unblinded(tmp_path):
    data = {"data": {"role": "data", "datasets": [{"files": "data.root"}]}}
    with pytest.raises(hwwbell.HwwbellError, match=r"inject: .*'unblind'"):
        configuration(fit_model(tmp_path), samples=data, inject={"alpha": 1}, unblind=True)
