"""Copies of a workspace with other templates, which is far quicker than building a new one."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hwwbell.analysis.stats.model import Workspace
from hwwbell.physics.arrays import Array

Sample = dict[str, Any]
"""A sample as pyhf's JSON has it."""


def reshaped(sample: Sample, yields: Array) -> Sample:
    """Return `sample` with other `yields`, (bin,), and the same relative variations.

    Each `histosys` template t becomes yields x t / (old yields). The errors of a `staterror` stay
    as they are.
    """
    old = np.array(sample["data"])
    ratio = np.divide(yields, old, out=np.zeros_like(old), where=old != 0)
    modifiers = []
    for modifier in sample["modifiers"]:
        if modifier["type"] == "histosys":
            sides = modifier["data"].items()
            moved = {side: (yields + (varied - old) * ratio).tolist() for side, varied in sides}
            modifier = modifier | {"data": moved}
        modifiers.append(modifier)
    return sample | {"data": yields.tolist(), "modifiers": modifiers}


def with_samples(workspace: Workspace, change: Callable[[str, Sample], list[Sample]]) -> Workspace:
    """Return the workspace with each sample replaced by `change(channel's name, sample)`."""
    channels = []
    for channel in workspace["channels"]:
        samples = [new for old in channel["samples"] for new in change(channel["name"], old)]
        channels.append(channel | {"samples": samples})
    return workspace | {"channels": channels}


def projected(workspace: Workspace) -> Workspace:
    """Return the workspace without its `staterror` modifiers, which are the MC statistics."""

    def change(channel: str, sample: Sample) -> list[Sample]:
        kept = [modifier for modifier in sample["modifiers"] if modifier["type"] != "staterror"]
        return [sample | {"modifiers": kept}]

    return with_samples(workspace, change)


def additive(workspace: Workspace) -> Workspace:
    """Return the workspace with each `normsys` merged into a `histosys` of the same name.

    The yields at 0 and at +-1 stay as they are. Between and beyond those, a rate then changes
    linearly and no longer exponentially.
    """

    def change(channel: str, sample: Sample) -> list[Sample]:
        modifiers = {(x["name"], x["type"]): x for x in sample["modifiers"]}
        for name in [name for name, kind in modifiers if kind == "normsys"]:
            shapes = modifiers.get((name, "histosys"), {}).get("data", {})
            sides = {
                f"{side}_data": [rate * x for x in shapes.get(f"{side}_data", sample["data"])]
                for side, rate in modifiers.pop((name, "normsys"))["data"].items()
            }
            modifiers[name, "histosys"] = {"name": name, "type": "histosys", "data": sides}
        return [sample | {"modifiers": list(modifiers.values())}]

    return with_samples(workspace, change)


def scaled(workspace: Workspace, factors: Mapping[str, Array]) -> Workspace:
    """Return the workspace with its templates and data times `factors`, by channel and bin."""

    def change(channel: str, sample: Sample) -> list[Sample]:
        return [reshaped(sample, factors[channel] * sample["data"])]

    observations = [
        x | {"data": (factors[x["name"]] * x["data"]).tolist()} for x in workspace["observations"]
    ]
    return with_samples(workspace, change) | {"observations": observations}
