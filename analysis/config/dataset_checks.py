"""Checks of the datasets against the periods, corrections and variations: each must act on some."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from hwwbell.analysis.config.keys import Keys
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.variations import Variation
from hwwbell.settings import require_known

VARIED_BY = {"fake_factor": "scale_factor"}
"""The kind of variation that may name a kind of correction, where the two kinds differ."""


def _datasets(config: Keys) -> Iterator[tuple[str, Dataset]]:
    """Yield each nominal dataset, with the name of its sample."""
    return ((name, each) for name, sample in config.samples.items() for each in sample.datasets)


def _check_periods(key: str, datasets: Sequence[Dataset], periods: Collection[str]) -> None:
    """Fail unless each of a sample's `datasets` names a known period, and each period has one."""
    for number, dataset in enumerate(datasets):
        if dataset.period is None and periods:
            raise ValueError(f"{key}.{number}: needs a 'period'; choose from {', '.join(periods)}")
        require_known(f"{key}.{number}.period", filter(None, [dataset.period]), periods)

    # A data-driven background needs its data, and the simulation that it subtracts, in each.
    kinds = {dataset.data for dataset in datasets}
    for is_data in sorted(kinds):
        covered = {dataset.period for dataset in datasets if dataset.data == is_data}
        what = "dataset" if len(kinds) == 1 else "data" if is_data else "simulation"
        for period in periods:
            if period not in covered:
                raise ValueError(f"{key}: has no {what} of the period '{period}'")


def _check_other_datasets(config: Keys, name: str, variation: Variation, sample: str) -> None:
    """Check the datasets that a variation puts in the place of a sample's own, if it has any."""
    key, settings = f"variations.{name}", config.samples[sample]
    sides = variation.other_datasets(settings.datasets)
    require_known(f"{key}.shape_of", variation.compared_samples, config.predicted)
    if sides and settings.nulls:
        raise ValueError(
            f"{key}: would vary the Standard Model and not the 'nulls' of '{sample}'; vary it "
            "with weights, and list only the other samples here"
        )
    for side, datasets in zip(("up", "down"), sides, strict=False):
        _check_periods(f"{key}.{side}", datasets, config.periods)
        for dataset in datasets:
            try:
                dataset.check_role(settings.role)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from error


def _check_variation(config: Keys, name: str, variation: Variation, kinds: dict[str, str]) -> None:
    """Fail unless a variation can change each sample, period and correction that it names.

    `kinds` maps the name of each correction to its kind.
    """
    key = f"variations.{name}"
    if variation.periods and not config.periods:
        raise ValueError(f"{key}.periods: the analysis has no 'periods'")
    require_known(f"{key}.periods", variation.periods or (), config.periods)
    require_known(f"{key}.samples", variation.samples or (), config.predicted)
    for sample in variation.samples or ():
        if not (config.samples[sample].has_simulation or variation.changes_data):
            raise ValueError(
                f"{key}.samples: '{variation.kind}' changes simulation only, and '{sample}' is all "
                "data; vary it with weights, a slope or other files"
            )
    for sample in filter(variation.applies_to, config.predicted):
        _check_other_datasets(config, name, variation, sample)

    for correction, wanted in variation.corrections.items():
        kind = kinds.get(correction, "")
        if VARIED_BY.get(kind, kind) != wanted:
            raise ValueError(f"{key}.correction: 'corrections' has no {wanted} '{correction}'")
    changed = [
        dataset
        for sample, dataset in _datasets(config)
        if sample in config.predicted and variation.applies_to(sample)
        if variation.changes(dataset, config.corrections_of(sample, dataset.period, dataset.data))
    ]
    if not changed:
        raise ValueError(f"{key}: its samples and periods lack its correction")
    if variation.reads_file and variation.shift_labels(name):
        _refuse_detector(config, changed, key)
    cleaning = config.templates
    is_named_as_noisy = cleaning.noise != "all" and name in cleaning.judged(config.variations)
    if variation.keeps_normalisation and is_named_as_noisy:
        raise ValueError(
            f"templates.noise: the events of '{name}' cannot be matched to the nominal ones, so "
            "its noise is not known"
        )


