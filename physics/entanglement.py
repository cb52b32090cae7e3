"""Measures of a two-qutrit density matrix. All work over any leading axes."""

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cglmp import PLANES, bell_operator

__all__ = ["concurrence_bound", "measures", "negativity"]


def _indices_apart(rho: Array) -> Array:
    return rho.reshape(*rho.shape[:-2], 3, 3, 3, 3)


def negativity(rho: Array) -> Array:
    """Minus the sum of the negative eigenvalues of the partial transpose: 0 if separable."""
    transposed = _indices_apart(rho).swapaxes(-1, -3).reshape(rho.shape)
    return np.maximum(-np.linalg.eigvalsh(transposed), 0).sum(axis=-1)


def concurrence_bound(rho: Array) -> Array:
    """Mintert and Buchleitner's lower bound on the squared concurrence; positive only if entangled.

    c2_MB = 2 Tr(rho^2) - Tr(rho_A^2) - Tr(rho_B^2)
    """

    def purity(matrix: Array) -> Array:
        return (np.abs(matrix) ** 2).sum(axis=(-1, -2))

    apart = _indices_apart(rho)
    first, second = np.einsum("...abcb->...ac", apart), np.einsum("...abad->...bd", apart)
    return 2 * purity(rho) - purity(first) - purity(second)


def measures(rho: Array) -> Columns:
    """I3 in each plane, the longitudinal fraction, the negativity and the concurrence bound."""
    return {
        **{f"i3_{p}": np.einsum("...ab,ba->...", rho, bell_operator(p)).real for p in PLANES},
        "longitudinal_fraction": rho[..., 4, 4].real,
        "negativity": negativity(rho),
        "concurrence_bound": concurrence_bound(rho),
    }
