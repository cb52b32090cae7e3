"""Find and check the configuration's files, before any work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hwwbell.analysis.config import Alternative, Config
from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.spin_weights import Generated
from hwwbell.physics.variations import Weights
from hwwbell.samples.datasets import Dataset, OpenDataset, settle
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import Source

__all__ = ["NOMINAL", "Inputs", "Part", "open_inputs"]

NOMINAL = "nominal"


@dataclass(frozen=True)
class Part:
    """One dataset of a sample, nominal or standing for a variation."""

    sample: str
    label: str
    dataset: OpenDataset
    weights: tuple[str, ...]
    """The alternative weights to read."""


@dataclass(frozen=True)
class Inputs:
    """The files of an analysis."""

    parts: list[Part]
    skipped: dict[str, str]
    """The cause for each file that is left out, as `skip_bad_files` allows."""

    @property
    def sources(self) -> list[Source]:
        """All files that are used."""
        return [source for part in self.parts for source in part.dataset.sources]

    def without(self, causes: dict[str, str]) -> "Inputs":
        """The same with further files left out."""
        parts = []
        for part in self.parts:
            kept = tuple(x for x in part.dataset.sources if x.path not in causes)
            bad = {x.path: causes[x.path] for x in part.dataset.sources if x.path in causes}
            _check_skipping(bad, kept, part.dataset.sum_of_weights)
            parts.append(replace(part, dataset=replace(part.dataset, sources=kept)))
        return Inputs(parts, self.skipped | causes)


def _check_skipping(bad: dict[str, str], kept: tuple[Source, ...], sum_of_weights: object) -> None:
    """Fail unless the bad files can be taken out of the sum of weights too."""
    shared = sum_of_weights != "events" and any("dataset" in x.metadata for x in kept)
    if bad and (not kept or shared or isinstance(sum_of_weights, float)):
        reason = (
            "its dataset's sum of weights includes it" if kept else "its dataset has no other file"
        )
        raise HwwbellError(f"{': '.join(min(bad.items()))}; it cannot be skipped, as {reason}")


def _listed(config: Config) -> Iterator[tuple[str, str, Dataset, Generated | None]]:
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


def _check_skim(source: Source, wanted: Preselection) -> None:
    made = Preselection()
    looser = (
        wanted.leading_pt < made.leading_pt
        or wanted.subleading_pt < made.subleading_pt
        or wanted.max_abs_eta > made.max_abs_eta
    )
    if looser and source.metadata.get("skim") == "preselection":
        raise HwwbellError(f"{source.path}: was skimmed with tighter cuts than 'preselection'")


def open_inputs(config: Config) -> Inputs:
    """Open every file, and settle each dataset's normalisation."""
    parts, seen, skipped = [], set(), dict[str, str]()
    for name, label, dataset, state in _listed(config):
        sample, reading, bad = (
            config.samples[name],
            dataset.reading.over(config.reading),
            dict[str, str](),
        )
        sources = open_files(dataset.files, reading, bad if config.skip_bad_files else None)
        _check_skipping(bad, sources, dataset.sum_of_weights)
        skipped |= bad
        has_yield = bool(
            config.yields and name in config.yields.events and len(sample.datasets) == 1
        )
        has_yield &= not sample.nulls and not any(
            x[:2] != (name, NOMINAL) for x in _listed(config) if x[0] == name
        )
        settled = settle(dataset, sources, sample, state=state, has_yield=has_yield)
        weights = [
            column
            for variation in config.variations.values()
            if isinstance(variation, Weights) and name in (variation.samples or [name])
            for column in (variation.up, variation.down)
            if column and label == NOMINAL and settled.cross_section is not None
        ]
        parts.append(Part(name, label, settled, tuple(dict.fromkeys(weights))))
        for source in sources:
            # A data-driven background reads the same files again, with other requirements.
            use = label, source.path, str(reading), dataset.scale
            if use in seen:
                raise HwwbellError(f"{source.path}: listed twice")
            seen.add(use)
            _check_skim(source, config.preselection)
            if weights and source.events:
                source.read(0, 1, weights)
    return Inputs(parts, skipped)
