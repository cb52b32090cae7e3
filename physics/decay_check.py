"""Check from the true angles that a signal sample has the decays that its user declares.

Samples are often skimmed, and a cut on mll or on the leptons' azimuthal distance makes isotropic
decays look like the Standard Model's. The check therefore uses only what no detector can see: how
the two neutrinos share their total momentum. In the neutrinos' rest frame, it turns them about the
lepton of the heavier W, in `TURNS` equal steps. Each turn keeps both charged leptons, the missing
momentum, the heavier W's mass and the phase space. So whatever the skim, a hypothesis with the
squared matrix element |M|^2 gives the event's own position the probability

    p = |M|^2 of the event / sum of |M|^2 over all turns.

The sample is refused if another hypothesis has a far greater likelihood than the declared one.
"""

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay
from hwwbell.physics.states import HYPOTHESES, W_MASS, W_WIDTH, Generated, kappa

LOOKS: dict[str, str] = HYPOTHESES["checked"]
"""The hypotheses that are compared, and how an error describes each."""
TURNS = 5
FLOOR = 0.03
"""The share of the isotropic density that is added to each hypothesis's, because radiation blurs
the true angles."""
MAX_LOG_RATIO = 16.0
"""The log likelihood ratio above which a sample is refused. A rightly declared sample exceeds it,
against any one other hypothesis, with a chance below exp(-16)."""
BLOCK = 2048
"""The number of events that are turned at once, so that their arrays fit the cache."""


def _turned(decay: Decay) -> tuple[Array, Array, Array, Array, Array]:
    """Return the decay after each turn of its neutrinos, with the event itself as turn 0.

    The heavier W decays to the lepton a and the neutrino n, and the lighter W to b and r. A name
    such as `ab` is the product of two four-momenta, in GeV^2. With the W masses m1 and m2,
    s = sqrt(kappa^2 - 1), the helicity angles' cosines c1 and c2, and the angle phi between the
    decay planes,

        ab = m1 m2 / 4 [kappa (1 - c1 c2) + s (c1 - c2) - sin(theta1) sin(theta2) cos(phi)],

    and a neutrino's direction is the opposite of its lepton's. A turn moves `br` = m2^2 / 2 and the
    determinant of the four momenta around a circle.

    Returns:
        m1 in GeV, (event,); then m2 in GeV, c1, c2 and exp(i phi), each (turn, event).
    """
    (x1, y1, z1), (x2, y2, z2) = decay.plus.T, decay.minus.T
    heavy = np.maximum(decay.mass_plus, decay.mass_minus)
    light = np.minimum(decay.mass_plus, decay.mass_minus)
    c1, c2 = np.where(decay.mass_plus > decay.mass_minus, [z1, z2], [-z2, -z1])
    across, twist = x1 * x2 + y1 * y2, x1 * y2 - y1 * x2
    ratio, quarter = kappa(heavy, light, decay.mass), heavy * light / 4
    boost = np.sqrt(ratio**2 - 1)
    ab, ar, bn, nr = (
        quarter * (ratio * (1 - i * j * c1 * c2) + boost * (i * c1 - j * c2) - i * j * across)
        for i, j in ((1, 1), (1, -1), (-1, 1), (-1, -1))
    )
    a_both, b_both = heavy**2 / 2 + ar, light**2 / 2 + bn  # the products with n + r
    cos_ar, cos_ab = 1 - 2 * ar / a_both, 1 - 2 * nr * ab / (a_both * b_both)
    centre = b_both / 2 * (1 - cos_ar * cos_ab)
    on_circle = light**2 / 2 - centre + 4j * quarter**2 * boost * twist / a_both
    on_circle = on_circle * np.exp(2j * np.pi * np.arange(TURNS) / TURNS)[:, None]

    br = centre + on_circle.real
    light = np.sqrt(2 * br)
    ratio, quarter = kappa(heavy, light, decay.mass), heavy * light / 4
    boost = np.sqrt(ratio**2 - 1)
    c1 = ((ab + ar) / (2 * quarter) - ratio) / boost
    c2 = (ratio - (ab + b_both - br) / (2 * quarter)) / boost
    across = ratio * (1 - c1 * c2) + boost * (c1 - c2) - ab / quarter
    plane = across + 1j * on_circle.imag * a_both / (4 * quarter**2 * boost)
    return heavy, light, c1, c2, plane / abs(plane)


