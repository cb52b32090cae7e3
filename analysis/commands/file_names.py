"""What the names of a user's files say: which process each dataset is of, and which era."""

import itertools
import re
from collections.abc import Sequence

from hwwbell.samples.patterns import BUNDLED

__all__ = [
    "DATA",
    "HIGGS",
    "SIGNAL",
    "USUAL_NAMES",
    "era_of",
    "own_name",
    "own_parts",
    "period_of",
    "process_of",
]

DATA, SIGNAL, HIGGS = "data", "hww", "higgs"
BOSON = r"(higgs|(?<![a-z0-9])(gg|gg_?f|vbf|glu_?glu|qq|w|wplus|wminus|z|ggz|v|tt|bb)?_?h)(125)?_?"
OTHER_DECAY = r"tau|zz|2z|zg|4l|(bb|2b|cc|2c|gg|2g|yy)(?![a-z])|mumu|2mu|gam|inv|nonbb"
USUAL_NAMES = {
    "ttbar": r"ttbar|(?<![a-z])(ttto|ttjets|(tt|(?<!single_)(?<!tw_)(?<!channel_)top)(?![a-z]))",
    "ztautau": r"tautau|(?<![a-z])dy",
    "ww": r"(?<![a-z])(qq|gg|glugluto)?ww(?!\w?z|w)",
}
"""What the files of the default analysis's backgrounds tend to be called."""
PROCESSES = {
    "other_higgs": rf"{BOSON}(to)?_?(2?({OTHER_DECAY})|(ww|2w)\w*?(tau(?!ola)|l(nu|v)(qq|2q)))",
    SIGNAL: rf"(?<!h)(hww|h_?to_?(ww|2w))|{BOSON}ww|signal(?!_?region)",
    HIGGS: rf"higgs|{BOSON}(to|(?![a-z0-9]))|(?<![a-z])(ggf|vbf)",
    **USUAL_NAMES,
    DATA: r"(?<![a-z])data(?![a-z]|_driven)|run20\d\d[a-i]",
}
"""The first pattern that a name matches tells its process. `HIGGS` leaves the decay open."""

ERAS = {
    "2015_2016": r"mc(16|20)a|data1[56]",
    "2016APV": r"run2016([b-e]|f.*hipm)|(ul|20)16.*(apv|pre_?vfp)",
    "": r"run2016f(?!.*ul2016)",  # both halves of 2016 have a part of this run
    "2022EE": r"run2022[e-g]|(summer|20)22_?(post_?)?ee",
    "2023BPix": r"run2023d|(summer|20)23_?(post_?)?bpix",
    "2017": r"mc(16|20)[cd]",
    "2018": r"mc(16|20)e",
    "2022": r"mc2[13]a",
    "2023": r"mc23[cd]",
    "2024": r"mc23e",
}
"""The periods that the names of CMS's and ATLAS's campaigns stand for. The first match holds."""
YEARS = [
    rf"(?:{start})(1[5-8]|2[2-6])(?![0-9])"
    for start in ("run20|ul|data|summer|autumn|fall|winter", "(?<![0-9a-f])20")
]
"""A campaign's year comes before a bare one, which may be the date on which a file was made."""
CAMPAIGN = r"(run(ii|3))?(ul|summer|autumn|fall|winter|mc)\d\d.*"
ERA_WORD = rf"{CAMPAIGN}|(run)?20[12]\d.*|(pre|post)(vfp|ee|bpix)|apv|bpix"
ENDING = re.compile(r"\.(root|parquet|csv|tsv|txt|json)(\.gz)?$")


def _words(path: str) -> list[str]:
    parts = (ENDING.sub("", part) for part in re.split(r"[/:]", path.lower()))
    return [re.sub(r"[\W_]+", "_", part).strip("_") for part in parts]


def own_parts(path: str, firsts: Sequence[str]) -> list[str]:
    """Return a path's parts as plain words, the last first, without the folders that all share.

    Such a folder may well be called `hww` or `data`. `firsts` has one path of each dataset, and a
    dataset that is alone keeps the folder that it is in.
    """
    folders = [_words(first)[:-1] for first in firsts if not first.startswith(BUNDLED)]
    levels = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    shared = len(list(levels)) - (len(folders) == 1)
    return _words(path)[-1 if path.startswith(BUNDLED) else shared :][::-1]


def process_of(parts: list[str]) -> str | None:
    """Return the key of `PROCESSES` for the innermost of a file's `own_parts` that has one."""
    matches = (name for part in parts for name in PROCESSES if re.search(PROCESSES[name], part))
    return next(matches, None)


def own_name(pattern: str) -> str:
    """Return a name for the sample of some files: their pattern's last part, without its era."""
    for part in _words(pattern)[::-1]:
        name = "_".join(word for word in part.split("_") if not re.fullmatch(ERA_WORD, word))
        if re.search(r"[a-z]{2}", name):
            return f"simulated_{name}" if name in (DATA, SIGNAL) else name[:30]
    return "sample"


def era_of(parts: list[str]) -> str | None:
    """Return the period of data taking that a file's `own_parts` name, if they name just one."""
    path = "/".join(parts[::-1])
    if (era := next((x for x in ERAS if re.search(ERAS[x], path)), None)) is not None:
        return era or None
    years = next(filter(None, (set(re.findall(year, path)) for year in YEARS)), set())
    return f"20{years.pop()}" if len(years) == 1 else None


def period_of(era: str | None, periods: set[str]) -> str | None:
    """Return the one of `periods` that is an `era` or contains it, or else the era itself."""
    containing = (each for each in periods if era and era[:4] in each.split("_"))
    return era if era in periods else next(containing, era)
