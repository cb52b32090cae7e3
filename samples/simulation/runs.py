"""Cut a text file of events into runs, without parsing or changing the events."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hwwbell.errors import HwwbellError

__all__ = ["EventRun", "cut_into_runs"]

BLOCK = 2**22


@dataclass(frozen=True)
class EventRun:
    """The consecutive events of a user's Les Houches or HepMC file that make one shard."""

    start: int
    stop: int
    """The run lies between `start` and `stop`, in bytes of the uncompressed file."""
    events: int
    opened: Callable[[], AbstractContextManager[BinaryIO]]
    """Opens the user's file as a stream of uncompressed bytes."""
    header: bytes
    footer: bytes
    shower: tuple[str, ...] = ()
    """The Pythia settings that a Les Houches file needs, followed by the recipe's."""
    hepmc_version: int | None = None
    collision_energy: float | None = None
    """A HepMC file's collision energy in GeV, if it lists its beams."""

    def write(self, target: Path) -> None:
        """Write a complete file of the same format with only these events."""
        with self.opened() as source, target.open("wb") as file:
            source.seek(self.start)
            file.write(self.header)
            for position in range(self.start, self.stop, BLOCK):
                file.write(source.read(min(BLOCK, self.stop - position)))
            file.write(self.footer)


def cut_into_runs(offsets: Iterable[int], size: int) -> list[tuple[int, int, int]]:
    """Return the start, stop and number of events of runs of `size`, and of a shorter last one.

    The `offsets` are those of each event's start, and then that of the last event's end.
    """
    places = np.fromiter(offsets, np.int64)
    if (events := len(places) - 1) < 1:
        raise HwwbellError("holds no events")
    edges = pairwise([*range(0, events, size), events])
    return [(int(places[first]), int(places[last]), last - first) for first, last in edges]
