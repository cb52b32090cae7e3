"""Names for the array types, and the step from columns to a network's matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Array", "Columns", "side_by_side"]

Array = NDArray[Any]
Columns = dict[str, Array]
"""A table, as arrays of one length by name."""


def side_by_side(columns: Iterable[Array]) -> Array:
    """Return some columns as one matrix in float32: (row, column)."""
    return np.stack(list(columns), dtype=np.float32).T.copy()  # quicker than stacking on axis 1
