"""Signal, control and validation regions."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from hwwbell.models.cards import MODEL_FILES
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import RegionCuts, overlap, passes
from hwwbell.physics.features import Dileptons
from hwwbell.settings import Settings

MAX_BINS = 200


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise ValueError("edges must be finite and rising")
    return edges


Edges = Annotated[
    tuple[float, ...],
    pydantic.Field(min_length=2, max_length=MAX_BINS + 1),
    pydantic.AfterValidator(_rising),
]


class Region(Settings):
    """A signal, control or validation region: the preselected events that pass some cuts."""

    role: Literal["signal", "control", "validation"] = "signal"
    """What the region is for. A `signal` region histograms a test's observable, and its data reach
    no output until `unblind` is set. A `control` region constrains the backgrounds in the fit. A
    `validation` region is never fitted, but predicted from the fit of the control regions."""
    label: str | None = None
    """The region's title in figures and tables; by default its name."""
    cuts: RegionCuts = {}
    """The cuts, as `FEATURE: [low, high]`, which keeps low <= value < high. The key `or` takes a
    list of further sets of cuts, of which an event must pass at least one."""
    bdt: bool = False
    """Also require the paper's boosted-tree selection."""
    feature: str | None = None
    """The feature that a control or validation region histograms. Without it, the region is one
    bin."""
    bins: Edges | None = None
    """The bin edges of `feature`. Events beyond them join the outer bins."""

    @pydantic.model_validator(mode="after")
    def _binning_is_whole(self) -> Self:
        if (self.feature is None) != (self.bins is None):
            raise ValueError("'feature' and 'bins' go together")
        if self.feature and self.role == "signal":
            raise ValueError("'feature' and 'bins' are for 'role: control' or 'role: validation'")
        return self

    def contains(self, events: Dileptons, event_id: Array, models: Path) -> Array:
        """Return the mask of the events that are in the region."""
        inside = passes(events, self.cuts)
        if self.bdt:
            from hwwbell.models.boosted_trees import passes_bdt

            path = models / MODEL_FILES["bdt"]
            inside[inside] = passes_bdt(events[inside], event_id[inside], path)
        return inside

    def overlaps(self, other: "Region") -> bool:
        """Return whether an event might pass the cuts of both this region and the `other`."""
        return overlap(self.cuts, other.cuts)


def pack_regions(masks: Sequence[Array]) -> Array:
    """Pack `masks` into one integer per event, whose bit i says if it is in the i-th mask."""
    packed = np.zeros(len(masks[0]), np.min_scalar_type(2 ** len(masks) - 1))
    for position, mask in enumerate(masks):
        packed |= mask * packed.dtype.type(2**position)
    return packed


def in_any(packed: Array, positions: Iterable[int]) -> Array:
    """Return the mask of the `packed` events that are in any of the regions at `positions`."""
    wanted_bits = sum(2**position for position in positions)
    return (packed & wanted_bits) != 0
