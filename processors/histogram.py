"""The third stage: histogram every template and variation of every channel."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import hist
import numpy as np

from hwwbell.models.binning import Bins
from hwwbell.models.score import Score
from hwwbell.physics.arrays import Array
from hwwbell.physics.separable_states import MassGrid
from hwwbell.processors.rows import Rows, population_names, read_rows
from hwwbell.processors.runner import Processor

__all__ = ["CLOSURE", "Binned", "Histogram", "fill_histogram"]

CLOSURE = {"truth": "true_i3", "tagged": "tagged_i3"}
"""Further 'variations' of an I3 histogram: the truth, and the cDDPM told the true process."""


@dataclass(frozen=True)
class Binned:
    """An observable in a region."""

    region: str
    column: str | None
    """A column of the reconstructed table; None for a score, or for a plain count."""
    edges: tuple[float, ...]
    mass_grid: MassGrid | None = None
    """The cells of the W masses, if the populations' templates are needed."""
    score: tuple[Score, Bins] | None = None

    def cells(self, rows: Rows, column: str | None = None) -> Array:
        """Each row's bin, where 0 is the underflow; not for a score."""
        if self.column is None:
            return np.ones(len(rows.columns["weight"]), int)
        return np.searchsorted(self.edges, rows.columns[column or self.column], "right")


@dataclass(frozen=True)
class Histogram(Processor):
    """Returns a (template, variation, observable) histogram under 'channel/sample'.

    A chunk's context gives its `sample`, its `scale` to expected events, and, for alternative
    files, the variation that they stand for as `label`.
    """

    regions: tuple[str, ...]
    channels: dict[str, Binned]

    def handle(self, events: ak.Array, context: dict[str, Any]) -> dict[str, Any]:
        """Histogram one chunk."""
        rows, output = read_rows(events, context), {}
        for bit, region in enumerate(self.regions):
            inside = rows[rows.is_in(bit)]
            if not len(inside.columns["weight"]):
                continue
            weights, functions = inside.templates(), None
            for name, channel in self.channels.items():
                if channel.region != region:
                    continue
                if channel.score:
                    score, bins = channel.score
                    functions = functions or score.basis(
                        inside.columns["ratios"], inside.columns["event_id"]
                    )
                    cell = 1 + bins(score(functions))
                else:
                    cell = channel.cells(inside)
                key = f"{name}/{context['sample']}/{context['label']}"
                output[key] = fill_histogram(channel, inside, cell, weights)
        return output


def fill_histogram(channel: Binned, rows: Rows, cell: Array, weights: Array) -> hist.Hist:
    """The histogram of `rows`, given each one's bin and its weight in each template."""

    def added(cell: Array, cells: int, weights: Array) -> Array:
        matrix = rows.spread(cell, cells)
        values = matrix @ weights
        matrix.data = matrix.data**2
        return np.stack([values, matrix @ weights**2], axis=-1).reshape(
            -1, cells, weights.shape[1], 2
        )

    is_signal = weights.shape[1] > 1
    templates, variations = rows.template_names, rows.variations
    cells = len(channel.edges) + 1
    sums = added(cell, cells, weights)
    if is_signal and (grid := channel.mass_grid):
        mass_cell, populations = rows.populations(grid)
        split = added(cell * grid.cells + mass_cell, cells * grid.cells, populations)
        by_polarisation = split.reshape(len(variations), cells, grid.cells, -1, 2).swapaxes(2, 3)
        sums = np.concatenate(
            [sums, by_polarisation.reshape(len(variations), cells, -1, 2)], axis=2
        )
        templates += population_names(grid)
    if channel.column == "i3":
        closure = np.zeros((len(CLOSURE), *sums.shape[1:]))
        for plane, column in zip(closure, CLOSURE.values(), strict=True):
            known = (rows.columns["shift"] == 0) & np.isfinite(rows.columns[column])
            cell, weight = channel.cells(rows, column)[known], weights[known, 0]
            plane[:, 0] = np.transpose([np.bincount(cell, weight**n, cells) for n in (1, 2)])
        sums, variations = np.concatenate([sums, closure]), [*variations, *CLOSURE]

    # uproot drops the flow bins of a histogram that has a category axis, so they are real bins.
    edges = [channel.edges[0] - 1, *channel.edges, channel.edges[-1] + 1]
    histogram = hist.Hist(
        hist.axis.StrCategory(templates, name="template", overflow=False),
        hist.axis.StrCategory(variations, name="variation", overflow=False),
        hist.axis.Variable(edges, name="observable", flow=False),
        storage=hist.storage.Weight(),
    )
    histogram.view()[...] = sums.transpose(2, 0, 1, 3)
    return histogram
