"""The two records that tell a processor what it is given: a dataset, and a chunk of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from hwwbell.files import digest
from hwwbell.physics.states import Generated
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import Source
from hwwbell.samples.variations import NOMINAL, Variation
from hwwbell.samples.variations.survey import Survey

FROM_DELPHES = ("delphes", "hwwbell")
"""The formats to which a `detector` response can be added."""
NULLS = ("dephased", "longitudinal", "product")


@dataclass(frozen=True)
class Input:
    """A dataset, with all that the configuration says of it.

    The fields from `files` on are filled in step by step, as the files are found and read.
    """

    sample: str
    role: str
    position: int
    """The dataset's place in its list of datasets."""
    settings: Dataset
    """The dataset's settings, with the `reading` and `detector` that it gets from the top."""
    label: str = NOMINAL
    """`NOMINAL`, or the side of the variation that the dataset stands for."""
    decays: Generated | None = None
    """How a signal's Ws decay, or the one hypothesis that it was generated for."""
    corrections: dict[str, Correction] = field(default_factory=dict)
    variations: Mapping[str, Variation] = field(default_factory=dict)
    """The variations that the sample's histograms have. Some may leave this dataset alone."""
    keeps_normalisation: bool = False
    """Whether the dataset is scaled as the nominal one at the same `position` is."""
    observed: "tuple[Input, ...]" = ()
    """For the data of a background, the datasets of observed data that have some of its files."""
    copied: tuple[str, ...] = ()
    """The columns that are handed on as they are, for `hwwbell.events`."""

    files: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each file that is used, by path."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The cause for each file that is left out, as `skip_bad_files` allows."""
    sources: tuple[Source, ...] = ()
    """What the files say of themselves, once they have been opened."""
    tallies: dict[str, list[list[float]]] = field(default_factory=dict)
    """By correction, the sums that it has measured in the dataset, such as the tags of its jets."""
    stored_ratios: dict[str, int] = field(default_factory=dict)
    """By variation, how many ratios of weights the tables of selected events hold."""
    measured: dict[str, list[float]] = field(default_factory=dict)
    """By variation, the numbers that it takes from the whole dataset, such as a tagging rate."""
    scale: float = 1
    """The factor that turns the weights into expected events."""

    @property
    def is_data(self) -> bool:
        """Whether the events were recorded, as the observation or for a background."""
        return self.settings.data or self.role == "data"

    @property
    def reading(self) -> Reading:
        """How the files are read."""
        return self.settings.reading

    @property
    def null(self) -> str | None:
        """The null that the dataset alone stands for, if the signal has `nulls`."""
        return self.decays if self.decays in NULLS else None

    @cached_property
    def applied(self) -> dict[str, Variation]:
        """The `variations` that change this dataset's events."""
        return {
            name: variation
            for name, variation in self.variations.items()
            if variation.changes(self.settings, self.corrections)
        }

    @cached_property
    def shift_labels(self) -> list[str]:
        """The label of each side of the `variations` that move objects."""
        return [x for name, each in self.variations.items() for x in each.shift_labels(name)]

    @cached_property
    def weight_labels(self) -> list[str]:
        """The label of each change of the weight in the `variations`."""
        return [x for name, each in self.variations.items() for x in each.weight_labels(name)]

    @cached_property
    def shifts(self) -> int:
        """The number of sides under which this dataset's objects move."""
        return sum(len(each.shift_labels(name)) for name, each in self.applied.items())

    @property
    def momenta_move(self) -> bool:
        """Whether any momentum is corrected, shifted or changed by a detector response."""
        is_corrected = any(each.moves_momenta for each in self.corrections.values())
        return bool(self.shifts or self.settings.detector or is_corrected)

    @cached_property
    def treatment(self) -> str:
        """A hash of all that the dataset's selected events depend on, but for the files."""
        own = self.settings.model_dump(include={"reading", "pt_weights", "true_pt", "detector"})
        stored = {x: v for x, v in self.applied.items() if v.reads_file or v.shift_labels(x)}
        observed = [each.treatment for each in self.observed]
        kind = self.role, self.is_data, self.decays
        corrections = self.settings.calibrate, self.corrections, self.tallies
        return digest(own, kind, corrections, stored, observed, self.copied)

    def surveyed(self, survey: Survey) -> Self:
        """Return the dataset with what its variations take from the `survey` of its events."""
        stored = {name: len(sums) for name, sums in survey.reweighted.items()}
        measured = {name: each.measured(name, survey) for name, each in self.applied.items()}
        return replace(self, stored_ratios=stored, measured=measured)

    def without_files(self) -> Self:
        """Return the dataset without its lists of files, which would travel with every chunk."""
        settings = self.settings.model_copy(update={"files": ()})
        return replace(self, settings=settings, files={}, skipped={}, sources=())


@dataclass(frozen=True)
class Chunk:
    """Some consecutive events of one file, and the table that a step makes of them."""

    dataset: Input
    origin: str
    """The user's event file, which messages name."""
    stem: str
    """The URL of the table, without its number and suffix. It ends in a hash of all that the table
    depends on, so a table that is whole is up to date."""
    number: int = 0
    """The chunk's place among those with the same `stem`."""
    rows: int = 0
    """The rows of the table, as far as they are known."""
    repeated: Sequence[int] = ()
    """The entries to leave out, because another stream of data has them too."""
    selected: tuple[str, slice] | None = None
    """For a chunk to be reconstructed: the URL of a table of selected events, and its rows."""

    @property
    def url(self) -> str:
        """The URL of the chunk's table."""
        return f"{self.stem}-{self.number}.{'zip' if self.selected else 'parquet'}"

    @property
    def key(self) -> str:
        """The table's file name, which changes whenever its rows might."""
        return self.url.rpartition("/")[2]
