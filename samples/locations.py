"""Input files at a path or a URL: their bytes, and a version that changes when they do."""

import hashlib
import importlib.util
from typing import Any

import fsspec

from hwwbell.errors import HwwbellError
from hwwbell.urls import located

__all__ = ["file_system", "open_bytes", "version"]

XROOTD_PROTOCOLS = ("root://", "roots://", "xroot://")
XROOTD_MODULES = ("fsspec_xrootd", "XRootD")
HTTP_PROTOCOLS = ("http://", "https://")
COPYING_PROTOCOLS = ("simplecache", "filecache", "blockcache")
CONTENT_HEADERS = ("ETag", "Content-MD5", "Digest")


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

    A web server that gives no tag of the content costs a download. Its size and time will not do,
    as the time is in whole seconds.
    """
    origin = _origin(path)
    system, name = file_system(origin)
    if not origin.startswith(HTTP_PROTOCOLS):
        return system.ukey(name)
    facts = system.info(name)
    if any(header in facts for header in CONTENT_HEADERS):
        return str([facts.get(key) for key in ("size", "Last-Modified", *CONTENT_HEADERS)])
    with system.open(name, block_size=0) as download:
        return hashlib.file_digest(download, "sha256").hexdigest()


def open_bytes(path: str) -> Any:
    """Open a local or remote file for reading its bytes."""
    system, name = file_system(path)
    first_link = path.partition("::")[0]
    if first_link in COPYING_PROTOCOLS and "://" in path:
        # fsspec keeps one folder of copies for each set of options, so a new version gets its own.
        system, name = fsspec.url_to_fs(path, **{first_link: {"version": version(path)}})
    return system.open(name)
