"""Chunks of a user's event file, in any format, as the selection reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Objects
from hwwbell.processors.scheduling.runner import Writing
from hwwbell.processors.select import SelectContext
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import PROBE, has_truth, opened

__all__ = ["FilePart"]


@dataclass(frozen=True)
class FilePart:
    """Some chunks of a file, whose length need not be known before a worker opens it."""

    origin: str
    """The file."""
    reading: Reading
    preselection: Preselection
    context: SelectContext
    is_signal: bool
    """If so, and the context has no `decays`, they are what the file records."""
    stem: str
    """The URL of the chunks' tables, without their number and suffix."""
    size: int
    """The most events in a chunk."""
    chunks: Sequence[int] = ()
    """Those that the file does not have are passed over. Text is read to its end in one go."""

    @property
    def effort(self) -> float:
        """Its chunks, whose lengths are not known."""
        return len(self.chunks)

    def url(self, chunk: int) -> str:
        """Where a chunk's table goes."""
        return f"{self.stem}-{chunk}.parquet"

    def _needs_details(self, leptons: Objects, events: int) -> Array:
        """The mask of the events whose jets and truth are worth reading."""
        if not self.is_signal:
            return self.preselection.could_pass(leptons, events)
        # The cutflow needs the signal's spin weights, and the first events tell if there is truth.
        return self.preselection.has_two(leptons, events) | (np.arange(events) < PROBE)

    def batches(self) -> Iterator[tuple[ak.Array, Writing[SelectContext]]]:
        """Each chunk's events and context."""
        with opened(self.origin, self.reading) as file:
            source, context = file.source(), self.context
            source.require_detector()
            if self.is_signal and not context.decays:
                context = replace(context, decays=source.metadata.get("decays"))

            ranges = source.ranges(self.size) or [(0, 0)]
            chunks = [chunk for chunk in self.chunks if chunk < len(ranges)]
            if source.is_sequential and 0 in chunks and not context.repeated:
                chunks = list(range(len(ranges)))
            chosen = [ranges[chunk] for chunk in chunks]
            stream = file.stream(chosen, context.weights, self._needs_details, context.extras)
            for chunk, events in zip(chunks, stream, strict=True):
                described = replace(source, has_truth=has_truth(events)) if chunk == 0 else None
                yield events, Writing(self.url(chunk), replace(context, source=described))
