"""From sums of weights to expected events.

A simulated event counts as

    weight x cross section x luminosity / sum of weights,

where the sum is over all events that were generated, and the luminosity is that of their period.
Recorded events count as their weights.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.headers import has_stated_yield, not_whole, slice_of
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.processors.inputs import Input
from hwwbell.processors.summary import PRESELECTION, Summary, total
from hwwbell.samples.sources import Source
from hwwbell.samples.variations import NOMINAL

PB_TO_FB = 1000
ALL_EVENTS = "all events"
SKIM_SHARE = 0.95
"""A file in which this share of the events is preselected must be a skim. Even with forced decays,
a detector accepts only about half of a process."""
ENOUGH_IN_DATASET, ENOUGH_IN_FILE = 10, 50
"""The fewest events in which a skim is told from a fluctuation. A single file needs more, because
a dataset may have thousands of files."""

ByFile = Mapping[str, Summary]
"""The sums of each of a dataset's files, by path."""
Expected = dict[str, dict[str, Array]]
"""One sample's expected events and their variance, by region (or `PRESELECTION`) and step."""
Cutflow = dict[str, dict[str, dict[str, tuple[float, float]]]]
"""Expected events and their error, by region, step and sample, as `results.json` has them."""


def _agree(stored: float, counted: float) -> bool:
    """Say whether two sums of weights agree within the rounding of single precision."""
    return math.isclose(stored, counted, rel_tol=1e-3)


def _refuse_plain_skim(sources: list[Source], counted: ByFile, remedy: str) -> None:
    """Fail if nearly all events pass the preselection, in one of the files or in all together."""
    each_file = [([source], ENOUGH_IN_FILE) for source in sources]
    for files, enough in [*each_file, (sources, ENOUGH_IN_DATASET)]:
        events = sum(source.events for source in files)
        kept = sum(counted[source.path].rows for source in files)
        if events >= enough and kept >= SKIM_SHARE * events:
            raise HwwbellError(
                f"{files[0].path}: is plainly a skim, as {kept} of {events} events have the "
                f"preselection's leptons; {remedy}"
            )


def known_sum_of_weights(dataset: Input) -> float | None:
    """Return a dataset's sum of weights before any skim, or None if its events must be counted."""
    stated, sources = dataset.settings.sum_of_weights, dataset.sources
    stored = [source.metadata.get("sum_of_weights") for source in sources if source.events]
    if isinstance(stated, float):
        return stated
    if stated == "events" or None in stored or dataset.is_data:
        return None
    if "dataset" in sources[0].metadata:  # each file repeats the sum of the whole dataset
        return sources[0].metadata["sum_of_weights"]
    return sum(source.metadata.get("sum_of_weights", 0) for source in sources)


def _sum_of_weights(dataset: Input, counted: ByFile) -> float:
    """Return the sum of weights before any skim, given what was counted in each file."""
    sources, stated = dataset.sources, dataset.settings.sum_of_weights
    if stated == "events":
        in_events = sum(each.sum_of_weights for each in counted.values())
        for source in sources:
            is_of_all = "dataset" in source.metadata
            if is_of_all and not _agree(source.metadata["sum_of_weights"], in_events):
                raise not_whole(source)
        partial = [source for source in sources if source.metadata.get("sum_is") == "unknown"]
        _refuse_plain_skim(partial, counted, "set 'sum_of_weights: stored'")
        return in_events
    if isinstance(stated, float) or "dataset" in sources[0].metadata:
        return known_sum_of_weights(dataset) or 0.0

    in_file = {path: each.sum_of_weights for path, each in counted.items()}
    stored = {x.path: x.metadata.get("sum_of_weights", in_file[x.path]) for x in sources}
    taken_as_whole = [x for x in sources if _agree(stored[x.path], in_file[x.path])]
    remedy = (
        "state 'sum_of_weights' as the sum before the skim, or as 'events' if 'cross_section' is "
        "that of these events alone"
    )
    _refuse_plain_skim(taken_as_whole, counted, remedy)
    return sum(stored.values())


