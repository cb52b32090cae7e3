"""Random numbers that are a function of the event id alone.

They therefore do not depend on the process, the file, the chunk, the worker or the variation.
"""

from enum import IntEnum

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = ["Stream", "fold", "half", "normal", "quarter", "uniform"]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Stream(IntEnum):
    """One independent sequence per use. Stored events and models depend on these values."""

    FOLD = 1
    THINNING = 2
    HALF = 3
    DIFFUSION = 4
    VALIDATION = 5
    SUBSAMPLE = 6
    FAKE_LEPTON = 20
    PILE_UP = 21
    PILE_UP_JETS = 22
    JET_RESPONSE = 23
    LEPTON_LOSS = 24


def _mix(state: Array) -> Array:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def uniform(event_id: Array, stream: Stream, count: int = 1, *, start: int = 0) -> Array:
    """Numbers `start` to `start + count` of each event's stream, in (0, 1): (events, count)."""
    seed = _mix(_mix(event_id.astype(np.uint64) + GOLDEN) + np.uint64(stream))
    steps = np.arange(start + 1, start + count + 1, dtype=np.uint64) * GOLDEN
    return ((_mix(seed[:, None] + steps) >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


def normal(event_id: Array, stream: Stream, count: int, *, start: int = 0) -> Array:
    """Standard normal numbers in float32, by Box and Muller; `count` and `start` are even."""
    numbers = uniform(event_id, stream, count, start=start).astype(np.float32)
    radius = np.sqrt(-2 * np.log(numbers[:, 0::2]))
    angle = np.float32(2 * np.pi) * numbers[:, 1::2]
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], -1).reshape(numbers.shape)


def fold(event_id: Array) -> Array:
    """0 or 1. A model trained on one fold is applied to the other only."""
    return (uniform(event_id, Stream.FOLD)[:, 0] < 0.5).astype(np.int8)


def half(event_id: Array) -> Array:
    """0 or 1, independent of the fold: splits a sample into two independent ones."""
    return (uniform(event_id, Stream.HALF)[:, 0] < 0.5).astype(np.int8)


def quarter(event_id: Array) -> Array:
    """0 to 3: splits each `half` in two again. Quarters 0 and 1 are half 0."""
    is_upper = uniform(event_id, Stream.HALF, start=1)[:, 0] < 0.5
    return 2 * half(event_id) + is_upper
