"""Features, cuts and variations, against awkward and vector."""

import awkward as ak
import numpy as np
import pytest
import vector
from scipy import stats

from hwwbell.physics import event_random
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.simulated import Simulated
from hwwbell.samples import record
from hwwbell.samples.variations.shifts import MetResolution, Shift
from hwwbell.samples.variations.weights import BTagging


@pytest.fixture(scope="module")
def events(bundled):
    return bundled("ttbar", 1)


def four_vectors(events, name, **extra):
    parts = {x: ak.values_astype(events[f"{name}_{x}"], float) for x in ("pt", "eta", "phi")}
    return vector.zip(parts | {"mass": 0 * parts["pt"]} | extra)


def simulated(events):
    met = record.flat(events.true_met_pt * np.exp(1j * events.true_met_phi))
    jets = record.detector(events).jets
    return Simulated(
        (met.real, met.imag), record.flat(events.true_pt), jets, record.flat(events.jet_flavour)
    )


def test_selection_and_features_match_a_plain_columnar_analysis(events):
    good = (events.lepton_pt > 15) & (abs(events.lepton_eta) < 2.5)
    leptons, pdg = four_vectors(events, "lepton")[good], events.lepton_pdg[good]
    mask = (ak.num(leptons) == 2) & (ak.prod(ak.values_astype(pdg, int), axis=1) == -143)
    mask = ak.to_numpy(mask & ak.any(leptons.pt > 22, axis=1))
    selected = Preselection().apply(record.detector(events))
    assert (selected.mask == mask).all() and 0 < mask.sum() < len(mask)

    first, second, kept = leptons[mask][:, 0], leptons[mask][:, 1], events[mask]
    pair, met = first + second, vector.zip({"pt": kept.met_pt, "phi": kept.met_phi})
    total = pair.to_Vector2D() + met
    expected = {
        "mll": pair.mass,
        "ptll": pair.pt,
        "dphi_ll": abs(first.deltaphi(second)),
        "pt_total": total.pt,
        "mt": np.sqrt((np.hypot(pair.mass, pair.pt) + met.pt) ** 2 - total.pt**2),
        "n_jets": ak.sum((kept.jet_pt > 30) & (abs(kept.jet_eta) < 4.5), axis=1),
        "n_btags": ak.sum(
            (kept.jet_pt > 20) & (abs(kept.jet_eta) < 2.5) & (kept.jet_btag == 1), axis=1
        ),
    }
    for name, values in expected.items():
        assert getattr(selected.events, name) == pytest.approx(
            ak.to_numpy(values), rel=1e-3, abs=1e-3
        )
    one_jet = passes(selected.events, {"n_jets": (1, 2)})
    assert (one_jet == ak.to_numpy(expected["n_jets"] == 1)).all()


@pytest.mark.parametrize("kind", ["lepton_scale", "jet_scale"])
def test_a_scale_keeps_the_event_balanced(events, kind):
    def balance(detector):
        parts = [
            x.total(x.pt * np.cos(x.phi), len(detector)) for x in (detector.leptons, detector.jets)
        ]
        return detector.met_x + sum(parts)

    nominal = record.detector(events)
    varied = Shift(kind=kind, size=0.02, lever=1).moved(nominal, simulated(events), -1)
    name = kind.replace("_scale", "s")
    assert getattr(varied, name).pt == pytest.approx(0.98 * getattr(nominal, name).pt)
    assert balance(varied) == pytest.approx(balance(nominal), abs=1e-2)


def test_met_resolution_widens_the_error(events):
    nominal, truth = record.detector(events), simulated(events)
    varied = MetResolution(kind="met_resolution", size=0.1, lever=2).moved(nominal, truth, 1)
    before, after = (np.std(x.met_y - truth.true_met[1]) for x in (nominal, varied))
    assert after / before == pytest.approx(1.2, rel=1e-4)


def test_the_parts_of_a_split_met_resolution_add_up_to_the_whole(events):
    nominal, truth = record.detector(events), simulated(events)
    whole = MetResolution(kind="met_resolution", size=0.1)
    parts = whole.model_copy(update={"n_jets": (0, 1, 2), "axes": ("along", "across")}).directions()

    def change(variation):
        moved = variation.moved(nominal, truth, 1)
        return moved.met_x - nominal.met_x + 1j * (moved.met_y - nominal.met_y)

    changes = np.array([change(part) for part in parts]).reshape(3, 2, -1)
    assert changes.sum(axis=(0, 1)) == pytest.approx(change(whole), abs=1e-3)

    leptons = ak.to_numpy(ak.sum(events.lepton_pt * np.exp(1j * events.lepton_phi), axis=1))
    along, across = changes.sum(axis=0) / (leptons / abs(leptons))
    assert along.imag == pytest.approx(0, abs=1e-2) and across.real == pytest.approx(0, abs=1e-2)
    jets = ak.to_numpy(ak.sum((events.jet_pt > 30) & (abs(events.jet_eta) < 4.5), axis=1))
    assert np.array_equal(changes.any(axis=1), np.minimum(jets, 2) == np.c_[[0, 1, 2]])


@pytest.mark.parametrize("sign", [1, -1])
def test_no_allowed_scale_selects_an_event_that_the_skim_drops(bundled, sign):
    events, tight = bundled("ww", 1), Preselection(leading_pt=30, subleading_pt=20)
    detector = record.detector(events)
    varied = Shift(kind="lepton_scale", size=0.1, lever=1).moved(detector, simulated(events), sign)
    kept = tight.could_pass(detector.leptons, len(detector))
    assert not (tight.apply(varied).mask & ~kept).any() and not kept.all()


def test_b_tagging_moves_events_between_categories_and_keeps_their_sum(events):
    selected = Preselection().apply(record.detector(events))
    truth, weight = simulated(events)[selected.mask], record.flat(events.weight)[selected.mask]
    tagging = BTagging(kind="b_tagging", size=0.05, efficiency=0.62)
    factor, _ = tagging.factors(selected.events, truth, [], [])
    tags = selected.events.n_btags
    assert np.average(factor, weights=weight) == pytest.approx(1, abs=0.01)
    assert np.average(factor[tags == 2], weights=weight[tags == 2]) == pytest.approx(
        1.05**2, abs=0.01
    )
    assert factor[tags == 0].mean() < 0.92


def test_event_random_numbers_are_fair_and_depend_on_the_id_alone():
    ids = (1 << 44) + np.arange(100_000)

    def normal(ids):
        state = event_random.stream_state(ids, event_random.Stream.DIFFUSION)
        return event_random.normal_from(state, 6, 0, np)

    noise = normal(ids)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-5
    table = np.column_stack(
        [noise, event_random.fold(ids), event_random.half(ids), np.roll(noise[:, 0], 1)]
    )
    assert np.abs(np.corrcoef(table.T) - np.eye(9)).max() < 0.015
    assert (normal(ids[::-7]) == noise[::-7]).all()
    # Stored models were trained on these folds, so they must never change.
    assert event_random.fold(np.arange(16)).tolist() == [
        1,
        0,
        1,
        1,
        1,
        1,
        0,
        0,
        0,
        1,
        1,
        1,
        0,
        1,
        1,
        1,
    ]
