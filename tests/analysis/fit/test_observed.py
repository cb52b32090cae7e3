"""What is reported of a fit to data, on histograms that are written by hand."""

import numpy as np
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, histogram

from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.headline import EXTRAS
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.observed import observed_result
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats.fitter import STARTS

DATA = {"data": {"role": "data", "datasets": [{"files": "data.root"}]}}
STANDARD, NULL = SIGNAL["entangled"] / 10, SIGNAL["longitudinal"] / 10
BACKGROUND = 4 * SHAPES[0]


def unblinded(folder, signal, background=BACKGROUND):
    """Return the test whose data are `signal` on top of `background`. Its bins are scaled."""
    config = configuration(fit_model(folder), observable="score", samples=DATA, unblind=True)
    templates = {
        "hww": {"entangled": STANDARD, "longitudinal": NULL},
        "ww": {"all": BACKGROUND},
        "data": {"all": signal + background},
    }
    histograms = {
        f"wide-score/{x}/nominal": histogram(own, (), 0.02) for x, own in templates.items()
    }
    channels = [Templates.of(config, "wide-score", histograms)]
    return Fit.against("longitudinal", channels, read_fit_model(config))


def test_the_rates_are_reported_and_a_fluctuation_beyond_the_standard_model_counts(tmp_path):
    found = observed_result(unblinded(tmp_path, 1.5 * STANDARD - 0.3 * NULL, 1.1 * BACKGROUND))
    rates = {name: rate.value for name, rate in found.rates.items()}
    assert rates == pytest.approx({"signal_rate": 1.2, "ww_rate": 1.1}, abs=0.01)
    assert found.z > 0 and found.withheld is None and found.at_bounds == []


@pytest.mark.parametrize(
    ("signal", "cause", "at_bound"),
    [
        (STANDARD - 1.5 * NULL, "the fit finds no signal", True),
        (5 * STANDARD - 4 * NULL, "the fitted signal is negative in some bins", False),
    ],
)
def test_an_unphysical_fit_gives_no_significance(tmp_path, signal, cause, at_bound):
    found = observed_result(unblinded(tmp_path, signal))
    assert (found.z, found.withheld, found.at_bounds) == (None, cause, ["signal_rate"])
    assert found.rates["signal_rate"].at_bound == at_bound  # else only the null's fit ends there


def test_the_breakdown_adds_up_to_the_quoted_error_also_in_a_strained_fit(tmp_path):
    fit = unblinded(tmp_path, np.array([-300.0, 200, 100, -250, 50]))
    total = EXTRAS["impacts_by_group"](fit)[-1]
    assert (total.group, total.impact) == ("total", pytest.approx(observed_result(fit).alpha_error))


def test_data_are_fitted_from_several_starts(tmp_path):
    fit = unblinded(tmp_path, STANDARD)
    assert fit.model.starts == fit.written.model.starts == STARTS
