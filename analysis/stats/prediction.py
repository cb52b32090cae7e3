"""The expected yields of a HistFactory model, with exact derivatives, for many fits at once.

A sample's yield in a bin is its template, shifted by the `histosys` modifiers, times its *rate*
(the factors `normsys`, `normfactor` and `lumi`) and its *bin factors* (`staterror`, `shapesys` and
`shapefactor`).

All channels are computed together, because a published likelihood may have dozens of channels of
one bin each. Their bins lie side by side, and a channel with fewer samples is padded with empty
ones. In the sums, m and n are modifiers, s is the sample, c the channel, b the bin and f the fit.
The fit is the last axis, which makes the arithmetic fast for a thousand fits of a few bins.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hwwbell.analysis.stats.interpolation import rate_coefficients, rate_factors, smooth_absolute
from hwwbell.analysis.stats.parameters import Parameters
from hwwbell.analysis.stats.specification import ModifierUse, Specification
from hwwbell.physics.arrays import Array

NUDGE = 1e-6
"""The step over which the exact slope of an interpolation is differenced."""


@dataclass(frozen=True)
class Jacobian:
    """The matrix J of d(yield) / d(parameter), for each of a batch of fits.

    Most of its zeros are not stored. A *local* parameter is a constrained one that acts on a single
    bin: a `staterror` or a `shapesys`. There may be thousands, and each has just one derivative.
    The others are *shared* between bins.
    """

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


def _product_slopes(factors: Array, is_used: Array) -> Array:
    """Return the derivatives of the product along the first axis by each of its `factors`.

    A factor that is not used is the constant 1. Dividing the product would fail for a factor of 0.
    """
    others, after = np.ones_like(factors), 1
    for position in range(1, len(factors)):
        np.multiply(others[position - 1], factors[position - 1], out=others[position])
    for position in reversed(range(1, len(factors))):
        after = after * factors[position]
        others[position - 1] *= after
    return others * is_used


def _product_curvatures(factors: Array, is_used: Array) -> Array:
    """Return the second derivatives of the product of `factors`, as (factor, factor, ...)."""
    is_same = np.eye(len(factors), dtype=bool)[:, :, None, None]
    without_one = np.where(is_same, 1, factors[:, None])
    return _product_slopes(without_one, is_used[:, None] & is_used & ~is_same)


class Predictor:
    """The yields of all channels of a workspace, as a function of its parameters.

    The methods take the parameters as `columns`, with the shape (parameters, fits).
    """

    def __init__(self, specification: Specification, parameters: Parameters) -> None:
        channels, sizes = specification.channels, [x.bins for x in specification.channels]
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
        """The place of each channel's bins among all bins."""
        self.channel_of_bin = np.repeat(np.arange(len(channels)), sizes)
        self.nominal = np.zeros((max(len(x.samples) for x in channels), sum(sizes)))
        """The templates before any modifier, with the shape (samples, bins)."""
        for channel, span in zip(channels, self.spans, strict=True):
            self.nominal[: len(channel.samples), span] = [x.data for x in channel.samples]
        samples, bins = self.nominal.shape
        self._rate_shape = samples, len(channels)

        def of_type(*types: str) -> tuple[Array, list[tuple[int, ModifierUse]]]:
            """Return the parameters of some types, and each use with its row among those."""
            uses = specification.uses(*types)
            positions = np.array([parameters.position(use) for use in uses], int)
            index, rows = np.unique(positions, return_inverse=True)
            return index, list(zip(rows, uses, strict=True))

        self._shape_index, uses = of_type("histosys")
        sides = np.tile(self.nominal, (2, len(self._shape_index), 1, 1))
        for row, use in uses:
            sides[:, row, use.sample_number, self.spans[use.channel_number]] = use.modifier.data
        odd, even = (sides[0] - sides[1]) / 2, sides.mean(axis=0) - self.nominal
        self._shifts = np.concatenate([odd, even]).transpose(1, 2, 0).copy()
        """The odd part of each `histosys` and then the even part of each: (samples, bins, part)."""

        self._normsys_index, uses = of_type("normsys")
        sides = np.ones((2, len(self._normsys_index), *self._rate_shape))
        for row, use in uses:
            sides[:, row, use.sample_number, use.channel_number] = use.modifier.data
        self._coefficients = rate_coefficients(*sides.reshape(2, -1, samples * len(channels)))

        self._factor_index, uses = of_type("normfactor", "lumi")
        self._has_factor = np.zeros((len(self._factor_index), *self._rate_shape, 1), bool)
        for row, use in uses:
            self._has_factor[row, use.sample_number, use.channel_number] = True
        self._rate_index = np.concatenate([self._normsys_index, self._factor_index])

        # The bin factors of different channels share rows, since they never meet in a bin.
        _, uses = of_type("staterror", "shapesys", "shapefactor")
        rows: list[dict[int, int]] = [{} for _ in channels]
        for number, use in uses:
            rows[use.channel_number].setdefault(number, len(rows[use.channel_number]))
        self._bin_index = np.zeros((max(map(len, rows)), bins), int)
        self._has_bin_factor = np.zeros((len(self._bin_index), samples, bins, 1), bool)
        for number, use in uses:
            row, span = rows[use.channel_number][number], self.spans[use.channel_number]
            self._bin_index[row, span] = parameters.position(use) + np.arange(use.channel.bins)
            self._has_bin_factor[row, use.sample_number, span] = True
        self._split_parameters(parameters.constrained)

    def _split_parameters(self, constrained: Array) -> None:
        """Work out which parameters are local and which shared, and their places in a Jacobian."""
        is_used, is_local = self._has_bin_factor.any(axis=(1, 3)), np.zeros_like(constrained)
        self._local = np.nonzero(is_used & constrained[self._bin_index])
        self._shapefactors = np.nonzero(is_used & ~constrained[self._bin_index])
        local, own_bin = self._bin_index[self._local], self._local[1]
        is_local[local] = True
        with_constraint = np.flatnonzero(constrained & ~is_local)
        self.shared = np.concatenate([with_constraint, np.flatnonzero(~constrained)])
        self._row = np.zeros(len(constrained), int)
        self._row[self.shared] = np.arange(len(self.shared))
        entries = np.ones(len(local)), (own_bin, np.arange(len(local)))
        membership = csr_array(entries, shape=(self.nominal.shape[1], len(local)))
        self._pattern = self.shared, len(with_constraint), local, own_bin, membership

    def templates(self, columns: Array) -> Array:
        """Return the shifted templates before any factor, with the shape (samples, bins, fits)."""
        theta = columns[self._shape_index]
        odd_and_even = np.vstack([theta, smooth_absolute(theta)[0]])
        return self.nominal[..., None] + self._shifts @ odd_and_even

    def _rates(self, columns: Array) -> tuple[Array, Array, Array]:
        """Return the rates as (s, c, f), and their derivatives as (m, s, c, f) in two parts.

        The first part has the derivatives of the rates' logarithms by each `normsys`, and the
        second those of the rates by each other factor.
        """
        shape = *self._rate_shape, columns.shape[1]
        normsys, growth = rate_factors(self._coefficients, columns[self._normsys_index])
        factors = np.where(self._has_factor, columns[self._factor_index, None, None], 1)
        by_factor = _product_slopes(factors, self._has_factor) * normsys.reshape(shape)
        rate = normsys.reshape(shape) * factors.prod(axis=0)
        return rate, growth.reshape(len(growth), *shape), by_factor

    def _bin_factors(self, columns: Array) -> Array:
        """Return each bin factor on each sample, as (modifiers, samples, bins, fits)."""
        return np.where(self._has_bin_factor, columns[self._bin_index][:, None], 1)

    def _by_channel(self, values: Array, axis: int) -> Array:
        """Add up the bins of each channel, which lie along `axis`."""
        return np.add.reduceat(values, [span.start for span in self.spans], axis)

    def yields(self, columns: Array) -> Array:
        """Return each sample's yields, with the shape (samples, bins, fits)."""
        rate = self._rates(columns)[0][:, self.channel_of_bin]
        return rate * self._bin_factors(columns).prod(axis=0) * self.templates(columns)

    def linearise(self, parameters: Array, exposure: Array) -> tuple[Array, Jacobian]:
        """Return the total yields as (fits, bins) and their derivatives, at (fits, parameters)."""
        columns = parameters.T.copy()
        templates, bin_factors = self.templates(columns), self._bin_factors(columns)
        rate, growth, by_factor = self._rates(columns)
        rate_slopes = np.concatenate([growth * rate, by_factor]) * exposure
        rate = (rate * exposure)[:, self.channel_of_bin]
        all_bin_factors = bin_factors.prod(axis=0)
        before_rate = all_bin_factors * templates

        shared = np.zeros((len(self.shared), *templates.shape[1:]))
        rows = self._row[self._rate_index]
        for number, span in enumerate(self.spans):
            slopes = rate_slopes[:, :, number]
            shared[rows, span] = np.einsum("msf,sbf->mbf", slopes, before_rate[:, span])
        by_part = self._shifts.transpose(1, 2, 0) @ (rate * all_bin_factors).swapaxes(0, 1)
        by_odd, by_even = by_part.swapaxes(0, 1).reshape(2, -1, *shared.shape[1:])
        by_even *= smooth_absolute(columns[self._shape_index])[1][:, None]
        shared[self._row[self._shape_index]] += np.add(by_odd, by_even, out=by_odd)

        bin_slopes = _product_slopes(bin_factors, self._has_bin_factor)
        by_bin, free = np.einsum("msbf,sbf->mbf", bin_slopes, templates * rate), self._shapefactors
        shared[self._row[self._bin_index[free]], free[1]] = by_bin[free]
        jacobian = Jacobian(shared.transpose(2, 0, 1).copy(), by_bin[self._local].T, *self._pattern)
        return np.einsum("sbf,sbf->fb", rate, before_rate), jacobian

    def own_bending(self, columns: Array, pull: Array) -> Array:
        """Return what each `histosys` and `normsys` adds by itself to the diagonal of `bending`.

        `pull` has the shape (bins, fits), and the result that of `columns`.
        """
        rate, growth, _ = self._rates(columns)
        scale = rate[:, self.channel_of_bin] * self._bin_factors(columns).prod(axis=0) * pull
        theta, bending = columns[self._shape_index], np.zeros_like(columns)
        curvature = (smooth_absolute(theta + NUDGE)[1] - smooth_absolute(theta)[1]) / NUDGE
        by_even = np.tensordot(self._shifts, scale, ((0, 1), (0, 1)))[len(theta) :]
        bending[self._shape_index] = curvature * by_even
        second = growth**2 + (self._rates(columns + NUDGE)[1] - growth) / NUDGE
        pulled = self._by_channel(scale * self.templates(columns), 1)
        bending[self._normsys_index] += np.einsum("mscf,scf->mf", second, pulled)
        return bending

    def bending(self, parameters: Array, pull: Array) -> Array:
        """Return the sum over bins of `pull` x the yield's second derivatives, for one fit.

        A sample's yield is rate x bin factors x template, so the product rule gives a term for each
        two of those. The result has the shape (parameters, parameters).
        """
        columns, has_bin_factor = parameters[:, None], self._has_bin_factor[..., 0]
        template, bin_factors = self.templates(columns)[..., 0], self._bin_factors(columns)[..., 0]
        rate, growth, by_factor = (x[..., 0] for x in self._rates(columns))
        rate_first, rate = np.concatenate([growth * rate, by_factor]), rate[:, self.channel_of_bin]
        odd, even = np.split(self._shifts.transpose(2, 0, 1), 2)
        template_first = odd + even * smooth_absolute(columns[self._shape_index, :, None])[1]
        pulled = pull * bin_factors.prod(axis=0)
        pulled_first = pull * _product_slopes(bin_factors, has_bin_factor)
        pulled_second = pull * _product_curvatures(bin_factors, has_bin_factor)

        # The rates are linear in each factor, so a step of 1 gives the exact derivative by it.
        shapes, rates, bins = self._shape_index, self._rate_index, self._bin_index
        steps = np.arange(len(columns))[:, None] == self._factor_index
        stepped = self._rates(columns + steps)[2]
        weight, count = self._by_channel(template * pulled, 1), len(growth)
        by_rates = np.zeros((len(rates), len(rates)))
        by_rates[:count] = np.einsum("msc,nsc->mn", growth * weight, rate_first, optimize=True)
        by_rates[count:, count:] = np.einsum("mscn,sc->mn", stepped - by_factor[..., None], weight)
        shape_weight = self._by_channel(template_first * pulled, 2)
        rate_by_bin = rate_first[:, :, self.channel_of_bin]

        half = np.diag(self.own_bending(columns, pull[:, None])[:, 0]) / 2  # has each pair once
        half[rates[:, None], rates] += np.triu(by_rates, 1)
        half[shapes[:, None], rates] += np.tensordot(shape_weight, rate_first, ((1, 2), (1, 2)))
        np.add.at(half, (bins[:, None], bins), (pulled_second * template * rate).sum(axis=2) / 2)
        for index, first, other in ((shapes, template_first, rate), (rates, rate_by_bin, template)):
            by_both = np.einsum("msb,nsb->mnb", first, pulled_first * other)
            np.add.at(half, (index[:, None, None], bins), by_both)
        return half + half.T
