"""Importance sampling: what the rules see, and that the weights make up for what they drop."""

import awkward as ak
import numpy as np
import pydantic
import pytest

import hwwbell
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.simulation.shard import skim
from hwwbell.samples.simulation.thinning import Thinning, hard_factors, skim_factors

# Back to back at eta = 0, these leptons have mll = 2 sqrt(40 x 10). The neutrino balances them.
LEPTONS = [(10, 0, 0, 11), (40, 0, np.pi, -13), (30, 1, 0, 12)]
B_QUARKS = [(70, 3, 1, 5), (25, -1, 2, -5)]


def factor(particles, *rules, weight=1.0):
    of_one_trial = [(0, *particle) for particle in particles]
    return hard_factors([Thinning(**rule) for rule in rules], [weight], of_one_trial)[0]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("mll", 40),
        ("leading_pt + subleading_pt / 10", 41),
        ("met", 30),
        ("mt", 80),
        ("leading_b_pt - subleading_b_pt", 45),
        ("leading_central_b_pt + subleading_central_b_pt", 25),
        ("5 + n_jets + third_pt", 6),
        ("12 / weight", 6),
    ],
)
def test_a_rule_sees_the_hard_process(formula, value):
    assert factor(LEPTONS + B_QUARKS, {"one_in": formula}, weight=-2.0) == value


def test_the_pair_is_the_hardest_leptons_in_the_tracker_or_stand_ins_for_them():
    forward, third = (90, 4, 0, 11), (7, 1, 1, -11)
    assert factor([*LEPTONS, forward, third], {"one_in": "mll + third_pt"}) == 47
    assert factor([LEPTONS[0], *B_QUARKS], {"one_in": "leading_pt + max_abs_eta"}) == 26
    with pytest.raises(hwwbell.HwwbellError, match="needs two visible particles"):
        factor(LEPTONS[1:], {"one_in": 2})


def test_matching_rules_multiply_to_a_whole_number_of_at_least_one():
    matches, misses = ({"when": {"mll": window}, "one_in": 3} for window in ((30, 50), (50, 60)))
    assert factor(LEPTONS, matches, misses, {"one_in": "mll / 15"}) == 8
    assert factor(LEPTONS, matches, {"one_in": 0.1}) == 1


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"one_in": "1 + mlll"}, "unknown quantity 'mlll'; did you mean 'mll'"),
        ({"when": {"m_t": (0, 1)}, "one_in": 2}, "unknown quantity 'm_t'"),
        ({"one_in": 0}, "above 0"),
        ({"one_in": "open('a')"}, "unknown function"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_is_refused(rule, cause):
    with pytest.raises((hwwbell.HwwbellError, pydantic.ValidationError), match=cause):
        Thinning(**rule)


@pytest.mark.parametrize("formula", ["1 / third_pt", "sqrt(20 - mll)", "20 - mll"])
def test_a_factor_that_would_cut_or_is_no_number_is_refused(formula):
    with pytest.raises(hwwbell.HwwbellError, match="for some events"):
        factor(LEPTONS, {"one_in": formula})


def test_b_jets_are_told_by_their_flavour_and_not_their_tag(bundled):
    events = bundled("ttbar", 1)[:500]
    b_pts = events.jet_pt[(abs(events.jet_flavour) == 5) & (abs(events.jet_eta) < 2.5)]
    hardest = ak.to_numpy(ak.fill_none(ak.max(b_pts, axis=1), 1))
    found = skim_factors([Thinning(one_in="leading_central_b_pt")], events)
    assert found.tolist() == np.rint(hardest).tolist()


def recipe(**keys):
    return Recipe(seed=1, cross_section=1, lhe="a", **keys)


def test_thinned_events_match_the_whole_sample(bundled):
    def spectrum(events, weight):
        selected = Preselection().apply(record.detector(events))
        edges = [0, 30, 50, 70, 100, 150, np.inf]
        return np.histogram(selected.events.mll, edges, weights=weight[selected.mask])[0]

    whole = bundled("ww", 2)
    # New ids, or the events that survived an earlier thinning would meet the same random numbers.
    whole = ak.with_field(whole, np.arange(len(whole)), "event_id")
    rules = [{"one_in": "min(2 + (mll / 30)**2, 40)"}, {"one_in": "1 / weight"}]
    thinning = recipe(skim_thinning=rules)
    kept, _ = skim(whole, thinning, 0)
    weight, one_in = record.flat(whole.weight), skim_factors(thinning.skim_thinning, whole)

    assert len(kept) < 0.6 * len(whole)
    assert kept.weight.tolist() == (weight * one_in)[record.flat(kept.event_id)].tolist()
    error = np.sqrt(spectrum(whole, weight**2 * (one_in - 1)))  # of keeping each with 1 / N
    difference = spectrum(kept, record.flat(kept.weight)) - spectrum(whole, weight)
    assert np.all(abs(difference) < 5 * error)  # six bins, each off once in 1.7 million


def test_only_the_first_shards_store_true_leptons(bundled):
    events = bundled("ww", 1)[:100]
    first, second = (skim(events, recipe(truth_shards=1), index)[0] for index in (0, 1))
    lost = [name for name in record.FIELDS if first[name].tolist() != second[name].tolist()]
    assert lost == list(record.TRUTH_FIELDS[:16])
    assert np.isfinite(record.true_decay(first).mass).all()
    assert np.isnan(record.true_decay(second).mass).all()
