"""From the paths, globs, URLs, lists and filesets that users write to the files that they mean."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.locations import file_system, retried
from hwwbell.samples.sources import Source, open_source, require_certified
from hwwbell.settings import suggestion

BUNDLED = "bundled:"
BUNDLE_FOLDER = Path(__file__).parent / "events"
FILESET = re.compile(r"(?P<file>.+?\.json)(:(?P<dataset>.*))?")
LIST_ENDINGS = (".txt", ".list")
FILE_NAME = re.compile(r"\S+://\S+|.+\.(root|parquet|csv|lhe|gz)")
"""Matches the first line of a list of files, and no header of a table."""


def anchored(pattern: str, folder: Path) -> str:
    """Return `pattern` with a relative path taken from `folder`."""
    is_local = not pattern.startswith(BUNDLED) and "://" not in pattern
    return str(folder / Path(pattern).expanduser()) if is_local else pattern


def _fileset(path: Path, name: str) -> list[str]:
    """Return the files of one dataset in a Coffea fileset."""
    with naming(path):
        datasets = json.loads(path.read_bytes())
        if name not in datasets and (name or len(datasets) != 1):
            raise HwwbellError(
                f"name a dataset, as in {path.name}:NAME; {suggestion(name, datasets)}"
            )
        entry = datasets[name or next(iter(datasets))]
        files = entry["files"] if isinstance(entry, dict) else entry
        return [anchored(file, path.parent) for file in files]


def _bundled(name: str) -> list[str]:
    """Return the files of a dataset that comes with hwwbell."""
    names = sorted(path.name for path in BUNDLE_FOLDER.iterdir() if path.is_dir())
    if name not in names:
        raise HwwbellError(f"{BUNDLED}{name}: no such bundled dataset; {suggestion(name, names)}")
    return _local(BUNDLE_FOLDER / name / "*.parquet")


def _remote(url: str) -> list[str]:
    """Return the URLs that a remote glob matches, or else the URL itself."""
    with naming(url):
        system, name = file_system(url)
        matches = retried(system.glob, name) if "*" in name else []
        return sorted(map(system.unstrip_protocol, matches)) or [url]


def _local(path: Path) -> list[str]:
    """Return the files that a path or a glob matches, or else the path, which will not open."""
    if path.is_dir():
        raise HwwbellError(f"{path}: is a folder; name its files, as in {path / '*.root'}")
    # Only the part that does not exist is a pattern: real folders may have brackets in their names.
    root = next(parent for parent in path.parents if parent.exists())
    matches = [path] if path.exists() else sorted(root.glob(str(path.relative_to(root))))
    return [str(match.resolve()) for match in matches or [path]]


def _listed(path: str) -> list[str]:
    """Return the files that a text file lists, one on a line. Any other file stands for itself."""
    if not (path.endswith(LIST_ENDINGS) and Path(path).is_file()):
        return [path]
    with naming(path), Path(path).open(encoding="utf-8-sig", errors="replace") as text:
        lines = (line for line in map(str.strip, text) if line and not line.startswith("#"))
        if not FILE_NAME.fullmatch(first := next(lines, "")):
            return [path]
        entries = [anchored(line, Path(path).parent) for line in (first, *lines)]
    return [file for x in entries for file in (_remote(x) if "://" in x else _local(Path(x)))]


def _expand(pattern: str) -> list[str]:
    """Return the files that one pattern of any kind names."""
    if pattern.startswith(BUNDLED):
        return _bundled(pattern.removeprefix(BUNDLED))
    if "://" in pattern:
        return _remote(pattern)
    path, fileset = Path(pattern).expanduser().absolute(), FILESET.fullmatch(pattern)
    if fileset and (index := Path(fileset["file"]).expanduser().absolute()).is_file():
        entries = _fileset(index, fileset["dataset"] or "")
        return [file for entry in entries for file in _expand(entry)]
    return [file for match in _local(path) for file in _listed(match)]


def list_files(patterns: Sequence[str | Path]) -> list[str]:
    """Return the paths and URLs that `patterns` name. A file that is named twice is an error."""
    paths = Counter(path for pattern in patterns for path in _expand(str(pattern)))
    for path, count in paths.items():
        if count > 1:
            raise HwwbellError(f"{path}: listed twice")
    return list(paths)


def open_files(
    patterns: Sequence[str | Path] | str | Path, reading: Reading | None = None
) -> tuple[Source, ...]:
    """Open event files of any supported format.

    Args:
        patterns: One or several paths, globs, URLs, text files that list these,
            `fileset.json:DATASET` or `bundled:NAME`.
        reading: What to take from the files. Each of its keys must apply to every file.

    Returns:
        One object for each file, with the file's `path` and its number of `events`. Its method
        `read(start, stop)` gives the event record of those entries as an awkward array, in GeV.

    Examples:
        >>> first = hwwbell.open_files("bundled:hww_sm")[0]
        >>> events = first.read(0, 100)
        >>> len(events), events.lepton_pt.ndim, first.has_truth
        (100, 2, True)
    """
    named = [patterns] if isinstance(patterns, str | Path) else patterns
    sources = tuple(open_source(path, reading) for path in list_files(named))
    require_certified(sources)
    return sources
