"""Files at a path, or at any URL that fsspec can write to."""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import fsspec

__all__ = ["listing", "remove", "written"]


@contextmanager
def written(url: str | Path) -> Iterator[BinaryIO]:
    """Yield an open file, which appears at `url` only if the block finishes."""
    system, name = fsspec.url_to_fs(str(url))
    scratch = f"{posixpath.dirname(name)}/.{uuid.uuid4().hex}.part"
    try:
        system.makedirs(posixpath.dirname(name), exist_ok=True)
        with system.open(scratch, "wb") as file:
            yield file
        system.mv(scratch, name)
    except BaseException as error:
        with suppress(OSError):
            system.rm_file(scratch)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror or str(error), str(url)) from error
        raise


def listing(url: str) -> set[str]:
    """The names in a folder, which need not exist."""
    system, name = fsspec.url_to_fs(url)
    system.invalidate_cache()
    return set(map(posixpath.basename, system.ls(name, False) if system.isdir(name) else ()))


def remove(url: str) -> None:
    """Delete a file."""
    system, name = fsspec.url_to_fs(url)
    system.rm_file(name)
