"""The cache of a run. Each entry is named by a hash of all that went into it, and has a checksum.

An entry that is there and whole is therefore up to date. Tables of events lie in the *work folder*,
which the driver and the workers share. Smaller results lie in the output's `cache/`.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from hwwbell import urls
from hwwbell.analysis.config import Config
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum, digest, write_bytes

__all__ = ["cached", "refuse_cached_inputs", "remove_unused", "shared_models", "work_folder"]

STAGES = ("select", "reconstruct")
TABLE = re.compile(r"(?:[0-9a-f]{16})+(?:-\d+)?\.(?:parquet|zip)")
"""hwwbell names a table by hashes of what went into it. Files of other names are not its own."""


def work_folder(config: Config, cache: Path) -> str:
    """Return the folder for event tables.

    It is the output's cache, or else a part of the configured folder that is this output's own.
    """
    if config.work_folder is None:
        return str(cache)
    return f"{config.work_folder.rstrip('/')}/hwwbell-{digest(cache)}"


def _has_copy(url: str, expected: str) -> bool:
    """Say whether `url` has the `expected` checksum. A damaged copy is removed."""
    if not urls.exists(url):
        return False
    with urls.reading(url) as file:
        is_whole = checksum(file.read()) == expected
    if not is_whole:
        urls.remove(url)
    return is_whole


def shared_models(config: Config, cache: Path, hashes: dict[str, str]) -> str:
    """Return the folder where workers find the models.

    With a configured work folder, they are copied there.
    """
    if config.work_folder is None:
        return str(config.models)
    folder = f"{work_folder(config, cache)}/models-{digest(hashes)}"
    for name, expected in hashes.items():
        if not _has_copy(f"{folder}/{name}", expected):
            write_bytes(f"{folder}/{name}", (config.models / name).read_bytes())
    return folder


def _table_folders(config: Config, cache: Path) -> list[str]:
    """Return the folders that may hold tables.

    The cache is among them also beside a work folder, because an earlier run may have used it.
    """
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


def cached(
    cache: Path, name: str, key: str, make: Callable[[], dict[str, bytes]]
) -> dict[str, bytes]:
    """Return the files that `make` gives, kept in `cache` for as long as `key` stays the same.

    They are kept in one archive, whose name ends in a hash of the key and of its own content. An
    archive that is out of date or damaged thus has the wrong name, and is made anew.
    """

    def path_of(content: bytes) -> Path:
        return cache / f"{name}-{digest(key, checksum(content))}.zip"

    any_hash = "[0-9a-f]" * len(digest())
    for path in cache.glob(f"{name}-{any_hash}.zip"):
        content = path.read_bytes()
        if path == path_of(content):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return {member: archive.read(member) for member in archive.namelist()}
        path.unlink()
    files, packed = make(), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for member, content in files.items():
            archive.writestr(member, content)
    write_bytes(path_of(packed.getvalue()), packed.getvalue())
    return files
