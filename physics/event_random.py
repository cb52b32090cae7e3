"""Random numbers that are a function of the event id alone.

They therefore do not depend on the process, the file, the chunk, the worker or the variation.
"""

import math
from enum import IntEnum
from types import ModuleType
from typing import Any

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = [
    "Stream",
    "fold",
    "half",
    "normal",
    "normal_from",
    "quarter",
    "skipped",
    "stream_state",
    "uniform",
]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Integers = Any
"""An array of int64, NumPy's or torch's."""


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


def _signed(bits: int) -> int:
    """The int64 with these 64 bits. Torch has no arithmetic for uint64, and both wrap alike."""
    return (bits + 2**63) % 2**64 - 2**63


STEP = _signed(int(GOLDEN))


def _high_bits(state: Integers, dropped: int) -> Integers:
    """A shift to the right that fills with zeros, and not with the sign."""
    shifted = state >> dropped
    shifted &= 2 ** (64 - dropped) - 1
    return shifted


def _mix(state: Integers) -> Integers:
    """The output function of SplitMix64. It works in place, on an array that nothing else uses."""
    state ^= _high_bits(state, 30)
    state *= _signed(0xBF58476D1CE4E5B9)
    state ^= _high_bits(state, 27)
    state *= _signed(0x94D049BB133111EB)
    state ^= _high_bits(state, 31)
    return state


def stream_state(event_id: Array, stream: Stream) -> Array:
    """Where each event's stream starts, as an int64."""
    return _mix(_mix(event_id.astype(np.int64) + STEP) + int(stream))


def skipped(state: Integers, count: Integers) -> Integers:
    """The state of streams after `count` further numbers of each."""
    return state + count * STEP


def _uniform_from(state: Integers, count: int, start: int, library: ModuleType) -> Any:
    places = library.arange(start + 1, start + count + 1, dtype=library.int64, device=state.device)
    bits = _high_bits(_mix(skipped(state[:, None], places)), 12)
    return (library.asarray(bits, dtype=library.float64) + 0.5) * 2.0**-52


def uniform(event_id: Array, stream: Stream, count: int = 1, *, start: int = 0) -> Array:
    """Numbers `start` to `start + count` of each event's stream, in (0, 1): (events, count)."""
    return _uniform_from(stream_state(event_id, stream), count, start, np)


def normal_from(state: Integers, count: int, start: int, library: ModuleType) -> Any:
    """`normal` for streams in this `state`, computed by NumPy, or by torch on any device."""
    numbers = library.asarray(_uniform_from(state, count, start, library), dtype=library.float32)
    radius = library.sqrt(-2 * library.log(numbers[:, 0::2]))
    angle = 2 * math.pi * numbers[:, 1::2]
    pairs = library.stack([radius * library.cos(angle), radius * library.sin(angle)], -1)
    return pairs.reshape(numbers.shape)


def normal(event_id: Array, stream: Stream, count: int, *, start: int = 0) -> Array:
    """Standard normal numbers in float32, by Box and Muller; `count` and `start` are even."""
    return normal_from(stream_state(event_id, stream), count, start, np)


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
