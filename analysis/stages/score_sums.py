"""The sums over simulated events from which a score is tuned, part by part."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.errors import HwwbellError
from hwwbell.models.score import PARTS, background_mix, basis, part_of, reference_weight
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.states import TEMPLATES
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.regions import in_any
from hwwbell.processors.rows import Rows, RowsTable
from hwwbell.samples.variations import NOMINAL

__all__ = ["BasisSums", "BinningEvents", "Drawn", "draw", "mean_of", "sum_fold"]

BACKGROUND_PRIOR = 0.5
"""The relative uncertainty on each background's rate that a score is tuned to withstand."""
COLUMNS = {
    *("event_id", "weight", "shift", "regions", "ratios", "factors"),
    *("spin", "true_star_mass", "true_heavy_mass"),
}
"""All that is kept of the rows that are drawn."""
JOINED = 50_000
"""Chunks are joined until they have so many rows, as each has a cost of its own."""


@dataclass(frozen=True)
class Drawn:
    """The rows of one or more chunks that tuning looks at."""

    sample: str
    rows: Rows


@dataclass(frozen=True)
class BinningEvents:
    """The nominal events of a signal region, from which its bins are grown."""

    ratios: Array
    event_id: Array
    background: Array
    """Each event's weight as background; 0 for the signal's."""
    templates: Array
    """Each event's weight in each of `TEMPLATES`; 0 for the backgrounds'."""


@dataclass(frozen=True)
class BasisSums:
    """Sums of a region's basis functions f over the expected events, whose weights are w.

    A control region has one function, which is 1.
    """

    mix: Array
    """Each background's yield over the reference signal's, on which the functions depend."""
    gram: Array
    """The sum of |w| f f^T, which is the Poisson covariance of the sums of f."""
    mc_gram: Array
    """The sum of w^2 f f^T, which is their covariance from MC statistics."""
    templates: dict[str, Array]
    """The sum of w f over the signal, in each of `TEMPLATES`."""
    populations: Array
    """The sum of w f in each population: (function, polarisation and cell of the W masses)."""
    rate_changes: dict[str, Array]
    """By background, how the sum of w f changes with its rate."""
    variation_changes: dict[str, Array]
    """By variation, or member of a set of weights, how it changes at one standard deviation."""
    events: list[BinningEvents]


def _drawn_rows(chunk: Chunk, regions: list[int], folds: Sequence[int], share: float) -> list[Rows]:
    """Draw a `share` of the chunk's events in any of the `regions`, for each of the `folds`."""
    table = RowsTable.read(chunk.url)
    dataset = replace(chunk.dataset, scale=PARTS * chunk.dataset.scale / share)
    event_id, inside = table.events["event_id"], in_any(table.rows["regions"], regions)
    is_drawn, drawn = uniform(event_id, Stream.SUBSAMPLE)[:, 0] < share, []
    for own_fold in folds:
        of_event = is_drawn & (fold(event_id) == own_fold)
        rows = table.chosen(inside & of_event.take(table.rows["entry"]), dataset)
        drawn.append(replace(rows, columns={name: rows.columns[name] for name in COLUMNS}))
    return drawn


def draw(
    chunks: Iterable[Chunk],
    regions: dict[str, int],
    folds: Sequence[int],
    shares: dict[str, float],
) -> dict[int, list[Drawn]]:
    """Draw each sample's share of its events by fold.

    Each part is scaled up to the whole luminosity.

    `regions` has the position in the configuration of each region that is wanted.
    """

    def join(sample: str, waiting: list[list[Rows]]) -> None:
        for own_fold, parts in zip(folds, zip(*waiting, strict=True), strict=True):
            drawn[own_fold].append(Drawn(sample, Rows.joined(list(parts))))

    drawn: dict[int, list[Drawn]] = {own_fold: [] for own_fold in folds}
    for sample, own in itertools.groupby(chunks, lambda chunk: chunk.dataset.sample):
        waiting: list[list[Rows]] = []
        for chunk in own:
            if sum(len(by_fold[0]) for by_fold in waiting) >= JOINED:
                join(sample, waiting)
                waiting = []
            waiting.append(_drawn_rows(chunk, [*regions.values()], folds, shares[sample]))
        join(sample, waiting)
    return drawn


def _mix(nominal: list[Rows], region: str) -> Array:
    signal = [rows.columns for rows in nominal if rows.is_signal]
    backgrounds = [rows.columns for rows in nominal if not rows.is_signal]
    if not signal or not backgrounds:
        raise HwwbellError(f"region '{region}': the score needs signal and background events")
    ratios = np.concatenate([columns["ratios"] for columns in backgrounds])
    weight = np.concatenate([columns["weight"] for columns in backgrounds])
    reference = sum(columns["weight"] @ reference_weight(columns["spin"]) for columns in signal)
    return background_mix(ratios, np.abs(weight)) * abs(weight.sum() / reference)


def _variation_changes(
    config: Config, rows: Rows, functions_at: Callable[[Array], Array]
) -> dict[str, Array]:
    """Return, by variation, half the difference between the sums of w f up and down."""
    ratios, weight = rows.columns["ratios"], rows.templates()[:, :1]
    varied = rows.totals(lambda block: weight[block] * functions_at(ratios[block]))
    sums, changes = dict(zip(rows.variations, varied, strict=True)), dict[str, Array]()
    for name, variation in config.variations.items():
        labels = variation.labels(name)
        if labels[0] in sums:
            each = variation.independent_changes(sums[NOMINAL], [sums[x] for x in labels])
            changes |= zip(labels, each, strict=False)
    return changes


