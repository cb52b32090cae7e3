"""A stated yield follows the luminosity."""

import pytest

import hwwbell
from hwwbell.analysis.stages.normalisation import _stated_yield_factor
from hwwbell.processors.summary import PRESELECTION


def test_a_stated_yield_grows_with_the_luminosity():
    config = hwwbell.load_config("paper", luminosity=3 * 139)
    steps = {PRESELECTION: {"all events": (1000, 0)}, "signal": {"last cut": (100, 0)}}
    assert 100 * _stated_yield_factor(config, "hww", steps) == pytest.approx(3 * 768)
