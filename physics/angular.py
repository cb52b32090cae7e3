"""Per-event observables of the two lepton directions: I3, and those of appendix H of the paper.

    O_CP  = (c25 - c52) + (c57 - c75) + (c27 - c72)
    O_HW  = c33 + c38 + c83 + c88
    O_odd = (c26 - c62) - (c17 - c71) + (c45 - c54)

A CP-odd coupling gives the coherences imaginary parts, which is what O_odd is made of. O_CP cannot
see it: its first two terms vanish for any Jz = 0 state, and its third holds only real parts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.wigner import wigner_p

__all__ = ["ANGULAR"]


def _antisymmetric(elements: list[tuple[int, int]], plus: Array, minus: Array) -> Array:
    """Return each event's sum of c_ij - c_ji over the `elements`, with c_ij = P+_i P-_j / 4."""
    first, second = np.moveaxis(wigner_p(plus, 1), -1, 0), np.moveaxis(wigner_p(minus, -1), -1, 0)
    terms = [first[i - 1] * second[j - 1] - first[j - 1] * second[i - 1] for i, j in elements]
    return np.sum(terms, axis=0) / 4


def _o_hw(plus: Array, minus: Array) -> Array:
    first, second = wigner_p(plus, 1), wigner_p(minus, -1)
    return (first[..., 2] + first[..., 7]) * (second[..., 2] + second[..., 7]) / 4


ANGULAR: dict[str, Callable[[Array, Array], Array]] = {
    "i3": event_i3,
    "o_hw": _o_hw,
    "o_cp": partial(_antisymmetric, [(2, 5), (5, 7), (2, 7)]),
    "o_odd": partial(_antisymmetric, [(2, 6), (7, 1), (4, 5)]),
}
"""The observables by name. Each takes the directions of l+ and of l-, (..., 3)."""
