"""What a format's module says about a file that it recognises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import awkward as ak

from hwwbell.samples.formats.columns import Batch

__all__ = ["Header", "Layout"]


@dataclass(frozen=True)
class Header:
    """What a file is, and what it says of its own normalisation."""

    format: str
    units: str = "GeV"
    is_data: bool | None = None
    """None if the file does not say."""
    unusable: str | None = None
    """Why an analysis cannot select from it."""
    numbered: bool = True
    """Whether its event ids identify events, and are not just row numbers."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """`cross_section` in pb and `sum_of_weights`, if stored. `sum_is` says what that sum is of:
    the 'file' before its skim, the whole 'dataset', or 'unknown' if the file may be a slice."""


@dataclass(frozen=True)
class Layout:
    """A recognised file."""

    header: Callable[[], Header]
    convert: Callable[[Batch], ak.Array]
