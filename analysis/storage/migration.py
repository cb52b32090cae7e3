"""A manifest for the results of a run that has none: one of format 1, or an incomplete copy.

The results and the report name the run's files. Nothing tells whether the user has edited one of
those, so a run that replaces them first stores them all in an archive.
"""

import json
import re
from pathlib import Path

from hwwbell.analysis.storage.manifest import Manifest, checksums

__all__ = ["migrated_manifest"]

RESULTS = ("results.json", "report.html", "histograms.root", "scores.json", "cache/histograms.root")


def migrated_manifest(folder: Path) -> Manifest:
    """List the files of the run in `folder`. The list is empty if there is no run of hwwbell's."""
    try:
        results = json.loads((folder / "results.json").read_bytes())
        unblinded = results["provenance"]["configuration"]["unblind"]
        fits = [
            Path(x["workspace"]).parent.name for x in (*results["tests"], results["state"]) if x
        ]
        names = [*RESULTS, *(f"studies/{name}.csv" for name in results["studies"])]
    except (OSError, ValueError, LookupError, TypeError):
        return Manifest(files={})
    if (folder / "report.html").is_file():
        names += re.findall(
            r"<code>(figures/[^/<]+\.pdf)<", (folder / "report.html").read_text("utf-8")
        )
    paths = [folder / name for name in names]
    for fit in (folder / "fits" / name for name in fits):
        paths += [fit / "cabinetry.yaml", fit / "workspace.json", *fit.glob("histograms/*.npz")]
    return Manifest(files=checksums(folder, paths), unblinded=unblinded, migrated=True)
