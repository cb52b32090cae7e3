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

from hwwbell.models.binning import Bins
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.states import template_weight

__all__ = [
    "BLOCK",
    "MASS_NODES",
    "PARTS",
    "SIDEBANDS",
    "SMALLEST_SHARE",
    "BinnedScore",
    "Score",
    "background_mix",
    "basis",
    "efficient_direction",
    "part_of",
    "quantise",
    "reference_weight",
    "signal_share",
]

MASS_NODES = (8.0, 17.0, 24.0, 30.0, 35.0, 40.0, 45.0, 56.0)
"""W* masses in GeV. Each population is learned as overlapping triangles that peak at these."""
SIDEBANDS = ("mll", "pt_total", "mt", "met", "subleading_pt", "jet_ht")

# An event's *ratios* are what the networks of `densities.py` give, side by side:
#   spin       each spin component's density over the reference signal's: the two flips, the product
#              and the longitudinal state, and then the two populations at each of `MASS_NODES`
#   sidebands  the `SIDEBANDS`, scaled to lie around zero
#   logits     the logarithm of each background's density over the reference signal's
WHOLE_STATES = 4
SPIN_RATIOS = WHOLE_STATES + 2 * len(MASS_NODES)
FIRST_LOGIT = SPIN_RATIOS + len(SIDEBANDS)
STANDARD_MODEL = np.array([1.0, 1.0, 0.0, 0.0] + [1.0] * 2 * len(MASS_NODES))
"""The spin ratios that add up to the Standard Model's: the flips and all populations."""
UNIT = 2.0**-11
"""Ratios are stored as 16-bit integer multiples of this unit."""
SMALLEST_SIGNAL = 0.02
"""A floor on the signal's density ratio, which the networks' errors can take below zero."""
SMALLEST_SHARE = 1e-6
MIX_ITERATIONS = 15
RIDGE = 0.03
"""The regularisation that prevents overfitting where basis functions are nearly alike."""
BLOCK = 2048
"""The basis functions of this many events fit the processor's cache."""
PARTS = 8
"""The events are split in this many parts. Each is scored with weights tuned on the others."""


def reference_weight(components: Array) -> Array:
    """Return each event's weight in the signal state that all density ratios refer to: (event,).

    That state is the mean of the entangled, dephased and product states, so that no hypothesis
    exceeds it by much anywhere. `components` has the shape (event, component).
    """
    weights = [template_weight(components, name) for name in ("entangled", "dephased", "product")]
    return np.mean(weights, axis=0)


def quantise(spin: Array, sidebands: Array, logits: Array) -> Array:
    """Return the events' ratios side by side, as 16-bit multiples of `UNIT`: (event, ratio)."""
    units, largest = np.hstack([spin, sidebands, logits]), np.iinfo(np.int16).max
    units /= UNIT
    return np.rint(units, out=units).clip(-largest, largest, out=units).astype(np.int16)


def background_mix(ratios: Array, weight: Array) -> Array:
    """Estimate the share of each of the classifier's backgrounds in unlabelled events.

    This is expectation maximisation: a background's next share is the weighted mean, over events,
    of the probability that the event is of that background, given the present shares.
    """
    densities = np.exp(ratios[:, FIRST_LOGIT:] * UNIT)  # (event, background)
    shares = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(MIX_ITERATIONS):
        mixture = densities @ shares
        attributed = shares * (weight / mixture @ densities)
        shares = np.maximum(attributed / weight.sum(), SMALLEST_SHARE)
    return shares


def basis(ratios: Array, mix: Array) -> Array:
    """Return the basis functions at each event, (event, function), from `ratios`, (event, ratio).

    `mix` holds each background's yield over the reference signal's. With s + b the expected density
    at the event, the functions are, in order:

    - each spin component's density, and each background's, over s + b;
    - the signal's and each background's share of s + b, times each of the `SIDEBANDS`;
    - a few that are not linear in the purity s / (s + b), which make up for imperfect networks.
    """
    by_ratio = ratios.T.copy() * UNIT  # each ratio's events lie together, which is faster
    spin, sidebands, logits = np.split(by_ratio, [SPIN_RATIOS, FIRST_LOGIT])
    signal = np.maximum(STANDARD_MODEL @ spin, SMALLEST_SIGNAL)
    densities = np.vstack([signal, np.exp(logits) * mix[:, None]])  # (process, event)
    over_total = 1 / densities.sum(axis=0)
    process_shares = densities * over_total
    purity = process_shares[0]

    # Each group is written straight into its place.
    ends = np.cumsum([SPIN_RATIOS, len(mix), len(densities) * len(SIDEBANDS), WHOLE_STATES, 3])
    functions = np.empty((ends[-1], len(ratios)))
    spin_shares, background_shares, tilted, bent, of_purity = np.split(functions, ends[:-1])
    np.multiply(spin, over_total, out=spin_shares)
    background_shares[:] = process_shares[1:]
    by_process_and_sideband = tilted.reshape(len(densities), len(SIDEBANDS), len(ratios))
    np.multiply(process_shares[:, None], sidebands, out=by_process_and_sideband)
    np.multiply(spin_shares[:WHOLE_STATES], purity, out=bent)
    of_purity[:] = purity**2, purity**2 * purity, np.sqrt(purity)
    return functions.T


