"""An event is cut by the trees of the fold that it is not in."""

import json

import numpy as np

from hwwbell.models.boosted_trees import passes_bdt
from hwwbell.models.store import BUNDLED_MODELS, save
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import fold
from hwwbell.samples import record


def test_an_event_meets_the_other_folds_cuts(bundled, tmp_path):
    card = json.loads((BUNDLED_MODELS / "bdt.json").read_text())
    for classifiers, cut in zip(card["folds"], (0, 2), strict=True):  # passed by all, and by none
        for classifier in classifiers.values():
            classifier["cut"] = cut
    save(tmp_path / "bdt.json", {}, card)
    events = Preselection().apply(record.detector(bundled("ww", 1)[:200])).events
    event_id = np.arange(len(events))
    passed = passes_bdt(events, event_id, tmp_path / "bdt.json")
    assert passed.any() and (passed == (fold(event_id) == 1)).all()
