"""Les Houches event files, which hold generator truth only."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import polar
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout, Ranges
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.settings import Reading

OPENING_TAG, CLOSING_TAG = b"<LesHouchesEvents", b"</LesHouchesEvents>"
EVENT = re.compile(rb"<event(?:\s[^>]*)?>\s*([^<]*)")
INIT = re.compile(rb"<init(?:\s[^>]*)?>")
RUN_CARD_LINE = re.compile(r"^\s*([^\s#]+)\s*=\s*(\w+)\s*(?:[!#].*)?$", re.MULTILINE)
PARTICLE = ("pdg", "status", "mother", "mother2", "colour", "anticolour", "px", "py", "pz", "e")
BLOCK = 2**22
JOINED = (
    "is several Les Houches files joined into one, whose weights need not be on one scale; "
    "list them as separate files"
)
GENERATOR_CUTS = ("ptl", "etal", "drll", "misset")
"""MadGraph's names for the cuts on the leptons' pT, |eta| and distance, and on the MET."""

FORTRAN_LETTERS = bytes.maketrans(b"dDqQ,", b"EEEE ")
TOUCHING_NUMBERS = re.compile(rb"(?<=[\d.])(?=[+-]\d*\.)")
BARE_EXPONENT = re.compile(rb"(?<=[\d.])(?=[+-]\d)")


def _numbers(lines: list[bytes], columns: int) -> Array:
    """Return the first numbers of each line: (lines, columns).

    Fortran writes an exponent with D, drops the letter if the exponent has three digits (0.1-100),
    and leaves no space before a number that fills its field.
    """
    if not lines:
        return np.zeros((0, columns))
    try:
        return np.loadtxt(lines, usecols=range(columns), ndmin=2)
    except ValueError:  # the repairs take longer than the reading, and few files need them
        text = TOUCHING_NUMBERS.sub(b" ", b"\n".join(lines).translate(FORTRAN_LETTERS))
        repaired = BARE_EXPONENT.sub(b"E", text).splitlines()
        return np.loadtxt(repaired, usecols=range(columns), ndmin=2)


class Lhe(InputTable):
    """A Les Houches file's events as columns. A truncated or a joined file is an error."""

    is_sequential = True

    def __init__(self, stream: Any) -> None:
        self.stream, self.names = stream, ["weight", *PARTICLE]

    def scan(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the text of each event, and last the offset of the closing tag."""
        held, offset, in_header = b"", 0, True
        while block := self._block(offset + len(held)):
            held += block
            start = held.find(b"</init>") if in_header else 0
            if start < 0:
                continue
            closing = held.find(CLOSING_TAG, start)
            stop = closing if closing >= 0 else max(held.rfind(b"</event>"), start)
            first_event = held.find(b"</event>", start, stop + len(b"</event>"))
            if first_event >= 0 and held.find(b"</init>", first_event, stop) >= 0:
                raise HwwbellError(JOINED)
            for event in EVENT.finditer(held, start, stop):
                yield offset + event.start(), event[1]
            if closing >= 0:
                self._refuse_more_events(held[closing:], offset + len(held))
                yield offset + closing, b""
                return
            held, offset, in_header = held[stop:], offset + stop, False
        raise HwwbellError("the file is truncated: it has no closing tag")

    def _block(self, offset: int, size: int = BLOCK) -> bytes:
        """Return the bytes from `offset` on. Another pass may have moved the stream."""
        self.stream.seek(offset)
        return self.stream.read(size)

    def _refuse_more_events(self, rest: bytes, offset: int) -> None:
        """Fail if the file has events after its closing tag. POWHEG's text may follow it."""
        while rest:
            if OPENING_TAG in rest or b"</event>" in rest:
                raise HwwbellError(JOINED)
            rest, offset = self._block(offset), offset + BLOCK

    @cached_property
    def preamble(self) -> bytes:
        """Everything before the first event: the header and the <init> block."""
        first_event, _ = next(self.scan())
        return self._block(0, first_event)

    def run_card(self) -> dict[str, str]:
        """Return MadGraph's settings in lower case, from the header's lines 'value = name'."""
        lines = RUN_CARD_LINE.findall(self.preamble.decode("utf-8", "replace").lower())
        return {name: value for value, name in lines}

    def collision_energy(self) -> float:
        """Return the collision energy in GeV, from the beams in the <init> block."""
        first_line = INIT.split(self.preamble)[-1].strip().splitlines()[0]
        beam_energies = _numbers([first_line], 4)[0, 2:]
        return 2 * float(np.sqrt(beam_energies.prod()))

    @cached_property
    def rows(self) -> int:
        """The number of events, which takes a pass over the file."""
        return sum(1 for _ in self.scan()) - 1

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """Yield a batch for each of the rising `ranges`, in one pass over the file."""
        events, position = self.scan(), 0
        for start, stop in ranges:
            first_lines, particle_lines, counts = [], [], []
            for _, text in islice(events, start - position, stop - position):
                first_line, *lines = text.splitlines()
                counts.append(int(first_line.replace(b",", b" ").split(None, 1)[0]))
                first_lines.append(first_line)
                particle_lines += lines[: counts[-1]]
            position = stop
            particles = _numbers(particle_lines, len(PARTICLE)).T.copy()
            lists = (ak.unflatten(values, np.array(counts, int)) for values in particles)
            columns = dict(zip(PARTICLE, lists, strict=True))
            columns["weight"] = ak.Array(_numbers(first_lines, 3)[:, 2].copy())
            yield Batch(self, start, stop, columns.__getitem__)


def _convert(batch: Batch) -> ak.Array:
    """Return the event record, with the final electrons and muons as its measured leptons."""
    pdg, status, mother = (record.flat(batch[x]).astype(int) for x in ("pdg", "status", "mother"))
    momenta = np.stack([record.flat(batch[part]) for part in ("e", "px", "py", "pz")])
    counts = record.counts(batch["pdg"])
    outgoing = np.where(status > 0, pdg, 0)
    particles = Particles(counts, outgoing, mother - 1, lambda index: momenta[:, index])
    fields = decay_truth(particles, has_hadrons=False)
    fields |= {"event_id": batch.entries, "weight": record.flat(batch["weight"])}

    is_lepton = (status == 1) & np.isin(np.abs(pdg), (11, 13))
    pt, eta, phi = (part.astype(np.float32) for part in polar(*momenta[1:, is_lepton]))
    event = np.repeat(np.arange(len(batch)), counts)[is_lepton]
    leptons = {"event": event, "pt": pt, "eta": eta, "phi": phi}
    leptons["pdg"] = pdg[is_lepton].astype(np.int8)
    return record.assemble(leptons, record.no_jets(), fields)


def _generator_cuts(table: Lhe) -> dict[str, float]:
    """Return the run card's cuts on leptons. MadGraph may not have applied them to decays."""
    card = table.run_card()
    stated = {name: card.get(name, "").replace("d", "e") for name in GENERATOR_CUTS}
    cuts = {name: float(x) for name, x in stated.items() if re.fullmatch(r"[\d.]+(e.+)?", x)}
    return {name: value for name, value in cuts.items() if value > 0}


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a Les Houches file."""
    if not isinstance(table, Lhe):
        return None

    def header() -> Header:
        return Header(
            "lhe",
            is_data=False,
            unusable="has no detector simulation; `hwwbell simulate` can shower it",
            numbered=False,
            has_event_numbers=False,
            metadata={"generator_cuts": _generator_cuts(table)},
        )

    return Layout(header, _convert, has_met=False)
