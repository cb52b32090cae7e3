"""Two signals in one spin state, each with its own rate."""

import numpy as np
import pytest
from made_up import SHAPES, SIGNAL, configuration, fit_model, histogram, made_up_fit, modifiers

from hwwbell.analysis.fit.comparisons import prefit
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.headline import higgs_rate
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats.model import Model
from hwwbell.errors import HwwbellError

VBF = {"vbf": {"role": "signal", "datasets": [{"files": "vbf.root"}]}}
SHARE = np.array([0.1, 0.5, 0.2, 0.3, 0.1])
"""The second signal's, in each bin."""


def split_fit(model, **settings):
    """The test of `made_up_fit`, with its signal divided between two samples."""
    config = configuration(model, samples=VBF, **settings)
    templates = {
        "hww": {name: (1 - SHARE) * values for name, values in SIGNAL.items()},
        "vbf": {name: SHARE * values for name, values in SIGNAL.items()},
        "ww": {"all": SHAPES[0]},
    }
    histograms = {f"wide-mll/{name}/nominal": histogram(own) for name, own in templates.items()}
    channels = [Templates.of(config, "wide-mll", histograms)]
    return Fit.against("longitudinal", channels, read_fit_model(config))


def hold_the_rate(model):
    model["NormFactors"].append({"Name": "vbf_rate", "Samples": "vbf"})
    model["General"]["Fixed"] = [{"Name": "vbf_rate", "Value": 1}]


def test_at_a_known_ratio_two_signals_test_as_their_sum_does(tmp_path):
    whole = made_up_fit(configuration(fit_model(tmp_path)))
    split = split_fit(fit_model(tmp_path, hold_the_rate))
    z = [fit.significance(Model.projected) for fit in (whole, split)]
    assert z[0] > 3 and z[1] == pytest.approx(z[0], rel=1e-6)


def test_a_further_signal_gets_a_free_rate_on_top_of_the_common_one(tmp_path):
    held = split_fit(fit_model(tmp_path, hold_the_rate)).significance()
    fit = split_fit(fit_model(tmp_path))
    assert {"vbf_rate", "signal_rate", "alpha"} <= modifiers(fit, "vbf_sm").keys()
    assert "vbf_rate" not in modifiers(fit, "hww_sm") and fit.significance() < held

    model = fit.written.model
    (expected,) = model.expected(model.at(alpha=0.5, signal_rate=2, vbf_rate=3)[None])
    mixed = 0.5 * SIGNAL["entangled"] + 1.5 * SIGNAL["longitudinal"]
    assert expected == pytest.approx(SHAPES[0] + mixed * (1 - SHARE + 3 * SHARE))
    (shown,) = prefit(fit)
    assert shown.samples["vbf"].values == pytest.approx(SHARE * SIGNAL["entangled"])


def test_the_error_on_the_higgs_rate_includes_a_further_signals_free_rate(tmp_path):
    whole = higgs_rate(made_up_fit(configuration(fit_model(tmp_path)))).error
    held = higgs_rate(split_fit(fit_model(tmp_path, hold_the_rate))).error
    assert held == pytest.approx(whole, rel=1e-4)
    assert higgs_rate(split_fit(fit_model(tmp_path))).error > 1.05 * held


def test_a_signal_that_is_not_reweighted_must_be_the_only_one(tmp_path):
    own = VBF["vbf"] | {"nulls": {"longitudinal": [{"files": "null.root"}]}}
    with pytest.raises(HwwbellError, match="several signals"):
        configuration(fit_model(tmp_path), samples={"vbf": own})
