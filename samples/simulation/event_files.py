"""Cut a user's HepMC or Les Houches file into shards, without parsing or changing its events.

A HepMC file, of version 3 or 2, goes straight to Delphes. A Les Houches file is showered first, and
its header says how that must be done.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import fsspec
import numpy as np

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.lhe import CLOSING_TAG, OPENING_TAG, Lhe
from hwwbell.samples.simulation.pythia_settings import PYTHIA, parse

BLOCK = 2**22
HEAD = 2**12
"""The number of first bytes in which a file's format is looked for."""
GZIP_START = b"\x1f\x8b"


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open a file as uncompressed bytes. Gzip is known by its content, and the rest by name."""
    with naming(path), path.open("rb") as file:
        by_name = None if path.suffix == ".gz" else fsspec.utils.infer_compression(path.name)
        compression = "gzip" if file.peek().startswith(GZIP_START) else by_name
        yield fsspec.compression.compr[compression](file, mode="rb")


@dataclass(frozen=True)
class EventRun:
    """The consecutive events of a user's Les Houches or HepMC file that make one shard."""

    start: int
    stop: int
    """The run lies between `start` and `stop`, in bytes of the uncompressed file."""
    events: int
    path: Path
    """The user's file."""
    header: bytes
    footer: bytes
    shower: tuple[str, ...] = ()
    """The Pythia settings that a Les Houches file needs, followed by the recipe's."""
    hepmc_version: int | None = None
    collision_energy: float | None = None
    """A HepMC file's collision energy in GeV, if it lists its beams."""

    def write(self, target: Path) -> None:
        """Write a complete file of the same format with only these events."""
        with _opened(self.path) as source, target.open("wb") as file:
            source.seek(self.start)
            file.write(self.header)
            for position in range(self.start, self.stop, BLOCK):
                file.write(source.read(min(BLOCK, self.stop - position)))
            file.write(self.footer)


def _cut_into_runs(offsets: Iterable[int], size: int) -> list[tuple[int, int, int]]:
    """Return the start, stop and number of events of runs of `size`, and of a shorter last one.

    The `offsets` are those of each event's start, and then that of the last event's end.
    """
    places = np.fromiter(offsets, np.int64)
    if (events := len(places) - 1) < 1:
        raise HwwbellError("holds no events")
    edges = pairwise([*range(0, events, size), events])
    return [(int(places[first]), int(places[last]), last - first) for first, last in edges]


BEAM = b"4"  # a particle's status
HEPMC_LISTINGS = {3: b"HepMC::Asciiv3-%b_EVENT_LISTING", 2: b"HepMC::IO_GenEvent-%b_EVENT_LISTING"}
"""The line that marks the START or the END of the events, by the version of HepMC."""
HEPMC_COLUMNS = {3: (7, 9), 2: (6, 8)}
"""The columns of the energy and of the status in a particle's line, whose P is column 0."""


def _hepmc_version(stream: BinaryIO) -> int:
    """Return a HepMC file's version, 2 or 3, from the line that starts its events."""
    head = stream.read(HEAD)
    for version, listing in HEPMC_LISTINGS.items():
        if listing % b"START" in head:
            return version
    raise HwwbellError("is not a HepMC 3 or 2 text file, or is compressed but not named so")


def _event_offsets(stream: BinaryIO, closing: bytes) -> Iterator[int]:
    """Yield the offset of each event of a HepMC file, and then that of its `closing` line."""
    stream.seek(0)
    offset, closed = 0, False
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


def _energy_of_beams(stream: BinaryIO, version: int) -> float | None:
    """Return the collision energy in GeV, from the beams of the event at which `stream` stands."""
    unit, beams, (energy, status) = 1.0, [], HEPMC_COLUMNS[version]
    stream.readline()
    for line in stream:
        words = line.split() or [b""]
        kind = words[0]
        if kind == b"E":
            break
        if kind == b"U" and words[1].upper() == b"MEV":
            unit = 1e-3
        if kind == b"P" and words[status] == BEAM:
            beams.append(float(words[energy]))
    return 2 * unit * math.sqrt(math.prod(beams)) if len(beams) == 2 else None


