"""Files at a path, or at any URL that fsspec can write to."""

import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hwwbell.errors import HwwbellError

HALF_WRITTEN = re.compile(r"\.[0-9a-f]{32}\.part")
"""The name that a file has while `written` is at work, and keeps if the process is killed."""


def located(url: str | Path) -> tuple[Any, str]:
    """Return the fsspec file system that `url` is on, and the file's name there.

    Anything without '://' is a local path, even if it has a '::', which fsspec would take for a
    chain of URLs. Other machines write to the same places, so no listing is cached.
    """
    import fsspec  # a node that only runs a network need not have it

    if "://" not in str(url):
        return fsspec.filesystem("file"), str(Path(url).absolute())
    system, name = fsspec.url_to_fs(str(url))
    system.invalidate_cache()
    return system, name


def exists(url: str) -> bool:
    """Say whether there is such a file."""
    system, name = located(url)
    return system.exists(name)


def reading(url: str | Path) -> BinaryIO:
    """Open the file for reading."""
    system, name = located(url)
    return system.open(name)


def _make_folder(system: Any, name: str) -> None:
    try:
        system.makedirs(name, exist_ok=True)
    except Exception:  # not every file system expects another worker to be first
        system.invalidate_cache()
        if not system.isdir(name):
            raise


@contextmanager
def written(url: str | Path) -> Iterator[BinaryIO]:
    """Yield an open file, which appears at `url` only if the block finishes.

    This is how hwwbell writes a file whole or not at all. The folder is made if need be, and a
    failure to write is an `OSError` that names `url`.
    """
    system, name = located(url)
    folder = posixpath.dirname(name)
    scratch = f"{folder}/.{uuid.uuid4().hex}.part"
    try:
        _make_folder(system, folder)
        with system.open(scratch, "wb") as file:
            yield file
        system.mv(scratch, name)
    except BaseException as error:
        with suppress(Exception):
            system.rm_file(scratch)
        if isinstance(error, HwwbellError) or not isinstance(error, Exception):
            raise
        # Each remote file system has its own kinds of error.
        cause = getattr(error, "strerror", None) or str(error)
        raise OSError(getattr(error, "errno", None), cause, str(url)) from error


def listing(url: str) -> set[str]:
    """Return the names in a folder, which need not exist."""
    system, name = located(url)
    paths = system.ls(name, detail=False) if system.isdir(name) else ()
    return {posixpath.basename(path) for path in paths}


def remove(url: str) -> None:
    """Delete a file."""
    system, name = located(url)
    system.rm_file(name)
