"""What a fit minimises: the deviance of some data within bounds, and its local shape."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import kl_div

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.quadratic import Quadratic
from hwwbell.physics.arrays import Array

NEAR_ZERO = 1e-3
"""A yield is near zero if a step of this length in the parameters could take it there."""
PROBE = 0.1
"""The share of a step at which the bending of the yields along it is measured."""


def _poisson_terms(expected: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return each bin's -ln L = nu - n + n ln(n / nu), its slope and its expected curvature."""
    weight = 1 / np.where(expected > 0, expected, 1)
    return kl_div(counts, expected), 1 - counts * weight, weight


def _barrier_terms(expected: Array, counts: Array, pseudo_count: float) -> tuple[Array, ...]:
    """Return each bin's -ln L, slope and actual curvature, with a small count added to the bin.

    The added count is a logarithmic barrier, which keeps the yield of an empty bin above zero.
    Below a tiny yield the term goes on as a parabola, so that a fit can climb out of negative ones.
    """
    counts = counts + pseudo_count
    positive = np.maximum(expected, pseudo_count**2)
    shortfall = expected - positive
    slope, curvature = 1 - counts / positive, counts / positive**2
    terms = kl_div(counts, positive) + slope * shortfall + curvature * shortfall**2 / 2
    return terms, slope + curvature * shortfall, curvature


@dataclass(frozen=True)
class Problem:
    """The deviance that a batch of fits minimises. A held parameter has equal bounds."""

    model: Model
    data: Data
    lower: Array
    upper: Array
    pseudo_count: float = 0.0
    """The count that the interior-point method adds to every bin."""

    def __getitem__(self, fits: Array) -> Self:
        return replace(self, data=self.data[fits], lower=self.lower[fits], upper=self.upper[fits])

    def expected(self, parameters: Array) -> Array:
        """Return the yields at the data's luminosity: (fits, bins)."""
        return self.model.expected(parameters) * self.data.exposure[:, None]

    def around(self, parameters: Array) -> tuple[Array, Quadratic]:
        """Return the deviance, (fits,), and the quadratic approximation to half of it.

        Both are taken at `parameters`, which has the shape (fits, parameters).
        """
        expected, jacobian = self.model.predictor.linearise(parameters, self.data.exposure)
        if self.pseudo_count:
            terms, slope, weight = _barrier_terms(expected, self.data.counts, self.pseudo_count)
        else:
            terms, slope, weight = _poisson_terms(expected, self.data.counts)
        penalty, penalty_slope, prior = self.model.constraints(parameters, self.data)
        if self.pseudo_count:
            # A yield that is pressed against zero makes the curvature of its variations matter.
            pull = slope.T * self.data.exposure
            prior = prior + self.model.predictor.own_bending(parameters.T, pull).T.clip(0)
        gradient = jacobian.to_parameters(slope) + penalty_slope
        return 2 * (terms.sum(axis=1) + penalty), Quadratic(gradient, jacobian, weight, prior)

    def bend(self, quadratic: Quadratic, point: Array, step: Array) -> Array:
        """Return the second-order correction c of a step s, for the arc point + t s + t^2 c.

        Along the arc the yields change linearly, as the quadratic assumes. A straight step soon
        leaves a narrow, curved valley, such as a bin of millions of events or one at zero makes.
        """
        change = self.expected(point + PROBE * step) - self.expected(point)
        excess = (change - PROBE * quadratic.jacobian.to_bins(step)) / PROBE**2
        gradient = quadratic.jacobian.to_parameters(quadratic.weight * excess)
        end = (point + step).clip(self.lower, self.upper)
        return replace(quadratic, gradient=gradient).best_step(self.lower - end, self.upper - end)

    def near_zero_yield(self, parameters: Array) -> Array:
        """Tell which fits have an empty bin whose yield a very short step could take to zero."""
        is_empty = self.data.counts < NEAR_ZERO
        if not is_empty.any():
            return np.zeros(len(parameters), bool)
        expected, jacobian = self.model.predictor.linearise(parameters, self.data.exposure)
        floating = (self.lower < self.upper).astype(float)
        steepness = np.sqrt(jacobian.squared().to_bins(floating))
        return np.count_nonzero(is_empty & (expected < NEAR_ZERO * steepness), axis=1) > 0
