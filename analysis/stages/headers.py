"""Check the metadata of the opened files against the settings of the datasets that list them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.inputs import cannot_skip
from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.states import Generated
from hwwbell.processors.inputs import FROM_DELPHES, Input
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import Source, require_certified, require_used

FINAL_STATE = {"lepton_parent": 24, "final_state": "e_mu", "conversion": None, "fake_lepton": None}
"""The keys of a `hwwbell simulate` recipe that choose the final state, with their defaults."""


def slice_of(source: Source) -> list[float] | None:
    """Return the range of true pT, in GeV, to which `hwwbell simulate` limited a file, or None."""
    return source.metadata.get("recipe", {}).get("true_pt")


def _final_state(source: Source) -> list[object]:
    """Return a file's values of `FINAL_STATE`. A file of an earlier release lacks some keys."""
    recipe = source.metadata.get("recipe", {})
    return [recipe.get(key, default) for key, default in FINAL_STATE.items()]


def _generated_process(source: Source) -> str | None:
    """Return a key that files of `hwwbell simulate` share if they sample one Pythia process."""
    recipe = source.metadata.get("recipe", {})
    if not recipe.get("pythia"):
        return None
    # The settings of a Higgs sample also say how it decays, which is reweighted.
    hard = "Higgs" if recipe.get("decays") else sorted(recipe["pythia"])
    return str([hard, _final_state(source), slice_of(source), recipe["cross_section"]])


def _by_generation(dataset: Input) -> list[Input]:
    """Split a dataset's files into groups that each have their own normalisation.

    The groups are ATLAS's numbered datasets, and the slices of true pT of `hwwbell simulate`. A
    file without events may not record its group, and then joins the first.
    """
    groups: dict[str, list[Source]] = {}
    for source in sorted(dataset.sources, key=lambda source: not source.events):
        generation = str([source.metadata.get("dataset"), slice_of(source)])
        if groups and not source.events and not slice_of(source):
            generation = next(iter(groups))
        groups.setdefault(generation, []).append(source)

    (first, *others), settings = groups.values(), dataset.settings
    if others and (settings.cross_section or isinstance(settings.sum_of_weights, float)):
        raise HwwbellError(
            f"{others[0][0].path}: was generated apart from {first[0].path}, so one stated "
            "'cross_section' or 'sum_of_weights' cannot be right for both; list them as separate "
            "datasets"
        )
    return [replace(dataset, sources=tuple(group)) for group in groups.values()]


def _require_alike(sources: Sequence[Source], key: Callable[[Source], object], fault: str) -> None:
    """Fail unless `key` is the same for all files. `fault` stands between the two files' names."""
    for last, other in itertools.pairwise(sources):
        if key(other) != key(last):
            raise HwwbellError(f"{other.path}: {fault} {last.path}; list them as separate datasets")


def _stored(key: str, sources: Sequence[Source]) -> Any:
    """Return the files' metadata under `key`, on which all files that have events must agree."""
    sources = [source for source in sources if source.events] or sources
    _require_alike(sources, lambda x: x.metadata.get(key), f"its '{key}' differs from that of")
    return sources[0].metadata.get(key)


def not_whole(source: Source) -> HwwbellError:
    """Return the error for a skimmed file whose dataset states `sum_of_weights: events`."""
    return HwwbellError(
        f"{source.path}: is a skim, so 'sum_of_weights: events' would give its events the cross "
        "section of all that were generated; remove that key, and the stored sum is used"
    )


