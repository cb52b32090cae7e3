"""Random numbers that are a function of the event id alone.

An event's numbers therefore do not depend on its process, file, chunk, worker or variation. The
generator is SplitMix64.
"""

import math
from enum import IntEnum
from types import ModuleType
from typing import Any

import numpy as np

from hwwbell.physics.arrays import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Integers = Any
"""An array of int64, NumPy's or torch's."""


class Stream(IntEnum):
    """An independent random sequence for each use. Stored events and models rely on the values."""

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
    JET_SMEARING = 25


def _signed(bits: int) -> int:
    """Return the int64 with these 64 bits, because torch has no arithmetic for uint64."""
    return (bits + 2**63) % 2**64 - 2**63


STEP = _signed(int(GOLDEN))


def _high_bits(state: Integers, dropped: int) -> Integers:
    """Shift the bits of `state` to the right, and fill with zeros and not with the sign."""
    shifted = state >> dropped
    shifted &= 2 ** (64 - dropped) - 1
    return shifted


def _mix(state: Integers) -> Integers:
    """Apply the output function of SplitMix64. The array `state` is overwritten."""
    state ^= _high_bits(state, 30)
    state *= _signed(0xBF58476D1CE4E5B9)
    state ^= _high_bits(state, 27)
    state *= _signed(0x94D049BB133111EB)
    state ^= _high_bits(state, 31)
    return state


def stream_state(event_id: Array, stream: Stream) -> Array:
    """Return the state at which each event's random `stream` starts, as an int64: (event,)."""
    return _mix(_mix(event_id.astype(np.int64) + STEP) + int(stream))


def skipped(state: Integers, count: Integers) -> Integers:
    """Return the state of random streams after `count` further numbers of each."""
    return state + count * STEP


def uniform_from(state: Integers, count: int, start: int, library: ModuleType) -> Any:
    """Return `uniform` numbers from the streams in this `state`, in float64: (event, count).

    The `library` is NumPy, or torch on any device.
    """
    places = library.arange(start + 1, start + count + 1, dtype=library.int64, device=state.device)
    bits = _high_bits(_mix(skipped(state[:, None], places)), 12)
    return (library.asarray(bits, dtype=library.float64) + 0.5) * 2.0**-52


def uniform(event_id: Array, stream: Stream, count: int = 1, *, start: int = 0) -> Array:
    """Return the numbers `start` to `start + count` of each event's stream: (event, count).

    The numbers are uniform between 0 and 1, and never equal to either.
    """
    return uniform_from(stream_state(event_id, stream), count, start, np)


def normal_from(state: Integers, count: int, start: int, library: ModuleType) -> Any:
    """Return standard normal numbers from the streams in this `state`, in float32: (event, count).

    By Box and Muller, two uniform numbers u and v give sqrt(-2 log u) times the cosine and the sine
    of 2 pi v. So `count` and `start` must be even. The `library` is NumPy, or torch on any device.
    """
    numbers = library.asarray(uniform_from(state, count, start, library), dtype=library.float32)
    radius = library.sqrt(-2 * library.log(numbers[:, 0::2]))
    angle = 2 * math.pi * numbers[:, 1::2]
    pairs = library.stack([radius * library.cos(angle), radius * library.sin(angle)], -1)
    return pairs.reshape(numbers.shape)


def fold(event_id: Array) -> Array:
    """Return each event's fold, 0 or 1. A model is applied only to the fold that it never saw."""
    return (uniform(event_id, Stream.FOLD)[:, 0] < 0.5).astype(np.int8)


def half(event_id: Array) -> Array:
    """Return each event's half of its sample, 0 or 1, which is independent of its fold."""
    return (uniform(event_id, Stream.HALF)[:, 0] < 0.5).astype(np.int8)


def quarter(event_id: Array) -> Array:
    """Return each event's quarter of its sample, 0 to 3. Quarters 0 and 1 make up `half` 0."""
    is_upper = uniform(event_id, Stream.HALF, start=1)[:, 0] < 0.5
    return 2 * half(event_id) + is_upper
