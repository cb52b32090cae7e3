"""What the names of a user's files say: which process each dataset is of, and which era."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from hwwbell.samples.patterns import BUNDLED
from hwwbell.yaml_files import read_yaml

DATA, SIGNAL = "data", "hww"
NAMES = read_yaml(Path(__file__).with_name("usual_names.yaml"))
ENDING = re.compile(r"\.(root|parquet|csv|tsv|txt|json)(\.gz)?$")


def _words(path: str) -> list[str]:
    """Return a path's parts in lower case, without endings, and with "_" for any other signs."""
    parts = (ENDING.sub("", part) for part in re.split(r"[/:]", path.lower()))
    return [re.sub(r"[\W_]+", "_", part).strip("_") for part in parts]


def own_parts(path: str, firsts: Sequence[str]) -> list[str]:
    """Return a path's parts as plain words, the last first, without the folders that all share.

    A shared folder says nothing of one dataset, though it may well be called `hww` or `data`.
    `firsts` has one path of each dataset. A dataset that is alone keeps the folder that it is in.
    """
    folders = [_words(first)[:-1] for first in firsts if not first.startswith(BUNDLED)]
    levels = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    shared = len(list(levels)) - (len(folders) == 1)
    return _words(path)[-1 if path.startswith(BUNDLED) else shared :][::-1]


def process_of(parts: list[str]) -> str | None:
    """Return the process that a file's `own_parts` name, such as `ttbar`. The innermost counts."""
    usual = {name: each.format(boson=NAMES["boson"]) for name, each in NAMES["processes"].items()}
    return next((name for part in parts for name in usual if re.search(usual[name], part)), None)


def own_name(pattern: str) -> str:
    """Return a name for the sample of some files: their pattern's last part, without its era."""
    for part in _words(pattern)[::-1]:
        name = "_".join(x for x in part.split("_") if not re.fullmatch(NAMES["era_word"], x))
        if re.search(r"[a-z]{2}", name):
            return f"simulated_{name}" if name in (DATA, SIGNAL) else name[:30]
    return "sample"


def era_of(parts: list[str]) -> str | None:
    """Return the period of data taking that a file's `own_parts` name, if they name just one."""
    path = "/".join(parts[::-1])
    for era, usual in NAMES["eras"].items():
        if re.search(usual, path):
            return era or None
    years = next(filter(None, (set(re.findall(year, path)) for year in NAMES["years"])), set())
    return f"20{years.pop()}" if len(years) == 1 else None


def period_of(era: str | None, periods: set[str]) -> str | None:
    """Return the one of `periods` that is an `era` or contains it, or else the era itself."""
    containing = (each for each in periods if era and era[:4] in each.split("_"))
    return era if era in periods else next(containing, era)