def _binning_events(rows: Rows, weights: Array) -> BinningEvents:
    ratios, event_id = rows.columns["ratios"], rows.columns["event_id"]
    if rows.is_signal:
        return BinningEvents(ratios, event_id, np.zeros(len(rows)), weights)
    return BinningEvents(ratios, event_id, weights[:, 0], np.zeros((len(rows), len(TEMPLATES))))


def _sum_part(config: Config, chunks: list[Drawn], mix: Array, no_ratios: Array) -> BasisSums:
    """Return the sums over `chunks`. A region without a `mix` is a control region."""
    is_scored = len(mix) > 0

    def functions_at(ratios: Array) -> Array:
        return basis(ratios, mix) if is_scored else np.ones((len(ratios), 1))

    size = functions_at(no_ratios).shape[1]
    grid, events = config.separable.grid, []
    (gram, mc_gram), populations = np.zeros((2, size, size)), np.zeros((size, np.prod(grid.shape)))
    templates = {name: np.zeros(size) for name in TEMPLATES}
    rate_changes: dict[str, Array] = defaultdict(lambda: np.zeros(size))
    for chunk in chunks:
        if not len(rows := chunk.rows.unvaried()):
            continue
        functions, weights = functions_at(rows.columns["ratios"]), rows.templates()
        weighted = functions * weights[:, :1]
        gram += functions.T @ (weighted * np.sign(weights[:, :1]))
        mc_gram += weighted.T @ weighted / PARTS  # a part's weights are so many times the whole's
        if rows.is_signal:
            for name, weight in zip(TEMPLATES, weights.T, strict=True):
                templates[name] += weight @ functions
            cell, by_polarisation = rows.populations(grid)
            in_cell = np.eye(grid.cells)[cell]
            populations += np.hstack([(functions.T * w) @ in_cell for w in by_polarisation.T])
        else:
            rate_changes[chunk.sample] += BACKGROUND_PRIOR * weights[:, 0] @ functions
        if is_scored:
            events.append(_binning_events(rows, weights))

    changes: dict[str, Array] = defaultdict(lambda: np.zeros(size))
    for rows in filter(len, (chunk.rows for chunk in chunks)):
        for name, change in _variation_changes(config, rows, functions_at).items():
            changes[name] += change
    return BasisSums(
        mix, gram, mc_gram, templates, populations, dict(rate_changes), dict(changes), events
    )


def _sum_region(
    config: Config, chunks: list[Drawn], region: str, position: int, parts: range
) -> list[BasisSums]:
    """Return the sums of each of a fold's `parts`."""
    chunks = [chunk for chunk in chunks if chunk.rows.is_in(position).any()]
    mix, no_ratios = np.zeros(0), np.zeros((0, 0))
    if config.regions[region].role == "signal":
        nominal = [rows[rows.is_in(position)] for rows in (x.rows.unvaried() for x in chunks)]
        mix = _mix([rows for rows in nominal if len(rows)], region)
        no_ratios = chunks[0].rows.columns["ratios"][:0]

    # Only one part's rows are copied at a time.
    part_of_rows, sums = [], []
    for chunk in chunks:
        inside, part_if_inside = chunk.rows.is_in(position), np.full(len(chunk.rows), -1, np.int8)
        part_if_inside[inside] = part_of(chunk.rows.columns["event_id"][inside])
        part_of_rows.append(part_if_inside)
    for part in parts:
        masks = (own == part for own in part_of_rows)
        own = [Drawn(x.sample, x.rows[mask]) for x, mask in zip(chunks, masks, strict=True)]
        sums.append(_sum_part(config, own, mix, no_ratios))
    return sums


def mean_of(parts: list[BasisSums]) -> BasisSums:
    """Return the sums that some parts give together, without their events."""

    def by_name(each: list[dict[str, Array]]) -> dict[str, Array]:
        names = dict.fromkeys(itertools.chain(*each))
        return {x: np.sum([own[x] for own in each if x in own], axis=0) / len(each) for x in names}

    return BasisSums(
        mix=np.mean([part.mix for part in parts], axis=0),
        gram=np.mean([part.gram for part in parts], axis=0),
        mc_gram=np.mean([part.mc_gram for part in parts], axis=0),
        templates=by_name([part.templates for part in parts]),
        populations=np.mean([part.populations for part in parts], axis=0),
        rate_changes=by_name([part.rate_changes for part in parts]),
        variation_changes=by_name([part.variation_changes for part in parts]),
        events=[],
    )


def sum_fold(
    config: Config,
    whole: Iterable[Chunk],
    thinned: list[list[Drawn]],
    regions: dict[str, int],
    own_fold: int,
) -> dict[str, list[BasisSums]]:
    """Return, by region, the sums of each part of one fold.

    They are over the `whole` chunks and the `thinned` ones.
    """
    drawn = draw(whole, regions, [own_fold], dict.fromkeys(config.samples, 1))[own_fold]
    drawn += itertools.chain(*thinned)
    first = (1 - own_fold) * PARTS // 2
    parts = range(first, first + PARTS // 2)
    return {name: _sum_region(config, drawn, name, at, parts) for name, at in regions.items()}
