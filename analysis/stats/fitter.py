"""The one fitter: many bounded maximum-likelihood fits at once.

It takes Fisher-scoring steps with exact gradients. Each step solves its bounded quadratic problem
exactly, because a composite null has nearly degenerate rates, many of which end on zero.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["Fits", "covariance", "fit"]

TOLERANCE = 1e-7
"""A fit has converged when a step would lower -2 ln L by less than this."""
MAX_STEPS = 300
MAX_HALVINGS = 25


@dataclass(frozen=True)
class Fits:
    """The results of a batch of fits."""

    parameters: Array
    deviance: Array
    converged: Array

    def checked(self) -> Self:
        """These results, unless one of them cannot be trusted."""
        if not self.converged.all():
            raise HwwbellError("a fit did not converge, so no result is reported")
        return self


def _quadratic(
    model: Model, parameters: Array, data: Data, floating: Array
) -> tuple[Array, Array, Array]:
    """The deviance, and the gradient and expected Hessian of half of it in `floating`."""
    jacobian = np.zeros((*data.counts.shape, len(model.names)))
    nominal = model.expected(parameters, jacobian)
    expected = nominal * data.exposure[:, None]
    root = np.sqrt(np.where(expected > 0, expected, 1.0))
    scaled = jacobian[:, :, floating] * (data.exposure[:, None] / root)[:, :, None]
    precision = model.width[floating] ** -2.0
    gradient = (((expected - data.counts) / root)[:, None] @ scaled)[:, 0]
    gradient += (parameters - data.auxiliary)[:, floating] * precision
    hessian = scaled.swapaxes(1, 2) @ scaled
    diagonal = np.einsum("fii->fi", hessian)
    # The small extra terms keep the step finite along directions that nothing constrains.
    diagonal += precision + 1e-12 * diagonal + 1e-12
    return model.deviance(expected, parameters, data), gradient, hessian


def _bounded_step(gradient: Array, hessian: Array, below: Array, above: Array) -> Array:
    """Minimise g.s + s.H.s / 2 over below <= s <= above, by the primal active-set method."""
    fits, size = gradient.shape
    step, todo, slope = np.zeros_like(gradient), np.arange(fits), gradient
    held = ((below == 0) & (gradient > 0)) | ((above == 0) & (gradient < 0)) | (below == above)
    for _ in range(4 * size):
        rows, now = np.arange(len(todo)), step[todo]
        reduced = hessian
        if held.any():
            reduced = np.where(held[:, :, None] | held[:, None, :], np.eye(size), hessian)
        move = np.linalg.solve(reduced, np.where(held, 0, -slope)[:, :, None])[:, :, 0]
        wall = np.where(move < 0, below, above)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(move == 0, np.inf, (wall - now) / move)
        first = room.argmin(axis=1)
        blocked = room[rows, first] < 1
        now = np.clip(now + np.clip(room[rows, first], 0, 1)[:, None] * move, below, above)
        hit = rows[blocked], first[blocked]
        now[hit], held[hit] = wall[hit], True
        step[todo] = now

        slope = gradient + (hessian @ now[:, :, None])[:, :, 0]
        inwards = held & np.where(slope < 0, now < above, now > below)
        gain = np.where(inwards, slope**2 / np.einsum("fii->fi", hessian), 0)
        freed = ~blocked & (gain.max(axis=1) > 1e-7 * TOLERANCE)
        held[rows[freed], gain.argmax(axis=1)[freed]] = False
        again = blocked | freed
        if not again.any():
            break
        todo, gradient, hessian, slope, below, above, held = (
            part[again] for part in (todo, gradient, hessian, slope, below, above, held)
        )
    return step


def fit(model: Model, data: Data, start: Array | None = None, hold: Array | None = None) -> Fits:
    """Fit each dataset. The parameters in the mask `hold` stay at their values in `start`.

    `start` and `hold` are each one row for all fits, or one row per fit.
    """
    shape = len(data), len(model.names)
    parameters = np.array(np.broadcast_to(model.initial if start is None else start, shape))
    held = np.broadcast_to(model.fixed if hold is None else model.fixed | hold, shape)
    floating = np.flatnonzero(~held.all(axis=0))
    lower = np.where(held, parameters, model.lower)[:, floating]
    upper = np.where(held, parameters, model.upper)[:, floating]

    deviance, gradient, hessian = _quadratic(model, parameters, data, floating)
    converged = np.isfinite(deviance) & (len(floating) == 0)
    todo = np.flatnonzero(np.isfinite(deviance) & ~converged)
    gradient, hessian = gradient[todo], hessian[todo]
    for _ in range(MAX_STEPS):
        if not len(todo):
            break
        now = parameters[todo][:, floating]
        step = _bounded_step(gradient, hessian, lower[todo] - now, upper[todo] - now)
        descent = -2 * (gradient * step).sum(axis=1)
        # Sums over large yields round at this level, so no smaller gain can be told from noise.
        done = descent < 2 * TOLERANCE + 1e-14 * data.counts[todo].sum(axis=1)
        converged[todo[done]] = True
        todo, now, step, descent = todo[~done], now[~done], step[~done], descent[~done]
        gradient, hessian = gradient[~done], hessian[~done]

        length, trying = np.ones(len(todo)), np.arange(len(todo))
        for _ in range(MAX_HALVINGS):
            if not len(trying):
                break
            which = todo[trying]
            trial = parameters[which]
            moved = now[trying] + length[trying, None] * step[trying]
            trial[:, floating] = np.clip(moved, lower[which], upper[which])
            value, gradient[trying], hessian[trying] = _quadratic(
                model, trial, data[which], floating
            )
            better = value <= deviance[which] - 0.1 * length[trying] * descent[trying]
            parameters[which[better]], deviance[which[better]] = trial[better], value[better]
            trying = trying[~better]
            length[trying] /= 2
        if len(trying):
            converged[todo[trying]] = descent[trying] < 1000 * TOLERANCE
            todo, gradient, hessian = (np.delete(x, trying, 0) for x in (todo, gradient, hessian))
    return Fits(parameters, deviance, converged)


def covariance(model: Model, data: Data, parameters: Array) -> Array:
    """The inverse Fisher information, which ignores bounds; zero for fixed parameters."""
    floating = np.flatnonzero(~model.fixed)
    full = np.zeros((len(data), len(model.names), len(model.names)))
    hessian = _quadratic(model, parameters, data, floating)[2]
    full[:, floating[:, None], floating] = np.linalg.inv(hessian)
    return full
