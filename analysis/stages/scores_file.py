"""Write and read `scores.json`, which holds what a run derived from all of its events.

These are the tuned scores, their bins, and the numbers that variations measured in each dataset.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.channels import scored_fits
from hwwbell.analysis.stages.provenance import differences_from_run
from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION, check_format_version
from hwwbell.models.score import BinnedScore, Bins, Score, Split
from hwwbell.processors.inputs import Input

SCORES = "scores.json"


def scores_file(scores: Sequence[BinnedScore], inputs: Sequence[Input] = ()) -> bytes:
    """Return the content of `scores.json`, with what the variations measured in the `inputs`."""
    entries = [{"fit": x.fit, "region": x.region} | vars(x.bins) | vars(x.score) for x in scores]
    measured = [
        {"sample": x.sample, "null": x.null, "position": x.position, "variations": x.measured}
        for x in inputs
        if any(x.measured.values())
    ]
    content = {"format_version": FORMAT_VERSION, "scores": entries, "measured": measured}
    return json.dumps(content, indent=1, allow_nan=False, default=np.ndarray.tolist).encode()


def read_scores(file: bytes) -> list[BinnedScore]:
    """Return the tuned scores in `file`, the content of a `scores.json`."""
    content = json.loads(file)
    check_format_version(content["format_version"])
    return [
        BinnedScore(
            entry["fit"],
            entry["region"],
            Score(np.array(entry["mix"]), np.array(entry["weights"])),
            Bins(tuple(Split(*split) for split in entry["splits"]), tuple(entry["order"])),
        )
        for entry in content["scores"]
    ]


def run_scores(config: Config, folder: Path) -> bytes:
    """Return the content of the `scores.json` in `folder`, if its scores can be used with `config`.

    A score is a function of the networks' outputs, and its bins are made for one region's events.
    So the run must have had the same models, preselection, regions and features.
    """
    for key in differences_from_run(config, folder):
        if key in ("preselection", "regions", "features", "models"):
            raise HwwbellError(f"{folder}: its scores were tuned with other '{key}'")
    with naming(folder / SCORES):
        read_scores(content := (folder / SCORES).read_bytes())
    return content


def frozen_scores(config: Config, folder: Path) -> list[BinnedScore]:
    """Return the scores of the run in `folder`, for the signal regions of each fit of a score."""
    regions = config.tested_regions
    wanted = [(fit.name, x) for fit in scored_fits(config) for x in fit.regions if x in regions]
    if not wanted:
        raise HwwbellError("score.frozen: no test has 'observable: score'")
    stored = {(x.fit, x.region): x for x in read_scores(run_scores(config, folder))}
    for fit, region in sorted(wanted - stored.keys()):
        raise HwwbellError(f"score.frozen: {folder} has no score of '{fit}' in '{region}'")

    tuned_with = json.loads((folder / "results.json").read_bytes())["provenance"]["configuration"]
    stated = config.score.model_dump(include={"max_bins", "min_events"}, exclude_defaults=True)
    for key, _ in sorted(stated.items() - tuned_with["score"].items()):
        raise HwwbellError(f"score.{key}: differs from the frozen run's, {folder}; remove it")
    return [stored[key] for key in wanted]


def read_measured(file: bytes, dataset: Input) -> dict[str, list[float]]:
    """Return the numbers that each variation measured in a dataset, from a `scores.json`.

    The result is empty if the run split the dataset into several that were generated separately.
    """
    wanted = {"sample": dataset.sample, "null": dataset.null, "position": dataset.position}
    entries = [x for x in json.loads(file).get("measured", ()) if x.items() >= wanted.items()]
    return entries[0]["variations"] if len(entries) == 1 else {}
