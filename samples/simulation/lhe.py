"""Cut a Les Houches file into shards without parsing or changing its events."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.lhe import CLOSING_TAG, Lhe
from hwwbell.samples.formats.opening import open_table
from hwwbell.samples.formats.settings import Reading

__all__ = ["LhePart", "collision_energy", "split_lhe"]


@contextmanager
def _opened(path: Path) -> Iterator[Lhe]:
    with naming(path), open_table(str(path), Reading()) as table:
        if not isinstance(table, Lhe):
            raise HwwbellError("is not a Les Houches file")
        yield table


@dataclass(frozen=True)
class LhePart:
    """A run of events, by its offsets in the uncompressed file."""

    path: Path
    header_size: int
    start: int
    stop: int
    events: int

    def text(self) -> bytes:
        """A complete Les Houches file with only these events."""
        with _opened(self.path) as table:
            header = table.stream.read(self.header_size)
            table.stream.seek(self.start)
            return header + table.stream.read(self.stop - self.start) + CLOSING_TAG + b"\n"


def split_lhe(path: Path, size: int) -> list[LhePart]:
    """The file's events in runs of `size`, the last of which may be shorter."""
    with _opened(path) as table:
        offsets = np.fromiter((offset for offset, _ in table.scan()), int).tolist()
        if (events := len(offsets) - 1) == 0:
            raise HwwbellError("holds no events")
    ends = [(first, min(first + size, events)) for first in range(0, events, size)]
    return [LhePart(path, offsets[0], offsets[a], offsets[b], b - a) for a, b in ends]


def collision_energy(path: Path) -> float:
    """That of a Les Houches file, in GeV."""
    with _opened(path) as table:
        return table.collision_energy()
