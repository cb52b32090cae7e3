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
"""The states |+,->, |0,0> and |-,+>, each with its Standard Model share at the event's masses."""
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
"""For a sample of one hypothesis, components that give it the weight 1 there and 0 elsewhere."""


def template_weight(components: Array, template: str) -> Array:
    """Return each event's weight in one of `TEMPLATES`, from `components`, (event, component)."""
    columns = (components[:, COMPONENTS.index(name)] for name in TEMPLATES[template])
    return sum(columns, np.zeros(()))


def _over_isotropic(decay: Decay) -> Array:
    """Return each component's density of the leptons' directions, over that of isotropic decays.

    The state is (|+,-> - kappa |0,0> + |-,+>) / sqrt(2 + kappa^2), as in `states.sm_state`. With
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
    if decays in ONLY:
        fixed = [ONLY[decays].get(name, 0.0) for name in COMPONENTS]
        return np.tile(fixed, (len(decay.mass), 1))
    components = _over_isotropic(decay)
    if decays == "sm":
        components /= template_weight(components, "entangled")[:, None]
    lacks_truth = ~np.isfinite(components).all(axis=1)
    components[lacks_truth] = [name == "unknown" for name in COMPONENTS]
    return components
