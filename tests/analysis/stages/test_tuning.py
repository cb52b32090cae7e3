"""The sums that a score is tuned on, beside the histograms of the same events."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import LEARNED

from hwwbell.analysis.stages import histograms, score_sums, tuning
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.inputs import Chunk


def test_shifts_do_not_thin_the_events_that_a_score_is_tuned_on(small):
    shifts = {f"met_{i}": {"kind": "met_scale", "size": 0.01} for i in range(30)}
    datasets = {x.sample: x for x in list_inputs(small(variations=shifts))}
    events = {"hww": 1_000_000, "ww": 12_000_000}
    chunks = [Chunk(datasets[name], "", "", rows=61 * count) for name, count in events.items()]
    assert tuning._shares_to_draw(chunks) == {"hww": 1, "ww": 0.1}


@pytest.mark.slow
def test_the_sums_of_a_control_region_are_its_yields(small, learned, client, monkeypatch):
    config, cache = small(**LEARNED), learned.folder / "cache"
    selection = select(client, config, list_inputs(config), cache)
    tables = histograms.reconstruct(client, config, selection, cache)
    # Each table comes twice, at half its weight and in a block of its own.
    halves = [
        replace(x, dataset=replace(x.dataset, scale=x.dataset.scale / 2))
        for x in tables
        if x.dataset.sample in ("ww", "ttbar")
    ]
    monkeypatch.setattr(score_sums, "BLOCK_BYTES", 1)
    draw = score_sums.Draw(config, ["ww_control"], dict.fromkeys(config.samples, 1))
    sums = score_sums.mean_of(draw.sums([x for x in halves for _ in (0, 1)], {}).values())

    stored, change = learned.opened().histograms(), 0
    for sample in ("ww", "ttbar"):
        own = stored[f"ww_control-mll/{sample}/nominal"]
        # The outer bins of the histogram are its flow, which joins the first and last bins.
        in_bins = np.add.reduceat(own.values()[0], [0, *range(2, own.shape[-1] - 1)], axis=1)
        events = dict(zip(own.axes[1], in_bins, strict=True))
        change += (events["met_up"] - events["met_down"]) / (2 * config.variations["met"].lever)
        assert 2 * sums.rate_changes[sample] == pytest.approx(events["nominal"], rel=1e-5)
    assert change.any() and sums.variation_changes["met_up"] == pytest.approx(change, rel=1e-3)
