"""Les Houches event files, which hold generator truth only."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Ranges, Table
from hwwbell.samples.formats.flat import momenta
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import Momentum, Reading

__all__ = ["CLOSING_TAG", "Lhe", "recognise"]

CLOSING_TAG = b"</LesHouchesEvents>"
EVENT = re.compile(rb"<event(?:\s[^>]*)?>\s*([^<]*)")
PARTICLE = ("pdg", "status", "mother", "mother2", "colour", "anticolour", "px", "py", "pz", "e")
PARTICLE_WIDTH = 13
BLOCK = 2**22


class Lhe(Table):
    """The events as columns. A truncated file is an error."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.names = stream, ["weight", *PARTICLE]

    def scan(self) -> Iterator[tuple[int, bytes]]:
        """The offset and the numbers of each event, and last the offset of the closing tag."""
        self.stream.seek(0)
        held, offset, in_header = b"", 0, True
        while block := self.stream.read(BLOCK):
            held += block
            first = held.find(b"</init>") if in_header else 0
            if first < 0:
                continue
            end = held.find(CLOSING_TAG, first)
            whole = end if end >= 0 else max(held.rfind(b"</event>"), first)
            for match in EVENT.finditer(held, first, whole):
                yield offset + match.start(), match[1]
            if end >= 0:
                yield offset + end, b""
                return
            held, offset, in_header = held[whole:], offset + whole, False
        raise HwwbellError("the file is truncated: it has no closing tag")

    def collision_energy(self) -> float:
        """In GeV, from the first line of the <init> block."""
        end = next(self.scan())[0]
        self.stream.seek(0)
        first = re.split(rb"<init(?:\s[^>]*)?>", self.stream.read(end))[-1].replace(b"D", b"E")
        return 2 * float(np.sqrt(np.prod([float(x) for x in first.split()[2:4]])))

    @cached_property
    def rows(self) -> int:
        """The number of events, which takes a pass over the file."""
        return sum(1 for _ in self.scan()) - 1

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """One pass over the file serves all of `ranges`."""
        events, position = self.scan(), 0
        for start, stop in ranges:
            counts, weights, lines = [], [], []
            for _, text in islice(events, start - position, stop - position):
                first, *rest = text.replace(b"D", b"E").splitlines()
                count, _, weight, *_ = first.split()
                counts.append(int(count))
                weights.append(float(weight))
                lines += rest[: counts[-1]]
            numbers = np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, PARTICLE_WIDTH))
            columns = {
                name: ak.unflatten(x, np.array(counts, int))
                for name, x in zip(PARTICLE, numbers.T.copy(), strict=False)
            }
            position = stop
            yield Batch(
                self, start, stop, (columns | {"weight": ak.Array(np.array(weights))}).__getitem__
            )


def _convert(batch: Batch) -> ak.Array:
    """The final electrons and muons stand in the leptons' place, so that they can be counted."""
    pdg, status, mother = (record.flat(batch[x]).astype(int) for x in ("pdg", "status", "mother"))
    four = np.stack([record.flat(batch[x]) for x in ("e", "px", "py", "pz")])
    counts = record.counts(batch["pdg"])
    listed = Particles(counts, pdg * (status > 0), mother - 1, lambda index: four[:, index])
    truth = decay_truth(listed, has_hadrons=False)
    particles = momenta(batch, Momentum(px="px", py="py", pz="pz"), 1) | {
        "pdg": pdg.astype(np.int8)
    }
    final = (status == 1) & np.isin(np.abs(pdg), (11, 13))
    fields = {
        "event_id": np.arange(batch.start, batch.stop),
        "weight": record.flat(batch["weight"]),
    }
    return record.assemble(record.rows(particles, final), record.no_jets(), fields | truth)


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A Les Houches file."""
    unusable = "has no detector simulation; `hwwbell simulate` can shower it"
    header = Header("lhe", is_data=False, unusable=unusable, numbered=False)
    return Layout(lambda: header, _convert) if isinstance(table, Lhe) else None
