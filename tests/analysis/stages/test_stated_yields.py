"""A stated yield follows the luminosity."""

import pytest

import hwwbell
from hwwbell.analysis.stages.normalisation import _stated_yield_factor
from hwwbell.processors.select import PRESELECTION, Count


def test_a_stated_yield_grows_with_the_luminosity():
    config = hwwbell.load_config("paper", luminosity=3 * 139)
    steps = {PRESELECTION: {"all events": Count(1000)}, "signal": {"last cut": Count(100)}}
    assert 100 * _stated_yield_factor(config, "hww", steps) == pytest.approx(3 * 768)
