"""What a study returns: tables, each with a description of its figure."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hwwbell.analysis.records.base import Record
from hwwbell.physics.arrays import Array

__all__ = ["Plot", "Rows", "StoredTable", "Table", "as_rows", "spectra"]

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Plot:
    """Which columns make a figure. A column NAME_error is drawn as the error of NAME."""

    x: str
    y: tuple[str, ...]
    ylabel: str = "Significance [σ]"
    xlabel: str | None = None
    """The name of `x` by default."""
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
    """One table of a study."""

    name: str
    description: str
    rows: Rows
    plot: Plot


class StoredTable(Record):
    """A study's table, as the results hold it."""

    study: str
    """The study that made it."""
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
    """Each maps the columns' names to their values."""


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def as_rows(rows: Iterable[dict[str, Any]]) -> Rows:
    """Rows that share their keys and that JSON can hold. What is missing or undefined is None."""
    rows = list(rows)
    keys = dict.fromkeys(key for row in rows for key in row)
    return [{key: _plain(row.get(key)) for key in keys} for row in rows]


def spectra(edges: Any, curves: dict[str, tuple[Array, Array]], **fixed: Any) -> Rows:
    """Normalised histograms of values and weights, a column each. Outliers join the outer bins."""
    rows = [fixed | {"low": low, "high": high} for low, high in pairwise(edges)]
    for name, (values, weight) in curves.items():
        known = np.isfinite(values)
        cell, weight = np.digitize(values[known], edges[1:-1]), weight[known] / weight[known].sum()
        share, variance = (np.bincount(cell, weight**n, len(rows)) for n in (1, 2))
        for row, value, error in zip(rows, share, np.sqrt(variance), strict=True):
            row |= {name: value, f"{name}_error": error}
    return rows
