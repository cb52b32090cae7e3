"""The tables that a study computes, and the form in which the results store them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hwwbell.analysis.records.base import Record
from hwwbell.physics.arrays import Array

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Plot:
    """The columns of a table that make its figure. A column NAME_error is the error of NAME."""

    x: str
    y: tuple[str, ...]
    ylabel: str = "Significance [σ]"
    xlabel: str | None = None
    """The label of the horizontal axis; the name of `x` by default."""
    group: str | None = None
    """The column whose values each get a curve; in a matrix, its vertical axis."""
    panel: str | None = None
    """The column whose values each get their own axes."""
    log: str = ""
    """The axes that are logarithmic."""
    kind: Literal["values", "spectra", "matrix"] = "values"
    """`values` are bars if `x` is text, and curves if not. `spectra` have a ratio to the first."""


@dataclass(frozen=True)
class Table:
    """One table of a study, as the study computes it. The catalogue has its caption and figure."""

    name: str
    rows: Rows
    facts: Mapping[str, object] = field(default_factory=dict)
    """The values that the caption quotes, by their names in the caption."""

    def plain_rows(self) -> Rows:
        """Return rows that all have the same keys. A value that is missing or undefined is None."""
        keys = dict.fromkeys(key for row in self.rows for key in row)
        return [{key: _plain(row.get(key)) for key in keys} for row in self.rows]


class StoredTable(Record):
    """A study's table, as the results hold it."""

    study: str
    """The name of the study that made the table."""
    test: str
    """The test that was studied."""
    table: str
    """The table's name within the study."""
    size: str = "default"
    """The size at which the study was run: quick, default or paper."""
    description: str
    """A caption for the table and its figure."""
    figure: Plot
    """The columns that are drawn, and how."""
    rows: Rows
    """Each row maps the columns' names to their values."""


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def rows_of(columns: Mapping[str, Iterable[object]], **fixed: object) -> Rows:
    """Return the rows of equally long `columns`. Each row begins with the `fixed` values."""
    lines = zip(*columns.values(), strict=True)
    return [{**fixed, **dict(zip(columns, values, strict=True))} for values in lines]


def rows_by(column: str, rows: Mapping[Any, Mapping[str, object]]) -> Rows:
    """Return named `rows` as a list, with each row's name in a first `column`."""
    return [{column: name, **row} for name, row in rows.items()]


def with_error(name: str, value: Any, error: Any) -> dict[str, Any]:
    """Return a value and its error as the two columns that a figure draws together."""
    return {name: value, f"{name}_error": error}


def spectra(edges: Any, curves: dict[str, tuple[Array, Array]], **fixed: Any) -> Rows:
    """Return the normalised histogram of each curve's values and weights, as a row for each bin.

    Values beyond the `edges` count in the outer bins.
    """
    columns = {"low": edges[:-1], "high": edges[1:]}
    for name, (values, weight) in curves.items():
        known = np.isfinite(values)
        cell, weight = np.digitize(values[known], edges[1:-1]), weight[known] / weight[known].sum()
        share, variance = (np.bincount(cell, weight**n, len(edges) - 1) for n in (1, 2))
        columns |= with_error(name, share, np.sqrt(variance))
    return rows_of(columns, **fixed)
