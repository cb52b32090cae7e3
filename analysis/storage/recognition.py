"""Tell hwwbell's results by their content, in a folder that has no manifest.

Folders of format 1 have none, and a copy may have left it behind. In doubt, a file is the user's.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from hwwbell.analysis.storage.manifest import Manifest, file_checksum

__all__ = ["FIGURES", "recognise"]

FIGURES = (
    *("closure", "cutflow", "gell_mann", "luminosity_scan", "pulls", "ranking"),
    *("closest_state", "alpha_scan", "correlations", "control_fit", "control_pulls"),
)
"""The figures that are not named after a region or a study."""
SECONDS_APART = 2
"""A fit's files are written, or copied, within this time. One that is later has been edited."""


def _is_histogram_file(content: bytes) -> bool:
    return content.startswith(b"root") and b"format_version" in content


def _is_figure(content: bytes) -> bool:
    # Matplotlib dates a PDF, unless it is told not to, as the report does.
    return b"(Matplotlib" in content and b"/CreationDate" not in content


RESULTS: dict[str, Callable[[bytes], bool]] = {
    "results.json": lambda content: b'"source_hash"' in content,
    "report.html": lambda content: b"<title>Entanglement in H" in content and b"hwwbell" in content,
    "histograms.root": _is_histogram_file,
    "scores.json": lambda content: b'"format_version"' in content and b'"scores"' in content,
    "cache/histograms.root": _is_histogram_file,  # of format 1, and may hold unblinded data
}


@dataclass(frozen=True)
class Fit:
    """A folder under `fits/` that hwwbell wrote."""

    files: list[Path]
    figures: list[str]
    """The names of the report's figures of its regions."""
    unblinded: bool


def _fit(folder: Path, is_in_results: bool) -> Fit:
    """The fit in `folder`. Anything else there raises, as does a user's renamed copy of a fit."""
    settings = folder / "cabinetry.yaml"
    content = YAML(typ="safe").load(settings)
    written_here = content["General"]["HistogramFolder"].endswith(f"fits/{folder.name}/histograms")
    has_our_factor = any(factor["Name"] == "minus_one" for factor in content["NormFactors"])
    if not is_in_results and not (written_here and has_our_factor):
        raise LookupError(folder)

    templates = [path for path in folder.glob("histograms/*.npz") if "_modified." not in path.name]
    last_written = max(path.stat().st_mtime for path in templates)
    is_edited = settings.stat().st_mtime > last_written + SECONDS_APART
    data = next(sample["Name"] for sample in content["Samples"] if sample.get("Data"))
    return Fit(
        files=[*templates, folder / "workspace.json", *([] if is_edited else [settings])],
        figures=[f"{region['Variable']}_{region['Name']}" for region in content["Regions"]],
        unblinded=data.rstrip("_") != "asimov",
    )


def _results(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        content = (folder / "results.json").read_bytes()
        if RESULTS["results.json"](content):
            return json.loads(content)
    return {}


def _distributions(results: dict[str, Any]) -> Iterator[str]:
    """The names of the figures that compare the predictions in `results` with data."""
    for plot in results.get("data_mc", ()):
        yield f"data_mc_{plot['region']}_{plot['observable']}"
    for plot in (results.get("control_fit") or {}).get("validation", ()):
        yield f"validation_{plot['region']}"
    for test in results.get("tests", ()):
        yield from (f"{stage}_{test['name']}" for stage in ("prefit", "postfit") if stage in test)
        yield from (f"templates_{name}" for name in test.get("varied_templates", ()))


def recognise(folder: Path) -> Manifest:
    """A manifest of the files in `folder` that are recognisably hwwbell's."""
    results = _results(folder)
    fitted = {test["name"] for test in results.get("tests", ())}
    fitted |= {"state"} if results.get("state") else set()
    studies = results.get("studies", ())

    fits = []
    for path in folder.glob("fits/*"):
        with suppress(Exception):  # a user's files can raise anything
            fits.append(_fit(path, path.name in fitted))
    figures = [*FIGURES, *(f"study_{name}" for name in studies)]
    figures += _distributions(results)
    figures += [name for fit in fits for name in fit.figures]
    tests = RESULTS | {f"figures/{name}.pdf": _is_figure for name in figures}

    own = [path for fit in fits for path in fit.files]
    own += [folder / "studies" / f"{name}.csv" for name in studies]
    for name, is_ours in tests.items():
        if (folder / name).is_file() and is_ours((folder / name).read_bytes()):
            own.append(folder / name)
    return Manifest(
        files={
            path.relative_to(folder).as_posix(): [file_checksum(path)]
            for path in own
            if path.is_file()
        },
        unblinded=any(fit.unblinded for fit in fits),
    )
