"""The derivatives of a model's yields by its parameters, stored without most of their zeros.

A *local* parameter is a constrained one that acts on a single bin: a `staterror` or a `shapesys`.
There may be thousands, and each has just one derivative. The others are *shared* between bins.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hwwbell.physics.arrays import Array

__all__ = ["Jacobian"]


@dataclass(frozen=True)
class Jacobian:
    """The matrix J of d(yield) / d(parameter), for each of a batch of fits."""

    shared: Array
    """The derivatives by the shared parameters, with the shape (fits, shared parameters, bins)."""
    local: Array
    """The derivative of each local parameter's own bin, with the shape (fits, local parameters)."""
    shared_index: Array
    """The positions of the shared parameters in the model. The constrained ones come first."""
    shared_with_constraint: int
    local_index: Array
    """The positions of the local parameters in the model."""
    bin_of_local: Array
    membership: csr_array
    """The matrix (bins, local parameters) that is 1 where a parameter acts on a bin."""

    def __getitem__(self, fits: Array) -> Self:
        return replace(self, shared=self.shared[fits], local=self.local[fits])

    def squared(self) -> Self:
        """Return the matrix of the squared derivatives."""
        return replace(self, shared=self.shared**2, local=self.local**2)

    def sum_by_bin(self, values: Array) -> Array:
        """Add up `values` of the shape (fits, local parameters) into (fits, bins)."""
        return (self.membership @ values.T).T

    def to_bins(self, step: Array) -> Array:
        """Return J step: how the yields (fits, bins) respond to a `step` (fits, parameters)."""
        from_shared = (step[:, None, self.shared_index] @ self.shared)[:, 0]
        return from_shared + self.sum_by_bin(self.local * step[:, self.local_index])

    def to_parameters(self, slopes: Array) -> Array:
        """Return J^T slopes, which turns a function's slopes by yield into those by parameter."""
        gradient = np.empty((len(slopes), len(self.shared_index) + len(self.local_index)))
        gradient[:, self.shared_index] = (self.shared @ slopes[:, :, None])[:, :, 0]
        gradient[:, self.local_index] = self.local * slopes[:, self.bin_of_local]
        return gradient

    def dense(self) -> Array:
        """Return the whole matrix, with the shape (fits, bins, parameters)."""
        fits, shared, bins = self.shared.shape
        matrix = np.zeros((fits, bins, shared + len(self.local_index)))
        matrix[:, :, self.shared_index] = self.shared.swapaxes(1, 2)
        matrix[:, self.bin_of_local, self.local_index] = self.local
        return matrix
