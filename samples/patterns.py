"""From the paths, globs, URLs and filesets that users write to the files that they mean."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import fsspec

from hwwbell.errors import HwwbellError, naming
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import Source, open_source
from hwwbell.settings import suggestion

__all__ = ["BUNDLED", "BUNDLE_FOLDER", "anchored", "list_files", "open_files"]

BUNDLED = "bundled:"
BUNDLE_FOLDER = Path(__file__).parent / "events"


def anchored(pattern: str, folder: Path) -> str:
    """`pattern` with a relative path taken from `folder`."""
    is_local = not pattern.startswith(BUNDLED) and "://" not in pattern
    return str(folder / Path(pattern).expanduser()) if is_local else pattern


def _fileset(path: Path, name: str) -> list[str]:
    """The files of one dataset in a Coffea fileset."""
    with naming(path):
        datasets = json.loads(path.read_bytes())
        if name not in datasets and (name or len(datasets) != 1):
            raise HwwbellError(
                f"name a dataset, as in {path.name}:NAME; {suggestion(name, datasets)}"
            )
        entry = datasets[name or next(iter(datasets))]
        return [
            anchored(x, path.parent) for x in (entry["files"] if isinstance(entry, dict) else entry)
        ]


def _expand(pattern: str) -> list[str]:
    if pattern.startswith(BUNDLED):
        name = pattern.removeprefix(BUNDLED)
        names = sorted(path.name for path in BUNDLE_FOLDER.iterdir() if path.is_dir())
        if name not in names:
            raise HwwbellError(f"{pattern}: no such bundled dataset; {suggestion(name, names)}")
        return _expand(str(BUNDLE_FOLDER / name / "*.parquet"))
    if "://" in pattern:
        with naming(pattern):
            system, name = fsspec.url_to_fs(pattern)
            return (
                sorted(map(system.unstrip_protocol, system.glob(name))) or [pattern]
                if "*" in name
                else [pattern]
            )
    fileset, found, dataset = f"{pattern}:".partition(".json:")
    if found:
        return [
            x
            for entry in _fileset(Path(f"{fileset}.json").absolute(), dataset[:-1])
            for x in _expand(entry)
        ]
    path = Path(pattern).expanduser().absolute()
    if path.is_dir():
        raise HwwbellError(f"{path}: is a folder; name its files, as in {path / '*.root'}")
    # Only the part that does not exist is a pattern: real folders may have brackets in their names.
    root = next(parent for parent in path.parents if parent.exists())
    matches = [path] if path.exists() else sorted(root.glob(str(path.relative_to(root))))
    return [str(match.resolve()) for match in matches or [path]]


def list_files(patterns: Sequence[str | Path]) -> list[str]:
    """The paths that `patterns` name. One named twice is an error."""
    paths = Counter(path for pattern in patterns for path in _expand(str(pattern)))
    for path, count in paths.items():
        if count > 1:
            raise HwwbellError(f"{path}: listed twice")
    return list(paths)


def open_files(
    patterns: Sequence[str | Path] | str | Path, reading: Reading | None = None
) -> tuple[Source, ...]:
    """Open the event files that paths, globs, URLs or `bundled:NAME` name."""
    named = [patterns] if isinstance(patterns, str | Path) else patterns
    return tuple(open_source(path, reading) for path in list_files(named))
