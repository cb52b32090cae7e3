"""Tell from a sample of H -> WW* decays alone whether cuts have removed some of them.

Tomography averages over all directions of the leptons, so any cut on them biases the state. None of
the tests here assumes a state, or a distribution of the Higgs boson's momentum.

A Higgs boson has no spin. A decay that is rotated in its rest frame is therefore as likely as the
decay itself, and the rotated copies show where in the laboratory leptons should be. A rotation
leaves the dilepton mass as it is, so the two ends of that spectrum have tests of their own.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import delta_phi
from hwwbell.physics.frames import Decay, direction, helicity_axes, polar, seen_from
from hwwbell.physics.states import kappa

SIGMAS = 5.5
"""The standard deviations at which a deficit counts as a cut. Among all the tails that are tried,
an uncut sample has one that large with a chance under 1e-6."""
DEFICIT, DEFICIT_WITH_SPIN = 0.9, 0.1
"""A tail counts as cut only if it holds less than this share of what it should. Ws that come from
no resonance have preferred directions of their own, so their tail must be nearly empty."""
TAILS = (0.003, 0.01, 0.03, 0.1, 0.3)
CONFIRMING = 8
"""The number of rotated copies that must fail a run card's cut, while no event fails it, for the
cut to count as applied."""


@dataclass(frozen=True)
class Variable:
    """A quantity that is cut on in the laboratory."""

    values: Array
    lost: str
    """A description of the events that a cut removes, with a place for its threshold."""
    sign: int = 1
    """The side that a cut removes: 1 for the low values, and -1 for the high ones."""
    card_name: str = ""
    """The cut's name in MadGraph's run card."""


def _variables(momenta: Array) -> list[Variable]:
    """Return the quantities that generators cut on, from the true `momenta`: (event, 2, 2, 4)."""
    pt, eta, phi = polar(*momenta[:, :, 0, 1:].T)  # each is (2 leptons, event)
    opening = np.abs(delta_phi(*phi))
    distance = np.hypot(eta[0] - eta[1], opening)
    _, missing_x, missing_y, _ = (momenta[:, 0, 1] + momenta[:, 1, 1]).T
    return [
        Variable(pt.min(axis=0), "a lepton below {:.3g} GeV", card_name="ptl"),
        Variable(np.abs(eta).max(axis=0), "a lepton beyond |η| = {:.3g}", -1, "etal"),
        Variable(pt.max(axis=0), "both leptons below {:.3g} GeV"),
        Variable(np.abs(eta).min(axis=0), "both leptons beyond |η| = {:.3g}", -1),
        Variable(np.hypot(missing_x, missing_y), "a true MET below {:.3g} GeV", card_name="misset"),
        Variable(distance, "leptons closer than ΔR = {:.2g}", card_name="drll"),
        Variable(opening, "leptons further apart than Δφ = {:.3g}", -1),
    ]


def _turned(momenta: Array) -> Array:
    """Return each decay with the same helicity angles, and another direction of the Ws.

    In the Higgs boson's rest frame, that direction gets the half turn that swaps x and z. Doing so
    again gives the decay back, so without cuts the two are exchangeable. The shape of `momenta` and
    of the result is (event, 2, 2, 4).
    """
    particles = momenta.reshape(-1, 4, 4).T  # (component, particle, event)
    higgs = particles.sum(axis=1, keepdims=True)
    at_rest = seen_from(higgs, particles)
    x, y, z = at_rest[1:, 0] + at_rest[1:, 1]
    old, new = (np.stack(helicity_axes(np.stack(k))) for k in ((x, y, z), (z, -y, x)))
    at_rest[1:] = np.einsum("aje,ape->jpe", new, np.einsum("aie,ipe->ape", old, at_rest[1:]))
    higgs[1:] *= -1  # the laboratory, as the Higgs boson sees it
    return seen_from(higgs, at_rest).T.reshape(momenta.shape)


def _missing_tail(
    real: Variable, turned: Variable, weight: Array, stated: float | None, deficit: float
) -> float | None:
    """Return the threshold beyond which the sample has too few events, if there is one."""
    values, expected = real.sign * real.values, real.sign * turned.values
    edge = values.min()
    if stated is not None:
        is_obeyed = edge >= real.sign * stated - 1e-3  # momenta are rounded
        if is_obeyed and np.count_nonzero(expected < real.sign * stated) >= CONFIRMING:
            return stated
    for threshold in (edge, *np.nanquantile(expected, TAILS)):
        is_beyond, should_be = values < threshold, expected < threshold
        found, due = weight @ is_beyond, weight @ should_be
        # A sign test: without cuts, the event or its copy is equally likely to be the one beyond.
        error = np.linalg.norm(weight[is_beyond != should_be])
        if due - found > SIGMAS * error and found < deficit * due:
            return real.sign * threshold
    return None


def _dilepton_mass(decay: Decay, plus: Array, minus: Array) -> Array:
    """Return the mass in GeV of two leptons with the helicity directions a = `plus`, b = `minus`.

    m^2 = m+ m- / 2 (k (1 - az bz) + sqrt(k^2 - 1) (az - bz) - ax bx - ay by), where k is the
    Lorentz factor of one W seen from the other.
    """
    product = decay.mass_plus * decay.mass_minus
    gamma = np.maximum(kappa(decay.mass_plus, decay.mass_minus, decay.mass), 1)
    (ax, ay, az), (bx, by, bz) = plus.T, minus.T
    angular = gamma * (1 - az * bz) + np.sqrt(gamma**2 - 1) * (az - bz) - ax * bx - ay * by
    return np.sqrt(np.maximum(product / 2 * angular, 0))


def _missing_dilepton_masses(decay: Decay) -> str | None:
    """Describe the end of the dilepton mass spectrum that a cut has removed, if there is one."""
    masses = np.sort(_dilepton_mass(decay, decay.plus, decay.minus))
    # Uncut masses reach down to zero, with a count that rises no faster than m^6 in any state. The
    # chance that the lowest of the n lowest is as high as it is, is then (1 - (m_1 / m_n)^6)^(n-1).
    for count in (len(masses) // 100, len(masses) // 20, len(masses) // 5):
        if count >= 20 and (1 - (masses[0] / masses[count]) ** 6) ** count < 1e-7:
            return f"a dilepton mass below {masses[0]:.3g} GeV"
    # A W's decay density has zeros of second order at most. A region that holds a share f of
    # isotropic decays therefore holds at least about f^3 / 5 of those of any state.
    random, shape = np.random.default_rng(0), (2, len(masses))
    isotropic = direction(random.uniform(-1, 1, shape), random.uniform(0, 2 * np.pi, shape))
    share = np.mean(_dilepton_mass(decay, *isotropic) > masses[-1])
    fewest_expected = len(masses) * share**3 / 5
    return f"a dilepton mass above {masses[-1]:.3g} GeV" if fewest_expected > 14 else None


@np.errstate(divide="ignore", invalid="ignore")
def find_cuts(
    momenta: Array, decay: Decay, weight: Array, stated: Mapping[str, float]
) -> list[str]:
    """Describe in words each kind of event that a sample lacks. An uncut sample gives none.

    `momenta` is E, px, py and pz in GeV by parent (+, -) and particle (lepton, neutrino):
    (events, 2, 2, 4), and `decay` has their angles. `stated` are the cuts of a run card, by their
    names there. A cut is seen once it has cost about 30 events, or 8 if it is stated, and the bias
    of a cut that has cost fewer is small beside the statistical error.
    """
    has_axes = np.isfinite(decay.plus + decay.minus).all(axis=1)  # Ws along the beam have none
    momenta, decay, weight = momenta[has_axes], decay[has_axes], weight[has_axes]
    if not len(weight):
        return []
    low, middle, high = np.quantile(decay.mass, (0.25, 0.5, 0.75))
    is_resonance = high - low < 0.05 * middle
    lacking, deficit = [], DEFICIT if is_resonance else DEFICIT_WITH_SPIN
    for real, turned in zip(_variables(momenta), _variables(_turned(momenta)), strict=True):
        threshold = _missing_tail(real, turned, weight, stated.get(real.card_name), deficit)
        if threshold is not None:
            lacking.append(real.lost.format(threshold))
    return [*lacking, *filter(None, [_missing_dilepton_masses(decay)])]
