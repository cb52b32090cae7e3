"""Automatic binning of several scores at once, under a floor on the simulated events per bin.

Bins are the leaves of a tree. Each split is the one that recovers the most of the scores' variance,
which is their Fisher information. It is judged from the scores' own values and not from the
templates, so it cannot chase the templates' noise.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = ["Bins", "grow_bins"]

LEVELS = 128


@dataclass(frozen=True)
class Bins:
    """Splits in order: events of bin `leaf` with score `axis` at or above `cut` open a new bin."""

    splits: tuple[tuple[int, int, float], ...]
    order: tuple[int, ...]
    """The number that each bin is shown under; the first score rises with it."""

    def __len__(self) -> int:
        return len(self.order)

    def __call__(self, scores: Array) -> Array:
        """The bin of each event."""
        members = [np.arange(len(scores))]
        for leaf, axis, cut in self.splits:
            above = scores[members[leaf], axis] >= cut
            members.append(members[leaf][above])
            members[leaf] = members[leaf][~above]
        bins = np.empty(len(scores), int)
        for number, rows in zip(self.order, members, strict=True):
            bins[rows] = number
        return bins


def _candidate_cuts(values: Array, weight: Array) -> Array:
    """Quantiles that are dense both where the events are and where the information is."""
    order = np.argsort(values)
    counted, informative = np.cumsum(weight[order]), np.cumsum(weight[order] * values[order] ** 2)
    blend = (counted / counted[-1] + informative / max(informative[-1], 1e-300)) / 2
    cuts = values[order][
        np.searchsorted(blend, np.arange(1, LEVELS) / LEVELS).clip(max=len(order) - 1)
    ]
    return np.unique([float(f"{cut:.3g}") for cut in cuts])


def grow_bins(
    scores: Array, weight: Array, samples: Array, importance: Array, *, bins: int, floor: float
) -> Bins:
    """At most `bins` bins for events with expected `weight`.

    Each column of `samples` holds the events' weights in a template, and keeps `floor` effective
    events, (sum w)^2 / sum w^2, in every bin. `importance` weighs the scores against each other.
    """
    size = np.abs(weight)
    cuts = [_candidate_cuts(column, size) for column in scores.T]
    levels = [np.searchsorted(c, column, "right") for c, column in zip(cuts, scores.T, strict=True)]
    variance = np.average((scores - np.average(scores, 0, size)) ** 2, 0, size)
    scaled = scores * np.sqrt(importance / np.maximum(variance, 1e-300))
    sums = np.vstack([size, size * scaled.T, samples.T, samples.T**2])
    parts = np.cumsum([1, scores.shape[1], samples.shape[1]])

    def information(totals: Array) -> Array:
        events, moments, first, second = np.split(totals, parts)
        enough = ((first > 0) & (first**2 >= floor * second)).all(axis=0) & (events[0] > 0)
        return np.where(enough, (moments**2).sum(axis=0) / np.maximum(events[0], 1e-300), -np.inf)

    def best_split(rows: Array) -> tuple[float, int, int]:
        found, inside = [], sums[:, rows]
        for axis, level in enumerate(levels):
            chosen = level[rows]
            cells = np.array([np.bincount(chosen, row, len(cuts[axis]) + 1) for row in inside])
            below = np.cumsum(cells, axis=1)
            above = np.cumsum(cells[:, ::-1], axis=1)[:, ::-1]
            split, whole = (
                information(below[:, :-1]) + information(above[:, 1:]),
                information(below[:, -1:]),
            )
            gain = split.max() - whole[0] if np.isfinite(whole[0]) else -np.inf
            found.append((gain, axis, int(split.argmax())))
        return max(found)

    members = [np.arange(len(scores))]
    options, splits = [best_split(members[0])], []
    while len(members) < bins and max(options)[0] > 0:
        leaf = options.index(max(options))
        _, axis, position = options[leaf]
        above = levels[axis][members[leaf]] > position
        members.append(members[leaf][above])
        members[leaf] = members[leaf][~above]
        options[leaf] = best_split(members[leaf])
        options.append(best_split(members[-1]))
        splits.append((leaf, axis, float(cuts[axis][position])))
    means = [np.average(scores[rows, 0], weights=size[rows]) for rows in members]
    return Bins(tuple(splits), tuple(np.argsort(np.argsort(means)).tolist()))
