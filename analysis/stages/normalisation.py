"""From sums of weights to expected events."""

from collections import defaultdict
from typing import Any

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.inputs import NOMINAL, Part
from hwwbell.errors import HwwbellError
from hwwbell.processors.runner import Chunk

__all__ = ["Cutflow", "normalise"]

PB_TO_FB = 1000

Totals = dict[tuple[str, str, str], Any]
"""Expected events and their variance, by region, step and sample."""
Cutflow = dict[str, dict[str, dict[str, list[float]]]]
"""Expected events and their error, by region ('' is the preselection), step and sample."""


def _scale(part: Part, sums: list[tuple[str, Any]], luminosity: float) -> tuple[float, float]:
    """What turns a part's weights into expected events, and its events before any cut."""
    dataset, counted = part.dataset, defaultdict[str, float](float)
    for origin, entry in sums:
        counted[origin] += entry["sum_of_weights"]
    if 2 * sum(x["without_truth"] for _, x in sums) > sum(x["rows"] for _, x in sums):
        raise HwwbellError(
            f"{dataset.sources[0].path}: most signal events lack the four truth leptons, without "
            "which they cannot be reweighted to another spin state"
        )
    total = dataset.total_weight(counted)
    if dataset.cross_section is None:
        return dataset.scale, dataset.scale * total
    if total <= 0:
        raise HwwbellError(f"{dataset.sources[0].path}: the dataset's sum of weights is {total:g}")
    scale = dataset.scale * dataset.cross_section * PB_TO_FB * luminosity / total
    if dataset.sources[0].metadata.get("recipe", {}).get("true_pt"):  # a slice is part of its sum
        total = sum(source.metadata["cutflow"]["generated"] for source in dataset.sources)
    return scale, scale * total


def _stated_yield_factors(config: Config, totals: Totals) -> dict[str, float]:
    factors, stated = dict.fromkeys(config.samples, 1.0), config.yields
    if stated is None:
        return factors
    for name, events in stated.events.items():
        steps = [
            x[0] for key, x in totals.items() if key[2] == name and key[0] in ("", stated.region)
        ]
        if steps[-1] <= 0:
            raise HwwbellError(f"yields.events.{name}: has no events in '{stated.region}' to scale")
        factors[name] = float(events * config.luminosity / stated.luminosity / steps[-1])
    return factors


def normalise(
    config: Config, parts: list[Part], tables: list[Chunk]
) -> tuple[list[float], Cutflow]:
    """For each part, what turns its weights into expected events; and the cutflow."""
    sums: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    for table in tables:
        sums[table.part].append((table.context["origin"], table.metadata))
    scales, totals = [], defaultdict[Any, Any](lambda: np.zeros(2))
    for index, part in enumerate(parts):
        scale, generated = _scale(part, sums[index], config.luminosity)
        scales.append(scale)
        if part.label == NOMINAL and part.dataset.decays not in config.samples[part.sample].nulls:
            totals["", "all events", part.sample] += [generated, 0]
            for region, steps in (item for _, x in sums[index] for item in x["cutflow"].items()):
                for step, pair in steps.items():
                    totals[region, step, part.sample] += np.multiply(pair, [scale, scale**2])

    factors = _stated_yield_factors(config, totals)
    cutflow: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for (region, step, sample), (value, variance) in totals.items():
        cutflow[region][step][sample] = [factors[sample] * value, factors[sample] * variance**0.5]
    scales = [scale * factors[part.sample] for scale, part in zip(scales, parts, strict=True)]
    return scales, {name: dict(x) for name, x in cutflow.items()}
