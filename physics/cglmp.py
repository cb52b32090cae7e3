"""The CGLMP Bell quantity I3, which local hidden variables keep at or below 2.

    I3 = 4 (c44 + c55) - (4 / sqrt 3) (c11 + c16 + c61 + c66 + c22 + c27 + c72 + c77)

arXiv:2605.19754 prints 4 sqrt(2/3) as the second factor, which would put the singlet at 3.51,
above the quantum maximum of 2.915.
"""

import functools

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.wigner import BASIS, density_matrix

__all__ = ["PLANES", "bell_operator", "event_i3"]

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
