"""The files in a fit's folder: its workspaces, and what stock cabinetry needs to build one again.

cabinetry reads each template from a file of its own, and computing centres limit the number of
files. So a large run unpacks only the headline's templates, and keeps the others in archives.
"""

import io
import json
import re
from collections.abc import Iterator

import numpy as np

from hwwbell.analysis.fit.fit_model import Entry, FitModel, is_flat
from hwwbell.analysis.fit.large_bins import compact
from hwwbell.analysis.fit.outcome import fit_folder
from hwwbell.analysis.fit.workspaces import SIDES, TEMPLATE_FOLDER, BuiltWorkspace
from hwwbell.analysis.stats.model import Workspace
from hwwbell.analysis.storage.archives import Files, unzipped, zipped
from hwwbell.analysis.storage.manifest import TEMPLATES
from hwwbell.physics.arrays import Array

FEW_TEMPLATES = 500
"""A run with at most this many templates unpacks those of all its fits."""
WHOLE_MANTISSA = re.compile(r'(?P<text>"(?:\\.|[^"\\])*")|(?<![\d.])(?P<digit>\d)(?=e)')
"""Matches the 1 of 1e-05 outside quotes. cabinetry reads that as a number only if it is 1.0e-05."""


def _as_json(workspace: Workspace) -> bytes:
    return json.dumps(workspace, allow_nan=False).encode()


def _as_yaml(configuration: FitModel) -> bytes:
    """Return YAML with one entry on each line, as JSON. A YAML library takes 50 times as long."""
    lines, as_json = [], json.JSONEncoder(ensure_ascii=False).encode
    for key, entries in configuration.items():
        if entries and isinstance(entries, list):
            lines += [f"{key}:", *(f"- {as_json(entry)}" for entry in entries)]
        else:
            lines.append(f"{key}: {as_json(entries)}")
    text = WHOLE_MANTISSA.sub(lambda x: x["text"] or f"{x['digit']}.0", "\n".join(lines))
    return f"{text}\n".encode()


def _as_rates(systematic: Entry, templates: dict[str, Array]) -> Iterator[Entry]:
    """Yield a systematic of a region of one bin as a normalisation of each of its samples.

    The workspace stays the same, and the varied templates are taken out of `templates`.
    """
    for sample in systematic["Samples"]:
        stem, name = f"{systematic['Regions']}_{sample}", systematic["Name"]
        entry = systematic | {"Name": f"{name} of {sample}", "Samples": sample}
        for side in SIDES:
            ratio = templates.pop(f"{stem}_{name}_{side}")[0, 0] / templates[stem][0, 0]
            entry[side] = {"Normalization": float(ratio - 1)}
        yield entry | {"Type": "Normalization"}


def fit_files(key: str, built: BuiltWorkspace) -> Files:
    """Return the workspace, the configuration and the archive of templates of the fit `key`."""
    templates, systematics = dict(built.templates), list[Entry]()
    counts = [channel.region for channel in built.channels if len(channel.edges) == 2]
    for entry in built.configuration["Systematics"]:
        is_rate = not is_flat(entry) and entry["Regions"] in counts
        systematics += _as_rates(entry, templates) if is_rate else [entry]
    configuration, arrays = built.configuration | {"Systematics": systematics}, Files()
    for stem, (yields, errors) in templates.items():
        np.savez(content := io.BytesIO(), yields=yields, stdev=errors, bins=built.edges[stem])
        arrays[f"{TEMPLATE_FOLDER}/{stem}.npz"] = content.getvalue()
    return {
        f"{fit_folder(key)}/workspace.json": _as_json(built.with_observed_auxiliary()),
        f"{fit_folder(key)}/cabinetry.yaml": _as_yaml(configuration),
        f"{fit_folder(key)}/{TEMPLATES}": zipped(arrays),
    }


def compact_file(key: str, built: BuiltWorkspace) -> Files:
    """Return the `compact` workspace of the test `key`, or no file if the test has none."""
    workspace = compact(built.with_observed_auxiliary(), built.model)
    return {f"{fit_folder(key)}/compact_workspace.json": _as_json(workspace)} if workspace else {}


def with_templates(files: Files, headline: str) -> Files:
    """Return the fits' files with the `headline`'s templates unpacked, or all if they are few."""
    archives = {path: unzipped(files[path]) for path in files if path.endswith(f"/{TEMPLATES}")}
    are_few, files = sum(map(len, archives.values())) <= FEW_TEMPLATES, dict(files)
    for path, templates in archives.items():
        if (folder := path.rpartition("/")[0]) == fit_folder(headline) or are_few:
            del files[path]
            files |= {f"{folder}/{name}": content for name, content in templates.items()}
    return files
