"""The third processor: histogram every template and variation of every channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import hist
import numpy as np

from hwwbell.models.score import BinnedScore, Score
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import change_label, change_variances
from hwwbell.physics.labels import axis_label
from hwwbell.physics.separable_states import MassGrid
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.regions import in_any
from hwwbell.processors.rows import QUARTERS, Rows, RowsTable, population_names
from hwwbell.processors.scheduling.runner import Processor

CLOSURE = {"truth": "true_i3", "tagged": "tagged_i3"}
"""The labels that an I3 histogram adds to its axis `variation`, with the column that each fills:
the true I3, and the I3 that the cDDPM gives when it is told the true process."""
FIRST_BIN = 1
"""The index of a histogram's first real bin. Bin 0 is the underflow."""


@dataclass(frozen=True)
class Binned:
    """A channel: one observable in one region, with its bin edges."""

    region: str
    column: str | None
    """The column of the reconstructed table that is filled; None for a score or a plain count."""
    edges: tuple[float, ...]
    mass_grid: MassGrid | None = None
    """The cells of the W masses, if the populations' templates are needed."""
    score: BinnedScore | None = None
    with_noise: bool = False
    """Whether each varied histogram gets a copy that holds the statistical variance of its
    difference from the nominal one."""

    @property
    def bins(self) -> int:
        """The number of bins, with the under- and overflow."""
        return len(self.edges) + 1

    def cells(self, rows: Rows, column: str | None = None) -> Array:
        """Return each row's bin, from the channel's own column or from another `column`.

        A channel without a column puts every row into `FIRST_BIN`.
        """
        if self.column is None:
            return np.full(len(rows), FIRST_BIN)
        return np.searchsorted(self.edges, rows.columns[column or self.column], "right")

    def axis(self) -> hist.axis.Variable:
        """Return the observable's axis, with the under- and overflow as real bins.

        uproot drops the flow bins of a histogram that has a category axis.
        """
        edges = [self.edges[0] - 1, *self.edges, self.edges[-1] + 1]
        label = axis_label(self.column or ("score" if self.score else "count"))
        return hist.axis.Variable(edges, name="observable", label=label, flow=False)


@dataclass(frozen=True)
class Summed:
    """A histogram's content. Making, copying and adding a `hist.Hist` takes longer than filling."""

    templates: tuple[str, ...]
    variations: tuple[str, ...]
    sums: Array
    """The sums of the weights and of their squares: (variation, bin, template, 2)."""

    def __add__(self, other: "Summed") -> "Summed":
        return replace(self, sums=self.sums + other.sums)

    def histogram(self, channel: Binned) -> hist.Hist:
        """Return the sums as a histogram with the axes template, variation and observable."""
        category = partial(hist.axis.StrCategory, overflow=False)
        histogram = hist.Hist(
            category(self.templates, name="template", label="Template"),
            category(self.variations, name="variation", label="Variation"),
            channel.axis(),
            storage=hist.storage.Weight(),
        )
        histogram.view()[...] = np.moveaxis(self.sums, source=2, destination=0)
        return histogram


@dataclass(frozen=True)
class Histogram(Processor):
    """The processor that fills histograms. It returns each as `Summed`, by channel/sample/label."""

    regions: tuple[str, ...]
    """The names of all of the configuration's regions, in order."""
    channels: dict[str, Binned]
    shown: Sequence[str]
    """The regions in which observed data are filled. Blinding has cut into the others."""

    added_at_once = 6

    def process(self, chunks: Sequence[Chunk]) -> dict[str, Summed]:
        """Histogram one reconstructed table."""
        (chunk,), dataset = chunks, chunks[0].dataset
        filled = self.filled(RowsTable.read(chunk.url), dataset)
        return {f"{name}/{dataset.sample}/{dataset.label}": own for name, own in filled.items()}

    def filled(self, table: RowsTable, dataset: Input) -> dict[str, Summed]:
        """Return the histogram of each channel in whose region the `table` has any row."""
        histograms: dict[str, Summed] = {}
        for position, region in enumerate(self.regions):
            channels = {name: own for name, own in self.channels.items() if own.region == region}
            inside = in_any(table.rows["regions"], [position])
            if channels and inside.any() and (dataset.role != "data" or region in self.shown):
                scores = {name: own.score for name, own in channels.items() if own.score}
                rows = table.chosen(inside, dataset, with_ratios=bool(scores))
                bins, weights = _score_bins(scores, rows) if scores else {}, rows.templates()
                for name, own in channels.items():
                    bin_of_row = bins[name] if own.score else own.cells(rows)
                    histograms[name] = _summed(own, rows, bin_of_row, weights)
        return histograms


