"""The bundled Pythia and Delphes events.

Each statistical check would fail about once in 100,000 times that the bundle is made anew.
"""

import json

import awkward as ak
import numpy as np
import pytest

import hwwbell
from hwwbell.models.settings import PAPER_SIGNAL_REGION
from hwwbell.models.store import BUNDLED_MODELS, PILE_UP_MODELS
from hwwbell.physics.angular import event_i3
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.entanglement import measures
from hwwbell.physics.states import mean_sm_state, spin_components, template_weight
from hwwbell.physics.wigner import coefficients
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import plan_shards

RECIPES = read_recipes(BUNDLE)
PRODUCTION = BUNDLE_FOLDER.parent / "production"


def metadata(name):
    return [source.metadata for source in hwwbell.open_files([f"bundled:{name}"])]


def test_bundle_is_what_its_recipes_make_and_is_small():
    shards = [x for name in RECIPES for x in plan_shards(RECIPES[name], BUNDLE_FOLDER / name)]
    assert all(shard.is_done() for shard in shards)
    assert {shard.path for shard in shards} == set(BUNDLE_FOLDER.glob("*/*.parquet"))
    files = [*(shard.path for shard in shards), *BUNDLED_MODELS.iterdir()]
    files += PILE_UP_MODELS.iterdir()
    assert sum(path.stat().st_size for path in files) < 88e6  # the wheel stays under 90 MB


def test_the_next_bundle_is_of_the_same_processes_and_its_shards_follow_their_recipes():
    recipes = read_recipes(PRODUCTION / "recipes.yaml")
    sampling = {"seed", "shards", "shard_size", "hard_thinning", "skim_thinning", "truth_shards"}
    for name, recipe in recipes.items():
        same_process = RECIPES[name].model_dump(exclude=sampling) | {"subleading_pt": 10}
        assert recipe.model_dump(exclude=sampling) == same_process, name
    assert {x.seed for x in recipes.values()}.isdisjoint(x.seed for x in RECIPES.values())
    shards = [x for name in recipes for x in plan_shards(recipes[name], PRODUCTION / name)]
    assert {x.path for x in shards if x.is_done()} == set(PRODUCTION.glob("*/*.parquet"))


def test_ids_are_unique_and_both_charge_assignments_are_there(bundled):
    samples = {name: bundled(name) for name in RECIPES}
    ids = np.concatenate([record.flat(events.event_id) for events in samples.values()])
    assert len(np.unique(ids)) == len(ids)
    for name, events in samples.items():
        recipe = RECIPES[name]
        if recipe.keep == "truth":
            continue
        lowest = 0.9 * recipe.subleading_pt
        assert lowest <= ak.min(events.lepton_pt) < lowest + 0.1, name
        assert 15 <= ak.min(events.jet_pt) < 15.1, name
        if recipe.final_state != "free":
            share = ak.mean(ak.any(events.lepton_pdg == 11, axis=1))
            assert share == pytest.approx(0.5, abs=max(0.025, 2.5 / len(events) ** 0.5)), name


@pytest.mark.parametrize("name", ["hww", "ww", "ttbar"])
def test_thinning_weights_add_up_to_the_events_tried(name):
    total = sum(x["sum_of_weights"] for x in metadata(name))
    assert sum(x["cutflow"]["generated"] for x in metadata(name)) == pytest.approx(total, rel=0.02)


@pytest.mark.parametrize("name", [name for name in RECIPES if name.endswith("_more")])
def test_further_events_agree_with_those_that_they_are_pooled_with(bundled, name):
    def spectrum(name):
        events = bundled(name)
        selected = Preselection().apply(record.detector(events))
        generated = sum(x["sum_of_weights"] for x in metadata(name))
        weight = record.flat(events.weight)[selected.mask] / generated
        edges = [0, 60, 90, 120, 150, np.inf]
        return [np.histogram(selected.events.mt, edges, weights=weight**n)[0] for n in (1, 2)]

    first = name.removesuffix("_more")
    for key in ("cross_section", "pythia", "shower", "decays", "true_pt", "lepton_parent"):
        assert getattr(RECIPES[name], key) == getattr(RECIPES[first], key)
    (ours, our_variance), (theirs, their_variance) = spectrum(name), spectrum(first)
    assert np.all(abs(ours - theirs) <= 5 * np.sqrt(our_variance + their_variance))


def test_new_shards_state_their_thresholds():
    stated = {"lepton_pt": 9, "leading_lepton_pt": 19.8, "lepton_abs_eta": 2.5, "jet_pt": 15}
    assert all(x["thresholds"] == pytest.approx(stated) for x in metadata("wt"))


def test_tomography_of_pythias_own_decays(command):
    found = json.loads(command("tomography", "bundled:hww_sm_truth", "--json").stdout)
    assert found["events"] == 20_000
    assert found["i3_error"] == pytest.approx(11.8 / 20_000**0.5, rel=0.03)
    for name, value in measures(mean_sm_state()).items():
        assert abs(found[name] - value) < 4.5 * found[f"{name}_error"], name
    predicted = coefficients(mean_sm_state())
    pulls = (found["c"] - predicted[1:, 1:]) / found["c_error"]
    assert np.abs(pulls).max() < 5.2 and 0.4 < np.mean(pulls**2) < 2  # of 64 coefficients
    assert np.all(abs(found["a"] - 3 * predicted[1:, 0]) < 5 * np.array(found["a_error"]))
    assert "2.2" in command("tomography", "bundled:hww_sm_truth").stdout


def test_reweighted_isotropic_decays_match_pythias_own(bundled):
    def spectra(name, decays):
        events = bundled(name)
        decay, selected = record.true_decay(events), Preselection().apply(record.detector(events))
        weight = record.flat(events.weight) / sum(x["sum_of_weights"] for x in metadata(name))
        weight = (weight * template_weight(spin_components(decay, decays), "entangled"))[
            selected.mask
        ]
        values = [
            (event_i3(decay.plus, decay.minus)[selected.mask], np.linspace(-26, 30, 11)),
            (selected.events.mll, np.linspace(0, 70, 11)),
            (selected.events.dphi_ll, np.linspace(0, np.pi, 11)),
        ]
        sums = [
            np.concatenate([np.histogram(x, b, weights=weight**n)[0] for x, b in values])
            for n in (1, 2)
        ]
        return *sums, weight.sum(), weight @ passes(selected.events, PAPER_SIGNAL_REGION)

    ours, our_variance, preselected, in_region = spectra("hww", "isotropic")
    theirs, their_variance, *_ = spectra("hww_sm", "sm")
    assert np.mean((ours - theirs) ** 2 / (our_variance + their_variance)) < 2.5  # 30 bins
    assert preselected == pytest.approx(0.23, abs=0.01)
    assert in_region / preselected == pytest.approx(0.60, abs=0.015)


def test_a_tau_is_the_parent_in_z_decays(bundled):
    decay = record.true_decay(bundled("ztautau_boosted", 1))
    assert np.median(decay.mass_plus) == pytest.approx(1.777, abs=0.01)
    assert np.median(decay.mass) == pytest.approx(91.2, abs=0.5)
