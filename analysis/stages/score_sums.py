"""The two passes over the simulated events from which a score is tuned.

The first pass collects the signal regions' events without any detector shift. They fix the mix of
backgrounds on which the basis functions depend, and later the bins. The second pass sums the basis
functions under every variation. It holds one block of events at a time, so the number of
variations does not limit the number of events.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.errors import HwwbellError
from hwwbell.models.score import (
    FIRST_LOGIT,
    PARTS,
    background_mix,
    basis,
    part_of,
    reference_weight,
)
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.states import TEMPLATES
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.regions import Region, in_any
from hwwbell.processors.rows import Rows, RowsTable
from hwwbell.samples.variations import NOMINAL

BACKGROUND_PRIOR = 0.5
"""The relative uncertainty on each background's rate that a score is tuned to withstand."""
COLUMNS = {
    *("event_id", "weight", "shift", "regions", "ratios", "factors"),
    *("spin", "true_star_mass", "true_heavy_mass"),
}
"""The columns of the reconstructed tables that tuning needs."""
BLOCK_BYTES = 30_000_000
"""Chunks are joined into blocks of about this size, since each block has a fixed cost."""


class NominalEvents(NamedTuple):
    """A signal region's simulated events without any shift. Weights are as in `Draw`."""

    ratios: Array
    """The networks' outputs: (event, ratio)."""
    event_id: Array
    background: Array
    """Each event's weight as background, which is 0 for a signal event: (event,)."""
    reference: Array
    """Each event's weight in the reference signal, which is 0 for a background event: (event,)."""
    templates: Array
    """Each event's weight in each of the signal's `TEMPLATES`: (event, template)."""

    @classmethod
    def of(cls, rows: Rows) -> "NominalEvents":
        """Return the events of some unshifted rows of one sample."""
        own, nothing = rows.columns, np.zeros(len(rows))
        if rows.is_signal:
            weights = nothing, own["weight"] * reference_weight(own["spin"]), rows.templates()
        else:
            weights = own["weight"], nothing, np.zeros((len(rows), len(TEMPLATES)))
        return cls(own["ratios"], own["event_id"], *weights)


@dataclass(frozen=True)
class BasisSums:
    """Sums of a region's basis functions f over the expected events, whose weights are w.

    A control region has one function for each bin, which is 1 in that bin and 0 elsewhere.
    """

    gram: Array
    """The sum of |w| f f^T, which is the Poisson covariance of the sums of f."""
    mc_gram: Array
    """The sum of w^2 f f^T, which is the covariance of the sums of f from MC statistics."""
    templates: Array
    """The sum of w f over the signal, in each of `TEMPLATES`: (function, template)."""
    populations: Array
    """The sum of w f in each population: (function, polarisation and cell of the W masses)."""
    rate_changes: dict[str, Array]
    """By background, how the sum of w f changes with the background's rate."""
    variation_changes: dict[str, Array]
    """By variation, or member of a set of weights, how that sum changes at one sigma."""


Sums = dict[tuple[str, int], BasisSums]
"""The sums by region and part of the events."""
Functions = Callable[[Rows, slice], Array]
"""A function that gives one region's basis functions for a block of rows: (row, function)."""


def added(terms: Sequence[Any], factor: float = 1) -> Any:
    """Add up arrays, or dictionaries or `BasisSums` of arrays, and multiply them by `factor`.

    A key that a dictionary lacks counts as zero.
    """
    match terms[0]:
        case BasisSums():
            return BasisSums(**added([vars(term) for term in terms], factor))
        case dict():
            keys = dict.fromkeys(itertools.chain(*terms))
            return {key: added([x[key] for x in terms if key in x], factor) for key in keys}
    return factor * sum(terms)


def mean_of(parts: Iterable[BasisSums]) -> BasisSums:
    """Return the sums that some parts give together. Each part stands for the whole luminosity."""
    return added(terms := list(parts), 1 / len(terms))


def with_mix(region: str, groups: list[list[NominalEvents]]) -> tuple[NominalEvents, Array]:
    """Join the blocks of a signal region's events, and return them with the region's mix.

    The mix is each background's yield over the reference signal's, (fold, background). Each fold of
    the events has networks of its own, and so a mix of its own.
    """
    lacking = HwwbellError(f"region '{region}': the score needs signal and background events")
    if not any(groups):
        raise lacking
    events = NominalEvents(*map(np.concatenate, zip(*itertools.chain(*groups), strict=True)))
    mixes, folds = [], part_of(events.event_id, 2)
    for in_fold in (folds == 0, folds == 1):
        signal, is_background = events.reference[in_fold].sum(), in_fold & (events.background != 0)
        if not signal or not is_background.any():
            raise lacking
        ratios, weight = events.ratios[is_background], events.background[is_background]
        mixes.append(background_mix(ratios, np.abs(weight)) * abs(weight.sum() / signal))
    return events, np.stack(mixes)


def _functions(region: Region, mix: Array | None, rows: Rows, block: slice) -> Array:
    """Return the basis functions of a `block` of rows: (row, function).

    A control region has no `mix`.
    """
    ratios = rows.columns["ratios"][block]
    if mix is not None:  # a table in which no row is scored has no columns of ratios
        return basis(ratios.reshape(len(ratios), FIRST_LOGIT + len(mix)), mix)
    if not (region.feature and region.bins):
        return np.ones((len(ratios), 1))
    position = np.searchsorted(region.bins[1:-1], rows.columns[region.feature][block], "right")
    return np.eye(len(region.bins) - 1)[position]