def _log_probabilities(decay: Decay) -> Array:
    """Return log p of each event under each hypothesis of `LOOKS`: (hypothesis, event).

    |M|^2 is the Standard Model's, averaged over the angles, times the hypothesis's density of the
    angles. The amplitudes are those of `states`, and the CP-mixed states have b = +-1 in the
    terms of `states.amplitudes`.
    """
    heavy, light, c1, c2, phase = _turned(decay)
    ratio = kappa(heavy, light, decay.mass)
    norm = 2 + ratio**2
    forward, backward = (1 + c1) * (1 + c2) / 4, (1 - c1) * (1 - c2) / 4
    zero = np.sqrt(np.maximum(4 * forward * backward, 0))
    even = forward * phase + backward * phase.conj() + ratio * zero
    odd = 1j * (forward * phase - backward * phase.conj())
    mixing = 2 * heavy * light / W_MASS**2 * np.sqrt(ratio**2 - 1)
    one_w = [(1 + cos**2 + ratio**2 * (1 - cos**2)) / (2 * norm) for cos in (c1, c2)]
    densities = {
        "isotropic": np.full_like(zero, 1 / 9),
        "sm": abs(even) ** 2 / norm,
        "dephased": (forward**2 + backward**2 + (ratio * zero) ** 2) / norm,
        "longitudinal": zero**2,
        "product": one_w[0] * one_w[1],
        "odd": abs(odd) ** 2 / 2,
        "mixed_up": abs(even + mixing * odd) ** 2 / (norm + 2 * mixing**2),
        "mixed_down": abs(even - mixing * odd) ** 2 / (norm + 2 * mixing**2),
    }
    propagator = 1 / ((light**2 - W_MASS**2) ** 2 + (W_MASS * W_WIDTH) ** 2)
    of_masses = light**2 * norm * propagator * (light <= heavy)
    squared = (9 * np.stack([densities[name] for name in LOOKS]) + FLOOR) * of_masses
    return np.log(squared[:, 0] / squared.sum(axis=1))


def decay_sums(decay: Decay, weight: Array) -> Array:
    """Return the sums over events that `check_decays` needs, as a flat array that adds over chunks.

    With the weight w and the vector l of an event's log p under each hypothesis, they are the sums
    of w l, of w l l^T and of w^2 l l^T. Events without true angles are skipped.
    """
    sums = np.zeros((1 + 2 * len(LOOKS), len(LOOKS)))
    known = np.flatnonzero(np.isfinite(decay.mass))
    for start in range(0, len(known), BLOCK):
        rows = known[start : start + BLOCK]
        with np.errstate(invalid="ignore", divide="ignore"):
            logs = _log_probabilities(decay[rows])
        logs[:, ~np.isfinite(logs).all(axis=0)] = 0
        weighted = logs * weight[rows]
        sums += np.vstack([weighted.sum(axis=1), weighted @ logs.T, weighted @ weighted.T])
    return sums.ravel()


def check_decays(sums: Array, declared: Generated) -> None:
    """Refuse a sample whose true angles follow another hypothesis than the `declared` one.

    With d an event's log p under another hypothesis minus that under the declared one, the log
    likelihood ratio is sum(w d) sum(w d^2) / sum(w^2 d^2). The last two sums allow for the weights.
    It takes some 500 events to tell isotropic decays from the Standard Model's.

    Args:
        sums: The total of `decay_sums` over the sample's events.
        declared: How the user says that the sample was generated.
    """
    own = list(LOOKS).index("sm" if declared == "entangled" else declared)
    likelihoods, products = sums[: len(LOOKS)], sums[len(LOOKS) :].reshape(2, len(LOOKS), -1)
    differences = np.eye(len(LOOKS)) - np.eye(len(LOOKS))[own]
    weighted, squared = np.einsum("hi,kij,hj->kh", differences, products, differences)
    gain = likelihoods - likelihoods[own]
    is_better = (gain > 0) & (squared > 0) & (gain * weighted > MAX_LOG_RATIO * squared)
    if is_better.any():
        best = list(LOOKS.values())[np.argmax(gain * is_better)]
        raise HwwbellError(
            f"is declared to have {list(LOOKS.values())[own]}, but its true decay angles look "
            f"like {best}; every template made of it would be wrong"
        )
