"""A first column map for a table of no known format, from the names of its columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from hwwbell.analysis.commands.file_names import NAMES
from hwwbell.samples.further_columns import is_truth

USUAL = NAMES["columns"]
Names = dict[str, str]
"""The columns of one object, by their keys in a column map."""


def _objects(names: Sequence[str], called: str) -> list[Names]:
    """Return the columns of each object that is so `called`.

    An object may be numbered as in `j1_pt`, `jet_pt_0`, `jet_pt[0]`, `pt_j1` or `leading_jet_pt`.
    """
    rank, part = USUAL["ordinal"], f"((?P<part>{USUAL['parts']})|{USUAL['tag']})"
    stem = rf"(?P<stem>(({rank})_?)?({called})[_.]?(\d*|{rank}))"
    forms = rf"{stem}[_.]?{part}(?P<end>[_\[]?\d*\]?|_({rank}))", rf"{part}_?{stem}(?P<end>)"
    objects: dict[str, Names] = defaultdict(dict)
    for name in names:
        for match in filter(None, (re.fullmatch(form, name.strip().lower()) for form in forms)):
            key = USUAL["keys"].get(match["part"], match["part"] or "btag")
            objects[match["stem"].strip("_.") + match["end"]].setdefault(key, name.strip())
    return list(objects.values())


def _momentum(columns: Names, parts: int = 3) -> Names:
    """Return the columns of a momentum, in polar or else in Cartesian form, if all are there.

    The missing momentum has two `parts`, and any other momentum three.
    """
    forms = (("pt", "phi", "eta")[:parts], ("px", "py", "pz")[:parts])
    whole = (form for form in forms if columns.keys() >= set(form))
    return {part: columns[part] for part in next(whole, ())}


def _lepton(columns: Names, flavour: int | None) -> dict[str, object]:
    """Return one lepton's map. A charge comes before the sign of a PDG id, which may have none."""
    kind = columns.get("pdg") or columns.get("flavour") or flavour
    identity = {"charge": columns["charge"], "flavour": kind} if "charge" in columns else {}
    identity, momentum = identity or {"pdg": columns.get("pdg")}, _momentum(columns)
    return {**momentum, **identity} if momentum and all(identity.values()) else {}


def _named(names: Sequence[str], pattern: str) -> str | None:
    """Return the first column whose whole name matches a regular expression, in any case."""
    return next((name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)), None)


def guess_tagger(names: Sequence[str]) -> str | None:
    """Return the first column that is named like one of NanoAOD's b-tagging discriminants."""
    return _named(names, r"Jet_btag\w*(?<!v)B")


def guess_column_map(names: Sequence[str], threshold: object) -> dict[str, Any]:
    """Return the keys of a `ColumnMap` but for its units, or nothing if leptons or MET lack.

    Each b-tag gets the given `threshold`, because no column's name tells the working point.
    """
    usual = USUAL["leptons"].items()
    leptons = [
        _lepton(each, flavour) for called, flavour in usual for each in _objects(names, called)
    ]
    magnitude = {"pt": name} if (name := _named(names, f"({USUAL['met']})(_et)?")) else {}
    met = _momentum(magnitude | next(iter(_objects(names, USUAL["met"])), {}), parts=2)
    jets = []
    for jet in filter(_momentum, _objects(names, USUAL["jets"])):
        tag = {"btag": {"column": jet["btag"], "threshold": threshold}} if "btag" in jet else {}
        jets.append(_momentum(jet) | tag)
    single = {key: _named(names, pattern) for key, pattern in USUAL["single"].items()}
    single["run"] = single["event"] and single["run"]
    guess = {"leptons": list(filter(None, leptons)), "met": met, "jets": jets, **single}
    return {key: value for key, value in guess.items() if value} if any(leptons) and met else {}


def left_out(names: Sequence[str], *, needs_tags: bool) -> list[str]:
    """Return what the guessed map lacks: columns like a measured momentum or a weight, and tags."""
    guess = guess_column_map(names, None)
    telling = (name.strip() for name in names if re.fullmatch(USUAL["telling"], name.lower()))
    needed = (name for name in telling if "weight" in name.lower() or not is_truth(name))
    lacking = [name for name in needed if repr(name) not in repr(guess)]
    untagged = any("btag" not in jet for jet in guess.get("jets", ()))
    return [*lacking, "the jets' b-tags"] if needs_tags and untagged else lacking
