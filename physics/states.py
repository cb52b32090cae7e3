"""Spin states of the W pair, and the weights that turn one signal sample into any of them.

Spins are along the W+ direction. States are 9 x 9 matrices in the basis (+, 0, -) (x) (+, 0, -).

Relative to isotropic decays, a state rho decays with the density 9 <a,-b| rho |a,-b>, where a and b
are the leptons' helicity directions. That is linear in rho, so the weight of each hypothesis's
template is a sum of a few `COMPONENTS`, which are worked out here in closed form.

Anomalous HWW couplings change the state's helicity `amplitudes`, and have templates of their own.
"""

import functools
from pathlib import Path
from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay, polar_angles
from hwwbell.yaml_files import read_yaml

HIGGS_MASS, W_MASS, W_WIDTH = 125.0, 80.385, 2.085
JZ_ZERO = [2, 4, 6]
"""The indices of |+,->, |0,0> and |-,+> among the nine states."""


def kappa(mass_plus: Array, mass_minus: Array, mass: Array | float = HIGGS_MASS) -> Array:
    """Return the Standard Model's longitudinal over its transverse amplitude: 1 at threshold.

    kappa = (m^2 - m+^2 - m-^2) / (2 m+ m-), with the masses of the parent and of the Ws in GeV.
    """
    return (mass**2 - mass_plus**2 - mass_minus**2) / (2 * mass_plus * mass_minus)


def sm_state(ratio: Array | float) -> Array:
    """Return the density matrix, (..., 9, 9), of the Standard Model's state at kappa = `ratio`.

    The state is (|+,-> - kappa |0,0> + |-,+>) / sqrt(2 + kappa^2).
    """
    psi = np.zeros((*np.shape(ratio), 9))
    psi[..., JZ_ZERO] = 1
    psi[..., 4] = -ratio
    psi /= np.linalg.norm(psi, axis=-1, keepdims=True)
    return psi[..., :, None] * psi[..., None, :]


@functools.cache
def mass_spectrum(nodes: int = 120) -> tuple[Array, Array, Array]:
    """Return a grid of the heavier and the lighter W mass in GeV, and each point's probability.

    At leading order, the rate per dm1^2 dm2^2 goes as p m1^2 m2^2 (2 + kappa^2) times each W's
    Breit-Wigner factor, where p is a W's momentum. Each array has the shape (nodes^2,).
    """
    points, weights = np.polynomial.legendre.leggauss(nodes)
    points = (points + 1) / 2
    # The heavier mass is mapped so that its Breit-Wigner peak is flat.
    pole = W_MASS * W_WIDTH
    low, high = np.arctan((np.array([0, HIGGS_MASS**2]) - W_MASS**2) / pole)
    phase = low + (high - low) * np.sin(np.pi / 2 * points) ** 2
    heavy = np.sqrt(W_MASS**2 + pole * np.tan(phase))[:, None]
    room = np.minimum(heavy, HIGGS_MASS - heavy)
    light = room * points
    ratio = kappa(heavy, light)
    momentum = heavy * light * np.sqrt(ratio**2 - 1)
    propagator = 1 / ((light**2 - W_MASS**2) ** 2 + pole**2)
    rate = momentum * (heavy * light) ** 2 * (2 + ratio**2) * propagator * light * room
    rate *= np.outer(weights * np.sin(np.pi * points), weights)
    return np.repeat(heavy, nodes), light.ravel(), rate.ravel() / rate.sum()


def mean_sm_state() -> Array:
    """Return the Standard Model's density matrix averaged over the W masses, without cuts."""
    heavy, light, probability = mass_spectrum()
    return np.tensordot(probability, sm_state(kappa(heavy, light)), axes=1)


Decays = Literal["isotropic", "sm"]
Generated = Literal[Decays, "entangled", "dephased", "longitudinal", "product"]
"""The decays that a signal sample was generated with. One of `Decays` can be reweighted to any
state. Any other is the template of that one hypothesis."""

HYPOTHESES = read_yaml(Path(__file__).with_name("states.yaml"))
COMPONENTS: tuple[str, ...] = tuple(HYPOTHESES["components"])
"""The parts of the density matrix that each event has a weight for. `states.yaml` explains them."""
TEMPLATES: dict[str, list[str]] = HYPOTHESES["templates"]
"""The components whose weights add up to each template."""


def template_weight(components: Array, template: str) -> Array:
    """Return each event's weight in one of `TEMPLATES`, from `components`, (event, component)."""
    columns = (components[:, COMPONENTS.index(name)] for name in TEMPLATES[template])
    return sum(columns, np.zeros(()))