def weight_scale(config: Config, dataset: Input, sum_of_weights: float) -> float:
    """Return the factor that turns a dataset's weights into expected events.

    The factor is `scale` x cross section [pb] x 1000 x luminosity [1/fb] / `sum_of_weights`. For
    recorded events, which have no cross section, it is `scale` alone.
    """
    settings = dataset.settings
    if settings.cross_section is None:
        return settings.scale
    if sum_of_weights <= 0:
        path = dataset.sources[0].path
        raise HwwbellError(f"{path}: the dataset's sum of weights is {sum_of_weights:g}")
    luminosity = config.luminosity_of(settings.period)
    return settings.scale * settings.cross_section * PB_TO_FB * luminosity / sum_of_weights


def _stated_yield_factor(config: Config, sample: str, steps: Expected) -> float:
    """Return a sample's stated yield over its simulated one, or 1 if `yields` does not name it."""
    stated = config.yields
    if stated is None or sample not in stated.events:
        return 1.0
    *_, (in_region, _) = *steps[PRESELECTION].values(), *steps[stated.region].values()
    if in_region <= 0:
        raise HwwbellError(f"yields.events.{sample}: has no events in '{stated.region}' to scale")
    return float(stated.events[sample] * config.luminosity / stated.luminosity / in_region)


def _whole_steps(config: Config, steps: Expected) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield, by region, the steps of the data's cutflow from which blinding has removed nothing."""
    for region in config.shown_regions:
        cuts_so_far, whole = {}, {}
        cuts = config.regions[region].cuts
        for feature, (step, count) in zip(cuts, steps[region].items(), strict=True):
            cuts_so_far[feature] = cuts[feature]
            if config.keeps_all_data(cuts_so_far):
                whole[step] = count
        yield region, whole


def _generation(dataset: Input) -> str:
    """Return a key that a nominal dataset shares with the variations stored in its files."""
    return str([dataset.sample, dataset.position, dataset.null, dataset.sources[0].path])


def normalise(
    config: Config, inputs: Sequence[Input], counted: Sequence[ByFile]
) -> tuple[list[float], Cutflow]:
    """Return the factor that turns each dataset's weights into expected events, and the cutflow.

    `counted` holds the sums of each file, for each of the `inputs`. The cutflow of blind data has
    only the steps from which blinding has removed no event.
    """
    scales, nominal_scales, steps_of = [], dict[str, float](), dict[str, Expected]()
    for dataset, by_file in zip(inputs, counted, strict=True):
        if dataset.keeps_normalisation:
            scales.append(nominal_scales[_generation(dataset)])
            continue
        summary = total(list(by_file.values()))
        is_counted = dataset.is_data or has_stated_yield(config, dataset)
        generated = summary.sum_of_weights if is_counted else _sum_of_weights(dataset, by_file)
        scales.append(scale := weight_scale(config, dataset, generated))
        if dataset.label != NOMINAL or dataset.null:
            continue

        nominal_scales[_generation(dataset)] = scale
        if slice_of(dataset.sources[0]) and not dataset.is_data:
            generated = sum(x.metadata["cutflow"]["generated"] for x in dataset.sources)
        steps = steps_of.setdefault(
            dataset.sample, defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
        )
        steps[PRESELECTION][ALL_EVENTS] += [scale * generated, 0]
        for region, counts in summary.cutflow.items():
            for step, count in counts.items():
                steps[region][step] += np.multiply(count, [scale, scale**2])

    factors = {name: _stated_yield_factor(config, name, steps_of[name]) for name in steps_of}
    cutflow: Cutflow = {}
    for sample, steps in steps_of.items():
        is_blind = config.samples[sample].role == "data" and not config.unblind
        for region, expected in _whole_steps(config, steps) if is_blind else steps.items():
            for step, (events, variance) in expected.items():
                entry = factors[sample] * float(events), factors[sample] * math.sqrt(variance)
                cutflow.setdefault(region, {}).setdefault(step, {})[sample] = entry
    return [scale * factors[x.sample] for scale, x in zip(scales, inputs, strict=True)], cutflow