def _variation_changes(config: Config, rows: Rows, functions_of: Functions) -> dict[str, Array]:
    """Return, by variation, half the difference between the sums of w f up and down."""
    weight = rows.templates()[:, :1]
    varied = rows.totals(lambda block: weight[block] * functions_of(rows, block))
    sums, changes = dict(zip(rows.variations, varied, strict=True)), dict[str, Array]()
    for name, variation in config.variations.items():
        labels = variation.labels(name)
        if labels[0] in sums:
            each = variation.independent_changes(sums[NOMINAL], [sums[x] for x in labels])
            changes |= zip(labels, each, strict=False)
    return changes


def _sums(config: Config, sample: str, rows: Rows, functions_of: Functions) -> BasisSums:
    """Return the sums over some rows of one sample, which are all in one region and one part."""
    nominal, grid = rows.unvaried(), config.separable.grid
    functions, weights = functions_of(nominal, slice(None)), nominal.templates()
    weighted, size = functions * weights[:, :1], functions.shape[1]
    templates, populations = np.zeros((size, len(TEMPLATES))), np.zeros((size, np.prod(grid.shape)))
    if rows.is_signal:
        cell, by_polarisation = nominal.populations(grid)
        in_cell, templates = np.eye(grid.cells)[cell], functions.T @ weights
        populations = np.hstack([(functions.T * w) @ in_cell for w in by_polarisation.T])
    return BasisSums(
        gram=functions.T @ (weighted * np.sign(weights[:, :1])),
        mc_gram=weighted.T @ weighted / PARTS,  # a part's weights are so many times the whole's
        templates=templates,
        populations=populations,
        rate_changes={} if rows.is_signal else {sample: BACKGROUND_PRIOR * weighted.sum(axis=0)},
        variation_changes=_variation_changes(config, rows, functions_of),
    )


@dataclass(frozen=True)
class Draw:
    """The simulated events that the scores are tuned on, and the passes over them.

    Events are drawn by their ids, so the choice does not depend on the chunks. They are weighted so
    that each of the `PARTS` stands for the whole luminosity.
    """

    config: Config
    regions: list[str]
    """The names of the regions of all fits of a score."""
    shares: dict[str, float]
    """The share of each sample's events that is drawn."""

    def _position(self, region: str) -> int:
        return list(self.config.regions).index(region)

    def _rows(self, chunk: Chunk, regions: list[str], *, shifted: bool) -> Rows:
        """Return a chunk's drawn rows in any of the `regions`, with or without `shifted` ones."""
        table, share = RowsTable.read(chunk.url), self.shares[chunk.dataset.sample]
        is_drawn = uniform(table.events["event_id"], Stream.SUBSAMPLE)[:, 0] < share
        keep = in_any(table.rows["regions"], [*map(self._position, regions)])
        keep &= is_drawn.take(table.rows["entry"]) & (shifted | (table.rows["shift"] == 0))
        rows = table.chosen(keep, replace(chunk.dataset, scale=PARTS * chunk.dataset.scale / share))
        needed = COLUMNS.union(x for name in regions if (x := self.config.regions[name].feature))
        return replace(rows, columns={name: rows.columns[name] for name in needed})

    def _blocks(
        self, chunks: Iterable[Chunk], regions: list[str], *, shifted: bool
    ) -> Iterator[tuple[str, Rows]]:
        """Yield the drawn rows a block at a time, each with the name of its sample."""
        for sample, own in itertools.groupby(chunks, lambda chunk: chunk.dataset.sample):
            waiting, size = list[Rows](), 0
            for chunk in own:
                if size >= BLOCK_BYTES:
                    yield sample, Rows.joined(waiting)
                    waiting, size = [], 0
                waiting.append(self._rows(chunk, regions, shifted=shifted))
                size += sum(values.nbytes for values in waiting[-1].columns.values())
            yield sample, Rows.joined(waiting)

    def events(self, chunks: Iterable[Chunk], region: str) -> list[NominalEvents]:
        """Return the unshifted events that some chunks have in a signal region, in blocks."""
        blocks = self._blocks(chunks, [region], shifted=False)
        return [NominalEvents.of(rows) for _, rows in blocks if len(rows)]

    def sums(self, chunks: Iterable[Chunk], mixes: dict[str, Array]) -> Sums:
        """Return the sums over some chunks. `mixes` has each signal region's mix."""
        total, terms = Sums(), Sums()
        for sample, rows in self._blocks(chunks, self.regions, shifted=True):
            parts = part_of(rows.columns["event_id"])
            for name, part in itertools.product(self.regions, range(PARTS)):
                own = rows[rows.is_in(self._position(name)) & (parts == part)]
                mix = mixes[name][2 * part // PARTS] if name in mixes else None
                functions_of = partial(_functions, self.config.regions[name], mix)
                terms[name, part] = _sums(self.config, sample, own, functions_of)
            total = added([total, terms])
        return total
