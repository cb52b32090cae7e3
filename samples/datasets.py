"""Samples as the configuration names them, and how their events are normalised."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.spin_weights import Decays, Generated
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import Source
from hwwbell.settings import Positive, Settings

__all__ = ["Dataset", "Datasets", "Files", "OpenDataset", "Sample", "settle"]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Files = Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_list), pydantic.Field(min_length=1)]


class Dataset(Settings):
    """Files that were generated together and share one cross section, or recorded data."""

    files: Files
    """Paths or globs relative to the configuration, URLs, `fileset.json:NAME` or `bundled:NAME`."""
    cross_section: Positive | None = None
    """In pb, with branching ratios and filter efficiencies; by default what the files store."""
    sum_of_weights: Literal["stored", "events"] | Positive | None = None
    """What the files store (for a skim), the sum over their events (for a slice), or a number."""
    data: bool = False
    """In a background: these are data, which count with their weights and no cross section."""
    scale: Annotated[float, pydantic.Field(allow_inf_nan=False)] = 1
    """A factor on every weight; -1 subtracts the dataset."""
    reading: Reading = Reading()
    """Replaces single settings of the configuration's `reading`."""


Datasets = Annotated[tuple[Dataset, ...], pydantic.Field(min_length=1)]


class Sample(Settings):
    """A physics process, or the data."""

    role: Literal["signal", "background", "data"] = "background"
    datasets: Datasets
    """The parts that add up to the sample."""
    decays: Decays | None = None
    """How the signal's Ws decay in the simulation. `hwwbell simulate` stores it."""
    nulls: dict[Literal["dephased", "longitudinal", "product"], Datasets] = {}
    """For a signal that is not to be reweighted: separately generated samples of each null."""
    label: str | None = None
    """The name shown in figures."""

    @pydantic.model_validator(mode="after")
    def _only_the_signal_has_spin(self) -> Self:
        if (self.decays or self.nulls) and self.role != "signal":
            raise ValueError("'decays' and 'nulls' apply only to the sample with 'role: signal'")
        return self


@dataclass(frozen=True)
class OpenDataset:
    """A dataset whose files have been found and checked."""

    sources: tuple[Source, ...]
    cross_section: float | None
    """In pb; None for data."""
    sum_of_weights: Literal["stored", "events"] | float
    scale: float
    decays: Generated | None
    """None unless it is the signal."""

    def total_weight(self, counted: dict[str, float]) -> float:
        """The sum of weights, given the one over each file's events."""
        if isinstance(self.sum_of_weights, float):
            return self.sum_of_weights
        stored = {
            # A sum for a whole dataset is repeated in each of its files, and counts once.
            x.metadata.get("dataset", x.path): x.metadata["sum_of_weights"]
            for x in self.sources
            if self.sum_of_weights == "stored" and "sum_of_weights" in x.metadata
        }
        others = [x.path for x in self.sources if x.metadata.get("dataset", x.path) not in stored]
        return sum(stored.values()) + sum(counted.get(path, 0.0) for path in others)


def _stored(key: str, sources: tuple[Source, ...]) -> Any:
    """What all files with events agree on."""
    first, *others = [source for source in sources if source.events] or sources
    for source in others:
        if source.metadata.get(key) != first.metadata.get(key):
            raise HwwbellError(
                f"{source.path}: its '{key}' differs from that of {first.path}; "
                "list them as separate datasets"
            )
    return first.metadata.get(key)


def _sum_of_weights(
    dataset: Dataset, sources: tuple[Source, ...]
) -> Literal["stored", "events"] | float:
    for source in sources:
        kind, stored = source.metadata.get("sum_is"), source.metadata.get("sum_of_weights")
        if kind == "placeholder" and dataset.sum_of_weights in (None, "stored"):
            raise HwwbellError(
                f"{source.path}: its cross section and sum of weights are placeholders; state "
                "'cross_section' and 'sum_of_weights' (a number, or events)"
            )
        if kind == "unknown" and dataset.sum_of_weights is None:
            raise HwwbellError(
                f"{source.path}: stores a sum of weights, {stored:g}, for other than its "
                f"{source.events} events; set 'sum_of_weights: stored' if it is a skim, or "
                "'sum_of_weights: events' if it is a slice"
            )
        if dataset.sum_of_weights == "stored" and stored is None and source.events:
            raise HwwbellError(f"{source.path}: stores no sum of weights; state 'sum_of_weights'")
    return dataset.sum_of_weights or "stored"


def _decays(sample: Sample, sources: tuple[Source, ...]) -> Decays:
    stored: Any = _stored("decays", sources)
    for source in sources:
        if source.events and not source.has_truth:
            raise HwwbellError(
                f"{source.path}: has no truth leptons and neutrinos, without which a signal cannot "
                "be reweighted to a null; give separately generated samples under 'nulls'"
            )
    if not (stored or sample.decays):
        raise HwwbellError(
            f"{sources[0].path}: does not record its 'decays'; state sm or isotropic"
        )
    if stored and sample.decays and stored != sample.decays:
        raise HwwbellError(f"{sources[0].path}: was made with 'decays: {stored}'")
    return sample.decays or stored


def settle(
    dataset: Dataset,
    sources: tuple[Source, ...],
    sample: Sample,
    *,
    state: Generated | None = None,
    has_yield: bool = False,
) -> OpenDataset:
    """Check a dataset's files and settle its normalisation.

    `state` is the one hypothesis that it was generated for. With `has_yield`, a stated yield
    replaces its cross section and sum of weights.
    """
    is_data = dataset.data or sample.role == "data"
    for source in sources:
        source.require_detector()
        if source.header.is_data not in (None, is_data):
            fix = "'role: data' or 'data: true'"
            raise HwwbellError(
                f"{source.path}: is "
                + (f"simulation, but has {fix}" if is_data else f"data, but has no {fix}")
            )
    if is_data:
        return OpenDataset(sources, None, "events", dataset.scale, None)
    total = "events" if has_yield else _sum_of_weights(dataset, sources)
    stored = _stored("cross_section", sources)
    cross_section = dataset.cross_section or stored or (1.0 if has_yield else None)
    if cross_section is None:
        raise HwwbellError(
            f"{sources[0].path}: does not record its 'cross_section'; state it in pb"
        )
    decays = (state or _decays(sample, sources)) if sample.role == "signal" else None
    return OpenDataset(sources, cross_section, total, dataset.scale, decays)
