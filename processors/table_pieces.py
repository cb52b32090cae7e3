"""A table of selected events in pieces, each of which the reconstruction makes a table of."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import awkward as ak

from hwwbell.files import digest
from hwwbell.processors.labels import SIDES
from hwwbell.processors.reconstruct_context import ReconstructContext
from hwwbell.processors.scheduling.runner import EFFORT_OF_A_TABLE, Chunk, Writing
from hwwbell.samples import record

__all__ = ["TablePieces"]

MAX_ROWS = 600_000
"""The most rows that a piece can give. This bounds the memory of all later stages."""


@dataclass(frozen=True)
class TablePieces:
    """Some runs of a table's events."""

    chunk: Chunk[ReconstructContext]
    entries: dict[str, slice]
    """Each run, by the URL of the table that it is to give."""
    effort: float

    @classmethod
    def of(cls, chunk: Chunk[ReconstructContext], folder: str, version: str) -> "TablePieces":
        """All of `chunk`. `version` changes with all else that goes into the new tables."""
        shifts = sum(shift is not None for shift in chunk.context.shifts.values())
        rows = chunk.rows * (1 + len(SIDES) * shifts)
        count = math.ceil(rows / MAX_ROWS)
        ends = itertools.pairwise(chunk.rows * piece // count for piece in range(count + 1))
        entries = {f"{folder}/{digest(chunk.key, version, x)}.zip": slice(*x) for x in ends}
        return cls(chunk, entries, rows + EFFORT_OF_A_TABLE)

    @property
    def origin(self) -> str:
        """The user's file that the events came from."""
        return self.chunk.origin

    def batches(self) -> Iterator[tuple[ak.Array, Writing[ReconstructContext]]]:
        """Each piece's events and context."""
        table = record.read_table(self.chunk.url)
        for url, entries in self.entries.items():
            yield table[entries], Writing(url, self.chunk.context)
