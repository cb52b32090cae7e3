"""What all stored files share: the format version, checksums, and writing JSON and CSV."""

import csv
import functools
import hashlib
import importlib
import io
import json
from pathlib import Path
from typing import Any

from hwwbell.errors import HwwbellError
from hwwbell.urls import written

FORMAT_VERSION = 3
"""The version of all formats that hwwbell stores: event tables, models, histograms and results."""


def check_format_version(version: int) -> None:
    """Refuse a file of a later format; all earlier ones open. Call it inside `errors.naming`."""
    if version > FORMAT_VERSION:
        raise HwwbellError("written by a newer hwwbell; upgrade to read it")


def checksum(content: bytes) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def digest(*parts: Any) -> str:
    """Return a short hash of anything that JSON can hold."""
    return checksum(json.dumps(parts, default=str).encode())[:16]


@functools.cache
def code_version() -> str:
    """Return a hash of hwwbell's source, so that nothing that other code computed is reused."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    for layer in ("physics", "samples", "models", "processors", "analysis"):
        (folder,) = importlib.import_module(f"hwwbell.{layer}").__path__
        paths = (x for x in Path(folder).rglob("*") if x.suffix in (".py", ".yaml", ".jinja"))
        sources += sorted(x for x in paths if x.parent.name != "configs" and x.stem != "recipes")
    return digest([checksum(path.read_bytes()) for path in sources])


def write_bytes(url: Path | str, content: bytes) -> None:
    """Write a file whole or not at all."""
    with written(url) as file:
        file.write(content)


def json_bytes(content: Any) -> bytes:
    """Encode `content` as strict JSON, in which a NaN or an infinity is an error."""
    return json.dumps(content, indent=1, allow_nan=False).encode()


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON."""
    write_bytes(path, json_bytes(content))


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write rows that share their keys."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else [])
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(path, text.getvalue().encode())
