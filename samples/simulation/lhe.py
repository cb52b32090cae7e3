"""Cut a Les Houches file into shards, and find how its events must be showered."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.lhe import CLOSING_TAG, Lhe
from hwwbell.samples.formats.opening import open_table
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.simulation.pythia_settings import parse
from hwwbell.samples.simulation.runs import EventRun, cut_into_runs

__all__ = ["collision_energy", "split_lhe"]

FOOTER = CLOSING_TAG + b"\n"
MERGING_SCHEMES = {1: "MLM", 2: "CKKW", 3: "FxFx", 4: "UNLOPS"}
"""The names of the merging schemes, by the value of `ickkw` in MadGraph's run card."""
MERGED_EVENT = re.compile(r"""npN?LO\s*=\s*['"]\s*\d|pt_clust_\d""")
"""What MadGraph writes into each event that is to be merged, should the header be missing."""
WEIGHTING = re.compile(r"(<init(?:\s[^>]*)?>\s*(?:\S+\s+){8})[-+]?(\d)")
"""The ninth number of the <init> block, which tells a shower what to do with the weights."""

START_AT_THE_EVENTS_SCALE = (
    "SpaceShower:pTmaxMatch = 1",
    "SpaceShower:pTmaxFudge = 1",
    "TimeShower:pTmaxMatch = 1",
    "TimeShower:pTmaxFudge = 1",
)
"""POWHEG has made the hardest emission already, so the shower must stay below it."""
MC_AT_NLO = (
    *START_AT_THE_EVENTS_SCALE,
    "SpaceShower:MEcorrections = off",
    "TimeShower:MEcorrections = off",
    "TimeShower:globalRecoil = on",
    "TimeShower:weightGluonToQuark = 1",
)
"""The shower that MC@NLO's subtraction terms assume (Pythia's manual, "aMC@NLO Matching")."""
FIRST_EMISSION_RECOILS_GLOBALLY = (
    "TimeShower:globalRecoilMode = 2",
    "TimeShower:nMaxGlobalRecoil = 1",
    "TimeShower:nMaxGlobalBranch = 1",
    "TimeShower:limitPTmaxGlobal = on",
)
"""One of the strategies that the manual leaves to the user, so a recipe may choose another."""


@contextmanager
def _opened(path: Path) -> Iterator[Lhe]:
    with naming(path), open_table(str(path), Reading()) as table:
        if not isinstance(table, Lhe):
            raise HwwbellError("is not a Les Houches file")
        yield table


@contextmanager
def _stream(path: Path) -> Iterator[BinaryIO]:
    with _opened(path) as table:
        yield table.stream


def _refuse_merging(card: dict[str, str], first_event: str) -> None:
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
    needed: tuple[str, ...] = ()
    suggested: tuple[str, ...] = ()
    if made_for := card.get("parton_shower"):
        if made_for != "pythia8":
            raise HwwbellError(
                f"holds MC@NLO events for the shower {made_for.upper()}, which are wrong with "
                "Pythia 8; shower it with that program, and give the result as 'hepmc'"
            )
        needed, suggested = MC_AT_NLO, FIRST_EMISSION_RECOILS_GLOBALLY
    elif re.search(r"POWHEG-BOX|powheg\.input", header):
        # How POWHEG's scale limits the shower is a choice, which users vary as an uncertainty.
        suggested = START_AT_THE_EVENTS_SCALE
    for name, value in parse(needed).items():
        if parse(chosen).get(name, value) != value:
            raise HwwbellError(f"holds MC@NLO events, which need '{name} = {value}' under 'shower'")
    return (*needed, *suggested, *chosen)


def _keeping_every_event(header: str) -> str:
    """Return the header with a weighting under which Pythia keeps every event, negative ones too.

    Under 1 and 2 it would discard events to make the weights equal. 4 passes the weights on, 3
    says that they are equal, and a minus sign allows negative ones.
    """
    return WEIGHTING.sub(lambda found: found[1] + ("-3" if found[2] == "3" else "-4"), header)


def split_lhe(path: Path, size: int, shower: Sequence[str] = ()) -> list[EventRun]:
    """Cut a Les Houches file into runs of `size`, to be showered with the settings `shower`."""
    with _opened(path) as table:
        runs = cut_into_runs((offset for offset, _ in table.scan()), size)
        header, card = table.preamble.decode("latin-1"), table.run_card()
        table.stream.seek(runs[0][0])
        first_event = table.stream.read(2**14).decode("latin-1").partition("</event>")[0]
        _refuse_merging(card, first_event)
        settings = _shower_settings(header, card, shower)
    new_header = _keeping_every_event(header).encode("latin-1")
    return [EventRun(*run, partial(_stream, path), new_header, FOOTER, settings) for run in runs]


def collision_energy(path: Path) -> float:
    """Return the collision energy of a Les Houches file, in GeV."""
    with _opened(path) as table:
        return table.collision_energy()
