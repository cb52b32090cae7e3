"""Writing files whole or not at all, and naming things by their content."""

import csv
import functools
import hashlib
import importlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

__all__ = ["FORMAT_VERSION", "atomic", "code_version", "digest", "write_csv", "write_json"]

FORMAT_VERSION = 1
"""Of everything that hwwbell stores: event tables, models, histograms and results."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: a NaN or an infinity is an error."""
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")


def digest(*parts: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


@functools.cache
def code_version() -> str:
    """A hash of hwwbell's source, so that nothing that other code computed is reused."""
    layers = ("physics", "samples", "models", "processors", "analysis")
    folders = [Path(*importlib.import_module(f"hwwbell.{name}").__path__) for name in layers]
    return digest([path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))])


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write rows that share their keys."""
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else [])
        writer.writeheader()
        writer.writerows(rows)
