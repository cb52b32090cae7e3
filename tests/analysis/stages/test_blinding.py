"""No data event in a tested signal region reaches any output, and no other is lost."""

import awkward as ak
import numpy as np
import pytest
from conftest import REGIONS

import hwwbell
from hwwbell.analysis.fit.yields import region_yields
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.provenance import provenance
from hwwbell.analysis.stages.selection import select
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.samples import record

UNUSED = {"low_mass": {"role": "control", "cuts": {"mll": [0, 40]}}}


@pytest.fixture(scope="module")
def recorded(bundled):
    """Preselected events, with the mask of those in each of the default regions."""
    events = bundled("ttbar", 1)[:1500]
    selected = Preselection().apply(record.detector(events))
    regions = hwwbell.load_config().regions
    inside = {name: passes(selected.events, region.cuts) for name, region in regions.items()}
    return ak.with_field(events[selected.mask], 1.0, "weight"), inside


@pytest.fixture
def with_data(small, tmp_path):
    def build(events, **settings):
        record.write_table(tmp_path / "data.parquet", events, {})
        data = {"role": "data", "datasets": [{"files": str(tmp_path / "data.parquet")}]}
        regions = hwwbell.load_config().regions | UNUSED
        settings = {"regions": regions, "reconstruction": {"method": "analytic"}} | settings
        return small(samples={"data": data}, **settings)

    return build


def test_outputs_are_the_same_without_the_blind_events(client, with_data, recorded, tmp_path):
    def outputs(events):
        config, cache = with_data(events), tmp_path / "cache"
        selection = select(client, config, list_inputs(config), cache)
        tables = histograms.reconstruct(client, config, selection, cache)
        stored = histograms.fill(client, config, tables).histograms
        found = hwwbell.read_histograms(stored)
        return {
            "histograms": {key: found[key].values().tolist() for key in found if "/data/" in key},
            "yields": {
                name: row.get("data") for name, row in region_yields(config, stored).items()
            },
            "cutflow": selection.cutflow,
            "inputs": provenance(config, selection.inputs, {}, {}).as_json()["inputs"],
            "cached": [table.rows for table in (*selection.chunks, *tables)],
        }

    events, inside = recorded
    found = outputs(events)
    assert inside["wide"].sum() > 50 and found == outputs(events[~inside["wide"]])

    controls = {name: inside[name].sum() for name in REGIONS[1:]}
    assert {name: count for name, count in found["yields"].items() if count is not None} == controls
    assert {key.partition("-")[0] for key in found["histograms"]} == controls.keys()
    # A step is shown once its cuts so far keep it apart from `wide`.
    shown = {
        region: ["data" in by_sample for by_sample in steps.values()]
        for region, steps in found["cutflow"].items()
    }
    assert shown["ww_control"] == [False, False, True, True, True] and all(shown["top_control"])
    assert not any(shown[""] + shown["wide"] + shown["low_mass"] + shown["paper_signal"])


def test_a_region_that_no_test_uses_removes_no_data(client, with_data, recorded, tmp_path):
    events, inside = recorded
    found = hwwbell.events(with_data(events), tmp_path / "out", cluster=client)["data"]
    assert (inside["top_control"] & inside["paper_signal"]).any()
    assert np.array_equal(found.event_id, events.event_id[~inside["wide"]])
    assert found.attrs["blind_regions"] == ["wide", "narrow", "paper_signal", "low_mass"]


def test_a_fitted_control_region_must_keep_its_data(with_data, small, recorded):
    regions = {
        "low": {"cuts": {"mll": [0, 50]}},
        "high": {"cuts": {"mll": [50, 100]}},
        "sideband": {"role": "control", "cuts": {"mll": [80, 200]}},
    }
    tests = [
        {"observable": "mll", "against": "product", "regions": ["low", "sideband"]},
        {"observable": "mll", "against": "dephased", "regions": ["high"]},
    ]
    events = recorded[0][:5]
    with pytest.raises(
        hwwbell.HwwbellError, match=r"tests\.0\.regions.*'sideband' overlaps 'high'"
    ):
        with_data(events, regions=regions, tests=tests)
    unblinded = with_data(events, regions=regions, tests=tests, unblind=True)
    assert unblinded.shown_regions == list(regions)
    assert with_data(events, regions=regions, tests=tests[:1]).shown_regions == ["sideband"]
    assert small(regions=regions, tests=tests).blind_regions == ["low", "high"]
