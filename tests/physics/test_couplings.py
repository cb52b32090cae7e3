"""Anomalous couplings, against Pythia and against the matrix element written out in full."""

from itertools import permutations

import numpy as np
import pytest
from decay_densities import decay_density
from hypothesis import given, settings, strategies as st

from hwwbell.analysis.studies.coupling_limits import interval
from hwwbell.analysis.studies.smeft import against_pythia
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.frames import Decay, direction
from hwwbell.physics.states import (
    JZ_ZERO,
    W_MASS,
    amplitudes,
    coupling_weights,
    decay_amplitudes,
    spin_components,
    template_weight,
)
from hwwbell.physics.wigner import event_coefficients
from hwwbell.samples import record

METRIC = np.diag([1.0, -1, -1, -1])
SIGMA_BAR = np.array([np.eye(2), [[0, -1], [-1, 0]], [[0, 1j], [-1j, 0]], [[-1, 0], [0, 1]]])
EPSILON = np.zeros((4,) * 4)  # with lower indices, and 0123 at -1
for order in permutations(range(4)):
    EPSILON[order] = -np.linalg.det(np.eye(4)[list(order)])


def current(fermion, antifermion):
    """The V - A current of two massless particles, from their left-handed spinors."""
    first, second = (
        np.stack([-(x - 1j * y), e + z], axis=1) / np.sqrt(e + z)[:, None]
        for e, x, y, z in (fermion.T, antifermion.T)
    )
    return np.einsum("ea,mab,eb->em", first.conj(), SIGMA_BAR, second)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(a=st.floats(-3, 3), b=st.floats(-3, 3))
def test_amplitudes_match_the_vertex_between_lepton_currents(bundled, a, b):
    """This holds the dependence on the W masses too, which Pythia's decays cannot."""
    events = bundled("hww_sm_truth")[:300]
    truth = record.true_momenta(events)
    plus, minus = current(truth[:, 0, 1], truth[:, 0, 0]), current(truth[:, 1, 0], truth[:, 1, 1])
    q1, q2 = truth.sum(axis=2).swapaxes(0, 1)

    def dot(x, y):
        return np.einsum("em,mn,en->e", x, METRIC, y)

    even = dot(q1, q2) * dot(plus, minus) - dot(q1, minus) * dot(q2, plus)
    odd = np.einsum("mnrs,em,en,er,es->e", EPSILON, plus, minus, q1, q2, optimize=True)
    expected = 1 - 2 * (a * even + b * odd) / (W_MASS**2 * dot(plus, minus))
    terms = decay_amplitudes(record.true_decay(events))
    assert abs((1, a, b) @ terms / terms[0]) == pytest.approx(abs(expected), rel=1e-5, abs=1e-5)


def isotropic(count, masses=(80.0, 31.0, 125.0)):
    cosines, turns = np.random.default_rng(0).uniform(-1, 1, (2, 2, count))
    return Decay(*direction(cosines, np.pi * turns), *(np.full(count, x) for x in masses))


@pytest.mark.parametrize(
    ("terms", "columns"), [((1, -0.7, 0), slice(3)), ((1, 0, 1.3), slice(3, 6))]
)
def test_templates_add_up_to_the_decay_density(terms, columns):
    decay, value = isotropic(200), sum(terms[1:])
    standard = template_weight(spin_components(decay, "isotropic"), "entangled")
    weight = standard + coupling_weights(decay, standard)[:, columns] @ [value, -value, value**2]
    states, psi = amplitudes(*np.array([[80.0], [31.0], [125.0]]))[:, 0], np.zeros(9, complex)
    psi[JZ_ZERO] = terms @ states / np.linalg.norm(states[0])
    assert weight == pytest.approx(decay_density(np.outer(psi, psi.conj()), decay))


def test_the_papers_observable_is_blind_to_a_cp_odd_coupling_and_ours_is_not():
    decay, psi = isotropic(1_000_000), np.zeros(9, complex)
    psi[JZ_ZERO] = np.array([1 + 0.5j, -1.7, 1 - 0.5j]) / np.sqrt(2.5 + 1.7**2)
    weight = decay_density(np.outer(psi, psi.conj()), decay)
    means = {x: np.average(f(decay.plus, decay.minus), weights=weight) for x, f in ANGULAR.items()}
    # By hand: 2 kappa epsilon / N from the single flips, and 2 epsilon / N from the double flip.
    # The limit is 4.8 times the statistical error of 0.0052.
    assert means["o_odd"] == pytest.approx((1.7 + 1) / (2.5 + 1.7**2), abs=0.025)
    assert means["o_cp"] == pytest.approx(0, abs=0.025)
    c = event_coefficients(decay.plus[:9], decay.minus[:9])
    expected = c[:, 3, 3] + c[:, 3, 8] + c[:, 8, 3] + c[:, 8, 8]
    assert ANGULAR["o_hw"](decay.plus[:9], decay.minus[:9]) == pytest.approx(expected)


def test_reweighting_matches_pythias_cp_odd_and_mixed_decays():
    rows = {(row["decays"], row["observable"]): row for row in against_pythia()}
    assert len(rows) == 12 and max(abs(row["pull"]) for row in rows.values()) < 4.5
    assert (
        rows["mixed, b = 1", "o_odd"]["pythia"] > 20 * rows["mixed, b = 1", "o_odd"]["pythia_error"]
    )


def test_an_interval_ends_where_the_scan_crosses():
    values = np.r_[-40:0, 1:41] / 10
    assert interval(values, (values / 0.63) ** 2, 2) == pytest.approx((-1.26, 1.26, False))
    low, high, others = interval(values, np.where(values > 0, 9 * np.sin(values) ** 2, 0.5), 1)
    assert np.isnan(low) and high == pytest.approx(np.arcsin(1 / 3), abs=0.005) and others
