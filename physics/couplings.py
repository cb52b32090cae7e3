"""Anomalous HWW couplings, through the helicity amplitudes.

With a = c_HW v^2 / Lambda^2 and b = c_HW~ v^2 / Lambda^2 in the Warsaw basis, the Lagrangian has

    (2 h / v) (mW^2 W+.W- + a W+_mn W-^mn + b W+_mn W~-^mn)

and, with x = 2 m1 m2 / mW^2, the state at W masses m1 and m2 is A+ |+,-> - A0 |0,0> + A- |-,+>:

    A+- = 1 - a x kappa +- i b x sqrt(kappa^2 - 1),    A0 = kappa - a x

That fixes the sign of b. The amplitudes are not normalised, so their weights also change the rate
and the spectrum of the masses.
"""

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay
from hwwbell.physics.states import JZ_ZERO, W_MASS, decay_kets, kappa

__all__ = ["COUPLINGS", "COUPLING_TEMPLATES", "amplitudes", "coupling_weights", "decay_amplitudes"]

COUPLINGS = ("even", "odd")
COUPLING_TEMPLATES = tuple(f"{x}_{part}" for x in COUPLINGS for part in ("up", "down", "pure"))
"""The templates |SM + X|^2 / 2, |SM - X|^2 / 2 and |X|^2 of each coupling's amplitude X.

A coupling of the size c adds c (up - down) + c^2 pure to the Standard Model's template.
"""


def amplitudes(mass_plus: Array, mass_minus: Array, mass: Array | float) -> Array:
    """Return the amplitudes of |+,->, |0,0> and |-,+>: (term, event, state). Masses are in GeV.

    The three terms are the Standard Model's and the coefficients of a and of b:

        (1, -kappa, 1),    x (-kappa, 1, -kappa),    i x sqrt(kappa^2 - 1) (1, 0, -1).
    """
    ratio, x = kappa(mass_plus, mass_minus, mass), 2 * mass_plus * mass_minus / W_MASS**2
    one, odd = np.ones_like(x), 1j * x * np.sqrt(np.maximum(ratio**2 - 1, 0))
    terms = [[one, -ratio, one], [-x * ratio, x, -x * ratio], [odd, 0 * one, -odd]]
    return np.swapaxes(terms, 1, 2)


def decay_amplitudes(decay: Decay) -> Array:
    """Return each term of `amplitudes`, projected on the leptons' directions: (term, event)."""
    states = amplitudes(decay.mass_plus, decay.mass_minus, decay.mass)
    return (states * decay_kets(decay)[:, JZ_ZERO].conj()).sum(axis=-1)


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
