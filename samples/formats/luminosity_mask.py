"""CMS's certification files, which list the good luminosity blocks of each run."""

import json
from pathlib import Path

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.values import Rows

__all__ = ["certified"]

BLOCKS_PER_RUN = 2**32
"""No run has so many blocks, so run * BLOCKS_PER_RUN + block puts all blocks in one order."""


def _ranges(mask: Path) -> Array:
    """Return the first and the last block of each range, in order: (ranges, 2)."""
    try:
        ranges = [
            [int(run) * BLOCKS_PER_RUN + int(block) for block in (first, last)]
            for run, blocks in json.loads(mask.read_bytes()).items()
            for first, last in blocks
        ]
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise HwwbellError(f"its luminosity mask {mask} cannot be read ({error})") from error
    before_all = [-1, -1]
    return np.array(sorted([before_all, *ranges]))


def certified(batch: Batch, mask: Path) -> Array:
    """Whether each event is in one of the blocks of the file `mask`."""
    first, last = _ranges(mask).T
    events = Rows.of_events(batch)
    block = events.whole_numbers("run") * BLOCKS_PER_RUN + events.whole_numbers("luminosityBlock")
    latest_range = np.searchsorted(first, block, "right") - 1
    return block <= np.maximum.accumulate(last)[latest_range]  # ranges may overlap
