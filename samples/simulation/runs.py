"""Cut a text file of events into runs, without parsing or changing the events."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from hwwbell.errors import HwwbellError

__all__ = ["Run", "cut_into_runs"]

BLOCK = 2**22


@dataclass(frozen=True)
class Run:
    """Consecutive events, by their offsets in the uncompressed file."""

    start: int
    stop: int
    events: int

    def copy(self, source: BinaryIO, target: Path, header: bytes, footer: bytes) -> None:
        """Write these events of `source` to `target`, between a `header` and a `footer`."""
        source.seek(self.start)
        with target.open("wb") as file:
            file.write(header)
            for position in range(self.start, self.stop, BLOCK):
                file.write(source.read(min(BLOCK, self.stop - position)))
            file.write(footer)


def cut_into_runs(offsets: Iterable[int], size: int) -> list[Run]:
    """Runs of `size` events, and a shorter last one, from each event's start and the last's end."""
    runs: list[Run] = []
    for start, stop in pairwise(offsets):
        last = runs.pop() if runs and runs[-1].events < size else Run(start, start, 0)
        runs.append(Run(last.start, stop, last.events + 1))
    if not runs:
        raise HwwbellError("holds no events")
    return runs
