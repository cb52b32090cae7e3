"""The context of a chunk in the reconstruction. A run plans these without importing Coffea."""

from collections.abc import Mapping
from dataclasses import dataclass

from hwwbell.physics.file_variations import ObjectShift
from hwwbell.physics.variations import Reweighting, Shift

__all__ = ["ReconstructContext"]


@dataclass(frozen=True)
class ReconstructContext:
    """What the reconstruction must know about a chunk.

    All chunks of a sample name the same variations. One that leaves this chunk alone, as a
    detector shift does the data in a data-driven background, is None.
    """

    shifts: Mapping[str, Shift | ObjectShift | None]
    reweightings: Mapping[str, Reweighting | None]
    weights: tuple[str, ...]
    """The names of the columns of the table's `weight_ratios`."""
    true_tag: str | None
    """The true process, if the cDDPM knows it. Only the closure plot uses it."""
    couplings: bool
    """Whether to keep the signal's weights for anomalous couplings."""
