"""Only what a shift changes is stored, and the whole event comes back from that."""

from dataclasses import replace

import numpy as np
import pytest

import hwwbell
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.sources import opened
from hwwbell.samples.user_code import FromCode


def reordered_jets(nominal, random):
    pt = nominal.detector.jets.pt
    other_pt = pt * random.uniform(0.5, 1.5, len(pt)).astype(np.float32)
    return nominal.moved_to(nominal.detector.with_pt("jets", other_pt))


def fewer_leptons(nominal, random):
    leptons = nominal.detector.leptons
    kept = leptons[random.random(len(leptons.pt)) < 0.9]
    return nominal.moved_to(replace(nominal.detector, leptons=kept))


def other_jets_as_many(nominal, random):
    jets, stored = nominal.detector.jets, nominal.stored["jet"]
    stored = nominal.stored | {"jet": stored | {"row": stored["row"] + 10**6, "eta": -jets.eta}}
    detector = replace(nominal.detector, jets=replace(jets, eta=-jets.eta))
    return replace(nominal, stored=stored, detector=detector)


@pytest.mark.parametrize(
    ("shift", "fields"), [(reordered_jets, 3), (fewer_leptons, 6), (other_jets_as_many, 6)]
)
def test_a_shift_comes_back_whole(shift, fields):
    with opened(hwwbell.open_files("bundled:ttbar")[0].path, hwwbell.Reading()) as file:
        (batch,) = file.batches([(0, 300)])
        events = file.checked(batch)
    nominal = ReadEvents.of(file, batch, events, Preselection())
    shifted = shift(nominal, np.random.default_rng(0))
    changes = Corrected(events, nominal, {}, {}, FromCode()).changes(shifted)
    assert len(changes.fields) == fields

    found, expected = record.shifted(record.detector(events), changes), shifted.detector
    np.testing.assert_allclose(found.met_x, expected.met_x, atol=1e-3)
    for kind in ("leptons", "jets"):
        assert getattr(found, kind).equals(replace(getattr(expected, kind), origin=None))
