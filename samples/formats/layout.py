"""What a format's module says about a file that it recognises."""

from collections.abc import Callable, Sequence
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
    """Whether the events were recorded; None if the file does not say."""
    unusable: str | None = None
    """The reason why an analysis cannot select from the file, if there is one."""
    emptied: str | None = None
    """How the format's defaults leave no objects, events or b-tags, if they do."""
    numbered: bool = True
    """Whether its event ids identify events among all files of a sample."""
    has_event_numbers: bool = True
    """Whether its event ids are more than row numbers. Without a run, they may still repeat."""
    has_jet_flavour: bool = True
    """Whether the file has the jets' true flavour. If not, the record holds 0 for every jet."""
    certified: bool | None = None
    """Whether the luminosity mask keeps any of its events; None without a mask or events."""
    applied: Sequence[str] = ()
    """The given keys of `reading` that apply to the file."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """`cross_section` in pb and `sum_of_weights`, if stored. `sum_is` says what that sum is of:
    the 'file' before its skim, the whole 'dataset', or 'unknown' if the file may be a slice."""


@dataclass(frozen=True)
class Layout:
    """How a recognised file is read, and what its columns mean."""

    header: Callable[[], Header]
    """Reads the header, which may take a look at the events."""
    convert: Callable[[Batch], ak.Array]
    """Turns a batch into the event record."""
    keys: Sequence[str] = ()
    """The keys of `reading` that `convert` applies."""
    has_met: bool = True
    weight_factors: Sequence[str] = ()
    """The columns whose product is the weight."""
    is_whole_weight: Callable[[str], bool] = lambda column: False
    """Whether the format defines a column as an alternative to the whole weight."""
    momentum_columns: Sequence[str] = ()
    """In lower case, the columns of the leptons, jets and MET that a detector shift outdates."""
    truth_columns: Sequence[str] = ()
    """In lower case, the columns that a column map gives as truth."""
    met_columns: Sequence[str] = ()
    """The `momentum_columns` that belong to the missing momentum."""
    collections: dict[str, Sequence[str]] = field(default_factory=dict)
    """For `lepton` and `jet`, the column that counts the objects of each of the file's collections.
    Empty if the record's objects cannot be traced to the file's."""
    has_jet_flavour: bool = True
