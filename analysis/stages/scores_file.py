"""`scores.json`, which holds each fit's tuned score and its bins."""

import json
from pathlib import Path

import numpy as np

from hwwbell.errors import naming
from hwwbell.files import FORMAT_VERSION, check_format_version
from hwwbell.models.binning import Bins, Split
from hwwbell.models.score import BinnedScore, Score

__all__ = ["SCORES", "read_scores", "scores_file"]

SCORES = "scores.json"


def scores_file(scores: list[BinnedScore]) -> bytes:
    """The file's content."""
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
    content = {"format_version": FORMAT_VERSION, "scores": entries}
    return json.dumps(content, indent=1, allow_nan=False).encode()


def read_scores(folder: Path) -> list[BinnedScore]:
    """Those of the run in `folder`."""
    with naming(folder / SCORES):
        content = json.loads((folder / SCORES).read_bytes())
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
