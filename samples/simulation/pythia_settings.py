"""Refuse the Pythia settings of a recipe that would have no effect, or spoil the weights.

Pythia runs twice, once for the hard process and once for the shower, and each run silently
ignores what belongs to the other.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from hwwbell.yaml_files import read_yaml

PYTHIA = read_yaml(Path(__file__).with_name("pythia.yaml"))
"""The tables of `pythia.yaml`: the settings that are refused, and those that showers need."""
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


def check_settings(key: str, lines: Iterable[str], refused: Iterable[str], parent: int = 0) -> None:
    """Fail if the recipe's `key` has a Pythia setting of a `refused` kind, or of hwwbell's own.

    The kinds are listed in `pythia.yaml`. `parent` is the PDG id whose decays hwwbell chooses.
    """
    for kind in ("own", "matching", *refused):
        rule = PYTHIA["refused"][kind]
        for name, value in parse(lines).items():
            is_harmless = kind == "matching" and value in OFF
            if re.match(rule["names"].replace("PARENT", str(parent)), name) and not is_harmless:
                raise ValueError(f"'{name}' under '{key}' {rule['cause']}")


def check_decays(lines: Iterable[str], stated: str) -> None:
    """Check that Pythia's Higgs boson decays as the recipe's `decays` says."""
    settings = parse(lines)
    parities = [value for name, value in settings.items() if re.fullmatch(r"higgs..:parity", name)]
    is_bsm = settings.get("higgs:usebsm", "off") not in OFF
    made = DECAYS_BY_PARITY.get(parities[-1], "CP-odd or mixed") if is_bsm and parities else "sm"
    if made != stated:
        raise ValueError(f"'decays' is {stated}, but the settings under 'pythia' make them {made}")
