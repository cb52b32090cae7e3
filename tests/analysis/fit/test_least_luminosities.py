"""The bound on the luminosity that `study paper` gives where Z is within its noise."""

import pytest
from made_up import configuration, fit_model, made_up_fit

from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.paper import least_luminosities


def test_a_bound_of_twice_z_needs_a_quarter_of_the_luminosity(tmp_path):
    """With only free rates and flat factors, Z grows as the square root of the luminosity."""
    fit = made_up_fit(configuration(fit_model(tmp_path)))
    z, luminosity = fit.significance(Model.projected), fit.config.luminosity
    expected = [luminosity * (target / z) ** 2 / 4 for target in (3, 5)]
    assert least_luminosities(fit, z, 2 * z) == pytest.approx(expected, rel=1e-3)
    assert least_luminosities(fit, z, None) == [None, None]
