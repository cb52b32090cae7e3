"""Pseudo-data with a hidden alpha go through the whole chain."""

import awkward as ak
import numpy as np
import pytest
from conftest import REGIONS

from hwwbell.analysis.report import wording
from hwwbell.physics.states import JZ_ZERO, decay_density, kappa, sm_state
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


@pytest.fixture(scope="module")
def blind(analyse, small, tmp_path_factory):
    return analyse(small(**SETTINGS), tmp_path_factory.mktemp("unblinding") / "out")


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_an_injected_alpha_comes_back(blind, analyse, small, alpha):
    """The data are the expectation itself, event by event, so alpha comes back without scatter."""
    closest = blind.results["tests"][0]["closest_state"]
    parts = {name: expected_events(dataset) for name, dataset in SHARDS.items()}
    signal = parts["hww"]
    parts["hww"] = ak.with_field(
        signal, signal.weight * mixture_weight(signal, closest, alpha), "weight"
    )
    path = blind.folder.parent / f"data_{alpha}.parquet"
    record.write_table(path, ak.concatenate(list(parts.values())), {})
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
