"""Input files at a path or a URL: their bytes, and a version that changes when they do.

A remote file is read in ranges of bytes, so only the columns that are used cross the network. A
request that fails is repeated after each of the `WAITS`.
"""

import hashlib
import importlib.util
import io
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import fsspec
from fsspec.spec import AbstractBufferedFile
from uproot.source.fsspec import FSSpecSource

from hwwbell.errors import HwwbellError
from hwwbell.urls import located

XROOTD_PROTOCOLS = ("root://", "roots://", "xroot://")
XROOTD_MODULES = ("fsspec_xrootd", "XRootD")
HTTP_PROTOCOLS = ("http://", "https://")
COPYING_PROTOCOLS = ("simplecache", "filecache", "blockcache")
CONTENT_HEADERS = ("ETag", "Content-MD5", "Digest")
INDEXED_STARTS = (b"root", b"PAR1")
"""The first bytes of a ROOT and of a Parquet file. Both describe their content at their ends."""
BLOCK = 2**16
"""The bytes that are fetched ahead of a read."""
WAITS = (0.1, 1, 2, 4, 8)
"""The seconds between the attempts at a request."""
BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
AT_ONCE = 16


def side_by_side(request: Callable[[Any], Any], files: Iterable[Any]) -> list[Any]:
    """Make a `request` for each of some `files`, `AT_ONCE` at a time, since most of it is waiting.

    The first failure is raised, and the requests that have not begun are dropped.
    """
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(request, files))


def retried(request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Return the answer to a `request`, which is repeated unless the server has refused it."""
    waits = list(WAITS)
    while True:
        try:
            return request(*arguments, **options)
        except Exception as error:  # each remote file system has its own kinds of error
            cause = error.__cause__ or error  # fsspec reports any failed HEAD as a missing file
            status = getattr(cause, "status", None) or HTTPStatus.SERVICE_UNAVAILABLE
            is_missing = isinstance(cause, FileNotFoundError) or status == HTTPStatus.NOT_FOUND
            if is_missing or isinstance(cause, PermissionError):
                raise
            if not waits or (status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in BUSY):
                raise HwwbellError(f"cannot be fetched ({str(cause) or repr(cause)})") from error
            time.sleep(waits.pop(0))


@dataclass(frozen=True)
class Retrying:
    """The reading methods of a remote fsspec file system, with each request `retried`."""

    system: Any

    def size(self, name: str) -> int | None:
        """Return a file's length in bytes, or None if the server does not tell it."""
        return retried(self.system.size, name)

    def cat_file(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        """Return a file's bytes from `start` up to `end`."""
        return retried(self.system.cat_file, name, start=start, end=end)

    def cat_ranges(self, paths: list[str], starts: Sequence[int], ends: Sequence[int]) -> list[Any]:
        """Fetch several ranges of bytes at once, and then those that failed one by one."""
        answers = retried(self.system.cat_ranges, paths, starts, ends)
        return [
            self.cat_file(path, start, end) if isinstance(answer, Exception) else answer
            for answer, path, start, end in zip(answers, paths, starts, ends, strict=True)
        ]


class RetriedSource(FSSpecSource):
    """uproot's reader of a remote ROOT file, with each request `retried`."""

    def _open(self) -> None:
        super()._open()
        self._fs: Any = Retrying(self._fs)
        self._async_impl = False


def _origin(path: str) -> str:
    """Return the last link of a chain of URLs, such as simplecache::https://host/file."""
    return path.rpartition("::")[2] if "://" in path.rpartition("::")[2] else path


def file_system(path: str) -> tuple[Any, str]:
    """Return the fsspec file system of a path or a URL, and the file's name there."""
    needs_xrootd = _origin(path).startswith(XROOTD_PROTOCOLS)
    if needs_xrootd and not all(map(importlib.util.find_spec, XROOTD_MODULES)):
        raise HwwbellError("needs fsspec-xrootd and xrootd: pip install 'hwwbell[xrootd]'")
    try:
        return located(path)
    except (ImportError, ValueError) as error:  # an unknown protocol, or its package is missing
        raise HwwbellError(str(error)) from error


def version(path: str) -> str:
    """Return a text that changes whenever the file does.

    A web server may give no tag of the content, and the time that it gives is in whole seconds.
    The text then includes a hash: of both ends of a ROOT or Parquet file, and of all of any other.
    """
    origin = _origin(path)
    system, name = file_system(origin)
    if not origin.startswith(HTTP_PROTOCOLS):
        return retried(system.ukey, name) if "://" in origin else system.ukey(name)
    facts = retried(system.info, name)
    stated = str([facts.get(key) for key in ("size", "Last-Modified", *CONTENT_HEADERS)])
    if any(header in facts for header in CONTENT_HEADERS):
        return stated
    with _open_remote(Retrying(system), name, facts["size"]) as stream:
        content = hashlib.sha256(start := stream.read(BLOCK))
        if start.startswith(INDEXED_STARTS):
            stream.seek(max(stream.seek(0, io.SEEK_END) - BLOCK, 0))
        while block := stream.read(100 * BLOCK):
            content.update(block)
    return stated + content.hexdigest()


def _open_remote(system: Retrying, name: str, size: int | None) -> Any:
    """Open a remote file. A small file, or one whose server sends no ranges, is held in memory."""
    content = system.cat_file(name, 0, 1) if size and size > BLOCK else system.cat_file(name)
    if size and len(content) < size:
        return AbstractBufferedFile(system, name, block_size=BLOCK, size=size)
    return io.BytesIO(content)


def open_bytes(path: str) -> Any:
    """Open a local or remote file for reading its bytes."""
    system, name = file_system(path)
    if "://" not in path or path.startswith("file://"):
        return system.open(name)
    first_link, is_chain, _ = path.partition("::")
    if first_link in COPYING_PROTOCOLS:
        # fsspec keeps one folder of copies for each set of options, so a new version gets its own.
        system, name = fsspec.url_to_fs(path, **{first_link: {"version": version(path)}})
    remote = Retrying(system)
    return retried(system.open, name) if is_chain else _open_remote(remote, name, remote.size(name))