def _check_sum_of_weights(dataset: Input, source: Source) -> None:
    """Fail unless the file and the dataset's settings determine the generated sum of weights."""
    stated, stored = dataset.settings.sum_of_weights, source.metadata.get("sum_of_weights")
    stored_for = source.metadata.get("sum_is")
    if stored_for == "placeholder" and stated in (None, "stored"):
        raise HwwbellError(
            f"{source.path}: its cross section and sum of weights are placeholders; state "
            "'cross_section' and 'sum_of_weights' (a number, or events)"
        )
    if stored_for == "unknown" and stated is None:
        raise HwwbellError(
            f"{source.path}: stores a sum of weights, {stored:g}, for other than its "
            f"{source.events} events; set 'sum_of_weights: stored' if it is a skim, or "
            "'sum_of_weights: events' if it is a slice"
        )
    is_unskimmed = stated is None and source.header.format == "delphes"  # it writes every event
    if stated in (None, "stored") and stored is None and source.events and not is_unskimmed:
        raise HwwbellError(
            f"{source.path}: stores no sum of weights; state 'sum_of_weights' as the sum before "
            "any skim, or as 'events' if no event was dropped"
        )
    if stated == "events" and source.metadata.get("skim") == "preselection":
        raise not_whole(source)


def _check_skipping(dataset: Input) -> None:
    """Fail if a dataset has skipped files that cannot be taken out of its sum of weights."""
    if dataset.skipped and not dataset.sources:
        raise cannot_skip(dataset.skipped, "its dataset has no other file")
    stated = dataset.settings.sum_of_weights
    is_shared = stated != "events" and any("dataset" in x.metadata for x in dataset.sources)
    if dataset.skipped and (is_shared or isinstance(stated, float)):
        raise cannot_skip(dataset.skipped, "its dataset's sum of weights includes it")


def _check_skim(source: Source, preselection: Preselection) -> None:
    """Fail if `hwwbell simulate` dropped events or leptons that the selection might take."""
    skim, wanted = source.metadata.get("skim"), preselection.loosened()
    made = Preselection().loosened()
    if stored := source.metadata.get("thresholds"):
        made = Preselection(
            leading_pt=stored["leading_lepton_pt"],
            subleading_pt=stored["lepton_pt"],
            max_abs_eta=stored["lepton_abs_eta"],
        )
    lacks_leptons = wanted.subleading_pt < made.subleading_pt
    lacks_events = wanted.leading_pt < made.leading_pt or wanted.max_abs_eta > made.max_abs_eta
    lacks_events |= wanted.same_sign or set(wanted.channels) != {"emu"}
    if (skim and lacks_leptons) or (skim == "preselection" and lacks_events):
        raise HwwbellError(f"{source.path}: was skimmed with tighter cuts than 'preselection'")


def _check_kind(dataset: Input, source: Source) -> None:
    """Fail unless a file has reconstructed events, and is data exactly if its dataset says so."""
    source.require_detector()
    if source.header.is_data not in (None, dataset.is_data):
        fix = "'role: data' or 'data: true'"
        kind = f"simulation, but has {fix}" if dataset.is_data else f"data, but has no {fix}"
        raise HwwbellError(f"{source.path}: is {kind}")
    if dataset.settings.detector and source.header.format not in FROM_DELPHES:
        raise HwwbellError(
            f"{source.path}: 'detector' adds pile-up to events from Delphes, and this file has its "
            "own detector response; write 'detector: null' in its dataset"
        )


def _decays(dataset: Input) -> Generated:
    """Return the W decays that a signal was generated with, from its settings and its files."""
    stated, stored = dataset.decays, _stored("decays", dataset.sources)
    path = dataset.sources[0].path
    if stated == "entangled" and stored == "isotropic":
        raise HwwbellError(
            f"{path}: was made with 'decays: isotropic', and beside 'nulls' it is not "
            "reweighted to the Standard Model; remove 'nulls'"
        )
    if stated and stated not in ("sm", "isotropic"):
        return stated
    for source in dataset.sources:
        if source.events and not source.has_truth:
            raise HwwbellError(
                f"{source.path}: has no truth leptons and neutrinos, without which a signal cannot "
                "be reweighted to a null; give separately generated samples under 'nulls'"
            )
    if not (stored or stated):
        raise HwwbellError(f"{path}: does not record its 'decays'; state sm or isotropic")
    if stored and stated and stored != stated:
        raise HwwbellError(f"{path}: was made with 'decays: {stored}'")
    return stated or stored


