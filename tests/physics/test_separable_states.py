"""The separable states on the grid of W masses, against density matrices and simulated events."""

import numpy as np
import pytest
from decay_densities import decay_density

from hwwbell.physics.separable_states import MassGrid
from hwwbell.physics.states import (
    JZ_ZERO,
    kappa,
    sm_state,
    spin_components,
    template_weight,
)
from hwwbell.samples import record

GRID = MassGrid((18, 29, 41), (70, 80.4))


def test_the_standard_populations_have_the_known_longitudinal_fraction():
    transverse, longitudinal = GRID.standard_populations().sum(axis=(1, 2))
    assert (transverse, longitudinal) == pytest.approx((0.395, 0.605), abs=1e-3)


def test_the_cells_hold_what_pythia_puts_in_them(bundled):
    decay = record.true_decay(bundled("hww_sm_truth"))
    light, heavy = np.sort([decay.mass_plus, decay.mass_minus], axis=0)
    counted = np.bincount(GRID.cell_of(light, heavy), minlength=GRID.cells)
    expected = len(light) * GRID.standard_populations().sum(axis=0).ravel()
    # Four Poisson errors, and 5% for Pythia's running widths and its lower bound on the mass.
    assert (np.abs(counted - expected) < 4 * np.sqrt(expected) + 0.05 * expected).all()


def test_extreme_states_are_pure_in_each_cell_and_keep_the_heavier_ws_line_shape():
    standard, states = GRID.standard_populations(), GRID.extreme_states()
    assert len(states) == 4 * 2**3 and len(np.unique(states, axis=0)) == len(states)
    assert (states.prod(axis=1) == 0).all()
    for amounts in (states * standard).sum(axis=1):
        (light_bin,) = np.flatnonzero(amounts.any(axis=1))
        assert amounts[light_bin] == pytest.approx(standard.sum(axis=0)[light_bin])


@pytest.mark.parametrize("width", [0, 1, 5])
def test_smoothing_keeps_a_template_that_is_linear_in_the_lighter_mass(width):
    grid = MassGrid(tuple(range(10, 40, 2)), (70, 80.4))
    per_event = 3 + 0.1 * np.array([8, *range(11, 38, 2), 40])[:, None]
    templates = grid.standard_populations() * per_event
    plain, smoothed = grid.extreme_states(), grid.smoothed_states(width)
    assert np.tensordot(smoothed, templates, 3) == pytest.approx(
        np.tensordot(plain, templates, 3), rel=1e-4
    )
    assert np.allclose(smoothed, plain) == (width == 0)


@pytest.mark.parametrize(("part", "kept"), [("transverse", [1, 0, 1]), ("longitudinal", [0, 1, 0])])
def test_a_populations_weight_is_the_density_of_its_diagonal_matrix(bundled, part, kept):
    decay = record.true_decay(bundled("hww_sm_truth")[:200])
    mask = np.zeros((9, 9))
    mask[JZ_ZERO, JZ_ZERO] = kept
    rho = sm_state(kappa(decay.mass_plus, decay.mass_minus, decay.mass)) * mask
    weight = template_weight(spin_components(decay, "isotropic"), f"{part}_part")
    assert weight == pytest.approx(decay_density(rho, decay))
