"""Files at a path, or at any URL that fsspec can write to."""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

__all__ = ["exists", "listing", "reading", "remove", "written"]


def _located(url: str | Path) -> tuple[Any, str]:
    """The file system and the name in it. Other machines write there too, so nothing is cached."""
    system, name = fsspec.url_to_fs(str(url))
    system.invalidate_cache()
    return system, name


def exists(url: str) -> bool:
    """Whether there is such a file."""
    system, name = _located(url)
    return system.exists(name)


def reading(url: str | Path) -> BinaryIO:
    """The file, open for reading."""
    system, name = _located(url)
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
    """Yield an open file, which appears at `url` only if the block finishes."""
    system, name = _located(url)
    scratch = f"{posixpath.dirname(name)}/.{uuid.uuid4().hex}.part"
    try:
        _make_folder(system, posixpath.dirname(name))
        with system.open(scratch, "wb") as file:
            yield file
        system.mv(scratch, name)
    except BaseException as error:
        with suppress(Exception):
            system.rm_file(scratch)
        if not isinstance(error, Exception):
            raise
        # Each remote file system has its own kinds of error.
        cause = getattr(error, "strerror", None) or str(error)
        raise OSError(getattr(error, "errno", None), cause, str(url)) from error


def listing(url: str) -> set[str]:
    """The names in a folder, which need not exist."""
    system, name = _located(url)
    return set(map(posixpath.basename, system.ls(name, detail=False) if system.isdir(name) else ()))


def remove(url: str) -> None:
    """Delete a file."""
    system, name = _located(url)
    system.rm_file(name)
