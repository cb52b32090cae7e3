"""Copies of a workspace with other templates, which is far quicker than building a new one."""

from collections import defaultdict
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


def merged(workspace: Workspace) -> Workspace:
    """Return an `additive` workspace in which samples with the same free rates are one sample.

    A `histosys` is linear in its templates, so the likelihood stays the same. Each sum is named
    after its rates. Every modifier must be a `histosys` or a `normfactor`.
    """

    def summed(samples: list[Sample]) -> Sample:
        each = [{x["name"]: x["data"] for x in own["modifiers"] if x["data"]} for own in samples]
        modifiers = [x for x in samples[0]["modifiers"] if not x["data"]]
        for name in dict.fromkeys(name for shapes in each for name in shapes):
            sides = {}
            for side in ("hi_data", "lo_data"):
                pairs = zip(each, samples, strict=True)
                terms = [x[name][side] if name in x else own["data"] for x, own in pairs]
                sides[side] = np.sum(terms, axis=0).tolist()
            modifiers.append({"name": name, "type": "histosys", "data": sides})
        return {"data": np.sum([x["data"] for x in samples], 0).tolist(), "modifiers": modifiers}

    channels = []
    for channel in workspace["channels"]:
        groups = defaultdict(list)
        for sample in channel["samples"]:
            rates = sorted(x["name"] for x in sample["modifiers"] if not x["data"])
            groups["_times_".join(["samples", *rates])].append(sample)
        channels.append(channel | {"samples": [summed(groups[x]) | {"name": x} for x in groups]})
    return workspace | {"channels": channels}


def scaled(workspace: Workspace, factors: Mapping[str, Array]) -> Workspace:
    """Return the workspace with its templates and data times `factors`, by channel and bin."""

    def change(channel: str, sample: Sample) -> list[Sample]:
        return [reshaped(sample, factors[channel] * sample["data"])]

    observations = [
        x | {"data": (factors[x["name"]] * x["data"]).tolist()} for x in workspace["observations"]
    ]
    return with_samples(workspace, change) | {"observations": observations}
