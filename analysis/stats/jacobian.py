"""The derivatives of a model's yields by its parameters, stored without the zeros of the bins' own.

A *local* parameter is a constrained one that acts on a single bin: a `staterror` or a `shapesys`.
There may be thousands, and each has just one derivative. The others are *shared* between bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hwwbell.analysis.stats.channel import Channel
from hwwbell.physics.arrays import Array

__all__ = ["Jacobian", "Layout"]


class Layout:
    """Which parameters of some channels are shared and which are local, and where those act."""

    def __init__(self, channels: Sequence[Channel], constrained: Array) -> None:
        self.channels = channels
        ends = np.cumsum([channel.bins for channel in channels])
        self.bins = int(ends[-1])
        self.spans = [slice(end - x.bins, end) for x, end in zip(channels, ends, strict=True)]
        """Where each channel's bins are among all bins."""

        own_bin = np.full(len(constrained), -1)
        for channel, span in zip(channels, self.spans, strict=True):
            own_bin[channel.per_bin_index] = np.arange(span.start, span.stop)
        self.is_local = constrained & (own_bin >= 0)
        self.local = np.flatnonzero(self.is_local)
        self.bin_of_local = own_bin[self.local]
        self.shared = np.concatenate(
            [np.flatnonzero(constrained & ~self.is_local), np.flatnonzero(~constrained)]
        )
        """Those with a constraint come first."""
        self.shared_with_constraint = int(constrained[self.shared].sum())

        self._row = np.empty(len(constrained), int)
        self._row[self.shared] = np.arange(len(self.shared))
        self._row[self.local] = np.arange(len(self.local))
        self._membership = csr_array(
            (np.ones(len(self.local)), (self.bin_of_local, self._row[self.local])),
            shape=(self.bins, len(self.local)),
        )

    def sum_by_bin(self, values: Array) -> Array:
        """Add up (fits, local parameters) into (fits, bins)."""
        return (self._membership @ values.T).T

    def linearise(self, parameters: Array, exposure: Array) -> tuple[Array, "Jacobian"]:
        """The yields as (fits, bins) and their derivatives, at (fits, parameters)."""
        columns, fits = parameters.T.copy(), len(parameters)
        total = np.empty((self.bins, fits))
        shared = np.zeros((len(self.shared), self.bins, fits))
        local = np.empty((len(self.local), fits))
        for channel, span in zip(self.channels, self.spans, strict=True):
            found = channel.derivatives(columns)
            total[span] = found.total
            shared[self._row[channel.shape_index], span] = found.shape
            shared[self._row[channel.rate_index], span] += found.rate
            for index, slope in zip(channel.per_bin_index, found.per_bin, strict=True):
                if self.is_local[index[0]]:
                    local[self._row[index]] = slope
                else:
                    shared[self._row[index], np.arange(span.start, span.stop)] = slope
        if np.any(exposure != 1):
            total, shared, local = total * exposure, shared * exposure, local * exposure
        return total.T, Jacobian(self, shared.transpose(2, 0, 1).copy(), local.T)


@dataclass(frozen=True)
class Jacobian:
    """The matrix J of d(yield) / d(parameter), for each of a batch of fits."""

    layout: Layout
    shared: Array
    """(fits, shared parameters, bins)"""
    local: Array
    """Of each parameter's own bin: (fits, local parameters)."""

    def __getitem__(self, fits: Array) -> Self:
        return replace(self, shared=self.shared[fits], local=self.local[fits])

    def squared(self) -> Self:
        """The matrix of the squared derivatives."""
        return replace(self, shared=self.shared**2, local=self.local**2)

    def to_bins(self, step: Array) -> Array:
        """J step: how the yields (fits, bins) respond to a step (fits, parameters)."""
        layout = self.layout
        from_shared = (step[:, None, layout.shared] @ self.shared)[:, 0]
        return from_shared + layout.sum_by_bin(self.local * step[:, layout.local])

    def to_parameters(self, slopes: Array) -> Array:
        """J^T slopes: the chain rule, from a function's slopes by yield to those by parameter."""
        layout = self.layout
        gradient = np.empty((len(slopes), len(layout.is_local)))
        gradient[:, layout.shared] = (self.shared @ slopes[:, :, None])[:, :, 0]
        gradient[:, layout.local] = self.local * slopes[:, layout.bin_of_local]
        return gradient

    def dense(self) -> Array:
        """The whole matrix, as (fits, bins, parameters)."""
        layout = self.layout
        matrix = np.zeros((len(self.shared), layout.bins, len(layout.is_local)))
        matrix[:, :, layout.shared] = self.shared.swapaxes(1, 2)
        matrix[:, layout.bin_of_local, layout.local] = self.local
        return matrix
