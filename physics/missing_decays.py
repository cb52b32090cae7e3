"""Tell from a sample of H -> WW* decays alone whether cuts have removed some of them.

Tomography averages over all directions of the leptons, so any cut on them biases the state. None
of the tests here assumes a state, or a distribution of the Higgs boson's momentum.

- A Higgs boson has no spin. A decay that is turned in its rest frame is therefore as likely as the
  decay itself, and the turned copies show where in the laboratory leptons should be.
- Turning leaves the mass of the two leptons as it is, so its two ends are tested apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.features import delta_phi
from hwwbell.physics.frames import Decay, direction

__all__ = ["find_cuts"]

SIGMAS = 5.5
"""A deficit of so many standard deviations has a chance under 1e-6 among all that are tried."""
DEFICIT, DEFICIT_WITH_SPIN = 0.9, 0.1
"""A tail counts as cut only if it holds less than this share of what it should. Ws that come from
no resonance have preferred directions of their own, so their tail must be nearly empty."""
TAILS = (0.003, 0.01, 0.03, 0.1, 0.3)
CONFIRMING = 8
"""So many turned copies beyond a stated cut, and no event, show that it was applied."""


@dataclass(frozen=True)
class Variable:
    """A quantity that is cut on in the laboratory."""

    values: Array
    lost: str
    """What a cut removes, with a place for its threshold."""
    sign: int = 1
    """1 if a cut removes the low values, and -1 if it removes the high ones."""
    card_name: str = ""
    """The cut's name in MadGraph's run card."""


def _variables(momenta: Array) -> list[Variable]:
    _, px, py, pz = momenta[:, :, 0].T  # each is (2 leptons, events)
    pt, phi = np.hypot(px, py), np.arctan2(py, px)
    eta = np.arcsinh(pz / pt)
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


def _boosted(momenta: Array, frame: Array, sign: int) -> Array:
    """`momenta` out of (sign 1) or into (sign -1) the rest frame of the four-momenta `frame`.

    With the frame's u = p / m and g = E / m: E' = g E + u.p and p' = p + u (E + E') / (g + 1).
    """
    mass = np.sqrt(frame[..., :1] ** 2 - np.sum(frame[..., 1:] ** 2, axis=-1, keepdims=True))
    gamma, velocity = frame[..., :1] / mass, sign * frame[..., 1:] / mass
    energy, spatial = momenta[..., :1], momenta[..., 1:]
    new_energy = gamma * energy + np.einsum("...i,...i", velocity, spatial)[..., None]
    return np.concatenate(
        [new_energy, spatial + velocity * (energy + new_energy) / (gamma + 1)], -1
    )


def _helicity_axes(k: Array) -> Array:
    """The unit vectors n, r and k of `frames`, as rows: (events, 3, 3)."""
    r = np.array([0.0, 0.0, 1.0]) - k[:, 2:] * k
    r /= np.linalg.norm(r, axis=-1, keepdims=True)
    return np.stack([np.cross(r, k), r, k], axis=1)


def _turned(momenta: Array) -> Array:
    """Each decay with the same helicity angles, and another direction of the Ws in its rest frame.

    That direction gets half a turn, which swaps x and z. Doing so again gives the decay back, so
    without cuts the two are exchangeable.
    """
    higgs = momenta.sum(axis=(1, 2), keepdims=True)
    at_rest = _boosted(momenta, higgs, -1)
    w_plus = at_rest[:, 0, 0, 1:] + at_rest[:, 0, 1, 1:]
    x, y, z = (w_plus / np.linalg.norm(w_plus, axis=-1, keepdims=True)).T
    old, new = (_helicity_axes(np.column_stack(k)) for k in ((x, y, z), (z, -y, x)))
    rotation = old.swapaxes(1, 2) @ new
    at_rest[..., 1:] = (at_rest[..., 1:].reshape(-1, 4, 3) @ rotation).reshape(-1, 2, 2, 3)
    return _boosted(at_rest, higgs, 1)


def _missing_tail(
    real: Variable, turned: Variable, weight: Array, stated: float | None, deficit: float
) -> float | None:
    """The threshold beyond which the sample has too few events, if there is one."""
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
    """The mass of two leptons with the directions `plus` and `minus` in their Ws' frames.

    m^2 = m+ m- / 2 (k (1 - az bz) + sqrt(k^2 - 1) (az - bz) - ax bx - ay by), where k is the
    Lorentz factor of one W seen from the other.
    """
    product = decay.mass_plus * decay.mass_minus
    gamma = np.maximum(
        (decay.mass**2 - decay.mass_plus**2 - decay.mass_minus**2) / (2 * product), 1
    )
    (ax, ay, az), (bx, by, bz) = plus.T, minus.T
    angular = gamma * (1 - az * bz) + np.sqrt(gamma**2 - 1) * (az - bz) - ax * bx - ay * by
    return np.sqrt(np.maximum(product / 2 * angular, 0))


def _missing_dilepton_masses(decay: Decay) -> str | None:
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
    """The kinds of event that a sample lacks, in words; none if it shows no sign of cuts.

    `momenta` is E, px, py and pz in GeV by parent (+, -) and particle (lepton, neutrino):
    (events, 2, 2, 4), and `decay` has their angles. `stated` are the cuts of a run card, by their
    names there. A cut is seen once it has cost about 30 events, or 8 if it is stated, and the bias
    of one that has cost fewer is small beside the statistical error.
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
