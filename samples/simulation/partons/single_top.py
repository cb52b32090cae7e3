"""A top quark with a W boson, g b -> t W, which Pythia lacks.

Pythia does have g b -> t H, with a charged Higgs boson, and at the W's mass that is nearly the
same process. It supplies the parton densities and the phase space, and each event is weighted by
the ratio of the two leading-order matrix elements, with the spin correlations of both decays.

Momenta are arrays (E, px, py, pz) in GeV. Spinors are in the chiral basis, the left-handed
half first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .particles import CHARGED_HIGGS, GLUON, INCOMING, NEUTRINOS, TOP, W_BOSON, outgoing

Array = NDArray[Any]

METRIC = np.array([1.0, -1.0, -1.0, -1.0])
ONE, ZERO = np.eye(2), np.zeros((2, 2))
PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array(
    [np.block([[ZERO, ONE], [ONE, ZERO]])]
    + [np.block([[ZERO, sigma], [-sigma, ZERO]]) for sigma in PAULI]
)
LEFT, RIGHT = 0, 1
TOP_MASS = 172.5
TYPICAL_RATIO = 2 / 3 * (2 + (TOP_MASS / 80.4) ** 2)
"""The ratio's mean where the W's three polarisations are made as in a top quark's decay."""


def _dot(first: Array, second: Array) -> float:
    return float(first @ (METRIC * second))


def slash(vector: Array) -> Array:
    """Return the 4 x 4 matrix gamma^mu v_mu."""
    return GAMMA.transpose(1, 2, 0) @ (METRIC * vector)


def _spinor(momentum: Array, hand: int) -> Array:
    """Return a massless fermion's spinor u, up to a phase, as a column of u u-bar = p-slash."""
    half = slice(2 * hand, 2 * hand + 2)
    outer = (slash(momentum) @ GAMMA[0])[:, half]
    diagonal = outer[half].diagonal().real
    return outer[:, diagonal.argmax()] / np.sqrt(diagonal.max())


def _bar(spinors: Array) -> Array:
    return spinors.conj() @ GAMMA[0]


def production(bottom: Array, gluon: Array, top: Array, vertex: Array) -> Array:
    """Return the amplitude of g b -> t X without the top's spinor: (gluon's index, spinor index).

    `vertex` is the 4 x 4 matrix with which X turns the left-handed b quark into a top quark. The
    gluon is absorbed before that, or after it.
    """
    mass_squared = _dot(top, top)
    excited, exchanged = bottom + gluon, top - gluon
    b_propagator = slash(excited) / _dot(excited, excited)
    top_propagator = slash(exchanged) + np.sqrt(mass_squared) * np.eye(4)
    top_propagator /= _dot(exchanged, exchanged) - mass_squared
    diagrams = vertex @ b_propagator @ GAMMA + GAMMA @ top_propagator @ vertex
    return diagrams @ _spinor(bottom, LEFT)


def matrix_element_ratio(
    bottom: Array, gluon: Array, top: Array, top_lepton: Array, lepton: Array, neutrino: Array
) -> float:
    """Return |M|^2 with a W over that with a scalar and an unpolarised top, scaled to be about 1.

    `lepton` and `neutrino` come from the W or the scalar. Of the top's decay only `top_lepton`
    matters: the rest of its V-A amplitude is the same in both, and cancels.
    """
    top_spin_sum = slash(top) + np.sqrt(_dot(top, top)) * np.eye(4)
    w_current = _bar(_spinor(lepton, LEFT)) @ GAMMA @ _spinor(neutrino, LEFT)
    top_decay = _bar(_spinor(top_lepton, RIGHT)) @ top_spin_sum
    with_w = np.abs(production(bottom, gluon, top, slash(w_current)) @ top_decay) ** 2

    scalar = production(bottom, gluon, top, np.eye(4))
    scalar_squared = np.sum(_bar(scalar) @ top_spin_sum * scalar, axis=1).real
    with_scalar = scalar_squared * _dot(top, top_lepton) * 2 * _dot(lepton, neutrino)
    # Contracting with the metric sums over the gluon's polarisations.
    return float(METRIC @ with_w / (METRIC @ with_scalar)) / TYPICAL_RATIO


def replace_charged_higgs(record: Any, pythia: Any) -> float:
    """Rename the record's charged Higgs boson a W, and return the event's weight as g b -> t W."""
    made = {particle.idAbs(): particle for particle in outgoing(record)}
    if CHARGED_HIGGS not in made or TOP not in made:
        raise SystemExit("'charged_higgs_to_w' needs the process HiggsBSM:bg2H+-t")

    def momentum(particle: Any) -> Array:
        return np.array([particle.e(), particle.px(), particle.py(), particle.pz()])

    def lepton_and_neutrino(boson: Any) -> list[Array]:
        daughters = record[boson.daughter1()], record[boson.daughter2()]
        return [momentum(x) for x in sorted(daughters, key=lambda x: x.idAbs() in NEUTRINOS)]

    scalar, top = made[CHARGED_HIGGS], made[TOP]
    bottom, gluon = sorted((record[x] for x in INCOMING), key=lambda x: x.id() == GLUON)
    top_lepton, _ = lepton_and_neutrino(made[W_BOSON])
    ratio = matrix_element_ratio(
        momentum(bottom), momentum(gluon), momentum(top), top_lepton, *lepton_and_neutrino(scalar)
    )
    scalar.id(W_BOSON if scalar.id() > 0 else -W_BOSON)
    # The scalar couples with the top's running mass, where the W's coupling is constant.
    running_mass = pythia.particleData.mRun(TOP, (bottom.p() + gluon.p()).mCalc())
    return ratio * (TOP_MASS / running_mass) ** 2
