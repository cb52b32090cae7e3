"""A first column map for a table of no known format, from the names of its columns."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hwwbell.samples.further_columns import is_truth

__all__ = ["guess_column_map", "guess_tagger", "left_out"]

ORDINAL = r"(sub_?)*lead(ing)?|trail(ing)?|first|second|third|fourth"
PARTS = r"pt|eta|phi|px|py|pz|charge|q|pdg_?id|pdg|flavou?r|type"
TAG = r"(is_?)?b?_?tag[a-z_]*?|deep(csv|jet|flav)[a-z]*|csv(v2)?|mv2c10|dl1[rd]?|gn2"
KEYS = {"q": "charge", "pdgid": "pdg", "pdg_id": "pdg", "flavor": "flavour", "type": "flavour"}
LEPTONS = {r"(e|el|ele|electron)s?": 11, r"(mu|muon)s?": 13, r"(l|lep|lepton)s?": None}
"""What leptons tend to be called, with their flavour if the name tells it."""
JETS, MET = r"(j|jet)s?", r"met|missing_?et|et_?miss"
SINGLE = {
    "weight": r"(event|evt|mc|gen)?_?weight|w",
    "event": r"(event|evt)_?(number|id)?",
    "run": r"run_?(number)?",
}
TELLING = r"(?=.*(jet|lep|mu|ele|met|(?<![a-z])[jle]_?\d)).*(p[tx](?!on)|met$).*|.*(weight|wgt).*"
"""Matches the columns that a map may well need: a momentum of some object, or a weight."""

Names = dict[str, str]
"""The columns of one object, by their keys in a column map."""


def _objects(names: Sequence[str], called: str) -> list[Names]:
    """Return the columns of each object that is so `called`.

    An object may be numbered as in `j1_pt`, `jet_pt_0`, `jet_pt[0]`, `pt_j1` or `leading_jet_pt`.
    """
    stem = rf"(?P<stem>(({ORDINAL})_?)?({called})[_.]?(\d*|{ORDINAL}))"
    part = rf"((?P<part>{PARTS})|{TAG})"
    forms = rf"{stem}[_.]?{part}(?P<end>[_\[]?\d*\]?|_({ORDINAL}))", rf"{part}_?{stem}(?P<end>)"
    objects: dict[str, Names] = defaultdict(dict)
    for name in names:
        for match in filter(None, (re.fullmatch(form, name.strip().lower()) for form in forms)):
            key = KEYS.get(match["part"], match["part"] or "btag")
            objects[match["stem"].strip("_.") + match["end"]].setdefault(key, name.strip())
    return list(objects.values())


def _momentum(columns: Names, parts: int = 3) -> Names:
    """Return the first form of a momentum that is whole. Missing momentum has two `parts`."""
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
    return next((name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)), None)


def guess_tagger(names: Sequence[str]) -> str | None:
    """Return the first column that is named like one of NanoAOD's b-tagging discriminants."""
    return _named(names, r"Jet_btag\w*(?<!v)B")


def guess_column_map(names: Sequence[str], threshold: object) -> dict[str, object]:
    """Return the keys of a `ColumnMap` but for its units; none without leptons or MET.

    `threshold` stands for that of each b-tag, which no name tells.
    """
    leptons = [_lepton(x, kind) for own, kind in LEPTONS.items() for x in _objects(names, own)]
    magnitude = {"pt": name} if (name := _named(names, rf"({MET})(_et)?")) else {}
    met = _momentum(magnitude | next(iter(_objects(names, MET)), {}), parts=2)
    jets = []
    for jet in filter(_momentum, _objects(names, JETS)):
        tag = {"btag": {"column": jet["btag"], "threshold": threshold}} if "btag" in jet else {}
        jets.append(_momentum(jet) | tag)
    single = {key: _named(names, pattern) for key, pattern in SINGLE.items()}
    single["run"] = single["event"] and single["run"]
    guess = {"leptons": list(filter(None, leptons)), "met": met, "jets": jets, **single}
    return {key: value for key, value in guess.items() if value} if any(leptons) and met else {}


def left_out(names: Sequence[str], *, needs_tags: bool) -> list[str]:
    """Return what the guessed map lacks: columns like a measured momentum or a weight, and tags."""
    guess = repr(guess_column_map(names, None))
    telling = (name.strip() for name in names if re.fullmatch(TELLING, name, re.IGNORECASE))
    needed = (name for name in telling if "weight" in name.lower() or not is_truth(name))
    lacking = [name for name in needed if repr(name) not in guess]
    untagged = any("btag" not in jet for jet in filter(_momentum, _objects(names, JETS)))
    return [*lacking, "the jets' b-tags"] if needs_tags and untagged else lacking
