"""`scores.json`, which holds what a run took from all of its events: the tuned scores, their
bins, and the numbers that variations measured in each dataset."""

import json
from collections.abc import Sequence

import numpy as np

from hwwbell.files import FORMAT_VERSION, check_format_version
from hwwbell.models.score import BinnedScore, Bins, Score, Split
from hwwbell.processors.inputs import Input

__all__ = ["SCORES", "read_measured", "read_scores", "scores_file"]

SCORES = "scores.json"


def scores_file(scores: Sequence[BinnedScore], inputs: Sequence[Input] = ()) -> bytes:
    """Return the content of the file."""
    entries = [
        {
            "fit": tuned.fit,
            "region": tuned.region,
            "splits": tuned.bins.splits,
            "order": tuned.bins.order,
            "mix": tuned.score.mix.tolist(),
            "weights": tuned.score.weights.tolist(),
        }
        for tuned in scores
    ]
    measured = [
        {"sample": x.sample, "null": x.null, "position": x.position, "variations": x.measured}
        for x in inputs
        if any(x.measured.values())
    ]
    content = {"format_version": FORMAT_VERSION, "scores": entries, "measured": measured}
    return json.dumps(content, indent=1, allow_nan=False).encode()


def read_scores(file: bytes) -> list[BinnedScore]:
    """Return the tuned scores in the content of a file."""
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


def read_measured(file: bytes, dataset: Input) -> dict[str, list[float]]:
    """Return what the variations measured in a dataset, if that was one generation of events."""
    wanted = {"sample": dataset.sample, "null": dataset.null, "position": dataset.position}
    entries = [x for x in json.loads(file).get("measured", ()) if x.items() >= wanted.items()]
    return entries[0]["variations"] if len(entries) == 1 else {}
