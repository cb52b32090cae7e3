"""Names for the array types."""

from typing import Any

from numpy.typing import NDArray

__all__ = ["Array", "Columns"]

Array = NDArray[Any]
Columns = dict[str, Array]
"""A table, as arrays of one length by name."""
