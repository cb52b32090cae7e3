"""A cache for the few small files that a stage gives, such as the histograms."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from hwwbell.files import checksum, digest, write_bytes

__all__ = ["cached"]


def _packed(files: dict[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def _unpacked(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def cached(
    cache: Path, name: str, key: str, make: Callable[[], dict[str, bytes]]
) -> dict[str, bytes]:
    """The files that `make` gives, kept in `cache` for as long as `key` stays the same.

    They are kept in one archive, whose name ends in a hash of the key and of its own content. An
    archive that is out of date or damaged thus has the wrong name, and is made anew.
    """

    def path_of(content: bytes) -> Path:
        return cache / f"{name}-{digest(key, checksum(content))}.zip"

    any_hash = "[0-9a-f]" * len(digest())
    for path in cache.glob(f"{name}-{any_hash}.zip"):
        content = path.read_bytes()
        if path == path_of(content):
            return _unpacked(content)
        path.unlink()
    files = make()
    content = _packed(files)
    write_bytes(path_of(content), content)
    return files
