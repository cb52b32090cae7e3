"""Alternative event weights, such as scale variations, from whatever their columns hold."""

import re

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples import record
from hwwbell.samples.checks import WEIGHT
from hwwbell.samples.formats.columns import Batch, InputTable, Layout
from hwwbell.samples.formats.settings import Reading, Replaces
from hwwbell.samples.formats.values import RowView, split_index

NANOAOD_RATIOS = re.compile(
    r"LHEScaleWeight|LHEPdfWeight|LHEReweightingWeight|PSWeight|LHEWeight_(?!originalXWGTUP).+",
    re.IGNORECASE,
)
"""NanoAOD's ratios to the nominal weight. They keep that meaning in tables made from NanoAOD."""
SCALE_GRID = [(mu_r, mu_f) for mu_r in (0.5, 1.0, 2.0) for mu_f in (0.5, 1.0, 2.0)]
"""The renormalisation and factorisation scale that `LHEScaleWeight[i]` stands for."""
CENTRE = (1.0, 1.0)
SCALES = [
    rf"(?:{names})\W*?(\d*\.?\d+(?:e[+-]?\d+)?)" for names in ("mur|renscfact", "muf|facscfact")
]
"""The two scales of one entry in a branch's title, as MadGraph and POWHEG write them."""
NOMINAL = -1
"""In the place of an index into an event's list: the event keeps its nominal weight."""


def weight_column(table: InputTable, name: str) -> tuple[str, int | None]:
    """Return the column of the weight `name`, and its index there if it is `column[i]`."""
    column, index = split_index(table, name)
    if f"{column}.Weight" in table:  # a Delphes branch
        column = f"{column}.Weight"
    return column, index


def _scale_place(title: str, size: int, index: int) -> int | None:
    """Return where a list of `size` scale weights has the point `index` of the `SCALE_GRID`.

    The branch's `title` decides if it describes such a list. The result is None if it is unclear.
    """
    grid = {9: SCALE_GRID, 8: [point for point in SCALE_GRID if point != CENTRE]}.get(size, [])
    mu_r, mu_f = ([float(x) for x in re.findall(scale, title.lower())] for scale in SCALES)
    if len(mu_r) == len(mu_f) == size:
        grid = list(zip(mu_r, mu_f, strict=True))
    places = [place for place, point in enumerate(grid) if [point] == SCALE_GRID[index : index + 1]]
    if grid and not places and index == SCALE_GRID.index(CENTRE):
        return NOMINAL
    return places[0] if len(places) == 1 else None


def _place(table: InputTable, name: str, size: int, reading: Reading) -> int:
    """Return where an event's list of `size` weights has the weight `name`, or NOMINAL."""
    column, index = weight_column(table, name)
    if index is None:
        raise HwwbellError(f"has no weight '{name}'; one of a list is written '{name}[0]'")
    if not size and reading.empty_weight_lists:
        return NOMINAL
    if size and column.lower() == "lhescaleweight":
        if (place := _scale_place(table.title(column), size, index)) is not None:
            return place
        if size in (8, 9) or not _stated_meaning(table, name, reading):
            raise HwwbellError(
                f"cannot tell which of an event's {size} scale weights is '{name}', which means a "
                "point of NanoAOD's grid of 9; to count in lists of other than 8 or 9 as they are "
                f"stored, write '{column}: ratio' under 'reading: weight_columns'"
            )
    if index >= size:
        fix = "" if size else "; 'reading: empty_weight_lists: nominal' keeps its nominal weight"
        raise HwwbellError(f"has no weight '{name}': an event has {size} in '{column}'{fix}")
    return index


def _values(batch: Batch, name: str, reading: Reading) -> Array:
    """Return each event's number for the weight `name`; NaN where it keeps its nominal weight."""
    column, index = weight_column(batch.table, name)
    events, values = RowView.of_events(batch), batch[column]
    if values.ndim == 1 and index is not None:
        raise HwwbellError(f"has no weight '{name}': '{column}' holds no lists")
    if values.ndim == 1:
        return events.values(column, WEIGHT).astype(np.float64)
    sizes = record.counts(values)
    places = np.zeros(len(batch), int)
    for size in np.flatnonzero(np.bincount(sizes)).tolist():
        places[sizes == size] = _place(batch.table, name, size, reading)
    is_stored, numbers = places != NOMINAL, np.full(len(batch), np.nan)
    stored = record.flat(values)[(np.cumsum(sizes) - sizes + places)[is_stored]]
    numbers[is_stored] = events.where(is_stored).check(name, stored, WEIGHT)
    return numbers


def _stated_meaning(table: InputTable, name: str, reading: Reading) -> str | Replaces | None:
    """Return what `weight_columns` says of the weight `name`, or else of its whole column."""
    stated = {key.lower(): meaning for key, meaning in (reading.weight_columns or {}).items()}
    return stated.get(name.lower()) or stated.get(split_index(table, name)[0].lower())


def defined_meaning(column: str, layout: Layout) -> str | None:
    """Return whether the file's format defines a column as a `ratio` or as a `whole` weight."""
    if NANOAOD_RATIOS.fullmatch(column):
        return "ratio"
    return "whole" if layout.is_whole_weight(column) else None


def alternative_weight(
    batch: Batch, name: str, weight: Array, layout: Layout, reading: Reading
) -> Array:
    """Return each event's whole weight under the variation `name`, given its nominal `weight`."""
    varied, (column, _) = _values(batch, name, reading), weight_column(batch.table, name)
    match _stated_meaning(batch.table, name, reading) or defined_meaning(column, layout):
        case "ratio":
            varied *= weight
        case Replaces(replaces=factor):
            others = [each for each in layout.weight_factors if each.lower() != factor.lower()]
            if len(others) < len(layout.weight_factors):
                varied *= np.prod([_values(batch, each, reading) for each in others], axis=0)
            else:  # the factor is already inside the weight's column
                old = _values(batch, factor, reading)
                varied = weight * np.divide(varied, old, out=np.ones(len(batch)), where=old != 0)
        case None:
            raise HwwbellError(
                f"does not say what its weight '{name}' is; under 'reading: weight_columns', write "
                f"'{name}: whole' for the whole weight, '{name}: ratio' for a ratio to the nominal "
                f"one, or '{name}: {{replaces: COLUMN}}' if it takes the place of one factor"
            )
    return np.where(np.isnan(varied), weight, varied)
