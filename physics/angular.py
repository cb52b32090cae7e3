"""The observables of the two lepton directions: the CGLMP Bell quantity I3, and its relatives.

    I3    = 4 (c44 + c55) - (4 / sqrt 3) (c11 + c16 + c61 + c66 + c22 + c27 + c72 + c77)
    O_CP  = (c25 - c52) + (c57 - c75) + (c27 - c72)
    O_HW  = c33 + c38 + c83 + c88
    O_odd = (c26 - c62) - (c17 - c71) + (c45 - c54)

Local hidden variables keep I3 at or below 2. arXiv:2605.19754 prints 4 sqrt(2/3) as its second
factor, which would put the singlet at 3.51, above the quantum maximum of 2.915.

O_CP and O_HW are from appendix H of that paper. A CP-odd coupling gives the coherences imaginary
parts, which is what O_odd is made of. O_CP cannot see it: its first two terms vanish for any Jz = 0
state, and its third holds only real parts.
"""

import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.wigner import BASIS, density_matrix, wigner_p

PLANES = ("xy", "yz", "zx")


def event_i3(plus: Array, minus: Array) -> Array:
    """Return each event's I3 in the xy plane, which lies between -25.1 and 29.7.

    With the leptons' helicity directions a = `plus` and b = `minus`, each (..., 3),

        I3 = 8 / sqrt(3) u + 25 (2 u^2 - (1 - az^2) (1 - bz^2)),    u = ax bx + ay by.
    """
    u = plus[..., 0] * minus[..., 0] + plus[..., 1] * minus[..., 1]
    return 8 / 3**0.5 * u + 25 * (2 * u**2 - (1 - plus[..., 2] ** 2) * (1 - minus[..., 2] ** 2))


@functools.cache
def bell_operator(plane: str = "xy") -> Array:
    """Return the 9 x 9 operator whose expectation value is I3, for measurements in `plane`."""
    weights = np.zeros((9, 9))
    weights[4, 4] = weights[5, 5] = 4
    for pair in ([1, 6], [2, 7]):
        weights[np.ix_(pair, pair)] = -4 / np.sqrt(3)
    # A third of a turn about (1, 1, 1) takes x to y, y to z and z to x.
    spin_sum = (BASIS[1] + BASIS[6] + BASIS[2] + BASIS[7]) / np.sqrt(2) + np.diag([1, 0, -1])
    spins, states = np.linalg.eigh(spin_sum / np.sqrt(3))
    turn = states * np.exp(-2j * np.pi / 3 * PLANES.index(plane) * spins) @ states.conj().T
    both = np.kron(turn, turn)
    return both @ density_matrix(weights / 4) @ both.conj().T


def _antisymmetric(elements: list[tuple[int, int]], plus: Array, minus: Array) -> Array:
    """Return each event's sum of c_ij - c_ji over the `elements`, with c_ij = P+_i P-_j / 4."""
    first, second = np.moveaxis(wigner_p(plus, 1), -1, 0), np.moveaxis(wigner_p(minus, -1), -1, 0)
    terms = [first[i - 1] * second[j - 1] - first[j - 1] * second[i - 1] for i, j in elements]
    return np.sum(terms, axis=0) / 4


def _o_hw(plus: Array, minus: Array) -> Array:
    """Return each event's O_HW = (P+_3 + P+_8) (P-_3 + P-_8) / 4, from two directions, (..., 3)."""
    first, second = wigner_p(plus, 1), wigner_p(minus, -1)
    return (first[..., 2] + first[..., 7]) * (second[..., 2] + second[..., 7]) / 4


ANGULAR: dict[str, Callable[[Array, Array], Array]] = {
    "i3": event_i3,
    "o_hw": _o_hw,
    "o_cp": partial(_antisymmetric, [(2, 5), (5, 7), (2, 7)]),
    "o_odd": partial(_antisymmetric, [(2, 6), (7, 1), (4, 5)]),
}
"""The observables by name. Each takes the directions of l+ and of l-, (..., 3)."""
