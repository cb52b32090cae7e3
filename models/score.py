"""The learned score: the combination of density ratios that best tells a hypothesis from its null.

The basis functions are each ingredient's share of the expected density at an event, and those
shares times a few features, which lets sidebands cancel shape uncertainties. A score is a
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
    "SIDEBANDS",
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
SIDEBANDS = ("mll", "pt_total", "mt", "met", "subleading_pt", "jet_ht")
LOGITS = SPIN_RATIOS + len(SIDEBANDS)
UNIT = 2.0**-11
RIDGE = 3e-4
"""Keeps the weights small where basis functions are nearly alike, so they suit both folds."""


def reference_weight(components: Array) -> Array:
    """The signal state that ratios refer to. No hypothesis exceeds it by much anywhere."""
    weights = [template_weight(components, name) for name in ("entangled", "dephased", "product")]
    return np.mean(weights, axis=0)


def quantise(spin: Array, sidebands: Array, logits: Array) -> Array:
    """Spin ratios, `SIDEBANDS` and backgrounds' log ratios side by side, in 16 bits each."""
    ratios = np.concatenate([spin, sidebands, logits], axis=1) / UNIT
    return np.rint(ratios).clip(-(2**15) + 1, 2**15 - 1).astype(np.int16)


def background_mix(ratios: Array, weight: Array) -> Array:
    """The share of each of the classifier's backgrounds in these events, without their labels."""
    densities = np.exp(ratios[:, LOGITS:] * UNIT)
    shares = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(15):  # expectation maximisation
        shares = np.maximum(
            shares * (weight / (densities @ shares) @ densities) / weight.sum(), 1e-6
        )
    return shares


def basis(ratios: Array, mix: Array) -> Array:
    """The basis functions. `mix` holds each background's yield over the reference signal's."""
    spin, sidebands, logits = np.split(ratios.T.copy() * UNIT, [SPIN_RATIOS, LOGITS])
    signal = np.maximum(STANDARD_MODEL @ spin, 0.02)
    shares = np.vstack([signal, np.exp(logits) * mix[:, None]])
    total = shares.sum(axis=0)
    spin, shares = spin / total, shares / total
    purity = shares[0]
    tilted = (shares[:, None] * sidebands).reshape(len(shares) * len(sidebands), -1)
    bent = [spin[:4] * purity, purity**2, purity**2 * purity, np.sqrt(purity)]
    return np.vstack([spin, shares[1:], tilted, *bent]).T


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
    """The scores of one fit in one region, tuned once on each fold."""

    mix: Array
    """(fold, background)"""
    weights: Array
    """(fold, basis function, score)"""

    def basis(self, ratios: Array, event_id: Array) -> list[tuple[Array, Array]]:
        """For each fold tuned on, the other fold's events and their basis functions.

        These are the same for all scores of a region, which have one `mix`.
        """
        folds = fold(event_id)
        rows = [np.flatnonzero(folds != tuned_on) for tuned_on in (0, 1)]
        return [(x, basis(ratios[x], mix)) for x, mix in zip(rows, self.mix, strict=True)]

    def __call__(self, functions: list[tuple[Array, Array]]) -> Array:
        """Each event's scores, from what `basis` gave: (events, scores)."""
        values = np.empty((sum(len(rows) for rows, _ in functions), self.weights.shape[2]))
        for (rows, matrix), weights in zip(functions, self.weights, strict=True):
            values[rows] = matrix @ weights
        return values
