"""The learned score: the combination of density ratios that best tells a hypothesis from its null.

The basis functions are each ingredient's share of the expected density at an event, and those
shares times a few features, which lets sidebands cancel shape uncertainties. A score is a
linear combination of them, chosen so that its sum over events responds to the effect looked for
and to none of the null's free rates or nuisance parameters. With perfect networks it is
(s_entangled - s_null) / (s + b) at the null's best fit. With imperfect ones it is only less
powerful: templates are histograms of it, so the fit stays valid.

`grow_bins` bins several scores at once, under a floor on the simulated events in each bin.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.states import template_weight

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
"""The number of events whose basis functions are computed at once, so that they fit the cache."""
PARTS = 8
"""The number of parts that the events are split in. To avoid overfitting, each part is scored with
weights that were tuned on the others."""


def reference_weight(components: Array) -> Array:
    """Return each event's weight in the signal state that all density ratios refer to: (event,).

    The reference state is the mean of the entangled, dephased and product states, so that no
    hypothesis exceeds it by much anywhere. `components` has the shape (event, component).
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

    The method is expectation maximisation: a background's next share is the weighted mean, over
    events, of the probability that the event is of that background, given the present shares.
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


class Direction(NamedTuple):
    """What `efficient_direction` finds."""

    weights: Array
    """The weights of the basis functions: (function,)."""
    rates: Array
    """The free rates with which a fit imitates the target best: (rate,)."""


def efficient_direction(
    gram: Array,
    target: Array,
    rates: Array,
    nuisances: Array,
    *,
    positive: bool,
    ridge: float = RIDGE,
) -> Direction:
    """Return the weights of the basis functions that are most sensitive to `target`.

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
    return Direction(solve_triangular(root.T, goal - imitators @ best), best[:free])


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


LEVELS = 128
"""The candidate cuts divide each score into at most this many intervals."""
FOR_LARGE_BINS = 0.2
"""The share of the splits that may be spent on halving bins with too many events."""
TINY = 1e-300


class Split(NamedTuple):
    """The events of bin `leaf` whose score number `axis` is at or above `cut` open a new bin."""

    leaf: int
    axis: int
    cut: float


@dataclass(frozen=True)
class Bins:
    """A binning of one or more scores, as the leaves of a tree of cuts."""

    splits: tuple[Split, ...]
    """The splits in the order in which they were made, starting from one bin of all events."""
    order: tuple[int, ...]
    """The bin number of each leaf. The mean of the first score rises with that number."""

    def __len__(self) -> int:
        return len(self.order)

    def __call__(self, scores: Array) -> Array:
        """Return each event's bin number, (event,), from its `scores`, (event, score)."""
        members = [np.arange(len(scores))]
        for split in self.splits:
            _divide(members, split, scores)
        bins = np.empty(len(scores), int)
        for number, rows in zip(self.order, members, strict=True):
            bins[rows] = number
        return bins


def _divide(members: list[Array], split: Split, scores: Array) -> None:
    """Apply a split to `members`, which lists the events of each bin."""
    rows = members[split.leaf]
    above = scores[:, split.axis][rows] >= split.cut
    members[split.leaf] = rows.compress(~above)  # several times as fast as rows[~above]
    members.append(rows.compress(above))


def _candidate_cuts(values: Array, weight: Array) -> Array:
    """Return cuts on a score that are dense where the events are, and where the information is."""
    order = np.argsort(values)
    values, weight = values[order], weight[order]
    events, information = np.cumsum(weight), np.cumsum(weight * values**2)
    blend = (events / events[-1] + information / max(information[-1], TINY)) / 2
    positions = np.searchsorted(blend, np.arange(1, LEVELS) / LEVELS).clip(max=len(values) - 1)
    return np.unique([float(f"{cut:.3g}") for cut in values[positions]])


