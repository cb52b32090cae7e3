"""Chunks of a user's event file, in any format, as the selection reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Objects
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import PROBE, has_truth, opened

__all__ = ["STORED", "FilePart"]

STORED = "stored"
"""As a context's `decays`: whatever the file records."""


@dataclass(frozen=True)
class FilePart:
    """Some chunks of a file, whose length need not be known yet, so that it is opened only once."""

    reading: Reading
    preselection: Preselection
    context: dict[str, Any]
    """As `Select` takes it, with the file as its `origin`."""
    stem: str
    """The URL of the chunks' tables, without their number and suffix."""
    size: int
    """The most events in a chunk."""
    chunks: Sequence[int]
    """Those that the file does not have are passed over. Text is read to its end in one go."""
    entries: tuple[int, int] | None = None
    """Read just these entries, as one chunk."""

    def url(self, chunk: int) -> str:
        """Where a chunk's table goes."""
        return f"{self.stem}-{chunk}.parquet"

    def _skim(self, leptons: Objects, events: int) -> Array:
        if not self.context["decays"]:
            return self.preselection.could_pass(leptons, events)
        return self.preselection.has_two(leptons, events) | (np.arange(events) < PROBE)

    def batches(self) -> Iterator[tuple[ak.Array, dict[str, Any]]]:
        """Each chunk's events. Its context has what the file is as `source`."""
        with opened(self.context["origin"], self.reading) as file:
            source, context = file.source(), self.context
            source.require_detector()
            if context["decays"] == STORED:
                context = context | {"decays": source.metadata.get("decays")}
            ranges = [self.entries] if self.entries else source.ranges(self.size) or [(0, 0)]
            chosen = [i for i in self.chunks if i < len(ranges)]
            if source.is_sequential and 0 in chosen and not context["repeated"]:
                chosen = list(range(len(ranges)))
            stream = file.stream([ranges[i] for i in chosen], context["weights"], self._skim)
            for i, events in zip(chosen, stream, strict=True):
                known = replace(source, has_truth=has_truth(events)).as_json() if i == 0 else None
                yield (
                    events,
                    context
                    | {
                        "first": ranges[i][0],
                        "output": self.url(i),
                        "source": known,
                    },
                )
