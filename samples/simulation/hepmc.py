"""Cut a HepMC text file, of version 3 or 2, into shards for Delphes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import fsspec

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.simulation.runs import EventRun, cut_into_runs

__all__ = ["split_hepmc"]

BEAM = b"4"  # a particle's status


@dataclass(frozen=True)
class Dialect:
    """A version of HepMC's text format."""

    version: int
    name: bytes
    energy_column: int
    status_column: int
    """The columns are counted from 0 in a particle's line, which starts with P."""

    def marker(self, end: bytes) -> bytes:
        """Return the line that marks the START or the END of the events."""
        return b"HepMC::%b-%b_EVENT_LISTING" % (self.name, end)


DIALECTS = (Dialect(3, b"Asciiv3", 7, 9), Dialect(2, b"IO_GenEvent", 6, 8))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with naming(path), path.open("rb") as file:
        compression = fsspec.utils.infer_compression(path.name)
        yield fsspec.compression.compr[compression](file, mode="rb")


def _dialect(stream: BinaryIO) -> Dialect:
    head = stream.read(2**12)
    for dialect in DIALECTS:
        if dialect.marker(b"START") in head:
            return dialect
    raise HwwbellError("is not a HepMC 3 or 2 text file, or is compressed but not named so")


def _event_offsets(stream: BinaryIO, dialect: Dialect) -> Iterator[int]:
    """Yield the offset of each event, and then that of the closing line."""
    stream.seek(0)
    offset, closing, closed = 0, dialect.marker(b"END"), False
    for line in stream:
        if line.startswith(b"E "):
            if closed:
                raise HwwbellError("is several files joined; give each as a dataset of its own")
            yield offset
        elif line.startswith(closing) and not closed:
            closed = True
            yield offset
        offset += len(line)
    if not closed:
        raise HwwbellError("the file is truncated: it has no closing line")


def _collision_energy(stream: BinaryIO, dialect: Dialect) -> float | None:
    """Return the collision energy in GeV, from the beams of the event at which `stream` stands."""
    unit, beams = 1.0, []
    stream.readline()
    for line in stream:
        words = line.split() or [b""]
        kind = words[0]
        if kind == b"E":
            break
        if kind == b"U" and words[1].upper() == b"MEV":
            unit = 1e-3
        if kind == b"P" and words[dialect.status_column] == BEAM:
            beams.append(float(words[dialect.energy_column]))
    return 2 * unit * math.sqrt(math.prod(beams)) if len(beams) == 2 else None


def split_hepmc(path: Path, size: int) -> list[EventRun]:
    """Cut a HepMC file's events into runs of `size`."""
    with _opened(path) as stream:
        dialect = _dialect(stream)
        runs = cut_into_runs(_event_offsets(stream, dialect), size)
        stream.seek(0)
        header = stream.read(runs[0][0])
        energy = _collision_energy(stream, dialect)
    opened, footer = partial(_opened, path), dialect.marker(b"END") + b"\n"
    return [EventRun(*run, opened, header, footer, (), dialect.version, energy) for run in runs]
