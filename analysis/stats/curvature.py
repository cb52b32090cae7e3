"""The errors of a fit, from the curvature of its likelihood.

With yields nu, counts n and the derivatives J of the yields, the Hessian of -ln L is

    sum over bins of [ n / nu^2 J J^T + (1 - n / nu) d^2 nu ] + the constraints' curvature.

Its expectation, the Fisher information, has 1 / nu in the first term and lacks the second. The two
agree on Asimov data, and can differ by tens of percent on real data.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.quadratic import RIDGE
from hwwbell.physics.arrays import Array

__all__ = ["covariance"]

EXACT_FIT = 1e-9
"""Counts that are within this share of their yields are taken for Asimov data."""
ON_THE_EDGE = 1e-4
"""An empty bin's yield counts as zero if a step of this length could take it there."""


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

    It is the inverse of the Hessian of -ln L, as MINUIT's HESSE gives it. It ignores bounds, and is
    zero for fixed parameters. A fit that ends on a bound or at a yield of zero need not be in a
    bowl of the likelihood. If it is not, or without `observed`, the Fisher information is used.
    """
    full = np.zeros((len(data), len(model.names), len(model.names)))
    floating = np.ix_(~model.fixed, ~model.fixed)
    for position, best in enumerate(parameters):
        full[position][floating] = _covariance_of_one(model, data[[position]], best, observed)
    return full
