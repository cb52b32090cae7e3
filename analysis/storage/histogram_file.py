"""`histograms.root`, in which each histogram is stored under 'channel/sample/label'."""

import io
import tempfile
from pathlib import Path
from typing import Any

import hist
import uproot

from hwwbell.errors import naming
from hwwbell.files import FORMAT_VERSION

__all__ = ["HISTOGRAMS", "as_file", "read_histograms"]

HISTOGRAMS = "histograms.root"


def as_file(histograms: dict[str, hist.Hist]) -> bytes:
    """The file's content."""
    with tempfile.TemporaryDirectory() as scratch:
        with uproot.recreate(Path(scratch, HISTOGRAMS)) as file:
            file["format_version"] = str(FORMAT_VERSION)
            file.update(dict(sorted(histograms.items())))
        return Path(scratch, HISTOGRAMS).read_bytes()


def read_histograms(path: Path | str | bytes, channels: Any = None) -> dict[str, hist.Hist]:
    """The histograms of `channels`, or all, under 'channel/sample/label'."""
    with naming(path):
        content = path if isinstance(path, bytes) else Path(path).read_bytes()
    with uproot.open(io.BytesIO(content), use_threads=False) as file:
        names = file.keys(cycle=False, filter_classname="TH3*")
        return {
            x: file[x].to_hist() for x in names if not channels or x.partition("/")[0] in channels
        }
