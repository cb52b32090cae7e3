"""A matrix as a column of a Parquet table, each row as one string of bytes.

Parquet encodes a list number by number, which takes longer than reading them from the event file.
"""

import awkward as ak
import numpy as np
from numpy.typing import DTypeLike

from hwwbell.physics.arrays import Array

__all__ = ["pack", "unpack"]


def pack(matrix: Array) -> ak.Array:
    """The column with an entry for each row of `matrix`."""
    offsets = np.arange(len(matrix) + 1) * (matrix.shape[1] * matrix.itemsize)
    content = ak.contents.NumpyArray(
        matrix.ravel().view(np.uint8), parameters={"__array__": "byte"}
    )
    return ak.Array(
        ak.contents.ListOffsetArray(
            ak.index.Index64(offsets), content, parameters={"__array__": "bytestring"}
        )
    )


def unpack(column: ak.Array, dtype: DTypeLike) -> Array:
    """The matrix that `pack` was given, which had some rows: (entry, number)."""
    layout = column.layout.to_ListOffsetArray64(True)
    numbers = np.asarray(layout.content.data)[: layout.offsets[-1]].view(dtype)
    return numbers.reshape(len(column), len(numbers) // len(column))
