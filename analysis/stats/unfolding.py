"""Classical binned unfolding, by five methods.

Each takes the response P(measured bin | true bin) as (measured, true), the simulation's true counts
as a prior, and the measured counts. It returns the true counts and their statistical covariance.
The regularised methods penalise the curvature of the ratio to the prior.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh
from scipy.optimize import brentq

from hwwbell.physics.arrays import Array

SPLINE_DEGREE = 3
LOG_STRENGTH_LIMIT = 20
"""The spline's penalty is sought within this many powers of e of the size of the fit's term."""


def _propagated(estimate: Array, jacobian: Array, counts: Array) -> tuple[Array, Array]:
    """Return the estimate with the covariance J diag(n) J^T that Poisson counts n give it."""
    return estimate, (jacobian * counts) @ jacobian.T


def _design(response: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
    """Return the design matrix and errors of the least squares `design @ ratio = counts / errors`.

    The unknown is the ratio of the true counts to the prior. The errors are the Poisson ones of the
    prior's prediction, since those of the counts themselves would bias the result low.
    """
    errors = np.sqrt(np.maximum(response @ prior * counts.sum() / prior.sum(), 1))
    return response * prior / errors[:, None], errors


def _solution(inverse: Array, prior: Array, counts: Array, errors: Array) -> tuple[Array, Array]:
    """Return the true counts and their covariance, from a regularised `inverse` of the design."""
    matrix = prior[:, None] * inverse / errors
    return _propagated(matrix @ counts, matrix, counts)


def _second_differences(size: int) -> Array:
    """Return the matrix that gives the curvature of a histogram, as (size - 2, size)."""
    return np.diff(np.eye(size), 2, axis=0)


def inversion(response: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
    """Unfold by least squares, with no regularisation."""
    design, errors = _design(response, prior, counts)
    return _solution(np.linalg.pinv(design), prior, counts, errors)


def bayesian(
    response: Array, prior: Array, counts: Array, iterations: int = 4
) -> tuple[Array, Array]:
    """Unfold by D'Agostini's iteration (NIM A 362, 487), carrying the errors through each step.

    A step shares each measured count among the true bins by Bayes' theorem, with the last estimate
    t as the prior: t_j <- t_j / efficiency_j * sum_i R_ij n_i / (R t)_i.
    """
    estimate, jacobian = prior.astype(float), np.zeros(response.T.shape)
    efficiency = response.sum(axis=0)
    for _ in range(iterations):
        folded = np.maximum(response @ estimate, 1e-300)
        gain = response.T @ (counts / folded) / efficiency
        by_counts = (estimate / efficiency)[:, None] * response.T / folded
        by_last_estimate = np.diag(gain) - (by_counts * counts / folded) @ response
        jacobian = by_counts + by_last_estimate @ jacobian
        estimate = estimate * gain
    return _propagated(estimate, jacobian, counts)


def svd(response: Array, prior: Array, counts: Array, rank: int = 10) -> tuple[Array, Array]:
    """Unfold by Hoecker and Kartvelishvili's method (arXiv:hep-ph/9509307).

    In a basis ordered by smoothness, a singular value s is inverted as s / (s^2 + cut^2), where
    the cut is the singular value of that `rank`.
    """
    design, errors = _design(response, prior, counts)
    identity = np.eye(len(prior))
    slopes = np.diff(identity, axis=0)
    # A constant has no curvature, so the matrix has an inverse only with the small addition.
    smoothing = np.linalg.inv(1e-3 * identity - slopes.T @ slopes)
    left, values, right = np.linalg.svd(design @ smoothing, full_matrices=False)
    cut = values[min(rank, len(values)) - 1]
    damped = values / (values**2 + cut**2)
    return _solution(smoothing @ right.T * damped @ left.T, prior, counts, errors)


def _corner(misfit: Array, roughness: Array) -> int:
    """Return the position of the sharpest bend in the L-curve: log roughness against log misfit."""
    across, up = (np.gradient(np.log(values + 1e-12)) for values in (misfit, roughness))
    turning = across * np.gradient(up) - up * np.gradient(across)
    curvature = turning / ((across**2 + up**2) ** 1.5 + 1e-9)
    return int(curvature.argmax())


def tikhonov(response: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
    """Minimise chi^2 + strength * |curvature|^2, with the strength at the L-curve's corner."""
    design, errors = _design(response, prior, counts)
    curvature, normal = _second_differences(len(prior)), design.T @ design
    strengths = np.geomspace(1e-7, 1e2, 55) * np.trace(normal) / len(prior)
    penalties = strengths[:, None, None] * (curvature.T @ curvature)
    inverses = np.linalg.solve(normal + penalties, design.T)

    ratios = inverses @ (counts / errors)
    misfit = ((ratios @ design.T - counts / errors) ** 2).sum(axis=1)
    roughness = ((ratios @ curvature.T) ** 2).sum(axis=1)
    return _solution(inverses[_corner(misfit, roughness)], prior, counts, errors)


def _strength_for(normal: Array, penalty: Array, freedom: float) -> float:
    """Return the strength of a penalty that leaves a fit so many effective degrees of `freedom`.

    The degrees of freedom are the trace of (normal + strength * penalty)^-1 normal.
    """
    shares = eigh(normal, normal + penalty, eigvals_only=True).clip(0, 1)

    def excess(log_strength: float) -> float:
        return float(np.sum(shares / (shares + np.exp(log_strength) * (1 - shares))) - freedom)

    if excess(-LOG_STRENGTH_LIMIT) <= 0:
        return float(np.exp(-LOG_STRENGTH_LIMIT))
    return float(np.exp(brentq(excess, -LOG_STRENGTH_LIMIT, LOG_STRENGTH_LIMIT)))


def spline(
    response: Array, prior: Array, counts: Array, knots: int = 25, freedom: float = 8
) -> tuple[Array, Array]:
    """Unfold by Blobel's cubic B-splines, damped to so many effective degrees of `freedom`."""
    design, errors = _design(response, prior, counts)
    places = np.arange(-SPLINE_DEGREE, knots + SPLINE_DEGREE) / (knots - 1)
    centres = (np.arange(len(prior)) + 0.5) / len(prior)
    basis = BSpline.design_matrix(centres, places, SPLINE_DEGREE).toarray()

    design, curvature = design @ basis, _second_differences(basis.shape[1])
    normal = design.T @ design
    penalty = curvature.T @ curvature * np.trace(normal) / len(normal)
    damped = normal + _strength_for(normal, penalty, freedom) * penalty
    return _solution(basis @ np.linalg.solve(damped, design.T), prior, counts, errors)


METHODS: dict[str, Callable[[Array, Array, Array], tuple[Array, Array]]] = {
    "bayesian": bayesian,
    "svd": svd,
    "tikhonov": tikhonov,
    "spline": spline,
    "inversion": inversion,
}