def signal_share(size: int) -> Array:
    """Return the coefficients of the `size` basis functions whose sum is s / (s + b)."""
    return np.pad(STANDARD_MODEL, (0, size - SPIN_RATIOS))


def efficient_direction(
    gram: Array,
    target: Array,
    rates: Array,
    nuisances: Array,
    *,
    positive: bool,
    ridge: float = RIDGE,
) -> Array:
    """Return the weights of the basis functions that are most sensitive to `target`: (function,).

    The sums of the functions over events have the Poisson covariance G. A fit imitates the change
    t of those sums as well as it can, with free rates r and nuisance parameters n, by minimising

        (t - R r - N n)^T G^-1 (t - R r - N n) + n^T n.

    The best weights are G^-1 times what is left of t: the *efficient score* of statistics.

    Args:
        gram: G, (function, function).
        target: t, (function,).
        rates: R, the change for each free rate: (function, rate).
        nuisances: N, the change for one standard deviation: (function, nuisance).
        positive: Whether the rates cannot be negative.
        ridge: The share by which the diagonal of G is raised.
    """
    variances = np.diag(gram)
    regularised = gram + np.diag(ridge * variances + 1e-9 * variances.max())
    # With G = L L^T, multiplying by L^-1 leaves a plain problem of least squares.
    root = np.linalg.cholesky(regularised)
    goal = solve_triangular(root, target, lower=True)
    imitators = solve_triangular(root, np.column_stack([rates, nuisances]), lower=True)

    free, constrained = rates.shape[1], nuisances.shape[1]
    priors = np.hstack([np.zeros((constrained, free)), np.eye(constrained)])
    lowest = np.repeat([0 if positive else -np.inf, -np.inf], [free, constrained])
    design, wanted = np.vstack([imitators, priors]), np.pad(goal, (0, constrained))
    best = lsq_linear(design, wanted, bounds=(lowest, np.inf), method="bvls").x
    return solve_triangular(root.T, goal - imitators @ best)


def part_of(event_id: Array, parts: int = PARTS) -> Array:
    """Return each event's part, from 0. The lower half of the parts uses fold 0's networks."""
    networks, per_network = 1 - fold(event_id), parts // 2
    within = uniform(event_id, Stream.FOLD, start=1)[:, 0] * per_network
    return networks * per_network + within.astype(np.int8)


@dataclass(frozen=True)
class Score:
    """The scores of one fit in one region. No event gets weights that were tuned on it."""

    mix: Array
    """Each background's yield over the signal's: (fold of the event's networks, background)."""
    weights: Array
    """The coefficients of the basis functions: (part, basis function, score)."""

    def __call__(self, ratios: Array, event_id: Array) -> Array:
        """Return each event's scores, (event, score), from its `ratios`, (event, ratio)."""
        parts = part_of(event_id, len(self.weights))
        values = np.empty((self.weights.shape[2], len(ratios)))
        mixes = self.mix.repeat(len(self.weights) // 2, axis=0)
        for part, (mix, weights) in enumerate(zip(mixes, self.weights, strict=True)):
            members = np.flatnonzero(parts == part)
            for first in range(0, len(members), BLOCK):
                rows = members[first : first + BLOCK]
                values[:, rows] = weights.T @ basis(ratios.take(rows, axis=0), mix).T
        return values.T


@dataclass(frozen=True)
class BinnedScore:
    """The score that one fit histograms in one region, with its bins."""

    fit: str
    region: str
    score: Score
    bins: Bins

    def bin_of(self, ratios: Array, event_id: Array) -> Array:
        """Return each event's bin, counted from 0, from its `ratios`, (event, ratio)."""
        return self.bins(self.score(ratios, event_id))
