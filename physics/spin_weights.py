"""The weights that turn one signal sample into the templates of every hypothesis.

The decay density is linear in the state, so each template's weight is a sum of a few components,
which are `states.decay_density` worked out in closed form.
"""

from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay
from hwwbell.physics.states import kappa

__all__ = [
    "COMPONENTS",
    "POPULATIONS",
    "TEMPLATES",
    "Decays",
    "Generated",
    "spin_components",
    "template_weight",
]

Decays = Literal["isotropic", "sm"]
Generated = Literal[Decays, "entangled", "dephased", "longitudinal", "product"]
"""How a signal sample was made: to be reweighted, or as one hypothesis and for that alone."""

POPULATIONS = ("plus", "zero", "minus")
"""|+,->, |0,0> and |-,+>, each with its Standard Model share at the event's W masses."""
COMPONENTS = (
    *POPULATIONS,
    "single_flip",  # the Standard Model coherences between |0,0> and the other two
    "double_flip",  # the one between |+,-> and |-,+>
    "product",
    "longitudinal",
    "unknown",  # an event without four decay leptons, as with W -> tau: no hypothesis changes it
)
TEMPLATES = {
    "entangled": (*POPULATIONS, "single_flip", "double_flip", "unknown"),
    "dephased": (*POPULATIONS, "unknown"),
    "partly_dephased": (*POPULATIONS, "double_flip", "unknown"),
    "product": ("product", "unknown"),
    "longitudinal": ("longitudinal", "unknown"),
    "unknown": ("unknown",),
    "transverse_part": ("plus", "minus"),
    "longitudinal_part": ("zero",),
}
ONLY = {
    "entangled": {"single_flip": 1.0},
    "dephased": {"zero": 1.0, "single_flip": -1.0},
    "longitudinal": {"longitudinal": 1.0},
    "product": {"product": 1.0},
}
"""Components that give an event the weight 1 in one hypothesis and 0 in the others."""


def template_weight(components: Array, template: str) -> Array:
    """The weight of each event in one of `TEMPLATES`."""
    return sum(
        (components[:, COMPONENTS.index(name)] for name in TEMPLATES[template]), np.zeros(())
    )


def spin_components(decay: Decay, decays: Generated) -> Array:
    """Each event's `COMPONENTS`, relative to the `decays` that its sample was generated with."""
    if decays in ONLY:
        return np.tile([ONLY[decays].get(name, 0.0) for name in COMPONENTS], (len(decay.mass), 1))
    ratio = kappa(decay.mass_plus, decay.mass_minus, decay.mass)
    share = 1 / (2 + ratio**2)
    (ax, ay, az), (bx, by, bz) = decay.plus.T, decay.minus.T
    u, sines = ax * bx + ay * by, (1 - az**2) * (1 - bz**2)
    forward, backward = (1 + az) * (1 + bz) / 4, (1 - az) * (1 - bz) / 4
    alone = [share * ((1 + z**2) + ratio**2 * (1 - z**2)) / 2 for z in (az, bz)]
    components = 9 * np.stack(
        [
            share * forward**2,
            share * ratio**2 * sines / 4,
            share * backward**2,
            share * ratio * (forward + backward) * u,
            share * (2 * u**2 - sines) / 8,
            alone[0] * alone[1],
            sines / 4,
            np.zeros_like(u),
        ],
        axis=1,
    )
    if decays == "sm":
        components /= template_weight(components, "entangled")[:, None]
    components[~np.isfinite(components).all(axis=1)] = np.eye(len(COMPONENTS))[-1]
    return components
