"""Pseudo-data with a hidden alpha go through the whole chain."""

import awkward as ak
import numpy as np
import pytest
from conftest import REGIONS, drawn
from decay_densities import decay_density

import hwwbell
from hwwbell.analysis.report import wording
from hwwbell.physics.states import JZ_ZERO, kappa, sm_state
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

SHARDS = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
SETTINGS = {"tests": [{"observable": "score", "against": "separable", "regions": REGIONS}]}


def expected_events(name):
    path = BUNDLE_FOLDER / name / "0000.parquet"
    events, about = record.read_table(str(path)), record.read_metadata(path)
    scale = 139e3 * about["cross_section"] / about["sum_of_weights"]
    return ak.with_field(events, scale * events.weight, "weight")


def mixture_weight(events, closest, alpha):
    """From the density matrices, with the closest state as `results.json` has it."""
    decay = record.true_decay(events)
    standard = sm_state(kappa(decay.mass_plus, decay.mass_minus, decay.mass))
    light, heavy = np.sort([decay.mass_plus, decay.mass_minus], axis=0).astype(np.float32)
    cell = (
        np.digitize(light, closest["mass_edges"]),
        np.digitize(heavy, closest["heavy_mass_edges"]),
    )
    separable = np.zeros_like(standard)
    for index, name in zip(JZ_ZERO, ("transverse", "longitudinal", "transverse"), strict=True):
        share, standard_share = np.array(closest[name]), np.array(closest[f"standard_{name}"])
        rate = closest["rate"] * share[cell] / np.maximum(standard_share[cell], 1e-12)
        separable[:, index, index] = rate * standard[:, index, index]
    separable += closest["margin"] * (standard - separable)
    return np.nan_to_num(decay_density(alpha * standard + (1 - alpha) * separable, decay), nan=1)


def unweighted(events, rows):
    """Data with each bin's expected count, rounded: so many copies of one of the bin's events."""
    events = events[np.isin(record.flat(events.event_id), record.flat(rows.event_id))]
    assert ak.array_equal(events.event_id, rows.event_id)
    fields = [*(f"in_{region}" for region in REGIONS), "score_score_separable"]
    cells = np.column_stack([record.flat(rows[field]) for field in fields])
    edges = hwwbell.load_config().regions["ww_control"].bins[1:-1]
    cells[:, REGIONS.index("ww_control")] *= 1 + np.digitize(record.flat(rows.mll), edges)
    _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    counts = np.bincount(cell, record.flat(events.weight)).round().astype(int)
    counts *= cells[first, :-1].any(axis=1)
    data = drawn(events[first], counts)
    # The id fixes an event's networks and their noise. Other last digits make a copy no repeat.
    data["event_id"] = np.repeat(record.flat(events.event_id)[first], counts)
    for name, digits in zip(
        ("met_pt", "met_phi"), np.divmod(np.arange(len(data)), 256), strict=True
    ):
        data[name] = (record.flat(data[name]).view(np.int32) + digits.astype(np.int32)).view("f4")
    return data


@pytest.fixture(scope="module")
def blind(analyse, small, tmp_path_factory):
    return analyse(small(**SETTINGS), tmp_path_factory.mktemp("unblinding") / "out")


@pytest.fixture(scope="module")
def rows(blind, small, client):
    events = hwwbell.events(small(**SETTINGS), blind.folder, cluster=client)
    fields = ["event_id", "mll", "score_score_separable", *(f"in_{x}" for x in REGIONS)]
    return ak.concatenate([events[sample][fields] for sample in SHARDS])


@pytest.mark.parametrize("alpha", [0.5, *(pytest.param(x, marks=pytest.mark.slow) for x in (0, 1))])
def test_an_injected_alpha_comes_back(blind, rows, analyse, small, alpha):
    """The data are the expectation, to the nearest event, so alpha comes back without scatter."""
    closest = blind.results["tests"][0]["closest_state"]
    parts = {name: expected_events(dataset) for name, dataset in SHARDS.items()}
    signal = parts["hww"]
    parts["hww"] = ak.with_field(
        signal, signal.weight * mixture_weight(signal, closest, alpha), "weight"
    )
    path = blind.folder.parent / f"data_{alpha}.parquet"
    record.write_table(path, unweighted(ak.concatenate(list(parts.values())), rows), {})
    data = {"data": {"role": "data", "datasets": [{"files": str(path)}]}}
    run = analyse(small(samples=data, unblind=True, **SETTINGS), blind.folder)

    test = run.results["tests"][0]
    assert test["closest_state"] == closest
    seen, (low, high) = test["observed"], test["observed"]["alpha_interval"]
    assert seen["alpha"] == pytest.approx(alpha, abs=0.02) and low < alpha < high
    assert seen["z"] == pytest.approx(alpha * test["expected_z"], abs=0.05)
    results = run.opened().record
    assert wording.headline(results)[0].startswith(f"Observed: {seen['z']:.1f}σ")
    assert wording.headline(results)[1].startswith("The signal's rate is 1.0")
    assert wording.significance_table(results).header[1:3] == ["Observed Z", "α"]
