"""Gell-Mann matrices and their Wigner P symbols for W decays (appendix A of arXiv:2605.19754).

A state is rho = sum over i, j = 0..8 of C[i, j] L_i (x) L_j, where L_0 is the identity and the rest
are the Gell-Mann matrices in the basis (+, 0, -). Then C[0, 0] = 1/9, C[1:, 1:] is the correlation
matrix c, and the Bloch vectors of the two Ws are a = 3 C[1:, 0] and b = 3 C[0, 1:].
"""

import numpy as np

from hwwbell.physics.arrays import Array

BASIS = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
        [[0, -1j, 0], [1j, 0, 0], [0, 0, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 0]],
        [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
        [[0, 0, -1j], [0, 0, 0], [1j, 0, 0]],
        [[0, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[0, 0, 0], [0, 0, -1j], [0, 1j, 0]],
        np.diag([1, 1, -2]) / np.sqrt(3),
    ]
)
PRODUCTS = np.einsum("iab,jcd->ijacbd", BASIS, BASIS).reshape(9, 9, 9, 9)
SQUARED_NORMS = np.array([3.0] + [2.0] * 8)


def wigner_p(unit: Array, charge: int) -> Array:
    """Return the eight P symbols, (..., 8), of a lepton emitted along `unit`, (..., 3).

    The `charge` is +1 or -1. The mean of P_i over a W's decays is Tr(rho L_i).
    """
    x, y, z = np.moveaxis(unit, -1, 0)
    quadrupole = 15 * (2 * z**2 - 1) + 5
    symbols = [
        np.sqrt(2) * (5 * z + charge) * x,
        np.sqrt(2) * (5 * z + charge) * y,
        (4 * charge * z + quadrupole) / 4,
        5 * (x**2 - y**2),
        10 * x * y,
        np.sqrt(2) * (charge - 5 * z) * x,
        np.sqrt(2) * (charge - 5 * z) * y,
        (12 * charge * z - quadrupole) / (4 * np.sqrt(3)),
    ]
    return np.stack(symbols, axis=-1)


def event_coefficients(plus: Array, minus: Array) -> Array:
    """Return each event's estimate of C, whose mean over events is the state's: (event, 9, 9).

    The estimate is C[i, j] = P+_i P-_j / (n_i n_j), with P_0 = 1 and n_i = Tr(L_i^2).
    """
    first, second = (
        np.insert(wigner_p(unit, charge), 0, 1.0, axis=1) / SQUARED_NORMS
        for unit, charge in ((plus, 1), (minus, -1))
    )
    return first[:, :, None] * second[:, None, :]


def density_matrix(expansion: Array) -> Array:
    """Return rho = sum of C[i, j] L_i (x) L_j from the `expansion` C. Both are (..., 9, 9)."""
    return np.tensordot(expansion, PRODUCTS, axes=2)


def coefficients(rho: Array) -> Array:
    """Return C[i, j] = Tr(rho L_i (x) L_j) / (Tr(L_i^2) Tr(L_j^2)) from `rho`. Both are (9, 9)."""
    return np.einsum("ijab,ba->ij", PRODUCTS, rho).real / np.outer(SQUARED_NORMS, SQUARED_NORMS)