def _over_isotropic(decay: Decay) -> Array:
    """Return each component's density of the leptons' directions, over that of isotropic decays.

    The state is (|+,-> - kappa |0,0> + |-,+>) / sqrt(2 + kappa^2), as in `sm_state`. With
    theta and phi of each lepton in its W's rest frame, the three terms decay with the amplitudes

        |+,->: F = (1 + cos theta+) (1 + cos theta-) / 4
        |0,0>: S = sin theta+ sin theta- / 2
        |-,+>: B = (1 - cos theta+) (1 - cos theta-) / 4

    up to phases in phi+ - phi-. The populations are their squares, the flips their interferences,
    and 9 normalises the density. The result is (event, component).
    """
    amplitude_ratio = kappa(decay.mass_plus, decay.mass_minus, decay.mass)
    normalisation = 1 / (2 + amplitude_ratio**2)
    (x_plus, y_plus, cos_plus), (x_minus, y_minus, cos_minus) = decay.plus.T, decay.minus.T
    forward = (1 + cos_plus) * (1 + cos_minus) / 4
    backward = (1 - cos_plus) * (1 - cos_minus) / 4
    sines_squared = (1 - cos_plus**2) * (1 - cos_minus**2)
    sines_cos_phi = x_plus * x_minus + y_plus * y_minus  # sin theta+ sin theta- cos(phi+ - phi-)
    sines_squared_cos_2phi = 2 * sines_cos_phi**2 - sines_squared

    def one_w_alone(cos: Array) -> Array:
        """Return the density of one lepton's direction, averaged over the other's."""
        return normalisation * ((1 + cos**2) + amplitude_ratio**2 * (1 - cos**2)) / 2

    densities = {
        "plus": normalisation * forward**2,
        "zero": normalisation * amplitude_ratio**2 * sines_squared / 4,
        "minus": normalisation * backward**2,
        "single_flip": normalisation * amplitude_ratio * (forward + backward) * sines_cos_phi,
        "double_flip": normalisation * sines_squared_cos_2phi / 8,
        "product": one_w_alone(cos_plus) * one_w_alone(cos_minus),
        "longitudinal": sines_squared / 4,
        "unknown": np.zeros_like(sines_squared),
    }
    return 9 * np.stack([densities[name] for name in COMPONENTS], axis=1)


def spin_components(decay: Decay, decays: Generated) -> Array:
    """Return each event's weight in each of the `COMPONENTS`: (event, component).

    The weight is the component's decay density over that of the `decays` that the sample was
    generated with.
    """
    if fixed := HYPOTHESES["generated_as"].get(decays):
        return np.tile([fixed.get(name, 0.0) for name in COMPONENTS], (len(decay.mass), 1))
    components = _over_isotropic(decay)
    if decays == "sm":
        components /= template_weight(components, "entangled")[:, None]
    lacks_truth = ~np.isfinite(components).all(axis=1)
    components[lacks_truth] = [name == "unknown" for name in COMPONENTS]
    return components


COUPLINGS = ("even", "odd")
COUPLING_TEMPLATES = tuple(f"{x}_{part}" for x in COUPLINGS for part in ("up", "down", "pure"))
"""The templates |SM + X|^2 / 2, |SM - X|^2 / 2 and |X|^2 of each coupling's amplitude X.

A coupling of the size c adds c (up - down) + c^2 pure to the Standard Model's template.
"""


def amplitudes(mass_plus: Array, mass_minus: Array, mass: Array | float) -> Array:
    """Return the amplitudes of |+,->, |0,0> and |-,+>: (term, event, state). Masses are in GeV.

    With the anomalous couplings a = c_HW v^2 / Lambda^2 and b = c_HW~ v^2 / Lambda^2 of the Warsaw
    basis, the Lagrangian has

        (2 h / v) (mW^2 W+.W- + a W+_mn W-^mn + b W+_mn W~-^mn).

    With x = 2 m1 m2 / mW^2, the Standard Model's term and the coefficients of a and of b are then

        (1, -kappa, 1),    x (-kappa, 1, -kappa),    i x sqrt(kappa^2 - 1) (1, 0, -1).

    That fixes the sign of b. The amplitudes are not normalised, so their weights also change the
    rate and the spectrum of the masses.
    """
    ratio, x = kappa(mass_plus, mass_minus, mass), 2 * mass_plus * mass_minus / W_MASS**2
    one, odd = np.ones_like(x), 1j * x * np.sqrt(np.maximum(ratio**2 - 1, 0))
    terms = [[one, -ratio, one], [-x * ratio, x, -x * ratio], [odd, 0 * one, -odd]]
    return np.swapaxes(terms, 1, 2)


def decay_amplitudes(decay: Decay) -> Array:
    """Return the decay amplitude of each term of `amplitudes`: (term, event).

    With F, S and B as in `_over_isotropic` and phi = phi+ - phi-, the states |+,->, |0,0> and
    |-,+> decay to the leptons' directions with the amplitudes -F exp(i phi), S and -B exp(-i phi).
    """
    (cos_plus, phi_plus), (cos_minus, phi_minus) = map(polar_angles, (decay.plus, decay.minus))
    forward, backward = (1 + cos_plus) * (1 + cos_minus) / 4, (1 - cos_plus) * (1 - cos_minus) / 4
    phase, zero = np.exp(1j * (phi_plus - phi_minus)), np.sqrt(np.abs(4 * forward * backward))
    of_states = np.column_stack([-forward * phase, zero, -backward * phase.conj()])
    return (amplitudes(decay.mass_plus, decay.mass_minus, decay.mass) * of_states).sum(axis=-1)


def coupling_weights(decay: Decay, standard: Array) -> Array:
    """Return each event's weight in the `COUPLING_TEMPLATES`: (event, template).

    `standard` is the event's weight in the Standard Model. An event without truth gets 0.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        model, *terms = decay_amplitudes(decay)
        parts = [
            part
            for ratio in terms / model
            for part in (abs(1 + ratio) ** 2 / 2, abs(1 - ratio) ** 2 / 2, abs(ratio) ** 2)
        ]
    return np.nan_to_num(np.stack(parts, axis=1) * standard[:, None], posinf=0)