def has_stated_yield(config: Config, dataset: Input) -> bool:
    """Say whether the setting `yields` makes a dataset's cross section and sum of weights needless.

    That is so only if the dataset is the whole of its sample, since parts need a relative scale.
    """
    sample = config.samples[dataset.sample]
    has_others = any(
        variation.applies_to(dataset.sample) and variation.other_datasets(sample.datasets)
        for variation in config.variations.values()
    )
    is_alone = len(sample.datasets) == 1 and not sample.nulls and not has_others
    is_whole = len(dataset.sources) == len(dataset.files) or len(dataset.sources) == 1
    is_stated = config.yields is not None and dataset.sample in config.yields.events
    return is_stated and is_alone and is_whole


def _of_simulation(config: Config, dataset: Input) -> Input:
    """Check a dataset of one generator run, and return it with its cross section and decays."""
    sources, has_yield = dataset.sources, has_stated_yield(config, dataset)
    made = [source for source in sources if "recipe" in source.metadata]
    _require_alike(made, _final_state, "is of another process than")
    stored = _stored("cross_section", sources)
    cross_section = dataset.settings.cross_section or stored or (1.0 if has_yield else None)
    for source in () if has_yield or dataset.keeps_normalisation else sources:
        _check_sum_of_weights(dataset, source)
    if cross_section is None:
        raise HwwbellError(
            f"{sources[0].path}: does not record its 'cross_section'; state it in pb"
        )
    settings = dataset.settings.model_copy(update={"cross_section": cross_section})
    decays = _decays(dataset) if dataset.role == "signal" else None
    return replace(dataset, settings=settings, decays=decays)


def settle(config: Config, dataset: Input) -> list[Input]:
    """Check a dataset's opened `sources`, and split it into parts with their own scales."""
    _check_skipping(dataset)
    for source in dataset.sources:
        _check_kind(dataset, source)
        _check_skim(source, config.preselection)
    parts = _by_generation(dataset)
    return parts if dataset.is_data else [_of_simulation(config, part) for part in parts]


def _refuse_repeated_processes(inputs: Sequence[Input]) -> None:
    """Fail on two datasets of one process, each of which would get the whole cross section."""
    first_with: dict[str, tuple[Input, Source]] = {}
    for dataset in inputs:
        settings = dataset.settings
        is_share = settings.cross_section or isinstance(settings.sum_of_weights, float)
        if dataset.is_data or is_share or settings.scale != 1:
            continue  # the user has said what share it is
        for source in filter(_generated_process, dataset.sources):
            use = dataset.sample, dataset.label, dataset.null, settings.period
            key = digest(use, _generated_process(source))
            other, other_source = first_with.setdefault(key, (dataset, source))
            if other is not dataset:
                raise HwwbellError(
                    f"{source.path}: is of the same process as {other_source.path}, in another "
                    f"dataset of '{dataset.sample}', so it would count twice; list both under one "
                    "'files', which pools them"
                )


def check_together(config: Config, inputs: Sequence[Input]) -> None:
    """Make the checks that need all datasets at once.

    Each key of a shared `reading` must apply to some file, no process may count twice, and the
    luminosity mask must leave some events of each dataset.
    """
    _refuse_repeated_processes(inputs)
    sources = [(each.settings.period, source) for each in inputs for source in each.sources]
    if config.reading.given:
        uncut = open_files(config.tomography or (), config.reading)
        require_used(config.reading, [*(source for _, source in sources), *uncut])
    for name, period in config.periods.items():
        if own := [source for of_period, source in sources if of_period == name]:
            require_used(period.reading, own, f"periods.{name}.reading")
    for dataset in inputs:
        require_certified(dataset.sources)
