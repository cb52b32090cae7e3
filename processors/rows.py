"""The reconstructed table as arrays, with the weight of each row in each template and variation."""

from dataclasses import dataclass, replace

import awkward as ak
import numpy as np
from scipy import sparse

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.couplings import COUPLING_TEMPLATES
from hwwbell.physics.event_random import quarter
from hwwbell.physics.separable_states import POLARISATIONS, MassGrid
from hwwbell.physics.spin_weights import COMPONENTS, TEMPLATES, template_weight
from hwwbell.processors.labels import NOMINAL, side_labels
from hwwbell.processors.regions import in_any
from hwwbell.samples import record

__all__ = ["ALL", "QUARTERS", "Rows", "RowsContext", "population_names", "read_rows"]

ALL = "all"
"""The one template of a sample that is not the signal."""
QUARTERS = ("quarter_0", "quarter_1", "quarter_2", "quarter_3")
"""Further 'variations': four independent parts of the events, each scaled up to the whole."""


def population_names(grid: MassGrid) -> list[str]:
    """The template of each population in each cell of the W masses, in the order of its rates."""
    return [f"{name}_{cell}" for name in POLARISATIONS for cell in range(grid.cells)]


@dataclass(frozen=True)
class RowsContext:
    """What a table's rows are, and what they count for."""

    sample: str
    label: str
    """`NOMINAL`, or the side of the variation that the files stand for."""
    scale: float
    """Turns the weights into expected events."""
    is_signal: bool
    shifts: tuple[str, ...] = ()
    """With `reweightings`, the names of the variations that a reconstructed table holds."""
    reweightings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    """Rows of a table that `Reconstruct` wrote: one for each event and detector shift."""

    columns: Columns
    """Flat columns; `spin`, `factors` and `ratios` are matrices, zero where a row has none."""
    shifts: list[str]
    """The label of each value of the column `shift`, `NOMINAL` first."""
    factors: list[str]
    """The label of each column of the matrix `factors`."""

    def __len__(self) -> int:
        return len(self.columns["shift"])

    def __getitem__(self, keep: Array) -> "Rows":
        return replace(self, columns=record.rows(self.columns, keep))

    @property
    def is_nominal(self) -> Array:
        """The mask of the rows without a detector shift."""
        return self.columns["shift"] == 0

    @property
    def is_signal(self) -> bool:
        """Whether the rows have spin weights."""
        return self.columns["spin"].shape[1] > 0

    def is_in(self, region: int) -> Array:
        """The mask of the rows in the region with that position in the configuration."""
        return in_any(self.columns["regions"], [region])

    @property
    def variations(self) -> list[str]:
        """The labels of all variations, in the order that `spread` numbers them."""
        return [*self.shifts, *self.factors, *QUARTERS]

    @property
    def template_names(self) -> list[str]:
        """The names of the columns of `templates`."""
        if not self.is_signal:
            return [ALL]
        return [*TEMPLATES, *(COUPLING_TEMPLATES if "couplings" in self.columns else ())]

    def templates(self) -> Array:
        """Each row's expected events in each template, the Standard Model's first."""
        weight = self.columns["weight"][:, None]
        if not self.is_signal:
            return weight
        shares = [template_weight(self.columns["spin"], name) for name in TEMPLATES]
        if "couplings" in self.columns:
            shares.append(self.columns["couplings"])
        return weight * np.column_stack(shares)

    def populations(self, grid: MassGrid) -> tuple[Array, Array]:
        """Each row's cell of the true W masses, and its expected events in each polarisation."""
        cell = grid.cell_of(self.columns["true_star_mass"], self.columns["true_heavy_mass"])
        parts = [template_weight(self.columns["spin"], f"{name}_part") for name in POLARISATIONS]
        return cell, self.columns["weight"][:, None] * np.column_stack(parts)

    def spread(self, bin_of_row: Array, bins: int) -> sparse.coo_array:
        """The matrix that histograms all variations at once: (variation and bin, row).

        Times a column of the rows' weights, it gives one histogram of `bins` bins per variation,
        end to end. A row counts once in its own detector shift. A nominal row counts, too, in each
        variation of the weight, with its factor, and four times in its quarter of the events.
        """
        nominal = np.flatnonzero(self.is_nominal)
        in_quarter = np.eye(len(QUARTERS))[quarter(self.columns["event_id"][nominal])]
        factors = np.hstack([self.columns["factors"][nominal], len(QUARTERS) * in_quarter])
        reweighted = np.arange(len(self.shifts), len(self.variations))

        # The matrix's entries: first each row in its shift, then the nominal rows' factors.
        row = np.concatenate([np.arange(len(self)), np.repeat(nominal, len(reweighted))])
        variation = np.concatenate([self.columns["shift"], np.tile(reweighted, len(nominal))])
        value = np.concatenate([np.ones(len(self)), factors.ravel()])
        histograms = len(self.variations), bins
        place = np.ravel_multi_index((variation, bin_of_row[row]), histograms)
        return sparse.coo_array((value, (place, row)), (np.prod(histograms), len(self)))


def read_rows(table: ak.Array, context: RowsContext) -> Rows:
    """The rows of a table that `Reconstruct` wrote, with weights in expected events."""
    shifts, factors = [NOMINAL, *side_labels(context.shifts)], side_labels(context.reweightings)
    widths = {
        "factors": len(factors),
        "spin": len(COMPONENTS) if context.is_signal else 0,
        "couplings": len(COUPLING_TEMPLATES),
        "ratios": record.counts(table["ratios"]).max(initial=0),
    }
    columns = {
        name: record.as_matrix(table[name], widths[name])
        if name in widths
        else record.flat(table[name])
        for name in table.fields
    }
    columns["weight"] = columns["weight"] * context.scale
    return Rows(columns, shifts, factors)
