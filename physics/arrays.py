"""Names for the array types, and the joining of tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
"""A table, as arrays of one length by name."""


def concatenated(tables: Sequence[Columns]) -> Columns:
    """Return the rows of some `tables` with the same columns, one table after another."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
