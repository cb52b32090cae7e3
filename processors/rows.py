"""The reconstructed table as arrays, with the weight of each row in each template and variation."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from scipy import sparse

from hwwbell.physics.arrays import Array
from hwwbell.physics.couplings import COUPLING_TEMPLATES
from hwwbell.physics.event_random import quarter
from hwwbell.physics.separable_states import POLARISATIONS, MassGrid
from hwwbell.physics.spin_weights import COMPONENTS, TEMPLATES, template_weight
from hwwbell.processors.reconstruct import labels
from hwwbell.samples import record

__all__ = ["ALL", "QUARTERS", "Rows", "population_names", "read_rows"]

ALL = "all"
"""The one template of a sample that is not the signal."""
QUARTERS = ("quarter_0", "quarter_1", "quarter_2", "quarter_3")
"""Further 'variations': four independent parts of the events, each scaled up to the whole."""


def population_names(grid: MassGrid) -> list[str]:
    """The template of each population in each cell of the W masses, in the order of its rates."""
    return [f"{name}_{cell}" for name in POLARISATIONS for cell in range(grid.cells)]


@dataclass(frozen=True)
class Rows:
    """Rows of a table that `Reconstruct` wrote."""

    columns: dict[str, Array]
    """Flat columns; `spin`, `factors` and `ratios` are matrices, zero where a row has none."""
    shifts: list[str]
    factors: list[str]

    def __getitem__(self, keep: Array) -> "Rows":
        return Rows(record.rows(self.columns, keep), self.shifts, self.factors)

    def is_in(self, region: int) -> Array:
        """The mask of the rows in the region with that position in the configuration."""
        return self.columns["regions"] >> region & 1 == 1

    @property
    def variations(self) -> list[str]:
        """The names of all variations, in the order that `spread` numbers them."""
        return [*self.shifts, *self.factors, *QUARTERS]

    @property
    def template_names(self) -> list[str]:
        """The names of the columns of `templates`."""
        if not self.columns["spin"].shape[1]:
            return [ALL]
        return [*TEMPLATES, *COUPLING_TEMPLATES * ("couplings" in self.columns)]

    def templates(self) -> Array:
        """Each row's expected events in each template, the Standard Model's first."""
        spin, weight = self.columns["spin"], self.columns["weight"][:, None]
        if not spin.shape[1]:
            return weight
        parts = [template_weight(spin, name) for name in TEMPLATES]
        return weight * np.column_stack([*parts, self.columns.get("couplings", spin[:, :0])])

    def populations(self, grid: MassGrid) -> tuple[Array, Array]:
        """Each row's cell of the true W masses, and its expected events in each polarisation."""
        cell = grid.cell_of(self.columns["true_star_mass"], self.columns["true_heavy_mass"])
        parts = [template_weight(self.columns["spin"], f"{name}_part") for name in POLARISATIONS]
        return cell, self.columns["weight"][:, None] * np.column_stack(parts)

    def spread(self, cell: Array, cells: int) -> sparse.coo_array:
        """The matrix that adds rows into (variation, `cell`), with each variation's factor."""
        shift = self.columns["shift"]
        nominal = np.flatnonzero(shift == 0)
        quarters = len(QUARTERS) * np.eye(len(QUARTERS))[quarter(self.columns["event_id"][nominal])]
        factors = np.concatenate([self.columns["factors"][nominal], quarters], axis=1)
        reweighted = len(self.shifts) + np.arange(factors.shape[1])
        target = np.r_[
            shift.astype(int) * cells + cell, (reweighted * cells + cell[nominal, None]).ravel()
        ]
        source = np.r_[np.arange(len(shift)), np.repeat(nominal, factors.shape[1])]
        values = np.r_[np.ones(len(shift)), factors.ravel()]
        return sparse.coo_array(
            (values, (target, source)), (len(self.variations) * cells, len(shift))
        )


def read_rows(table: ak.Array, context: dict[str, Any]) -> Rows:
    """The rows of `table`, with weights in expected events by the context's `scale`."""
    shifts, factors = labels(context["variations"])
    widths = {"factors": len(factors), "spin": len(COMPONENTS) if context["decays"] else 0}
    widths["couplings"] = len(COUPLING_TEMPLATES)
    columns = {}
    for name in table.fields:
        values = columns[name] = record.flat(table[name])
        if table[name].ndim > 1:
            counts = record.counts(table[name])
            width, present = widths.get(name, counts.max(initial=0)), counts > 0
            columns[name] = np.zeros((len(table), width), values.dtype)
            columns[name][present] = values.reshape(present.sum(), width)
    columns["weight"] = columns["weight"] * context["scale"]
    return Rows(columns, shifts, factors)
