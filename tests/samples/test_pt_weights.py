"""Weights by true pT, and what the default configuration does with them."""

import numpy as np
import pydantic
import pytest

import hwwbell
from hwwbell.physics.simulated import PtWeights
from hwwbell.samples import record


def test_the_higgs_weights_give_the_published_spectrum_and_keep_the_rate(bundled):
    """The shares are those of the simplified template cross sections, for |y| < 2.5."""
    events = bundled("hww_sm_truth")
    (dataset,) = hwwbell.load_config().samples["hww"].datasets
    weight = record.flat(events.weight) * dataset.pt_weights.at(record.flat(events.true_pt))
    energy, *_, pz = record.true_momenta(events).sum(axis=(1, 2)).T
    central = np.abs(np.arctanh(pz / energy)) < 2.5
    edges, pt = [0, 10, 60, 120, 200, np.inf], record.flat(events.true_pt)[central]
    shares = np.histogram(pt, edges, weights=weight[central])[0] / weight[central].sum()
    assert shares == pytest.approx([0.151, 0.623, 0.165, 0.048, 0.0138], rel=0.01)
    assert weight.mean() == pytest.approx(1, abs=0.005)


def test_an_event_without_a_true_pt_keeps_its_weight():
    weights = PtWeights(true_pt=(0, 100), factor=(0.5, 2))
    assert weights.at(np.array([50, np.nan, 300])).tolist() == [1.25, 1, 2]
    assert PtWeights(true_pt=(0, 100), factor=(2, 2)).at(np.array([np.nan])).tolist() == [2]


@pytest.mark.parametrize(
    ("true_pt", "factor"), [((0, 10), (1,)), ((10, 10), (1, 2)), ((0, 10), (1, 0)), ((5,), (1,))]
)
def test_weights_that_are_no_function_are_refused(true_pt, factor):
    with pytest.raises(pydantic.ValidationError):
        PtWeights(true_pt=true_pt, factor=factor)


@pytest.mark.parametrize(
    ("true_pt", "factor", "unit"),
    [
        ((0.005, 0.035, 0.26), (1.2, 1, 0.4), "TeV"),
        ((0, 5000, 10_000), (1.2, 1, 0.9), "MeV"),
        ((5, 35, 260), (99, 83, 34), "percent"),
    ],
)
def test_weights_in_other_units_are_refused(true_pt, factor, unit):
    with pytest.raises(pydantic.ValidationError, match=f"in {unit}"):
        PtWeights(true_pt=true_pt, factor=factor)
