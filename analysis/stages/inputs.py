"""Turn a configuration's samples into the processors' datasets, and find their files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.files import digest
from hwwbell.physics.states import Generated
from hwwbell.processors.inputs import Input
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.locations import side_by_side
from hwwbell.samples.patterns import list_files
from hwwbell.samples.sources import fingerprint

UNDESCRIBED = {"label": None, "group": None}
"""How the report presents a variation is kept out of the names of the cached tables."""


def _reading(config: Config, dataset: Dataset, role: str) -> Reading:
    """Return a dataset's `reading` over that of its period and of the top.

    Shared scale factors are for simulation only, and observed data need no column of weights.
    """
    shared = config.reading_of(dataset.period)
    if dataset.data or role == "data":
        shared = shared.model_copy(update={"scale_factors": None})
    reading = dataset.reading.over(shared)
    if role == "data" and reading.columns and reading.columns.weight:
        unweighted = reading.columns.model_copy(update={"weight": None})
        return reading.model_copy(update={"columns": unweighted})
    return reading


def resolved(config: Config, sample: str, role: str, dataset: Dataset, position: int = 0) -> Input:
    """Return a nominal dataset of a sample, with all that the rest of the configuration adds."""
    is_data = dataset.data or role == "data"
    inherited = {
        "reading": _reading(config, dataset, role),
        "calibrate": config.code_of(dataset),
        "detector": None if is_data else config.detector_of(dataset),
    }
    variations = {
        name: variation.model_copy(update=UNDESCRIBED)
        for name, variation in config.variations.items()
        if role != "data" and variation.applies_to(sample)
        if variation.shift_labels(name) or variation.weight_labels(name)
    }
    decays: Generated | None = None
    if settings := config.samples.get(sample):
        decays = "entangled" if settings.nulls else settings.decays
    return Input(
        sample,
        role,
        position,
        dataset.model_copy(update=inherited),
        decays=decays,
        corrections=config.corrections_of(sample, dataset.period, dataset.data),
        variations=variations,
    )


def _standing_for(config: Config, name: str, dataset: Dataset, position: int) -> Input:
    """Return a dataset of a null or a variation, with the `detector` of the nominal datasets.

    Without the same detector response, the two would differ by their pile-up too.
    """
    sample = config.samples[name]
    responses = {config.detector_of(own) for own in sample.datasets if not own.data}
    is_own = any(dataset.files == own.files for own in sample.datasets)
    if responses and not (is_own or dataset.data or "detector" in dataset.model_fields_set):
        if len(responses) > 1:
            raise HwwbellError(
                f"{dataset.files[0]}: stands for '{name}', whose datasets differ in their "
                "'detector'; state its own, or null"
            )
        dataset = dataset.model_copy(update={"detector": responses.pop()})
    return resolved(config, name, sample.role, dataset, position)


def _of_sample(config: Config, name: str) -> Iterator[Input]:
    """Yield a sample's own datasets, those of its nulls, and those of its variations."""
    sample = config.samples[name]
    for position, dataset in enumerate(sample.datasets):
        yield resolved(config, name, sample.role, dataset, position)
    for null, datasets in sample.nulls.items():
        for position, dataset in enumerate(datasets):
            yield replace(_standing_for(config, name, dataset, position), decays=null)
    for key, variation in config.variations.items():
        applies = sample.role != "data" and variation.applies_to(name)
        sides = variation.other_datasets(sample.datasets) if applies else []
        for label, side in zip(variation.labels(key), sides, strict=False):
            for position, dataset in enumerate(side):
                own = _standing_for(config, name, dataset, position)
                if variation.compared_samples and sample.role == "signal":
                    own = replace(own, decays="entangled")  # these events are not reweighted
                keeps = variation.keeps_normalisation
                yield replace(own, label=label, variations={}, keeps_normalisation=keeps)


def configured_inputs(config: Config) -> list[Input]:
    """Return every dataset of the configuration, with the paths of its files. None is opened."""
    inputs = [
        replace(dataset, files=dict.fromkeys(list_files(dataset.settings.files), ""))
        for name in config.samples
        for dataset in _of_sample(config, name)
    ]

    def with_observed(dataset: Input) -> Input:
        same_events = (
            other.without_files()
            for other in inputs
            if other.role == "data" and other.reading.tree == dataset.reading.tree
            if not other.files.keys().isdisjoint(dataset.files)
        )
        return replace(dataset, observed=tuple(same_events)) if dataset.settings.data else dataset

    return [x if x.role == "data" else with_observed(x) for x in inputs]


def cannot_skip(causes: dict[str, str], reason: str) -> HwwbellError:
    """Return the error for a bad file that `skip_bad_files` may not leave out."""
    return HwwbellError(f"{BadFilesError(causes)}; it cannot be skipped, as {reason}")


def without_bad_files(dataset: Input, causes: dict[str, str]) -> Input:
    """Return the dataset without those of its files that have one of the `causes`."""
    bad = {path: causes[path] for path in dataset.files if path in causes}
    if bad and dataset.is_data:
        reason = "it is data, and 'luminosity' includes it"
        raise cannot_skip(bad, f"{reason}; leave it out of 'files', and lower 'luminosity'")
    kept = {path: version for path, version in dataset.files.items() if path not in bad}
    return replace(dataset, files=kept, skipped=dataset.skipped | bad)


def ask_each_file(
    dataset: Input, request: Callable[[str, Reading], Any], skip_bad_files: bool
) -> tuple[Input, dict[str, Any]]:
    """Call `request(path, reading)` for each of a dataset's files, several at once.

    The result is the dataset without its skipped files, and each other file's answer by its path.
    """
    causes = dict[str, str]()

    def answer(path: str) -> Any:
        try:
            return request(path, dataset.reading)
        except BadFilesError as error:
            if not skip_bad_files or path not in error.causes:
                raise
            return causes.update(error.causes)

    answers = zip(dataset.files, side_by_side(answer, dataset.files), strict=True)
    return without_bad_files(dataset, causes), {x: own for x, own in answers if x not in causes}


def _with_correction_files(dataset: Input) -> Input:
    """Check the corrections' files, and make the fingerprints change when one of those does."""
    for variation in dataset.applied.values():
        for name in variation.corrections:
            if name in dataset.corrections:
                variation.check_correction(dataset.corrections[name])
    corrections = [x for each in (dataset, *dataset.observed) for x in each.corrections.values()]
    lookups = [lookup for correction in corrections for lookup in correction.lookups]
    for lookup in lookups:
        lookup.formulas()
    versions = [lookup.version for lookup in lookups]
    return replace(dataset, files={x: digest(own, versions) for x, own in dataset.files.items()})


def list_inputs(config: Config) -> list[Input]:
    """Find every file and take its fingerprint. Only the files of the corrections are opened."""
    configured = configured_inputs(config)
    asked = (ask_each_file(dataset, fingerprint, config.skip_bad_files) for dataset in configured)
    inputs = [replace(dataset, files=fingerprints) for dataset, fingerprints in asked]
    uses = set()
    for dataset in inputs:
        # A data-driven background reads the same files again, with other cuts or weights.
        is_of_fakes = any(each.fake_flavour for each in dataset.corrections.values())
        for path, version in dataset.files.items():
            use = dataset.label, version, dataset.settings.scale, is_of_fakes
            if use in uses:
                raise HwwbellError(f"{path}: listed twice")
            uses.add(use)
    return [_with_correction_files(dataset) for dataset in inputs]
