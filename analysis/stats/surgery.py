"""Copies of a workspace with other templates, for the checks that a run makes on itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hwwbell.analysis.stats.model import RATE, Workspace
from hwwbell.physics.arrays import Array

__all__ = ["Sample", "projected", "reshaped", "with_samples"]

Sample = dict[str, Any]


def reshaped(sample: Sample, yields: Array, suffix: str = "") -> Sample:
    """`sample` with other yields and the same relative variations.

    With a `suffix`, it is a new sample whose `rate_` factor is its own.
    """
    old = np.array(sample["data"])
    ratio = np.divide(yields, old, out=np.zeros_like(old), where=old != 0)
    modifiers = []
    for modifier in sample["modifiers"]:
        if modifier["type"] == "histosys":
            sides = {side: yields + (x - old) * ratio for side, x in modifier["data"].items()}
            modifier = modifier | {"data": sides}
        elif modifier["type"] == "normfactor" and modifier["name"].startswith(RATE):
            modifier = modifier | {"name": modifier["name"] + suffix}
        modifiers.append(modifier)
    return {"name": sample["name"] + suffix, "data": yields, "modifiers": modifiers}


def with_samples(workspace: Workspace, change: Callable[[str, Sample], list[Sample]]) -> Workspace:
    """Each sample replaced by what `change` makes of it, given its region."""
    channels = [
        {
            "name": x["name"],
            "samples": [new for old in x["samples"] for new in change(x["name"], old)],
        }
        for x in workspace["channels"]
    ]
    return workspace | {"channels": channels}


def projected(workspace: Workspace) -> Workspace:
    """Without `staterror`, whose size would be wrong once templates are replaced."""
    return with_samples(
        workspace,
        lambda _, x: [x | {"modifiers": [m for m in x["modifiers"] if m["type"] != "staterror"]}],
    )