def grow_bins(
    scores: Array,
    weight: Array,
    samples: Array,
    importance: Array,
    *,
    bins: int,
    floor: float,
    largest: float = np.inf,
) -> Bins:
    """Split the events, best split first, until there are `bins` bins or no split helps.

    The bins are the leaves of a tree. Each split is the one that recovers the most of the scores'
    variance, which is their Fisher information. A split is judged from the scores' own values and
    not from the templates, so the binning cannot overfit the templates' statistical noise.

    A bin whose events have the weights w and the standardised score s keeps the information
    (sum w s)^2 / sum w, added over the scores.

    Args:
        scores: (event, score).
        weight: Each event's weight in the expected total: (event,).
        samples: The events' weights in some templates: (event, template).
        importance: The weight of each score's information: (score,).
        bins: The most bins.
        floor: The effective events, (sum w)^2 / sum w^2, that each of `samples` keeps in each bin.
        largest: The last splits halve the bins that are more precise than so many plain events,
            with their Poisson and MC errors together.
    """
    size = np.abs(weight)
    cuts = [_candidate_cuts(score, size) for score in scores.T]
    levels = [np.searchsorted(cuts[axis], score, "right") for axis, score in enumerate(scores.T)]
    variance = np.average((scores - np.average(scores, 0, size)) ** 2, 0, size)
    standardised = scores * np.sqrt(importance / np.maximum(variance, TINY))
    # All that is summed over a bin's events, as one matrix: (event, quantity).
    quantities = np.column_stack([size, size[:, None] * standardised, samples, samples**2])
    starts = np.cumsum([1, scores.shape[1], samples.shape[1]])

    def information(sums: Array) -> Array:
        """Return the information of each bin from its sums, (quantity, bin).

        A bin that is below the floor gets minus infinity.
        """
        (events,), score_sums, sample_sums, sample_squares = np.split(sums, starts)
        keeps_floor = (sample_sums > 0) & (sample_sums**2 >= floor * sample_squares)
        is_allowed = keeps_floor.all(axis=0) & (events > 0)
        return np.where(is_allowed, (score_sums**2).sum(axis=0) / np.maximum(events, TINY), -np.inf)

    def best_option(leaf: int) -> tuple[float, Split]:
        """Return the most information that a split adds to a bin, and that split.

        The information is minus infinity if no cut keeps the floor.
        """
        rows = members[leaf]
        options, inside = [], quantities.take(rows, axis=0)
        ones, one_per_event = np.ones(len(rows)), np.arange(len(rows) + 1)
        for axis, own_cuts in enumerate(cuts):
            shape = len(own_cuts) + 1, len(rows)
            is_at_level = sparse.csc_array((ones, levels[axis][rows], one_per_event), shape)
            by_level = (is_at_level @ inside).T
            up_to_level = np.cumsum(by_level, axis=1)
            from_level = np.cumsum(by_level[:, ::-1], axis=1)[:, ::-1]
            (unsplit,) = information(up_to_level[:, -1:])
            at_each_cut = information(up_to_level[:, :-1]) + information(from_level[:, 1:])
            gain = at_each_cut.max() - unsplit if np.isfinite(unsplit) else -np.inf
            options.append((gain, Split(leaf, axis, float(own_cuts[at_each_cut.argmax()]))))
        return max(options)

    def precision(rows: Array) -> float:
        """Return the number of unweighted events that have the same relative error as a bin."""
        events = size[rows].sum()
        return events**2 / (events + size[rows] @ size[rows])

    def halving(leaf: int, axis: int) -> Split | None:
        """Return the split at the median of one score, if both halves keep the floor."""
        rows = members[leaf]
        cut = float(f"{np.quantile(scores[rows, axis], 0.5):.3g}")
        is_above = scores[rows, axis] >= cut
        halves = np.column_stack([quantities[rows[x]].sum(axis=0) for x in (is_above, ~is_above)])
        return Split(leaf, axis, cut) if information(halves).min() >= 0 else None

    members, splits = [np.arange(len(scores))], []
    options = [best_option(0)]
    while len(members) < bins and max(options)[0] > 0:
        _, split = max(options)
        if len(members) >= (1 - FOR_LARGE_BINS) * bins:
            large = int(np.argmax([precision(rows) for rows in members]))
            if precision(members[large]) > largest:
                split = halving(large, len(cuts) - 1) or halving(large, 0) or split
        splits.append(split)
        _divide(members, split, scores)
        options[split.leaf] = best_option(split.leaf)
        options.append(best_option(len(members) - 1))
    means = [np.average(scores[rows, 0], weights=size[rows]) for rows in members]
    ranks = np.argsort(np.argsort(means))
    return Bins(tuple(splits), tuple(ranks.tolist()))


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
