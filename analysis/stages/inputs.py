"""Find and check the configuration's files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hwwbell.analysis.config import Alternative, Config
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.spin_weights import Generated
from hwwbell.physics.variations import Weights
from hwwbell.samples.datasets import Dataset, OpenDataset, settle
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import list_files
from hwwbell.samples.sources import Source, fingerprint, open_source

__all__ = ["NOMINAL", "Inputs", "Listed", "Part", "list_inputs", "settle_part", "try_first_files"]

NOMINAL = "nominal"


@dataclass(frozen=True)
class Listed:
    """One dataset of a sample, nominal or standing for a variation, with no file opened yet."""

    sample: str
    label: str
    dataset: Dataset
    state: Generated | None
    """The one hypothesis that it was generated for."""
    reading: Reading
    weights: tuple[str, ...]
    """The alternative weights to read."""
    files: dict[str, str]
    """The fingerprint of each file that is used, by path."""
    skipped: dict[str, str]
    """The cause for each file that is left out, as `skip_bad_files` allows."""

    def without(self, causes: dict[str, str]) -> "Listed":
        """The same with further files left out."""
        bad = {path: causes[path] for path in self.files if path in causes}
        kept = {path: x for path, x in self.files.items() if path not in bad}
        return replace(self, files=kept, skipped=self.skipped | bad)


@dataclass(frozen=True)
class Part:
    """A dataset whose files have been opened."""

    sample: str
    label: str
    dataset: OpenDataset


@dataclass(frozen=True)
class Inputs:
    """The files of an analysis."""

    parts: list[Part]
    skipped: dict[str, str]

    @property
    def sources(self) -> list[Source]:
        """All files that are used."""
        return [source for part in self.parts for source in part.dataset.sources]


def _datasets(config: Config) -> Iterator[tuple[str, str, Dataset, Generated | None]]:
    """Each dataset with its sample, its label, and the one hypothesis that it is, if any."""
    for name, sample in config.samples.items():
        state: Generated | None = "entangled" if sample.nulls else None
        yield from ((name, NOMINAL, dataset, state) for dataset in sample.datasets)
        yield from (
            (name, NOMINAL, x, null) for null, datasets in sample.nulls.items() for x in datasets
        )
        for key, variation in config.variations.items():
            if isinstance(variation, Alternative) and variation.sample == name:
                for side in ("up", "down"):
                    yield from ((name, f"{key}_{side}", x, state) for x in getattr(variation, side))


def _weights(config: Config, sample: str) -> tuple[str, ...]:
    columns = [
        column
        for variation in config.variations.values()
        if isinstance(variation, Weights) and sample in (variation.samples or [sample])
        for column in (variation.up, variation.down)
    ]
    return tuple(dict.fromkeys(filter(None, columns)))


def list_inputs(config: Config) -> list[Listed]:
    """Find every file, and open none."""
    listing, seen = [], set()
    for name, label, dataset, state in _datasets(config):
        reading, files, skipped = dataset.reading.over(config.reading), {}, dict[str, str]()
        for path in list_files(dataset.files):
            # A data-driven background reads the same files again, with other requirements.
            use = label, path, str(reading), dataset.scale
            if use in seen:
                raise HwwbellError(f"{path}: listed twice")
            seen.add(use)
            try:
                files[path] = fingerprint(path, reading)
            except BadFilesError as error:
                if not config.skip_bad_files:
                    raise
                skipped |= error.causes
        varied = label == NOMINAL and not dataset.data and config.samples[name].role != "data"
        weights = _weights(config, name) if varied else ()
        listing.append(Listed(name, label, dataset, state, reading, weights, files, skipped))
    return listing


def _check_skipping(bad: dict[str, str], kept: Sequence[Source], sum_of_weights: object) -> None:
    """Fail unless the bad files can be taken out of the sum of weights too."""
    shared = sum_of_weights != "events" and any("dataset" in x.metadata for x in kept)
    if bad and (not kept or shared or isinstance(sum_of_weights, float)):
        reason = (
            "its dataset's sum of weights includes it" if kept else "its dataset has no other file"
        )
        raise HwwbellError(f"{': '.join(min(bad.items()))}; it cannot be skipped, as {reason}")


def _check_skim(source: Source, wanted: Preselection) -> None:
    made = Preselection()
    looser = (
        wanted.leading_pt < made.leading_pt
        or wanted.subleading_pt < made.subleading_pt
        or wanted.max_abs_eta > made.max_abs_eta
    )
    if looser and source.metadata.get("skim") == "preselection":
        raise HwwbellError(f"{source.path}: was skimmed with tighter cuts than 'preselection'")


def settle_part(config: Config, listed: Listed, sources: Sequence[Source]) -> Part:
    """Check a dataset's opened files, and settle its normalisation."""
    name = listed.sample
    _check_skipping(listed.skipped, sources, listed.dataset.sum_of_weights)
    is_alone = sum(x[0] == name for x in _datasets(config)) == 1
    has_yield = is_alone and config.yields is not None and name in config.yields.events
    settled = settle(
        listed.dataset,
        tuple(sources),
        config.samples[name],
        state=listed.state,
        has_yield=has_yield,
    )
    for source in sources:
        _check_skim(source, config.preselection)
    return Part(name, listed.label, settled)


def try_first_files(config: Config, listing: list[Listed]) -> None:
    """Find what faults each dataset's first file shows, before a cluster is started."""
    for listed in listing:
        for path in list(listed.files)[:1]:
            try:
                source = open_source(path, listed.reading)
            except BadFilesError:
                if not config.skip_bad_files:
                    raise
                continue
            if source.events:
                settle_part(config, listed, [source])
                if listed.weights:
                    source.read(0, 1, listed.weights)
