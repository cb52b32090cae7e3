"""The parametric response of a detector with pile-up."""

import awkward as ak
import numpy as np
import pytest

from hwwbell.samples import record
from hwwbell.samples.response import Response

SIZE = 20_000


def alike(leptons, jets=(), met=50.0):
    """Copies of one event, with leptons as (pT, PDG id) and jets as (pT, flavour), all along x."""

    def objects(listed, label):
        pt, labels = np.tile(np.reshape(listed, (-1, 2)), (SIZE, 1)).T
        zeros = np.zeros(len(pt), "f4")
        event = np.repeat(np.arange(SIZE), len(listed))
        return {"event": event, "pt": pt.astype("f4"), "eta": zeros, "phi": zeros, label: labels}

    jet_columns = objects(jets, "flavour")
    fields = {"event_id": np.arange(SIZE), "weight": np.full(SIZE, 2.0)}
    fields |= {"met_pt": np.full(SIZE, met), "met_phi": np.full(SIZE, np.pi)}
    return record.assemble(
        objects(leptons, "pdg"), jet_columns | {"btag": jet_columns["eta"]}, fields
    )


PAIR = [(30, 11), (20, -13)]
NO_PILE_UP_JETS = {"central_rate": 0, "forward_rate": 0}


def binomial(probability):
    return pytest.approx(probability, abs=4.5 * np.sqrt(probability * (1 - probability) / SIZE))


def test_an_events_response_does_not_depend_on_the_events_beside_it(bundled):
    events = bundled("ttbar", 1)[:500]
    chosen = np.random.default_rng(0).permutation(len(events))[:100]
    together, apart = Response().apply(events), Response().apply(ak.to_packed(events[chosen]))
    assert ak.array_equal(together[chosen], apart, equal_nan=True)
    assert together[list(record.FIELDS)].type == events.type
    assert ak.array_equal(together[list(record.TRUTH_FIELDS)], events[list(record.TRUTH_FIELDS)])
    assert ak.all(together.jet_pt[:, :-1] >= together.jet_pt[:, 1:])
    assert len(Response().apply(events[:0])) == 0


def test_efficiencies_of_a_pair_go_into_the_weight():
    leptons = {"efficiency": 0.9, "loss_at_15_gev": 0.1, "electron_trigger": 0.5}
    seen = Response(pile_up=46, leptons=leptons).apply(alike(PAIR))
    # Only the electron is hard enough to trigger. At twice the pile-up they lose 10% and 15%.
    assert record.flat(seen.weight) == pytest.approx(2 * 0.5 * (0.9 * 0.9) * (0.9 * 0.85))
    assert set(record.generator_weight(seen)) == {2} and set(ak.num(seen.lepton_pt)) == {2}


def test_a_third_lepton_can_be_lost():
    leptons = {"efficiency": 0.8, "loss_at_15_gev": 0, "electron_trigger": 1, "muon_trigger": 1}
    seen = Response(leptons=leptons).apply(alike([(50, 11), (40, -13), (30, 13)]))
    pairs = ak.num(seen.lepton_pt) == 2
    assert ak.mean(pairs) == binomial(3 * 0.8**2 * 0.2) and set(seen.weight[pairs]) == {2}


def test_a_lost_lepton_takes_its_loose_flag_with_it():
    events = alike([(40, 11), (30, -13), (16, 11)])
    events["lepton_loose"] = events["lepton_pt"] == 30
    seen = Response(pile_up=100).apply(events)
    assert ak.any(ak.num(seen["lepton_pt"]) < 3)
    assert seen["lepton_loose"].tolist() == (seen["lepton_pt"] == 30).tolist()


@pytest.mark.parametrize("pile_up", [0, 23, 92])
def test_met_noise_grows_as_the_root_of_the_pile_up(pile_up):
    """Leptons of 50 GeV and a MET of 70 leave a soft recoil of 20, of which half is seen."""
    met = {"noise": 10, "soft_response": 0.5}
    response = Response(pile_up=pile_up, met=met, jets=NO_PILE_UP_JETS)
    seen, width = record.detector(response.apply(alike(PAIR, met=70))), 10 * (pile_up / 23) ** 0.5
    tolerance = 4 * width / SIZE**0.5 + 1e-4
    assert seen.met_x.mean() == pytest.approx(-60, abs=tolerance)
    assert [seen.met_x.std(), seen.met_y.std()] == pytest.approx([width, width], abs=tolerance)


def test_met_balances_what_pile_up_adds_to_the_jets():
    response = Response(pile_up=60, met={"noise": 0}, jets={"offset": 0})
    seen = response.apply(alike(PAIR, [(100, 21)], met=150))
    jets_x = ak.sum((seen.jet_pt * np.cos(seen.jet_phi))[seen.jet_pt > 20], axis=1)
    assert record.detector(seen).met_x == pytest.approx(-50 - ak.to_numpy(jets_x), abs=1e-3)


def test_pile_up_jets_are_poisson_with_a_falling_spectrum():
    jets = {"central_rate": 0.2, "forward_rate": 0.3, "pile_up_slope": 5}
    seen = Response(pile_up=46, jets=jets).apply(alike(PAIR))
    assert ak.mean(ak.num(seen.jet_pt) == 0) == binomial(np.exp(-1))
    assert ak.mean(ak.any(abs(seen.jet_eta) < 2.5, axis=1)) == binomial(1 - np.exp(-0.4))
    assert ak.mean(ak.any(seen.jet_pt > 25, axis=1)) == binomial(1 - np.exp(-np.exp(-2)))
    assert not ak.any(seen.jet_btag[abs(seen.jet_eta) > 2.5])


def test_jets_are_tagged_by_their_flavour():
    seen = Response(jets=NO_PILE_UP_JETS).apply(alike(PAIR, [(500, 5), (400, 4), (300, 21)]))
    tags, weight = ak.to_numpy(seen.jet_btag), record.flat(seen.weight)
    assert np.average(tags, 0, weight).tolist() == [binomial(0.85), binomial(0.32), binomial(0.03)]


def test_untagged_b_jets_get_more_events_at_the_same_yield():
    response = Response(jets=NO_PILE_UP_JETS)
    seen = response.apply(alike(PAIR, [(500, 5), (400, 5)]))
    untagged = ~ak.to_numpy(ak.any(seen.jet_btag, axis=1))
    share = record.flat(seen.weight) / record.flat(response.apply(alike(PAIR)).weight)
    assert untagged.mean() == binomial(0.6**2)
    assert share[untagged] * 0.6**2 == pytest.approx(0.15**2)
    assert share.mean() == pytest.approx(1, abs=4.5 * share.std() / SIZE**0.5)


def test_another_seed_gives_an_independent_response():
    first, second = (record.detector(Response(seed=x).apply(alike(PAIR))).met_x for x in (0, 1))
    for lag in (0, 1):  # nor does an event get the numbers of its neighbour
        assert abs(np.corrcoef(first, np.roll(second, lag))[0, 1]) < 4 / SIZE**0.5


def test_dropping_the_forward_jets_changes_nothing_else(bundled):
    events = bundled("ttbar", 1)[:500]
    whole, central = Response().apply(events), Response(jets={"max_abs_eta": 2.5}).apply(events)
    is_central = abs(whole.jet_eta) < 2.5
    assert not ak.all(is_central) and ak.array_equal(central.jet_pt, whole.jet_pt[is_central])
    assert ak.array_equal(central[["met_pt", "weight"]], whole[["met_pt", "weight"]])
