"""Measures of entanglement of two qutrits. A density matrix has the shape (..., 9, 9)."""

import numpy as np

from hwwbell.physics.angular import PLANES, bell_operator
from hwwbell.physics.arrays import Array, Columns

__all__ = ["concurrence_bound", "expectation", "measures", "negativity", "negativity_witness"]

BOTH_LONGITUDINAL = 4
"""The index of |0,0> among the nine states."""


def _indices_apart(rho: Array) -> Array:
    """Return rho with an index for each W: rho[a, b, c, d] = <a,b| rho |c,d>."""
    return rho.reshape(*rho.shape[:-2], 3, 3, 3, 3)


def _partial_transpose(rho: Array) -> Array:
    return _indices_apart(rho).swapaxes(-1, -3).reshape(rho.shape)


def expectation(rho: Array, operator: Array) -> Array:
    """Return the expectation value Tr(rho O) of an `operator` O."""
    return np.einsum("...ab,...ba->...", rho, operator).real


def negativity(rho: Array) -> Array:
    """Return minus the sum of the negative eigenvalues of rho's partial transpose.

    The negativity of a separable state is 0.
    """
    return np.maximum(-np.linalg.eigvalsh(_partial_transpose(rho)), 0).sum(axis=-1)


def negativity_witness(rho: Array) -> Array:
    """Return an operator whose expectation is the negativity of `rho`, and at most any state's.

    The operator is minus the partial transpose of the projector on the negative eigenvalues.
    """
    values, vectors = np.linalg.eigh(_partial_transpose(rho))
    negative = vectors * (values < 0)[..., None, :]
    return -_partial_transpose(negative @ negative.conj().swapaxes(-1, -2))


def concurrence_bound(rho: Array) -> Array:
    """Return Mintert and Buchleitner's lower bound on the squared concurrence.

        c2_MB = 2 Tr(rho^2) - Tr(rho_A^2) - Tr(rho_B^2)

    rho_A and rho_B are the states of each W alone. The bound is positive only if rho is entangled.
    """

    def purity(matrix: Array) -> Array:
        return (np.abs(matrix) ** 2).sum(axis=(-1, -2))

    apart = _indices_apart(rho)
    first, second = np.einsum("...abcb->...ac", apart), np.einsum("...abad->...bd", apart)
    return 2 * purity(rho) - purity(first) - purity(second)


def measures(rho: Array) -> Columns:
    """Return I3 in each plane, the longitudinal fraction, and both measures of entanglement."""
    return {
        **{f"i3_{plane}": expectation(rho, bell_operator(plane)) for plane in PLANES},
        "longitudinal_fraction": rho[..., BOTH_LONGITUDINAL, BOTH_LONGITUDINAL].real,
        "negativity": negativity(rho),
        "concurrence_bound": concurrence_bound(rho),
    }
