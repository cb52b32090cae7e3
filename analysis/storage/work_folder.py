"""The work folder, which holds all that the driver and the workers share."""

import re
from collections.abc import Iterable
from pathlib import Path

from hwwbell import urls
from hwwbell.analysis.config import Config
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum, digest, write_bytes

__all__ = ["refuse_cached_inputs", "remove_unused", "shared_models", "work_folder"]

STAGES = ("select", "reconstruct")
TABLE = re.compile(r"(?:[0-9a-f]{16})+(?:-\d+)?\.(?:parquet|zip)")
"""hwwbell names a table by hashes of what went into it. Files of other names are not its own."""


def work_folder(config: Config, cache: Path) -> str:
    """The output's cache, or else a part of the configured folder that is this output's own."""
    if config.work_folder is None:
        return str(cache)
    return f"{config.work_folder.rstrip('/')}/hwwbell-{digest(cache)}"


def _has_copy(url: str, expected: str) -> bool:
    """Whether `url` has the `expected` checksum. A damaged copy is removed."""
    if not urls.exists(url):
        return False
    with urls.reading(url) as file:
        is_whole = checksum(file.read()) == expected
    if not is_whole:
        urls.remove(url)
    return is_whole


def shared_models(config: Config, cache: Path, hashes: dict[str, str]) -> str:
    """Where workers find the models. With a configured work folder, they are copied there."""
    if config.work_folder is None:
        return str(config.models)
    folder = f"{work_folder(config, cache)}/models-{digest(hashes)}"
    for name, expected in hashes.items():
        if not _has_copy(f"{folder}/{name}", expected):
            write_bytes(f"{folder}/{name}", (config.models / name).read_bytes())
    return folder


def _table_folders(config: Config, cache: Path) -> list[str]:
    """The cache is among them also beside a work folder: an earlier run may have used it."""
    places = {str(cache), work_folder(config, cache)}
    return [f"{place}/{stage}" for place in sorted(places) for stage in STAGES]


def refuse_cached_inputs(config: Config, cache: Path, inputs: Iterable[str]) -> None:
    """Fail if an input has the place and the name of a table that `remove_unused` deletes."""

    def canonical(url: str) -> str:
        return url if "://" in url else str(Path(url).resolve())

    folders = {canonical(folder) for folder in _table_folders(config, cache)}
    for url in inputs:
        folder, _, name = url.rpartition("/")
        if TABLE.fullmatch(name) and canonical(folder) in folders:
            raise HwwbellError(
                f"{url}: is an input, and would be deleted as an old table of this run's cache; "
                "copy it elsewhere"
            )


def remove_unused(config: Config, cache: Path, used: Iterable[str]) -> None:
    """Delete the tables that no longer belong to any input, and those left half written."""
    kept = set(used)
    for folder in _table_folders(config, cache):
        for name in urls.listing(folder):
            is_ours = TABLE.fullmatch(name) or urls.HALF_WRITTEN.fullmatch(name)
            if is_ours and f"{folder}/{name}" not in kept:
                urls.remove(f"{folder}/{name}")
