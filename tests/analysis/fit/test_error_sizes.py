"""The size of each kind of uncertainty in a fit, against what its histograms were given."""

import numpy as np
import pytest
from made_up import SHAPES, SIGNAL, TILT, configuration, fit_model, made_up_fit

from hwwbell.analysis.fit.projection import BinCovariance
from hwwbell.samples.variations.shifts import Shift


def test_a_shift_is_scaled_back_by_its_lever(tmp_path):
    config = configuration(fit_model(tmp_path), variations=["met"])
    shift = Shift(kind="met_scale", size=0.02, lever=4)
    (channel,) = made_up_fit(config.model_copy(update={"variations": {"met": shift}})).channels
    up, down = channel.varied("ww", "all", "met")
    assert up == pytest.approx(SHAPES[0] * (1 + TILT / 4))
    assert down == pytest.approx(SHAPES[0] * (1 - TILT / 4))


def test_the_signals_mc_error_counts_once_though_it_has_three_templates(tmp_path):
    model = made_up_fit(configuration(fit_model(tmp_path)), mc_error=0.01).model
    larger_signal = np.maximum(SIGNAL["entangled"], SIGNAL["longitudinal"])
    error = 0.01 * np.hypot(larger_signal, SHAPES[0])
    relative = error / (SIGNAL["entangled"] + SHAPES[0])
    assert model.width[model.mc_statistics] == pytest.approx(relative)


@pytest.mark.parametrize("exposure", [1, 20])
def test_the_distance_to_a_state_has_the_poisson_errors_of_its_luminosity(tmp_path, exposure):
    fit = made_up_fit(configuration(fit_model(tmp_path)))
    model = fit.model.fixing(np.ones(len(fit.model.names), bool))
    whitening = BinCovariance(model, fit.channels, for_any_state=True).whitening(exposure)
    events = SIGNAL["longitudinal"] + SHAPES[0]
    assert whitening.T @ whitening == pytest.approx(np.diag(exposure / events))
