"""Refuse the Pythia settings of a recipe that would have no effect, or spoil the weights.

Pythia runs twice, once for the hard process and once for the shower, and each run silently
ignores what belongs to the other.
"""

import re
from collections.abc import Iterable

__all__ = ["check_decays", "check_hard", "check_shower", "parse"]

# The beginnings of names, in lower case.
OWN = r"random:|main:|beams:lhef"
SHOWER = (
    r"partonlevel:|hadronlevel:|partonshowers:|spaceshower:|timeshower:|vincia|dire"
    r"|multipartoninteractions:|beamremnants:|colourreconnection:|string"
)
HARD_PROCESS = (
    r"beams:(e|id|p[xyz]|frametype)|phasespace:|sigmaprocess:|processlevel:all|hardqcd:|softqcd:"
    r"|promptphoton:|weak\w*boson|top:|higgssm:(?!nlowidths)|higgsbsm:"
)
RESONANCE_DECAYS = r"(6|23|24|25):|higgs"
MATCHING = r"jetmatching:(merge|doveto)|merging:do|powheg:veto"
SYNONYMS = {"true": "on", "yes": "on", "false": "off", "no": "off"}
OFF = ("off", "0")
DECAYS_BY_PARITY = {"0": "isotropic", "1": "sm"}


def parse(settings: Iterable[str]) -> dict[str, str]:
    """Return each setting's value by its name, with all spellings that Pythia takes made alike."""
    lines = (line.lower().replace("::", ":") for text in settings for line in text.splitlines())
    values = {}
    for name, value, *_ in ([*line.replace("=", " ").split(), "", ""] for line in lines):
        values[name] = SYNONYMS.get(value, re.sub(r"\.0*$", "", value))
    return values


def _refuse(key: str, names: Iterable[str], pattern: str, cause: str) -> None:
    for name in names:
        if re.match(pattern, name):
            raise ValueError(f"'{name}' under '{key}' {cause}")


def _check_either(key: str, settings: dict[str, str]) -> None:
    _refuse(key, settings, OWN, "is set by hwwbell, from 'seed', 'shard_size' and 'lhe'")
    switched_on = [name for name, value in settings.items() if value not in OFF]
    cause = "vetoes events, which hwwbell cannot count; shower them yourself, and give 'hepmc'"
    _refuse(key, switched_on, MATCHING, cause)


def check_hard(lines: Iterable[str], forced_parent: int | None) -> None:
    """Check a recipe's `pythia`. `forced_parent` is the PDG id whose decays hwwbell chooses."""
    settings = parse(lines)
    _check_either("pythia", settings)
    _refuse("pythia", settings, SHOWER, "would have no effect; move it to 'shower'")
    if forced_parent:
        cause = "would be replaced by the decays to e and mu; set 'final_state: free' to keep it"
        _refuse("pythia", settings, rf"{forced_parent}:(\d+:)?(on(?!echannel)|off)", cause)


def check_shower(lines: Iterable[str], *, already_decayed: bool) -> None:
    """Check a recipe's `shower`, which may get events with their resonances `already_decayed`."""
    settings = parse(lines)
    _check_either("shower", settings)
    cause = "belongs to the hard process, which is made before the shower"
    _refuse("shower", settings, HARD_PROCESS, cause)
    if already_decayed:
        _refuse("shower", settings, RESONANCE_DECAYS, cause)


def check_decays(lines: Iterable[str], stated: str) -> None:
    """Check that Pythia's Higgs boson decays as the recipe's `decays` says."""
    settings = parse(lines)
    parities = [value for name, value in settings.items() if re.fullmatch(r"higgs..:parity", name)]
    is_bsm = settings.get("higgs:usebsm", "off") not in OFF
    made = DECAYS_BY_PARITY.get(parities[-1], "CP-odd or mixed") if is_bsm and parities else "sm"
    if made != stated:
        raise ValueError(f"'decays' is {stated}, but the settings under 'pythia' make them {made}")
