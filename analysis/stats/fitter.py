"""The one fitter: many bounded maximum-likelihood fits at once.

A fit goes downhill by Fisher scoring: Newton's method, with exact gradients and the expected
curvature. That is quick, but it cannot start where a yield is negative, and it stalls where the
yield of an empty bin reaches zero, because the likelihood ends there without rising first. Such a
fit, and any other that does not converge, is done again by an interior-point method.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import kl_div

from hwwbell.analysis.stats.curvature import covariance
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.quadratic import Quadratic
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["Fits", "covariance", "fit"]

TOLERANCE = 1e-7
"""A fit has converged when a step would lower -2 ln L by less than this."""
STALLED_TOLERANCE = 1e-4
"""The same for a fit in which no step, however short, goes downhill any more."""
ROUNDING = 1e-14
"""The relative precision of a sum over bins. No smaller gain can be told from noise."""
MAX_STEPS = 300
SHORTEST_STEP = 2.0**-25
SUFFICIENT_GAIN = 0.1
"""The share of the gain that the gradient promises which a step must deliver (Armijo's rule)."""
NEAR_ZERO = 1e-3
"""A yield is near zero if a step of this length in the parameters could take it there."""
PSEUDO_COUNTS = np.geomspace(1e-2, 1e-7, 6)
"""The stages of the interior-point method. The last is about the error that it leaves in -ln L."""


@dataclass(frozen=True)
class Fits:
    """The results of a batch of fits."""

    parameters: Array
    """(fits, parameters)"""
    deviance: Array
    """-2 ln L over the saturated model's; infinite where no parameters allow the data: (fits,)."""
    converged: Array
    """(fits,)"""

    def __getitem__(self, fits: Array | slice) -> "Fits":
        return Fits(self.parameters[fits], self.deviance[fits], self.converged[fits])

    def best(self) -> "Fits":
        """Of fits to one dataset, the lowest that converged, as a batch of one."""
        return self[np.argmin(np.where(self.converged, self.deviance, np.inf), keepdims=True)]

    def checked(self) -> Self:
        """These results, unless one of them cannot be trusted."""
        if not self.converged.all():
            raise HwwbellError("a fit did not converge, so no result is reported")
        return self

    def _store(self, fits: Array | slice, results: "Fits") -> None:
        self.parameters[fits] = results.parameters
        self.deviance[fits] = results.deviance
        self.converged[fits] = results.converged

    @classmethod
    def _pending(cls, start: Array) -> "Fits":
        return cls(start.copy(), np.full(len(start), np.inf), np.zeros(len(start), bool))


@dataclass(frozen=True)
class _Problem:
    """What a batch of fits minimises. A held parameter has equal bounds."""

    model: Model
    data: Data
    lower: Array
    upper: Array
    pseudo_count: float = 0.0
    """Added to the counts of every bin by the interior-point method."""

    def __getitem__(self, fits: Array) -> Self:
        return replace(self, data=self.data[fits], lower=self.lower[fits], upper=self.upper[fits])

    def around(self, parameters: Array) -> tuple[Array, Quadratic]:
        """The deviance at a point, and the quadratic approximation to half of it."""
        expected, jacobian = self.model.layout.linearise(parameters, self.data.exposure)
        if self.pseudo_count:
            terms, slope, weight = _barrier_terms(expected, self.data.counts, self.pseudo_count)
        else:
            terms, slope, weight = _poisson_terms(expected, self.data.counts)
        constraints = self.model.constraints(parameters, self.data)
        deviance = 2 * (terms.sum(axis=1) + constraints.value)
        gradient = jacobian.to_parameters(slope) + constraints.slope
        return deviance, Quadratic(gradient, jacobian, weight, constraints.curvature)


def _poisson_terms(expected: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each bin's -ln L = nu - n + n ln(n / nu), its slope in nu, and its expected curvature."""
    weight = 1 / np.where(expected > 0, expected, 1)
    return kl_div(counts, expected), 1 - counts * weight, weight


def _barrier_terms(expected: Array, counts: Array, pseudo_count: float) -> tuple[Array, ...]:
    """The same with a small count added to every bin, and with the actual curvature.

    The added count is a logarithmic barrier, which keeps the yield of an empty bin above zero.
    Below a tiny yield the term goes on as a parabola, so that a fit can climb out of negative ones.
    """
    counts = counts + pseudo_count
    positive = np.maximum(expected, pseudo_count**2)
    shortfall = expected - positive
    slope, curvature = 1 - counts / positive, counts / positive**2
    terms = kl_div(counts, positive) + slope * shortfall + curvature * shortfall**2 / 2
    return terms, slope + curvature * shortfall, curvature


def _descend(problem: _Problem, start: Array, tolerance: float) -> Fits:
    """Go downhill from `start`, halving each step until it gains enough."""
    found = Fits._pending(start)
    step = np.zeros_like(start)
    length, promised = np.ones(len(start)), np.zeros(len(start))
    rounding = ROUNDING * problem.data.counts.sum(axis=1)
    active = np.arange(len(start))
    for _ in range(MAX_STEPS):
        part = problem[active]
        trial = found.parameters[active] + length[active, None] * step[active]
        trial = trial.clip(part.lower, part.upper)
        deviance, quadratic = part.around(trial)
        required = SUFFICIENT_GAIN * length[active] * promised[active]
        better = deviance < found.deviance[active] - required

        moved, refused = active[better], active[~better]
        found.parameters[moved], found.deviance[moved] = trial[better], deviance[better]
        quadratic = quadratic if better.all() else quadratic[better]
        step[moved] = quadratic.best_step(
            (part.lower - trial)[better], (part.upper - trial)[better]
        )
        promised[moved] = -2 * (quadratic.gradient * step[moved]).sum(axis=1)
        length[moved] = 1
        length[refused] /= 2

        # The gradient promises twice what the whole quadratic gains.
        stalled = length < SHORTEST_STEP
        limit = np.where(stalled, STALLED_TOLERANCE, 2 * tolerance) + rounding
        started = np.isfinite(found.deviance)
        found.converged[:] = started & (np.abs(promised) < limit + ROUNDING * found.deviance)
        active = np.flatnonzero(started & ~found.converged & ~stalled)
        if not len(active):
            break
    return found


def _near_zero_yield(problem: _Problem, parameters: Array) -> Array:
    """Whether each fit has an empty bin whose yield a very short step could take to zero."""
    is_empty = problem.data.counts < NEAR_ZERO
    if not is_empty.any():
        return np.zeros(len(parameters), bool)
    expected, jacobian = problem.model.layout.linearise(parameters, problem.data.exposure)
    floating = (problem.lower < problem.upper).astype(float)
    steepness = np.sqrt(jacobian.squared().to_bins(floating))
    return np.count_nonzero(is_empty & (expected < NEAR_ZERO * steepness), axis=1) > 0


def _interior_point(problem: _Problem, start: Array) -> Fits:
    """Follow the minimum while the barrier against zero yields is lowered to almost nothing."""
    for pseudo_count in PSEUDO_COUNTS:
        found = _descend(replace(problem, pseudo_count=pseudo_count), start, pseudo_count / 10)
        start = found.parameters
    expected = problem.model.expected(start) * problem.data.exposure[:, None]
    deviance = problem.model.deviance(expected, start, problem.data)
    return Fits(start, deviance, found.converged & np.isfinite(deviance))


def _minimise(problem: _Problem, start: Array) -> Fits:
    """Fisher scoring, and then the interior-point method for the fits that need it."""
    found = _descend(problem, start, TOLERANCE)
    settled = found.converged & ~_near_zero_yield(problem, found.parameters)
    afresh = problem.model.initial.clip(problem.lower, problem.upper)
    for restart in (found.parameters.copy(), afresh):
        doubtful = np.flatnonzero(~settled)
        if not len(doubtful):
            break
        again = _interior_point(problem[doubtful], restart[doubtful])
        gain = found.deviance[doubtful] - again.deviance
        found._store(doubtful[gain > 0], again[gain > 0])
        settled[doubtful] = again.converged & (gain > -STALLED_TOLERANCE)
    return replace(found, converged=settled)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's arrays back to the system, which costs 40% of the time.

    It keeps twice the largest block that has been freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(30_000_000, np.uint8)


def fit(model: Model, data: Data, start: Array | None = None, hold: Array | None = None) -> Fits:
    """Fit each dataset. The parameters in the mask `hold` stay at their values in `start`.

    `start` and `hold` are each one row for all fits, or one row per fit. A held parameter may be
    outside its bounds. Each fit finds the minimum that lies downhill of its start.
    """
    shape = len(data), len(model.names)
    starts = np.broadcast_to(model.initial if start is None else start, shape).astype(float)
    held = np.broadcast_to(model.fixed if hold is None else model.fixed | hold, shape)
    found = Fits._pending(starts)
    _keep_freed_memory()
    for batch in model.batches(len(data)):
        lower = np.where(held[batch], starts[batch], model.lower)
        upper = np.where(held[batch], starts[batch], model.upper)
        # A trial step may overflow or leave the likelihood's domain. It is then simply refused.
        with np.errstate(all="ignore"):
            found._store(
                batch, _minimise(_Problem(model, data[batch], lower, upper), starts[batch])
            )
    return found