def split_hepmc(path: Path, size: int) -> list[EventRun]:
    """Cut a HepMC file into runs of `size` events."""
    with _opened(path) as stream:
        version = _hepmc_version(stream)
        closing = HEPMC_LISTINGS[version] % b"END"
        runs = _cut_into_runs(_event_offsets(stream, closing), size)
        stream.seek(0)
        header = stream.read(runs[0][0])
        energy = _energy_of_beams(stream, version)
    return [EventRun(*run, path, header, closing + b"\n", (), version, energy) for run in runs]


MERGING_SCHEMES = {1: "MLM", 2: "CKKW", 3: "FxFx", 4: "UNLOPS"}
"""The names of the merging schemes, by the value of `ickkw` in MadGraph's run card."""
MERGED_EVENT = re.compile(r"""npN?LO\s*=\s*['"]\s*\d|pt_clust_\d""")
"""What MadGraph writes into each event that is to be merged, should the header be missing."""
WEIGHTING = re.compile(r"(<init(?:\s[^>]*)?>\s*(?:\S+\s+){8})[-+]?(\d)")
"""The ninth number of the <init> block, which tells a shower what to do with the weights."""


def _refuse_merging(card: dict[str, str], first_event: str) -> None:
    """Fail if a Les Houches file's run `card` or first event shows that it needs jet merging."""

    def number(name: str) -> float:
        return float(card.get(name, "0").replace("d", "e"))

    scheme = MERGING_SCHEMES.get(int(number("ickkw")))
    if number("ktdurham") > 0 or number("ptlund") > 0:
        scheme = scheme or "CKKW-L"
    if "ickkw" not in card and MERGED_EVENT.search(first_event):
        scheme = scheme or "jet"
    if scheme:
        raise HwwbellError(
            f"was made for {scheme} merging, without which its jets would count twice, and hwwbell "
            "cannot merge; shower it with the generator's own Pythia interface, and give the "
            "result as 'hepmc'"
        )


def _shower_settings(header: str, card: dict[str, str], chosen: Sequence[str]) -> tuple[str, ...]:
    """Return the settings that a file at next-to-leading order needs, then those `chosen`."""
    made_for = card.get("parton_shower")
    if not made_for and not re.search(r"POWHEG-BOX|powheg\.input", header):
        return tuple(chosen)
    if made_for and made_for != "pythia8":
        raise HwwbellError(
            f"holds MC@NLO events for the shower {made_for.upper()}, which are wrong with "
            "Pythia 8; shower it with that program, and give the result as 'hepmc'"
        )
    shower = PYTHIA["next_to_leading_order"]["mc_at_nlo" if made_for else "powheg"]
    for name, value in parse(shower["needed"]).items():
        if parse(chosen).get(name, value) != value:
            raise HwwbellError(f"holds MC@NLO events, which need '{name} = {value}' under 'shower'")
    return (*shower["needed"], *shower["suggested"], *chosen)


def _keeping_every_event(header: str) -> str:
    """Return the header with a weighting under which Pythia keeps every event, negative ones too.

    Under 1 and 2 it would discard events to make the weights equal. 4 passes the weights on, 3
    says that they are equal, and a minus sign allows negative ones.
    """
    return WEIGHTING.sub(lambda found: found[1] + ("-3" if found[2] == "3" else "-4"), header)


def split_lhe(path: Path, size: int, shower: Sequence[str] = ()) -> list[EventRun]:
    """Cut a Les Houches file into runs of `size` events, with the recipe's `shower` settings."""
    with _opened(path) as stream:
        if OPENING_TAG not in stream.read(HEAD):
            raise HwwbellError("is not a Les Houches file")
        table = Lhe(stream)
        runs = _cut_into_runs((offset for offset, _ in table.scan()), size)
        header, card = table.preamble.decode("latin-1"), table.run_card()
        stream.seek(runs[0][0])
        _refuse_merging(card, stream.read(2**14).decode("latin-1").partition("</event>")[0])
        settings = _shower_settings(header, card, shower)
    new_header = _keeping_every_event(header).encode("latin-1")
    return [EventRun(*run, path, new_header, CLOSING_TAG + b"\n", settings) for run in runs]


def collision_energy(path: Path) -> float:
    """Return the collision energy of a Les Houches file, in GeV."""
    with _opened(path) as stream:
        return Lhe(stream).collision_energy()
