"""A sample's true angles tell how it was generated, however it was skimmed."""

import functools

import numpy as np
import pytest
from decay_densities import components, momentum
from scipy.spatial.transform import Rotation

from hwwbell import HwwbellError
from hwwbell.physics import decay_check
from hwwbell.physics.decay_check import check_decays, decay_sums
from hwwbell.physics.frames import decay_of
from hwwbell.physics.states import spin_components, template_weight
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

SKIMS = {
    "none": lambda a, b: a.pt > 0,
    "hard leptons": lambda a, b: (np.minimum(a.pt, b.pt) > 20) & (abs(a.eta) < 2),
    "signal region": lambda a, b: ((a + b).mass < 55) & (abs(a.deltaphi(b)) < 1.8),
    "low mass": lambda a, b: (a + b).mass < 25,
    "high mass": lambda a, b: (a + b).mass > 55,
}


@functools.cache
def sample(name):
    return record.read_table(str(BUNDLE_FOLDER / name / "0000.parquet"))


def skimmed(name, skim="none"):
    momenta = record.true_momenta(sample(name))
    kept = SKIMS[skim](momentum(momenta[:, 0, 0]), momentum(momenta[:, 1, 0]))
    return record.true_decay(sample(name))[kept], record.flat(sample(name).weight)[kept]


def test_a_turn_is_a_rotation_of_the_neutrinos_in_their_rest_frame():
    momenta = record.true_momenta(sample("hww")[:300])
    decay = decay_of(momenta[:, :, 0], momenta[:, :, 1])
    momenta, decay = (each[decay.mass_plus > decay.mass_minus] for each in (momenta, decay))
    pair = momentum(momenta[:, :, 1].sum(axis=1))
    lepton, neutrino = (components(momentum(momenta[:, 0, i]).boostCM_of_p4(pair)) for i in (0, 1))
    axis = lepton[:, 1:] / np.linalg.norm(lepton[:, 1:], axis=1, keepdims=True)
    rotation = Rotation.from_rotvec(2 * np.pi / decay_check.TURNS * axis)
    turned = momentum(np.column_stack([neutrino[:, 0], rotation.apply(neutrino[:, 1:])]))
    turned = turned.boost_p4(pair)
    want = decay_of(momenta[:, :, 0], np.stack([components(turned), components(pair - turned)], 1))

    _, light, first, second, phase = decay_check._turned(decay)
    plane = (want.plus[:, :2] @ [1, -1j]) * (want.minus[:, :2] @ [1, 1j])
    found = np.stack([light[1] / want.mass_minus, first[1], second[1], phase[1]])
    expected = [np.ones(len(plane)), want.plus[:, 2], want.minus[:, 2], plane / abs(plane)]
    # The bundled momenta are rounded, and the leptons have masses.
    assert np.median(abs(found - expected), axis=1).max() < 1e-3


@pytest.mark.parametrize("skim", SKIMS)
def test_right_samples_pass_under_any_skim_and_with_negative_weights(skim):
    for name, declared in (("hww", "isotropic"), ("hww_sm", "sm"), ("hww_sm_truth", "entangled")):
        decay, weight = skimmed(name, skim)
        signs = np.random.default_rng(0).choice([-1, 1], len(weight), p=[0.2, 0.8])
        check_decays(decay_sums(decay, weight), declared)
        check_decays(decay_sums(decay, weight * signs), declared)
        for rows in np.array_split(np.arange(len(weight)), 30):
            check_decays(decay_sums(decay[rows], weight[rows]), declared)


@pytest.mark.parametrize("skim", ["none", "signal region"])
@pytest.mark.parametrize(
    ("name", "declared", "looks"),
    [
        ("hww_sm", "isotropic", "the Standard Model's"),
        ("hww", "sm", "isotropic"),
        ("hww_cp_mixed_truth", "sm", ".*CP-mixed"),
        ("hww_cp_mixed_truth", "isotropic", ".*CP-mixed"),
        ("hww_cp_odd_truth", "sm", ".*CP-odd"),
        ("hww_cp_odd_truth", "isotropic", ".*CP-odd"),
    ],
)
def test_wrong_samples_are_refused_with_what_they_look_like(name, declared, looks, skim):
    with pytest.raises(HwwbellError, match=f"look like {looks}"):
        check_decays(decay_sums(*skimmed(name, skim)), declared)


@pytest.mark.parametrize("state", ["dephased", "longitudinal", "product"])
def test_a_separable_sample_passes_as_itself_and_not_as_the_standard_model(state):
    decay, weight = skimmed("hww")
    sums = decay_sums(decay, weight * template_weight(spin_components(decay, "isotropic"), state))
    check_decays(sums, state)
    with pytest.raises(HwwbellError, match=f"look like the separable state '{state}'"):
        check_decays(sums, "sm")


def test_the_sums_add_over_chunks_and_skip_events_without_truth():
    decay, weight = skimmed("hww")
    decay.mass[::3] = np.nan
    known = np.flatnonzero(np.isfinite(decay.mass))
    parts = [decay_sums(decay[rows], weight[rows]) for rows in np.split(known, [0, 100])]
    assert np.allclose(sum(parts), decay_sums(decay, weight), rtol=1e-9, atol=0)
    check_decays(parts[0], "sm")
