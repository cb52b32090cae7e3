"""From the paths, globs, URLs and filesets that users write to the files that they mean."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.locations import file_system
from hwwbell.samples.sources import Source, open_source, require_certified
from hwwbell.settings import suggestion

__all__ = ["BUNDLED", "BUNDLE_FOLDER", "anchored", "list_files", "open_files"]

BUNDLED = "bundled:"
BUNDLE_FOLDER = Path(__file__).parent / "events"
FILESET = re.compile(r"(?P<file>.+?\.json)(:(?P<dataset>.*))?")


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
    names = sorted(path.name for path in BUNDLE_FOLDER.iterdir() if path.is_dir())
    if name not in names:
        raise HwwbellError(f"{BUNDLED}{name}: no such bundled dataset; {suggestion(name, names)}")
    return _local(BUNDLE_FOLDER / name / "*.parquet")


def _remote(url: str) -> list[str]:
    with naming(url):
        system, name = file_system(url)
        matches = system.glob(name) if "*" in name else []
        return sorted(map(system.unstrip_protocol, matches)) or [url]


def _local(path: Path) -> list[str]:
    """Return the files that a path or a glob matches, or else the path, which will not open."""
    if path.is_dir():
        raise HwwbellError(f"{path}: is a folder; name its files, as in {path / '*.root'}")
    # Only the part that does not exist is a pattern: real folders may have brackets in their names.
    root = next(parent for parent in path.parents if parent.exists())
    matches = [path] if path.exists() else sorted(root.glob(str(path.relative_to(root))))
    return [str(match.resolve()) for match in matches or [path]]


def _expand(pattern: str) -> list[str]:
    if pattern.startswith(BUNDLED):
        return _bundled(pattern.removeprefix(BUNDLED))
    if "://" in pattern:
        return _remote(pattern)
    path, fileset = Path(pattern).expanduser().absolute(), FILESET.fullmatch(pattern)
    if fileset and (index := Path(fileset["file"]).expanduser().absolute()).is_file():
        entries = _fileset(index, fileset["dataset"] or "")
        return [file for entry in entries for file in _expand(entry)]
    return _local(path)


def list_files(patterns: Sequence[str | Path]) -> list[str]:
    """Return the paths that `patterns` name. One named twice is an error."""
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
        patterns: One or several paths, globs, URLs, `fileset.json:DATASET` or `bundled:NAME`.
        reading: What to take from the files. Each of its keys must apply to every file.

    Returns:
        The files. Each has its `path` and its number of `events`, and `read(start, stop)` gives
        the event record of those entries as an awkward array, in GeV.

    >>> first = hwwbell.open_files("bundled:hww_sm")[0]
    >>> events = first.read(0, 100)
    >>> len(events), events.lepton_pt.ndim, first.has_truth
    (100, 2, True)
    """
    named = [patterns] if isinstance(patterns, str | Path) else patterns
    sources = tuple(open_source(path, reading) for path in list_files(named))
    require_certified(sources)
    return sources
