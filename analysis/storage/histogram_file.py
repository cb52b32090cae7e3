"""`histograms.root`, in which each histogram is stored under 'channel/sample/label'."""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import hist
import uproot

from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION, check_format_version

HISTOGRAMS = "histograms.root"


def root_file(objects: Mapping[str, object]) -> bytes:
    """Return the content of a ROOT file that holds these objects under their names."""
    content = io.BytesIO()
    with uproot.recreate(content) as file:
        file.update(objects)
        return content.getvalue()


def as_file(histograms: dict[str, hist.Hist]) -> bytes:
    """Return the content of a `histograms.root` with these histograms and the format's version."""
    return root_file({"format_version": str(FORMAT_VERSION), **dict(sorted(histograms.items()))})


def _with_axis_names(stored: Any) -> hist.Hist:
    """Return a TH3 as it was filled. ROOT keeps its axes' labels, but calls them x, y and z."""
    plain = stored.to_hist()
    templates, variations, observable = plain.axes
    named = hist.Hist(
        hist.axis.StrCategory(templates, name="template", label=templates.label, overflow=False),
        hist.axis.StrCategory(variations, name="variation", label=variations.label, overflow=False),
        hist.axis.Variable(observable.edges, name="observable", label=observable.label, flow=False),
        storage=plain.storage_type(),
    )
    named.view()[...] = plain.view()
    return named


def read_histograms(
    path: Path | str | bytes, channels: Collection[str] | None = None
) -> dict[str, hist.Hist]:
    """Read the histograms of a run.

    Args:
        path: A `histograms.root`, or its content.
        channels: Read only these channels; all by default.

    Returns:
        The histograms, under 'channel/sample/label'. Each has the axes `template`, `variation` and
        `observable`, whose first and last bins are the under- and overflow.

    Examples:
        >>> results = hwwbell.run("paper", "out")
        >>> histograms = hwwbell.read_histograms("out/histograms.root")
        >>> histograms["signal-i3/hww/nominal"].axes.name
        ('template', 'variation', 'observable')
    """
    wanted = [channels] if isinstance(channels, str) else channels
    with naming(HISTOGRAMS if isinstance(path, bytes) else path):
        content = path if isinstance(path, bytes) else Path(path).read_bytes()
        with uproot.open(io.BytesIO(content), use_threads=False) as file:
            if "format_version" not in file:
                raise HwwbellError("was not written by hwwbell")
            check_format_version(int(file["format_version"]))
            return {
                name: _with_axis_names(file[name])
                for name in file.keys(cycle=False, filter_classname="TH3*")
                if not wanted or name.partition("/")[0] in wanted
            }
