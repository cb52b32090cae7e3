"""The one fitter: many bounded maximum-likelihood fits at once, and their errors.

A fit goes downhill by Fisher scoring: Newton's method, with exact gradients and the expected
curvature. That is quick, but it cannot start where a yield is negative, and it stalls where the
yield of an empty bin reaches zero, because the likelihood ends there without rising first. Such a
fit, and any other that does not converge, is done again by an interior-point method. If that
fails too, SciPy's SLSQP, which learns the true curvature, finds it a better start.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import Bounds, minimize

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.problem import Problem
from hwwbell.analysis.stats.quadratic import RIDGE
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

RELATIVE_TOLERANCE = 1e-7
"""The share of -2 ln L to which the slower methods converge where the model fits very badly."""
STALLED_TOLERANCE = 1e-4
"""The looser tolerance of a fit in which no step, however short, goes downhill any more."""
ROUNDING = 1e-14
"""The relative precision of a sum over bins. No smaller gain can be told from noise."""
STARTS = 16
"""The number of starting points for real observations, whose likelihood can have several minima."""
MAX_STEPS = 100
SHORTEST_STEP = 2.0**-25
MAX_WALLS = 8
"""Scoring gives a fit up once so many of its steps have run into a negative yield."""
SUFFICIENT_GAIN = 0.1
"""The share of the gain that the gradient promises which a step must deliver (Armijo's rule)."""
PSEUDO_COUNTS = np.geomspace(1e-2, 1e-7, 6)
"""The stages of the interior-point method. The last is about the error that it leaves in -ln L."""
ZERO_YIELD = 1e-12
"""A yield that is negative by less than this is zero, but for rounding."""
EXACT_FIT = 1e-9
"""Counts that are within this share of their yields are taken for Asimov data."""
ON_THE_EDGE = 1e-4
"""An empty bin's yield counts as zero if a step of this length could take it there."""


@dataclass(frozen=True)
class Fits:
    """The results of a batch of fits."""

    parameters: Array
    """The best parameters, with the shape (fits, parameters)."""
    deviance: Array
    """Each fit's -2 ln L over the saturated model's; infinite if no parameters allow the data."""
    converged: Array
    """The mask of the fits that converged."""

    def __getitem__(self, fits: Array | slice) -> "Fits":
        return Fits(self.parameters[fits], self.deviance[fits], self.converged[fits])

    def best(self) -> "Fits":
        """Return the lowest converged fit among several to one dataset, as a batch of one.

        Of the fits that reach the lowest minimum within their tolerance, the first is returned.
        """
        deviance = np.where(self.converged, self.deviance, np.inf)
        return self[np.argmax(deviance <= deviance.min() + STALLED_TOLERANCE, keepdims=True)]

    def checked(self) -> Self:
        """Return the fits unchanged, or fail if one of them did not converge."""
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


def _descend(problem: Problem, start: Array, tolerance: float) -> Fits:
    """Minimise the deviance from `start`, (fits, parameters), by Newton steps with a line search.

    A step is halved until it gains enough. A fit has converged when its next step promises to lower
    -2 ln L by less than `tolerance`.
    """
    found = Fits._pending(start)
    step, bend = np.zeros((2, *start.shape))
    length, promised, walls = np.ones(len(start)), np.zeros(len(start)), np.zeros(len(start))
    rounding = ROUNDING * problem.data.counts.sum(axis=1)
    # Where the model fits very badly, the quadratic promises far more than is left to gain.
    relative = RELATIVE_TOLERANCE if problem.pseudo_count else ROUNDING
    active = np.arange(len(start))
    for _ in range(MAX_STEPS):
        part = problem[active]
        share = length[active, None]
        trial = found.parameters[active] + share * (step[active] + share * bend[active])
        trial = trial.clip(part.lower, part.upper)
        deviance, quadratic = part.around(trial)
        required = SUFFICIENT_GAIN * length[active] * promised[active]
        better = deviance < found.deviance[active] - required
        walls[active] += np.isinf(deviance)

        moved, refused = active[better], active[~better]
        if len(refused):
            part, quadratic, trial = part[better], quadratic[better], trial[better]
        found.parameters[moved], found.deviance[moved] = trial, deviance[better]
        step[moved] = quadratic.best_step(part.lower - trial, part.upper - trial)
        if problem.pseudo_count:
            bend[moved] = part.bend(quadratic, trial, step[moved])
        promised[moved] = -2 * (quadratic.gradient * step[moved]).sum(axis=1)
        length[moved] = 1
        length[refused] /= 2

        # The gradient promises twice what the whole quadratic gains.
        stalled = length < SHORTEST_STEP
        limit = np.where(stalled, STALLED_TOLERANCE, 2 * tolerance) + rounding
        started = np.isfinite(found.deviance)
        found.converged[:] = started & (np.abs(promised) < limit + relative * found.deviance)
        active = np.flatnonzero(started & ~found.converged & ~stalled & (walls < MAX_WALLS))
        if not len(active):
            break
    return found


def _interior_point(problem: Problem, start: Array) -> Fits:
    """Follow the minimum while the barrier against zero yields is lowered to almost nothing."""
    for pseudo_count in PSEUDO_COUNTS:
        found = _descend(replace(problem, pseudo_count=pseudo_count), start, pseudo_count / 10)
        start = found.parameters
    expected = problem.expected(start)
    expected[(expected > -ZERO_YIELD) & (expected < 0)] = 0
    deviance = problem.model.deviance(expected, start, problem.data)
    return Fits(start, deviance, found.converged & np.isfinite(deviance))


def _quasi_newton(problem: Problem, start: Array) -> Array:
    """Return the point where SLSQP ends for a batch of one fit, with no negative yield allowed.

    It is slow, but copes with a model that fits so badly that the curvature of the yields matters.
    """
    relaxed = replace(problem, pseudo_count=PSEUDO_COUNTS[2])
    scale = 1 + min(relaxed.around(start[None])[0][0], problem.data.counts.sum())

    def cost(point: Array) -> tuple[float, Array]:
        deviance, quadratic = relaxed.around(point[None])
        return deviance[0] / scale, 2 * quadratic.gradient[0] / scale

    def slopes(point: Array) -> Array:
        return problem.model.slopes(point) * problem.data.exposure

    positive = {"type": "ineq", "fun": lambda x: problem.expected(x[None])[0], "jac": slopes}
    bounds = Bounds(problem.lower[0], problem.upper[0])
    options = {"ftol": RELATIVE_TOLERANCE**2, "maxiter": 3 * MAX_STEPS}
    found = minimize(
        cost, start, jac=True, method="SLSQP", bounds=bounds, constraints=positive, options=options
    )
    return np.where(np.isfinite(found.x), found.x, start)


def _minimise(problem: Problem, start: Array) -> Fits:
    """Fit by Fisher scoring, and then by ever slower methods where a fit is still in doubt."""
    found = _descend(problem, start, problem.model.tolerance)
    settled = found.converged & ~problem.near_zero_yield(found.parameters)

    def try_again(fits: Array, starts: Array) -> None:
        again = _interior_point(problem[fits], starts)
        gain = found.deviance[fits] - again.deviance
        found._store(fits[gain > 0], again[gain > 0])
        settled[fits] = again.converged & (gain > -STALLED_TOLERANCE)

    if not settled.all():
        try_again(np.flatnonzero(~settled), found.parameters[~settled])
    afresh = problem.model.initial.clip(problem.lower, problem.upper)
    for starts in (found.parameters, afresh):
        for one in np.flatnonzero(~settled).reshape(-1, 1):
            try_again(one, _quasi_newton(problem[one], starts[one[0]])[None])
    return replace(found, converged=settled)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's arrays back to the system, which costs 40% of the time.

    It keeps twice the largest block that has been freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(30_000_000, np.uint8)


def _scattered(model: Model, start: Array, held: Array) -> Array:
    """Return `start` and seeded points around it, as (`model.starts`, parameters)."""
    draws = np.random.default_rng(0).normal(size=(model.starts - 1, len(model.names)))
    spread = np.where(model.constrained, model.width, np.abs(model.initial) / 2)
    moved = (start + draws * spread).clip(model.lower, model.upper)
    return np.vstack([start, np.where(held, start, moved)])


def fit(model: Model, data: Data, start: Array | None = None, hold: Array | None = None) -> Fits:
    """Find the maximum-likelihood parameters for each dataset of a batch.

    Each fit finds the minimum of -2 ln L that lies downhill of its start. If the batch holds only
    the model's observed counts, they are fitted from `model.starts` points, and the best fit is
    returned.

    Args:
        model: The likelihood.
        data: The datasets.
        start: The parameters to start from, as (parameters,) for all fits or as (fits, parameters).
            By default these are the model's initial ones.
        hold: The mask, of either shape, of the parameters that stay at their values in `start`.
            Those values may be outside the bounds.
    """
    shape = len(data), len(model.names)
    starts = np.broadcast_to(model.initial if start is None else start, shape).astype(float)
    held = np.broadcast_to(model.fixed if hold is None else model.fixed | hold, shape)
    if model.starts > 1 and np.array_equal(data.counts, [model.observed_counts]):
        copies = data[np.zeros(model.starts, int)]
        return fit(model, copies, _scattered(model, starts[0], held[0]), held[0]).best()

    found = Fits._pending(starts)
    _keep_freed_memory()
    for batch in model.batches(len(data)):
        lower = np.where(held[batch], starts[batch], model.lower)
        upper = np.where(held[batch], starts[batch], model.upper)
        # A trial step may overflow or leave the likelihood's domain. It is then simply refused.
        with np.errstate(all="ignore"):
            found._store(batch, _minimise(Problem(model, data[batch], lower, upper), starts[batch]))
    return found


def _covariance_of_one(model: Model, data: Data, parameters: Array, observed: bool) -> Array:
    """Return the covariance of the floating parameters, for a batch of one dataset."""
    floating = np.ix_(~model.fixed, ~model.fixed)
    (expected,), jacobian = model.predictor.linearise(parameters[None], data.exposure)
    (slopes,), (counts,) = jacobian.dense(), data.counts
    prior = np.diag(model.constraints(parameters[None], data)[2][0])
    expected = np.where(expected > 0, expected, 1)

    def regular(hessian: Array) -> Array:
        return (hessian + np.diag(RIDGE * (np.abs(np.diag(hessian)) + 1)))[floating]

    pull = 1 - counts / expected
    at_zero = (counts == 0) & (expected < ON_THE_EDGE * np.abs(slopes[:, ~model.fixed]).sum(axis=1))
    if observed and np.abs(pull).max() > EXACT_FIT and not at_zero.any():
        hessian = (slopes.T * counts / expected**2) @ slopes + prior
        hessian += model.predictor.bending(parameters, pull * data.exposure)
        with suppress(LinAlgError):  # raised unless the likelihood rises in every direction
            factor = cho_factor(regular(hessian))
            return cho_solve(factor, np.eye(np.sum(~model.fixed)))
    return np.linalg.inv(regular((slopes.T / expected) @ slopes + prior))


def covariance(model: Model, data: Data, parameters: Array, *, observed: bool = True) -> Array:
    """Return the covariance of each fit's `parameters`, as (fits, parameters, parameters).

    With yields nu, counts n and the derivatives J of the yields, the Hessian of -ln L is

        sum over bins of [ n / nu^2 J J^T + (1 - n / nu) d^2 nu ] + the constraints' curvature.

    Its expectation, the Fisher information, has 1 / nu in the first term and lacks the second. The
    two agree on Asimov data, and can differ by tens of percent on real data.

    The covariance is the inverse of the Hessian, as MINUIT's HESSE gives it. It ignores bounds, and
    is zero for fixed parameters. A fit that ends on a bound or at a yield of zero need not be in a
    bowl of the likelihood. If it is not, or without `observed`, the Fisher information is used.
    """
    full = np.zeros((len(data), len(model.names), len(model.names)))
    floating = np.ix_(~model.fixed, ~model.fixed)
    for position, best in enumerate(parameters):
        full[position][floating] = _covariance_of_one(model, data[[position]], best, observed)
    return full
