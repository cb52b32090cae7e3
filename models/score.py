"""The learned score: the combination of density ratios that best tells a hypothesis from its null.

Each basis function is one ingredient's share of the expected density at an event. A score is a
linear combination of them, chosen so that its sum over events responds to the effect looked for
and to none of the null's free rates or nuisance parameters. With perfect networks it is
(s_entangled - s_null) / (s + b) at the null's best fit. With imperfect ones it is only less
powerful: templates are histograms of it, so the fit stays valid.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import fold
from hwwbell.physics.spin_weights import template_weight

__all__ = [
    "MASS_NODES",
    "Score",
    "background_mix",
    "basis",
    "efficient_direction",
    "quantise",
    "reference_weight",
    "signal_share",
]

MASS_NODES = (8.0, 17.0, 24.0, 30.0, 35.0, 40.0, 45.0, 56.0)
"""W* masses in GeV. Each population is learned as overlapping triangles that peak at these."""
SPIN_RATIOS = 4 + 2 * len(MASS_NODES)
STANDARD_MODEL = np.array([1.0, 1.0, 0.0, 0.0] + [1.0] * 2 * len(MASS_NODES))
UNIT = 2.0**-11
RIDGE = 3e-3
"""Keeps the weights small where basis functions are nearly alike, so they suit both folds."""


def reference_weight(components: Array) -> Array:
    """The signal state that ratios refer to. No hypothesis exceeds it by much anywhere."""
    weights = [template_weight(components, name) for name in ("entangled", "dephased", "product")]
    return np.mean(weights, axis=0)


def quantise(spin: Array, logits: Array) -> Array:
    """Spin ratios and backgrounds' log ratios side by side, in 16 bits each."""
    ratios = np.concatenate([spin, logits], axis=1) / UNIT
    return np.rint(ratios).clip(-(2**15) + 1, 2**15 - 1).astype(np.int16)


def background_mix(ratios: Array, weight: Array) -> Array:
    """The share of each of the classifier's backgrounds in these events, without their labels."""
    densities = np.exp(ratios[:, SPIN_RATIOS:] * UNIT)
    shares = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(15):  # expectation maximisation
        shares = np.maximum(
            shares * (weight / (densities @ shares) @ densities) / weight.sum(), 1e-6
        )
    return shares


def basis(ratios: Array, mix: Array) -> Array:
    """The basis functions. `mix` holds each background's yield over the reference signal's."""
    shares = ratios * UNIT
    shares[:, SPIN_RATIOS:] = np.exp(shares[:, SPIN_RATIOS:]) * mix
    signal = np.maximum(shares[:, :SPIN_RATIOS] @ STANDARD_MODEL, 0.02)
    shares /= (signal + shares[:, SPIN_RATIOS:] @ np.ones(len(mix)))[:, None]
    return shares


def signal_share(size: int) -> Array:
    """The combination of `size` basis functions that is s / (s + b)."""
    return np.pad(STANDARD_MODEL, (0, size - SPIN_RATIOS))


def efficient_direction(
    gram: Array, target: Array, rates: Array, nuisances: Array, *, positive: bool
) -> Array:
    """The combination of basis functions that is most sensitive to `target` after profiling.

    `gram` is the Poisson covariance of the functions' sums over events. `target`, each column of
    `rates` (free, or only `positive`) and each column of `nuisances` (at one standard deviation)
    are changes of those sums.
    """
    diagonal = np.diag(gram)
    root = np.linalg.cholesky(gram + np.diag(RIDGE * diagonal + 1e-9 * diagonal.max()))
    goal = solve_triangular(root, target, lower=True)
    others = solve_triangular(root, np.column_stack([rates, nuisances]), lower=True)
    free, constrained = rates.shape[1], nuisances.shape[1]
    design = np.vstack([others, np.eye(free + constrained)[free:]])
    lower = np.r_[np.full(free, 0 if positive else -np.inf), np.full(constrained, -np.inf)]
    best = lsq_linear(design, np.pad(goal, (0, constrained)), (lower, np.inf), method="bvls").x
    return solve_triangular(root.T, goal - others @ best)


@dataclass(frozen=True)
class Score:
    """A few scores of one region, tuned once on each fold."""

    mix: Array
    """(fold, background)"""
    weights: Array
    """(fold, basis function, score)"""

    def __call__(self, ratios: Array, event_id: Array) -> Array:
        """Each event's scores, as tuned on the other fold: (events, scores)."""
        values, folds = np.empty((len(ratios), self.weights.shape[2])), fold(event_id)
        for tuned_on in (0, 1):
            rows = folds != tuned_on
            values[rows] = basis(ratios[rows], self.mix[tuned_on]) @ self.weights[tuned_on]
        return values
