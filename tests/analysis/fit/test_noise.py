"""Templates that are noise are told from real ones by their own MC errors."""

import numpy as np
import pytest
from made_up import configuration, fit_model
from scipy import stats

import hwwbell
from hwwbell.analysis.fit.cleaning import cleaned_sides, planned_change
from hwwbell.analysis.fit.templates import Templates
from hwwbell.processors.histogram import Binned, fill_histogram
from hwwbell.processors.rows import Rows

EVENTS, BINS = 4000, 10
CHANNEL = Binned("wide", "mll", tuple(range(BINS + 1)), with_noise=True)
VARIATIONS = {
    "shift": {"kind": "stored_shift", "up": {"a": "b"}, "down": {"a": "c"}},
    "weights": {"kind": "weights", "up": "w"},
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    plain = configuration(fit_model(tmp_path_factory.mktemp("noise")))
    changes = {"variations": VARIATIONS, "templates": {"noise": "all"}}
    return hwwbell.Config.model_validate(plain.model_dump() | changes)


def channel(config, seed, effect=lambda x: 0 * x):
    """A flat spectrum on a circle. The shift smears it, and the weights scatter about `effect`."""
    random = np.random.default_rng(seed)
    x, weight = random.uniform(0, BINS, EVENTS), random.uniform(0.5, 1.5, EVENTS)
    change = effect(x) + random.normal(0, 0.2, EVENTS)
    columns = {
        "mll": np.concatenate([x, *(x + random.normal(0, 0.1, (2, EVENTS))) % BINS]),
        "weight": np.tile(weight, 3),
        "event_id": np.tile(np.arange(EVENTS), 3),
        "shift": np.repeat([0, 1, 2], EVENTS),
        "factors": np.column_stack([0 * x, 0 * x, 1.1 + change, 0.9 - change]),
        "spin": np.zeros((3 * EVENTS, 0)),
    }
    rows = Rows(columns, ["nominal", "shift_up", "shift_down"], ["weights_up", "weights_down"])
    histogram = fill_histogram(CHANNEL, rows, CHANNEL.cells(rows), rows.templates())
    return Templates.of(config, "wide-mll", {"wide-mll/ww/nominal": histogram})


def test_pure_noise_is_dropped_as_often_as_its_covariance_says(config):
    """The check takes the bins as independent, which is exact for weights.

    A shift moves events between neighbours. On the circle, its chi-squared is then a sum of squared
    normal numbers, weighted by 1 - cos(2 pi k / bins), so its noise is kept somewhat more often.
    """
    channels = [channel(config, seed) for seed in range(250)]
    squares = np.random.default_rng(0).chisquare(1, (100_000, BINS - 1))
    migration = 1 - np.cos(2 * np.pi * np.arange(1, BINS) / BINS)
    cases = {"weights": (1, squares.sum(axis=1)), "shift": (2, squares @ migration)}
    for name, (sides, chi_squared) in cases.items():  # the weights' sides are mirror images
        changes = [planned_change(each, "ww", name) for each in channels]
        p_values = [x.noise_p_value if x else 0 for x in changes]
        for level in (0.05, 0.5):
            share = np.mean(stats.chi2.sf(chi_squared, BINS - 1) > level) ** sides
            error = np.sqrt(share * (1 - share) / len(channels))
            assert np.mean(np.greater(p_values, level)) == pytest.approx(share, abs=4.5 * error)


def test_noise_keeps_its_rate_a_slope_is_smoothed_and_a_real_spike_stays(config):
    def ratios(effect):
        own = channel(config, 0, effect)
        cleaned, raw = (
            cleaned_sides(own, "ww", "all", "weights"),
            own.varied("ww", "all", "weights"),
        )
        assert cleaned[0].sum() == pytest.approx(raw[0].sum())
        return np.array([cleaned[0], raw[0]]) / own.sums("ww").values

    flat, _ = ratios(lambda x: 0 * x)
    assert flat == pytest.approx(np.full(BINS, flat[0]))
    # The slope's 4.5% at the ends is under each bin's own MC error, and four times its noise.
    truth = 1.1 + 0.01 * (np.arange(BINS) - 4.5)
    smoothed, raw = ratios(lambda x: 0.01 * (x - 5))
    assert np.std(smoothed - truth) < np.std(raw - truth)
    kept, raw = ratios(lambda x: 0.2 * (abs(x - 4.5) < 0.5))
    assert kept == pytest.approx(raw)
