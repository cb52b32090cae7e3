"""The formulas, against reference values and against each other."""

import numpy as np
import pytest
from decay_densities import decay_density
from hypothesis import given, settings, strategies as st

from hwwbell.physics import frames, states, wigner
from hwwbell.physics.angular import bell_operator, event_i3
from hwwbell.physics.entanglement import estimate_state, measures
from hwwbell.physics.states import TEMPLATES, spin_components, template_weight

seeded = settings(derandomize=True, max_examples=15, deadline=None)


def sphere_pairs(masses=(80.0, 30.0)):
    """A quadrature over both lepton directions that is exact for the polynomials here."""
    cosines, weights = np.polynomial.legendre.leggauss(4)
    points = frames.direction(np.repeat(cosines, 6), np.tile(np.arange(6) * np.pi / 3 + 0.1, 4))
    weights = np.repeat(weights, 6) / 12
    ones = np.ones(24 * 24)
    plus, minus = np.repeat(points, 24, axis=0), np.tile(points, (24, 1))
    decay = frames.Decay(plus, minus, masses[0] * ones, masses[1] * ones, 125 * ones)
    return decay, np.outer(weights, weights).ravel()


def isotropic(count, seed):
    random = np.random.default_rng(seed)
    plus, minus = frames.direction(
        *random.uniform([[[-1]], [[0]]], [[[1]], [[2 * np.pi]]], (2, 2, count))
    )
    heavy, light, probability = states.mass_spectrum()
    drawn = random.choice(len(heavy), count, p=probability)
    return frames.Decay(plus, minus, heavy[drawn], light[drawn], np.full(count, 125.0))


def random_state(seed):
    root = np.random.default_rng(seed).normal(size=(9, 9, 2)) @ [1, 1j]
    return root @ root.conj().T / np.linalg.norm(root) ** 2


def test_singlet_and_largest_eigenvalue():
    assert measures(states.sm_state(1.0))["i3_xy"] == pytest.approx(2.87293, abs=1e-5)
    assert np.linalg.eigvalsh(bell_operator()).max() == pytest.approx(2.91485, abs=1e-5)


def test_standard_model_reference_values():
    rho = states.mean_sm_state()
    expected = {
        "i3_xy": 2.247,
        "i3_yz": 2.618,
        "i3_zx": 2.618,
        "longitudinal_fraction": 0.605,
        "negativity": 0.828,
        "concurrence_bound": 0.952,
    }
    assert {k: float(x) for k, x in measures(rho).items()} == pytest.approx(expected, abs=6e-4)
    c = np.zeros((9, 9))
    c[[1, 6, 2, 7], [6, 1, 7, 2]], c[[4, 5], [4, 5]] = -0.158, 0.099
    c[3, 3], c[[3, 8], [8, 3]], c[8, 8] = 0.151, -0.144, -0.016
    assert wigner.coefficients(rho)[1:, 1:] == pytest.approx(c[1:, 1:], abs=6e-4)


def test_per_event_distribution():
    """The limits of the mean, the spread and the tail's share are at least 4.5 of their errors."""
    decay = isotropic(1_000_000, 1)
    weight = template_weight(spin_components(decay, "isotropic"), "entangled")
    i3 = event_i3(decay.plus, decay.minus)
    assert np.average(i3, weights=weight) == pytest.approx(2.247, abs=0.07)
    assert np.sqrt(np.cov(i3, aweights=weight)) == pytest.approx(11.8, abs=0.1)
    assert np.average(np.abs(i3) > 10, weights=weight) == pytest.approx(0.42, abs=0.006)
    assert -25.11 < i3.min() < -24.8 and 29.3 < i3.max() < 29.62
    assert 3.3 < weight.max() < 3.55
    assert weight.mean() ** 2 / (weight**2).mean() == pytest.approx(0.58, abs=0.01)


@seeded
@given(st.integers(0, 10**6))
def test_tomography_inverts_the_decay_density_of_any_state(seed):
    rho, (decay, weights) = random_state(seed), sphere_pairs()
    weights = weights * decay_density(rho, decay)
    assert weights.sum() == pytest.approx(1)
    found = estimate_state([(decay, weights)]).expansion
    assert wigner.density_matrix(found) == pytest.approx(rho, abs=1e-12)
    for turns, plane in enumerate(("xy", "yz", "zx")):
        i3 = event_i3(np.roll(decay.plus, -turns, 1), np.roll(decay.minus, -turns, 1))
        assert weights @ i3 == pytest.approx(measures(rho)[f"i3_{plane}"])


