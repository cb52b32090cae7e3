"""Weights by true pT, and what the default configuration does with them."""

import numpy as np
import pydantic
import pytest

import hwwbell
from hwwbell.physics.pt_weights import PtWeights
from hwwbell.samples import record
from hwwbell.samples.reweighting import with_pt_weights


def test_the_higgs_weights_give_the_published_spectrum_and_keep_the_rate(bundled):
    """The shares are those of the simplified template cross sections, for |y| < 2.5."""
    events = bundled("hww_sm_truth")
    (dataset,) = hwwbell.load_config().samples["hww"].datasets
    weight = record.flat(with_pt_weights(events, dataset.pt_weights).weight)
    energy, *_, pz = record.true_momenta(events).sum(axis=(1, 2)).T
    central = np.abs(np.arctanh(pz / energy)) < 2.5
    edges, pt = [0, 10, 60, 120, 200, np.inf], record.flat(events.true_pt)[central]
    shares = np.histogram(pt, edges, weights=weight[central])[0] / weight[central].sum()
    assert shares == pytest.approx([0.151, 0.623, 0.165, 0.048, 0.0138], rel=0.01)
    assert weight.mean() == pytest.approx(1, abs=0.005)


def test_without_truth_the_measured_pt_stands_in(bundled):
    events = bundled("ww", 1)[:2000]
    weights = PtWeights(true_pt=(0, 100), factor=(1, 2))
    by_truth = record.flat(with_pt_weights(events, weights).weight / events.weight)
    assert by_truth == pytest.approx(
        1 + np.minimum(events.true_pt, 100).to_numpy() / 100, nan_ok=True
    )
    events["true_pt"] = np.full(len(events), np.nan)
    measured = record.flat(with_pt_weights(events, weights).weight / events.weight)
    assert np.median(np.abs(measured - by_truth)) < 0.11  # the MET resolution, over 100 GeV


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
