"""Which lepton is the positive one, and what the efficiency variation does to each."""

import numpy as np
import pytest

from hwwbell.physics.detector import Objects
from hwwbell.physics.features import Dileptons
from hwwbell.samples.variations.weights import LeptonEfficiency

ELECTRON, MUON = 11, 13  # in the PDG's numbering, these are the negative ones


@pytest.fixture
def events():
    """An e+ of 60 GeV with a mu- of 15 GeV, and an e- of 30 GeV with a mu+ of 20 GeV."""
    event, zero = np.arange(2), np.zeros(2)
    leading = Objects(event, np.array([60.0, 30]), zero, zero, np.array([-ELECTRON, ELECTRON]))
    subleading = Objects(event, np.array([15.0, 20]), zero, zero, np.array([MUON, -MUON]))
    return Dileptons(leading, subleading, leading[event[:0]], zero, zero)


def test_the_positive_lepton_comes_first(events):
    assert events.leading_is_positive().tolist() == [True, False]
    assert events.lepton_momenta()[..., 0].tolist() == [[60, 15], [20, 30]]


def test_the_efficiency_of_both_leptons_varies(events):
    variation = LeptonEfficiency(kind="lepton_efficiency", size=0.04)
    assert variation.factor(events, None, 1) == pytest.approx([1.01 * 1.04, 1.02 * 1.03])
    assert variation.factor(events, None, -1) == pytest.approx([0.99 * 0.96, 0.98 * 0.97])