@seeded
@given(st.floats(60, 85), st.floats(5, 39))
def test_closed_form_weights_match_the_general_density(heavy, light):
    decay, _ = sphere_pairs((heavy, light))
    entangled = states.sm_state(states.kappa(heavy, light))
    apart = entangled.reshape(3, 3, 3, 3)
    partly = np.diag(np.diag(entangled))
    partly[[2, 6], [6, 2]] = entangled[2, 6]
    matrices = {
        "entangled": entangled,
        "dephased": np.diag(np.diag(entangled)),
        "partly_dephased": partly,
        "product": np.kron(np.einsum("abcb->ac", apart), np.einsum("abad->bd", apart)),
        "longitudinal": np.diag(np.eye(9)[4]),
    }
    from_isotropic, from_sm = (spin_components(decay, x) for x in ("isotropic", "sm"))
    for name, rho in matrices.items():
        density = decay_density(rho, decay)
        assert template_weight(from_isotropic, name) == pytest.approx(density, abs=1e-12)
        ratio = density / decay_density(entangled, decay)
        assert template_weight(from_sm, name) == pytest.approx(ratio)
        assert (measures(rho)["negativity"] < 1e-12) == (
            name not in ("entangled", "partly_dephased")
        )


def test_events_without_truth_are_the_same_in_every_hypothesis():
    decay = frames.Decay(*np.full((2, 1, 3), np.nan), *np.full((3, 1), np.nan))
    for decays in ("isotropic", "sm"):
        components = spin_components(decay, decays)
        whole = [name for name in TEMPLATES if not name.endswith("_part")]
        assert [template_weight(components, name)[0] for name in whole] == [1] * len(whole)


@pytest.mark.slow
def test_errors_match_the_scatter_of_repeated_samples():
    found = []
    for seed in range(300):
        decay = isotropic(4000, seed)
        weight = template_weight(spin_components(decay, "isotropic"), "entangled")
        found.append(
            estimate_state(
                [(decay[:1500], weight[:1500]), (decay[1500:], weight[1500:])]
            ).measures()
        )
    for name, truth in measures(states.mean_sm_state()).items():
        values, errors = np.array([entry[name] for entry in found]).T
        if name == "negativity":
            # Noise biases it, so it has an interval that must cover, and no standard deviation.
            binomial_error = np.sqrt(0.68 * 0.32 / len(values))
            assert np.mean(abs(values - truth) <= errors) > 0.68 - 4.5 * binomial_error
        else:
            # The spread of 300 values has an error of 4.1%.
            assert values.std() == pytest.approx(errors.mean(), rel=0.2), name
            assert abs(values.mean() - truth) < 4.5 * values.std() / len(values) ** 0.5, name


def boosted(momenta, velocity):
    """A Lorentz boost of rows of (E, px, py, pz), written out."""
    velocity = np.asarray(velocity, float)
    gamma = 1 / np.sqrt(1 - velocity @ velocity)
    along = momenta[..., 1:] @ velocity
    shift = (gamma**2 / (1 + gamma) * along + gamma * momenta[..., 0])[..., None] * velocity
    return np.concatenate(
        [gamma * (momenta[..., :1] + along[..., None]), momenta[..., 1:] + shift], -1
    )


@pytest.mark.parametrize("velocity", [(0, 0, 0), (0.3, -0.2, 0.8)])
def test_helicity_frame_of_a_decay_built_by_hand(velocity):
    # With the W+ along +x: k = x, r = z and n = r x k = y.
    axes = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    plus, minus = frames.direction(np.array([0.3, -0.7]), np.array([1.0, -2.0]))
    pairs = []
    for unit, mass, momentum in ((plus, 80, 20), (minus, 30, -20)):
        at_rest = mass / 2 * np.array([[1, *(unit @ axes)], [1, *(-unit @ axes)]])
        pairs.append(boosted(at_rest, [momentum / np.hypot(mass, momentum), 0, 0]))
    event = boosted(np.array(pairs), velocity)[None]
    decay = frames.decay_of(event[:, :, 0], event[:, :, 1])
    assert decay.plus[0] == pytest.approx(plus) and decay.minus[0] == pytest.approx(minus)
    assert (decay.mass_plus[0], decay.mass_minus[0]) == pytest.approx((80, 30))
