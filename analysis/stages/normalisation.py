"""From sums of weights to expected events.

A simulated event counts as

    weight x cross section x luminosity / sum of weights,

where the sum is over all events that were generated, and the luminosity is that of their period.
Recorded events count as their weights.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.blinding import is_whole, shown_regions
from hwwbell.analysis.stages.inputs import NOMINAL, Part
from hwwbell.errors import HwwbellError
from hwwbell.processors.scheduling.runner import Chunk
from hwwbell.processors.select import PRESELECTION, Count, Summary
from hwwbell.samples.datasets import FileSums, OpenDataset

__all__ = ["Cutflow", "normalise"]

PB_TO_FB = 1000
ALL_EVENTS = "all events"

Steps = dict[str, dict[str, Count]]
"""One sample's expected events, by region (or `PRESELECTION`) and step."""
Cutflow = dict[str, dict[str, dict[str, tuple[float, float]]]]
"""Expected events and their error, by region, step and sample, as `results.json` has them."""


@dataclass(frozen=True)
class Normalisation:
    """That of one part."""

    scale: float
    """Turns its weights into expected events."""
    generated: float
    """Its expected events before any cut."""


def _check_truth(dataset: OpenDataset, tables: list[Chunk[Summary]]) -> None:
    without_truth = sum(table.context.without_truth for table in tables)
    if without_truth > sum(table.rows for table in tables) / 2:
        raise HwwbellError(
            f"{dataset.sources[0].path}: most signal events lack the four truth leptons, without "
            "which they cannot be reweighted to another spin state"
        )


def _normalisation(
    dataset: OpenDataset, tables: list[Chunk[Summary]], luminosity: float
) -> Normalisation:
    counted = {source.path: FileSums() for source in dataset.sources}
    for table in tables:
        counted[table.origin] += FileSums(table.context.sum_of_weights, table.rows)
    total = dataset.total_weight(counted)
    if dataset.cross_section is None:
        return Normalisation(dataset.scale, dataset.scale * total)
    if total <= 0:
        raise HwwbellError(f"{dataset.sources[0].path}: the dataset's sum of weights is {total:g}")
    scale = dataset.scale * dataset.cross_section * PB_TO_FB * luminosity / total
    return Normalisation(scale, scale * dataset.weight_in_slice(total))


def _add_part(steps: Steps, normalisation: Normalisation, tables: list[Chunk[Summary]]) -> None:
    """Add a part's expected events to its sample's `steps`."""
    steps[PRESELECTION][ALL_EVENTS] += Count(normalisation.generated)
    for table in tables:
        for region, counts in table.context.cutflow.items():
            for step, count in counts.items():
                steps[region][step] += count.scaled(normalisation.scale)


def _stated_yield_factor(config: Config, sample: str, steps: Steps) -> float:
    """What takes a sample from its cross section to its stated yield; 1 if it has none."""
    stated = config.yields
    if stated is None or sample not in stated.events:
        return 1.0
    *_, in_region = *steps[PRESELECTION].values(), *steps[stated.region].values()
    if in_region.events <= 0:
        raise HwwbellError(f"yields.events.{sample}: has no events in '{stated.region}' to scale")
    return stated.events[sample] * config.luminosity / stated.luminosity / in_region.events


def _whole_steps(config: Config, steps: Steps) -> Iterator[tuple[str, dict[str, Count]]]:
    """The steps of the data's cutflow from which blinding has removed nothing, by region."""
    for region in shown_regions(config):
        cuts_so_far, whole = {}, {}
        cuts = config.regions[region].cuts
        for feature, (step, count) in zip(cuts, steps[region].items(), strict=True):
            cuts_so_far[feature] = cuts[feature]
            if is_whole(config, cuts_so_far):
                whole[step] = count
        yield region, whole


def normalise(
    config: Config, parts: list[Part], tables: list[Chunk[Summary]]
) -> tuple[list[float], Cutflow]:
    """For each part, what turns its weights into expected events; and the cutflow."""
    tables_of = defaultdict(list)
    for table in tables:
        tables_of[table.part].append(table)

    scales, steps_of = [], dict[str, Steps]()
    for position, part in enumerate(parts):
        _check_truth(part.dataset, tables_of[position])
        luminosity = config.luminosity_of(part.period)
        normalisation = _normalisation(part.dataset, tables_of[position], luminosity)
        scales.append(normalisation.scale)
        if part.label == NOMINAL and not part.null:
            steps = steps_of.setdefault(part.sample, defaultdict(lambda: defaultdict(Count)))
            _add_part(steps, normalisation, tables_of[position])

    factors = {name: _stated_yield_factor(config, name, steps_of[name]) for name in steps_of}
    cutflow: Cutflow = {}
    for sample, steps in steps_of.items():
        is_blind = config.samples[sample].role == "data" and not config.unblind
        for region, counts in _whole_steps(config, steps) if is_blind else steps.items():
            for step, count in counts.items():
                events, error = factors[sample] * count.events, factors[sample] * count.error
                cutflow.setdefault(region, {}).setdefault(step, {})[sample] = events, error
    return [
        scale * factors[part.sample] for scale, part in zip(scales, parts, strict=True)
    ], cutflow
