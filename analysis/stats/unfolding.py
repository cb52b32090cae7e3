"""Classical binned unfolding, by five methods.

Each takes the response P(measured bin | true bin) as (measured, true), the simulation's true counts
as a prior, and the measured counts. It returns the true counts and their statistical covariance.
Those that regularise do so on the curvature of the ratio to the prior.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh
from scipy.optimize import brentq

from hwwbell.physics.arrays import Array

__all__ = ["METHODS", "bayesian", "inversion", "spline", "svd", "tikhonov"]

Unfolded = tuple[Array, Array]


def _propagated(estimate: Array, jacobian: Array, counts: Array) -> Unfolded:
    return estimate, (jacobian * counts) @ jacobian.T


def _whitened(response: Array, prior: Array, counts: Array) -> tuple[Array, Array]:
    """The response to the ratio to the prior in units of Poisson errors, and those errors."""
    errors = np.sqrt(np.maximum(response @ prior * counts.sum() / prior.sum(), 1))
    return response * prior / errors[:, None], errors


def _curvature(size: int) -> Array:
    return np.diff(np.eye(size), 2, axis=0)


def inversion(response: Array, prior: Array, counts: Array) -> Unfolded:
    """The least-squares solution, with no regularisation."""
    design, errors = _whitened(response, prior, counts)
    matrix = prior[:, None] * np.linalg.pinv(design) / errors
    return _propagated(matrix @ counts, matrix, counts)


def bayesian(response: Array, prior: Array, counts: Array, iterations: int = 4) -> Unfolded:
    """D'Agostini's iteration, with the errors carried through every step."""
    estimate, jacobian = prior.astype(float), np.zeros(response.T.shape)
    efficiency = response.sum(axis=0)
    for _ in range(iterations):
        folded = np.maximum(response @ estimate, 1e-300)
        gain = response.T @ (counts / folded) / efficiency
        matrix = (estimate / efficiency)[:, None] * response.T / folded
        jacobian = matrix + (np.diag(gain) - (matrix * counts / folded) @ response) @ jacobian
        estimate = estimate * gain
    return _propagated(estimate, jacobian, counts)


def svd(response: Array, prior: Array, counts: Array, rank: int = 10) -> Unfolded:
    """Hoecker and Kartvelishvili's: singular values below the one of that `rank` are damped."""
    design, errors = _whitened(response, prior, counts)
    slopes = np.diff(np.eye(len(prior)), axis=0)
    smoothing = np.linalg.inv(1e-3 * np.eye(len(prior)) - slopes.T @ slopes)
    left, values, right = np.linalg.svd(design @ smoothing, full_matrices=False)
    damped = values / (values**2 + values[min(rank, len(values)) - 1] ** 2)
    matrix = prior[:, None] * (smoothing @ right.T * damped @ left.T) / errors
    return _propagated(matrix @ counts, matrix, counts)


def tikhonov(response: Array, prior: Array, counts: Array) -> Unfolded:
    """Least squares with a penalty, whose strength is that at the corner of the L-curve."""
    design, errors = _whitened(response, prior, counts)
    penalty, normal = _curvature(len(prior)), design.T @ design
    strengths = np.geomspace(1e-7, 1e2, 55) * np.trace(normal) / len(prior)
    solvers = np.linalg.solve(normal + strengths[:, None, None] * (penalty.T @ penalty), design.T)
    ratios = solvers @ (counts / errors)
    parts = ratios @ design.T - counts / errors, ratios @ penalty.T
    x, y = (np.gradient(np.log((part**2).sum(axis=1) + 1e-12)) for part in parts)
    bend = (x * np.gradient(y) - y * np.gradient(x)) / ((x**2 + y**2) ** 1.5 + 1e-9)
    matrix = prior[:, None] * solvers[bend.argmax()] / errors
    return _propagated(matrix @ counts, matrix, counts)


def spline(
    response: Array, prior: Array, counts: Array, knots: int = 25, freedom: float = 8
) -> Unfolded:
    """Blobel's: cubic B-splines, damped until so many effective degrees of `freedom` are left."""
    design, errors = _whitened(response, prior, counts)
    places = np.arange(-3, knots + 3) / (knots - 1)
    centres = (np.arange(len(prior)) + 0.5) / len(prior)
    basis = BSpline.design_matrix(centres, places, 3).toarray()
    design, penalty = design @ basis, _curvature(basis.shape[1])
    normal = design.T @ design
    rough = penalty.T @ penalty * np.trace(normal) / len(normal)
    shares = eigh(normal, normal + rough, eigvals_only=True).clip(0, 1)

    def excess(log_strength: float) -> float:
        return float(np.sum(shares / (shares + np.exp(log_strength) * (1 - shares))) - freedom)

    strength = np.exp(brentq(excess, -20, 20) if excess(-20) > 0 else -20)
    matrix = (
        prior[:, None] * (basis @ np.linalg.solve(normal + strength * rough, design.T)) / errors
    )
    return _propagated(matrix @ counts, matrix, counts)


METHODS: dict[str, Callable[[Array, Array, Array], Unfolded]] = {
    "bayesian": bayesian,
    "svd": svd,
    "tikhonov": tikhonov,
    "spline": spline,
    "inversion": inversion,
}
