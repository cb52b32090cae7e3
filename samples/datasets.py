"""Samples as the configuration names them, and how their events are normalised."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.spin_weights import Decays
from hwwbell.samples.sources import Source, open_source
from hwwbell.settings import Positive, Settings, suggestion

__all__ = ["BUNDLED", "Dataset", "Files", "OpenDataset", "Sample", "open_dataset", "open_files"]

BUNDLED = "bundled:"
BUNDLE_FOLDER = Path(__file__).parent / "events"


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Files = Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_list), pydantic.Field(min_length=1)]


class Dataset(Settings):
    """Files that were generated together and share one cross section."""

    files: Files
    """Paths or glob patterns, relative to the configuration; or `bundled:NAME`."""
    cross_section: Positive | None = None
    """In pb, with branching ratios and filter efficiencies. `hwwbell simulate` stores it."""


class Sample(Settings):
    """A physics process, or the data."""

    role: Literal["signal", "background", "data"] = "background"
    datasets: Annotated[tuple[Dataset, ...], pydantic.Field(min_length=1)]
    """The parts that add up to the sample."""
    decays: Decays | None = None
    """How the signal's Ws decay in the simulation. `hwwbell simulate` stores it."""
    label: str | None = None
    """The name shown in figures."""

    @pydantic.model_validator(mode="after")
    def _only_signal_decays(self) -> Self:
        if self.decays and self.role != "signal":
            raise ValueError("'decays' applies only to the sample with 'role: signal'")
        return self


@dataclass(frozen=True)
class OpenDataset:
    """A dataset whose files have been found and checked."""

    sources: tuple[Source, ...]
    cross_section: float | None
    """In pb; None for data."""
    decays: Decays | None
    """None unless it is the signal."""


def _expand(pattern: str) -> list[Path]:
    if pattern.startswith(BUNDLED):
        name = pattern.removeprefix(BUNDLED)
        names = sorted(path.name for path in BUNDLE_FOLDER.iterdir() if path.is_dir())
        if name not in names:
            raise HwwbellError(f"{pattern}: no such bundled dataset; {suggestion(name, names)}")
        return sorted((BUNDLE_FOLDER / name).glob("*.parquet"))
    path = Path(pattern).expanduser().absolute()
    if path.is_dir():
        raise HwwbellError(f"{path}: is a folder; name its files, as in {path / '*.root'}")
    if path.exists():
        return [path]
    # Only the part that does not exist is a pattern: real folders may have brackets in their names.
    root = next(parent for parent in path.parents if parent.exists())
    found = sorted(root.glob(str(path.relative_to(root))))
    if not found:
        raise HwwbellError(f"{pattern}: no such file")
    return found


def open_files(patterns: Sequence[str]) -> tuple[Source, ...]:
    """The files that `patterns` name. One named twice is an error."""
    paths: dict[Path, None] = {}
    for path in (path.resolve() for pattern in patterns for path in _expand(pattern)):
        if path in paths:
            raise HwwbellError(f"{path}: listed twice")
        paths[path] = None
    return tuple(open_source(path) for path in paths)


def _setting(key: str, stated: Any, sources: tuple[Source, ...]) -> Any:
    """What the configuration states, or else what all files agree on."""
    if stated is not None:
        return stated
    for source in sources:
        if source.metadata.get(key) is None:
            raise HwwbellError(f"{source.path}: does not record its '{key}'; state it in 'samples'")
    return sources[0].metadata[key]


def open_dataset(dataset: Dataset, sample: Sample) -> OpenDataset:
    """Find a dataset's files and settle its normalisation."""
    sources = open_files(dataset.files)
    first = sources[0]
    for source in sources:
        source.require_detector()
        for key in ("cross_section", "decays"):
            if source.metadata.get(key) != first.metadata.get(key):
                raise HwwbellError(
                    f"{source.path}: its '{key}' differs from that of {first.path}; "
                    "list them as separate datasets"
                )
    if sample.role == "data":
        return OpenDataset(sources, None, None)
    if sample.decays and first.metadata.get("decays") not in (None, sample.decays):
        raise HwwbellError(f"{first.path}: was made with 'decays: {first.metadata['decays']}'")
    return OpenDataset(
        sources,
        _setting("cross_section", dataset.cross_section, sources),
        _setting("decays", sample.decays, sources) if sample.role == "signal" else None,
    )