def _score_bins(scores: dict[str, BinnedScore], rows: Rows) -> Columns:
    """Return each row's bin in each of one region's `scores`, which share their basis functions."""
    mix, weights = next(iter(scores.values())).score.mix, [x.score.weights for x in scores.values()]
    together = Score(mix, np.concatenate(weights, axis=2))
    values = together(rows.columns["ratios"], rows.columns["event_id"])
    parts = np.split(values, np.cumsum([own.shape[2] for own in weights[:-1]]), axis=1)
    return {name: FIRST_BIN + scores[name].bins(x) for name, x in zip(scores, parts, strict=True)}


# The sums below are arrays of (variation, bin, template, moment), as `Rows.sums` gives them.


def _population_sums(rows: Rows, bin_of_row: Array, bins: int, grid: MassGrid) -> Array:
    """Return the sums of the templates that `population_names` lists.

    A row is in one cell of the W masses only, so the cells are filled as if they were more bins.
    """
    mass_cell, weights = rows.populations(grid)
    bin_and_cell = np.ravel_multi_index((bin_of_row, mass_cell), (bins, grid.cells))
    sums = rows.sums(bin_and_cell, bins * grid.cells, weights)
    by_cell_and_polarisation = sums.reshape(len(sums), bins, grid.cells, -1, 2)
    return by_cell_and_polarisation.swapaxes(2, 3).reshape(len(sums), bins, -1, 2)


def _closure_sums(channel: Binned, rows: Rows, weight: Array, templates: int) -> Array:
    """Return the sums of the `CLOSURE` variations.

    Only the first template, the Standard Model's, is filled.
    """
    sums = np.zeros((len(CLOSURE), channel.bins, templates, 2))
    for variation, column in enumerate(CLOSURE.values()):
        known = rows.is_nominal & np.isfinite(rows.columns[column])
        bin_of_row = channel.cells(rows, column)[known]
        sums[variation, :, 0, 0] = np.bincount(bin_of_row, weight[known], channel.bins)
        sums[variation, :, 0, 1] = np.bincount(bin_of_row, weight[known] ** 2, channel.bins)
    return sums


def _with_change_variances(sums: Array, rows: Rows, bin_of_row: Array, weight: Array) -> Array:
    """Return the `sums` of all variations, with the variances of the first template's change."""
    bins, copied = sums.shape[1], sums.copy()
    as_fitted = bin_of_row.clip(FIRST_BIN, bins - 2)  # the outer bins hold the flow
    spread = rows.spread(as_fitted, bins)
    copied[:, :, 0, 1] = change_variances(spread, weight, rows.columns["event_id"], bins)
    return copied


def _summed(channel: Binned, rows: Rows, bin_of_row: Array, weights: Array) -> Summed:
    """Return a channel's sums for all templates and variations, given each row's bin."""
    templates, variations = rows.template_names, rows.variations
    sums = rows.sums(bin_of_row, channel.bins, weights)
    if rows.is_signal and channel.mass_grid:
        populations = _population_sums(rows, bin_of_row, channel.bins, channel.mass_grid)
        sums = np.concatenate([sums, populations], axis=2)
        templates += population_names(channel.mass_grid)
    if channel.with_noise:
        sides = slice(1, -len(QUARTERS))
        changes = _with_change_variances(sums, rows, bin_of_row, weights[:, 0])
        sums = np.concatenate([sums, changes[sides]])
        variations += map(change_label, variations[sides])
    if channel.column == "i3":
        sums = np.concatenate([sums, _closure_sums(channel, rows, weights[:, 0], len(templates))])
        variations += CLOSURE
    return Summed(tuple(templates), tuple(variations), sums)


def fill_histogram(channel: Binned, rows: Rows, bin_of_row: Array, weights: Array) -> hist.Hist:
    """Return the histogram of `rows`, given each one's bin and its `weights` in each template."""
    return _summed(channel, rows, bin_of_row, weights).histogram(channel)