def _refuse_detector(config: Keys, datasets: Iterable[Dataset], key: str) -> None:
    """Fail if the setting `key` needs the stored objects of a dataset that has a `detector`."""
    if any(config.detector_of(dataset) for dataset in datasets if not dataset.data):
        raise ValueError(
            f"detector: makes its own leptons and jets, so those of the files cannot be corrected "
            f"or shifted by '{key}'; list its other 'samples', or write 'detector: null'"
        )


def _check_correction(config: Keys, key: str, correction: Correction) -> None:
    """Fail unless a correction has events to correct in each sample that it names."""
    corrected = [
        (name, dataset)
        for name, dataset in _datasets(config)
        if correction.corrects(dataset.data or name not in config.predicted)
        and (config.samples[name].role == "background" or not correction.fake_flavour)
    ]
    able = list(dict.fromkeys(name for name, _ in corrected))
    if not able:
        raise ValueError(f"{key}: no sample has events that it applies to")
    for name in correction.samples or ():
        require_known(f"{key}.samples", [name], config.samples)
        if name not in able:
            raise ValueError(f"{key}.samples: cannot apply to '{name}', only to {', '.join(able)}")
    named = set(correction.samples or able).intersection(config.predicted)
    _refuse_detector(config, (dataset for name, dataset in corrected if name in named), key)


def _check_corrections(config: Keys) -> dict[str, str]:
    """Fail on a correction that would do nothing, and return the kind of each by its name."""
    places = {"corrections": config.corrections}
    places |= {f"periods.{name}.corrections": x.corrections for name, x in config.periods.items()}
    varied = {name for each in config.variations.values() for name in each.corrections}
    kinds: dict[str, str] = {}
    for place, corrections in places.items():
        for name, correction in corrections.items():
            _check_correction(config, f"{place}.{name}", correction)
            if kinds.setdefault(name, correction.kind) != correction.kind:
                raise ValueError(f"{place}.{name}: is of another kind elsewhere; rename it")
            if not (correction.acts_alone or name in varied):
                raise ValueError(f"{place}.{name}: does nothing until a variation names it")
    for name in config.corrections:
        if config.periods and all(name in each.corrections for each in config.periods.values()):
            raise ValueError(f"corrections.{name}: every period replaces it; remove it")
    return kinds


def _check_fake_factors(config: Keys, sample: str) -> None:
    """Fail if a period lacks a sample's fake factors, so that all its data would count as fakes."""
    flavours = {}
    for dataset in config.samples[sample].datasets:
        own = config.corrections_of(sample, dataset.period, dataset.data).values()
        flavours[dataset.period] = [flavour for each in own if (flavour := each.fake_flavour)]
    for period, per in flavours.items():
        if not per and any(flavours.values()):
            raise ValueError(f"periods.{period}.corrections: has no fake factor for '{sample}'")
        if len(per) > 1 and sorted(per) != ["electron", "muon"]:
            raise ValueError(f"corrections: a lepton of '{sample}' would get two fake factors")


def check_datasets(config: Keys) -> None:
    """Fail on a period, correction, variation or response that would do nothing, or do harm."""
    for name, sample in config.samples.items():
        _check_periods(f"samples.{name}.datasets", sample.datasets, config.periods)
        for null, datasets in sample.nulls.items():
            _check_periods(f"samples.{name}.nulls.{null}", datasets, config.periods)
    kinds = _check_corrections(config)
    for name in config.samples:
        _check_fake_factors(config, name)
    for name, variation in config.variations.items():
        _check_variation(config, name, variation, kinds)

    if config.detector and config.detector not in config.detectors:
        raise ValueError("detector: every simulated dataset has its own; remove it")
    readings = (each.reading.over(config.reading_of(each.period)) for _, each in _datasets(config))
    if config.preselection.loose_leptons and not any(x.has_loose_leptons for x in readings):
        raise ValueError(
            "preselection.loose_leptons: say what a loose lepton is, under 'reading: "
            "loose_electrons' and 'loose_muons'"
        )
