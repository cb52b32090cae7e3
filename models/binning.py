"""Automatic binning of several scores at once, under a floor on the simulated events per bin.

Bins are the leaves of a tree. Each split is the one that recovers the most of the scores' variance,
which is their Fisher information. A split is judged from the scores' own values and not from the
templates, so the binning cannot overfit the templates' statistical noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hwwbell.physics.arrays import Array

__all__ = ["Bins", "Split", "grow_bins"]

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

    A bin whose events have the weights w and the standardised score s keeps the information
    (sum w s)^2 / sum w, added over the scores.

    Args:
        scores: (event, score).
        weight: What each event counts for in the expected total.
        samples: The events' weights in some templates: (event, template).
        importance: Weighs the scores against each other.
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

    def halving(leaf: int) -> Split | None:
        """Return the split at the median of the last score, if both halves keep the floor."""
        rows = members[leaf]
        cut = float(f"{np.quantile(scores[rows, -1], 0.5):.3g}")
        is_above = scores[rows, -1] >= cut
        halves = np.column_stack([quantities[rows[x]].sum(axis=0) for x in (is_above, ~is_above)])
        return Split(leaf, scores.shape[1] - 1, cut) if information(halves).min() >= 0 else None

    members, splits = [np.arange(len(scores))], []
    options = [best_option(0)]
    while len(members) < bins and max(options)[0] > 0:
        _, split = max(options)
        if len(members) >= (1 - FOR_LARGE_BINS) * bins:
            large = int(np.argmax([precision(rows) for rows in members]))
            if precision(members[large]) > largest:
                split = halving(large) or split
        splits.append(split)
        _divide(members, split, scores)
        options[split.leaf] = best_option(split.leaf)
        options.append(best_option(len(members) - 1))
    means = [np.average(scores[rows, 0], weights=size[rows]) for rows in members]
    ranks = np.argsort(np.argsort(means))
    return Bins(tuple(splits), tuple(ranks.tolist()))
