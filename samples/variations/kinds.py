"""The one interface of all systematic variations, and its three kinds.

A variation gives the simulated events `OtherWeights`, or it has `MovedObjects`, or it puts
`OtherEvents` in their place. It may use truth, because it alters the simulation. What is then
applied to the events may not.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import awkward as ak
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import Dileptons
from hwwbell.physics.simulated import Simulated
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.datasets import Dataset, PeriodName
from hwwbell.samples.variations.survey import Survey
from hwwbell.settings import Name, Settings

NOMINAL = "nominal"
"""The label of a histogram without any variation."""
SIGNS = (1, -1)
"""The two sides of a variation, up and down."""
Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]


def side_labels(variations: Iterable[str]) -> list[str]:
    """Return NAME_up and NAME_down for each name. No other label of a histogram ends so."""
    return [f"{name}_{side}" for name in variations for side in ("up", "down")]


@dataclass(frozen=True)
class FromFile:
    """What a variation works out while a file is open, to be stored beside the selected events."""

    ratios: Sequence[Array] = ()
    """Changes of each event's weight, as ratios to the nominal weight."""
    objects: Sequence[ak.Array] = ()
    """The fields of the record that are changed upwards and downwards."""


class Variation(Settings):
    """A systematic variation. Each method does nothing unless a kind of variation overrides it."""

    kind: str
    label: str | None = None
    """What figures and tables call the variation; its name by default."""
    group: Literal["detector", "theory"] | None = None
    """Where its impact is counted. By default slopes, weights and files are `theory`."""
    correlated: bool = True
    """Whether it is the same in all periods. If not, it becomes one NAME_PERIOD for each."""
    samples: Annotated[tuple[Name, ...], pydantic.Field(min_length=1)] | None = None
    """The samples that it applies to; all simulated events by default. Slopes, rates and weights
    also change the data in a data-driven background that is named here."""
    periods: Annotated[tuple[PeriodName, ...], pydantic.Field(min_length=1)] | None = None
    """The periods that it applies to; all by default."""

    default_group: ClassVar[Literal["detector", "theory"]] = "detector"
    suits_data: ClassVar[bool] = False
    """Whether it can change the recorded events of a data-driven background that it names."""
    tilts_a_spectrum: ClassVar[bool] = False
    """Whether it is a smooth change of a spectrum, which the report checks for faking a signal."""
    pairs_events: ClassVar[bool] = True
    """Whether its histograms hold the nominal events, so that their statistical errors cancel."""
    keeps_normalisation: ClassVar[bool] = False
    """Whether the `other_datasets` are the nominal events again, and are scaled as those."""
    reads_file: ClassVar[bool] = False
    """Whether `from_file` stores something even in a dataset without corrections."""

    # Planning: which nuisance parameters the variation is, and which events it changes.

    def directions(self) -> list[Self]:
        """Return one variation for each nuisance parameter that this one stands for."""
        return [self]

    def in_period(self, period: str, nominal: Mapping[str, Sequence[Dataset]]) -> Self:
        """Return the variation for one period only. `nominal` has each sample's datasets."""
        return self.model_copy(update={"periods": (period,)})

    def applies_to(self, sample: str) -> bool:
        """Say whether the variation is meant for that signal or background."""
        return self.samples is None or sample in self.samples

    @property
    def changes_data(self) -> bool:
        """Whether the variation changes the recorded events of its data-driven backgrounds."""
        return self.suits_data and self.samples is not None

    @property
    def corrections(self) -> dict[str, str]:
        """The corrections whose uncertainty the variation is, each with the kind it must be."""
        return {}

    def changes(self, dataset: Dataset, corrections: Mapping[str, Correction]) -> bool:
        """Say whether the variation changes a dataset of its samples that has these corrections."""
        return (
            (self.changes_data or not dataset.data)
            and (self.periods is None or dataset.period in self.periods)
            and (not self.corrections or any(name in corrections for name in self.corrections))
        )

    def check_correction(self, correction: Correction) -> None:
        """Fail unless one of the variation's `corrections` takes the inputs that it is given."""

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say what keeps the variation from doing its work on the surveyed events, if anything."""
        return None

    def lacks(self, survey: Survey) -> str | None:
        """Name the objects that the variation acts on, if the surveyed events have none at all."""
        return None

    # Events: each kind overrides one of these groups.

    def from_file(self, corrected: Corrected) -> FromFile:
        """Work out what needs the open file."""
        return FromFile()

    def weight_labels(self, name: str) -> list[str]:
        """Return the label of each of the variation's `factors`, given its `name`."""
        return []

    def measured(self, name: str, survey: Survey) -> list[float]:
        """Return the numbers that the `factors` take from the `survey` of a whole dataset."""
        return []

    def factors(
        self, events: Dileptons, truth: Simulated, stored: Sequence[Array], measured: list[float]
    ) -> Sequence[Array]:
        """Return the factor on each event's weight, for each of the `weight_labels`.

        `stored` has the ratios that `from_file` gave, and `measured` what that method gave.
        """
        return []

    def shift_labels(self, name: str) -> list[str]:
        """Return the label of each side under which objects are `moved`."""
        return []

    def moved(self, detector: Detector, truth: Simulated, sign: int) -> Detector:
        """Return the events shifted up (+1) or down (-1)."""
        return detector

    def other_datasets(self, nominal: Sequence[Dataset]) -> list[Sequence[Dataset]]:
        """Return the datasets that stand for a sample's `nominal` ones, up and then down."""
        return []

    @property
    def compared_samples(self) -> tuple[str, ...]:
        """If only the shape of the `other_datasets` counts, the samples to compare it with."""
        return ()

    # Fits: from the histograms of the variation's sides to one standard deviation.

    def labels(self, name: str) -> list[str]:
        """Return the labels of all histograms that the variation fills."""
        return side_labels([name])

    def one_sigma(self, nominal: Array, sides: Array) -> tuple[Array, Array]:
        """Return the yields one standard deviation up and down, from `sides`: (label, bin)."""
        return sides[0], sides[1] if len(sides) > 1 else 2 * nominal - sides[0]

    def independent_changes(self, nominal: Array, sides: Sequence[Array]) -> list[Array]:
        """Return how any sums change at one standard deviation, which a score is tuned to bear."""
        up, down = sides
        return [(up - down) / 2]


class OtherWeights(Variation):
    """A variation that changes only the weight of each event."""

    def weight_labels(self, name: str) -> list[str]:
        """Return the label of each factor."""
        return self.labels(name)

    def factors(
        self, events: Dileptons, truth: Simulated, stored: Sequence[Array], measured: list[float]
    ) -> Sequence[Array]:
        """Return the ratios that `from_file` stored, or else the `factor` up and down."""
        return stored if len(stored) else [self.factor(events, truth, sign) for sign in SIGNS]

    def factor(self, events: Dileptons, truth: Simulated, sign: int) -> Array:
        """Return the factor on each event's weight, up (+1) or down (-1)."""
        raise NotImplementedError


class MovedObjects(Variation):
    """A variation of the momenta. The events that it changes are selected and observed again."""

    def shift_labels(self, name: str) -> list[str]:
        """Return the labels of the two sides."""
        return self.labels(name)

    def in_file(self, corrected: Corrected, sign: int) -> ReadEvents:
        """Return a batch shifted up (+1) or down (-1), before the requirements on pT."""
        truth = record.simulated(corrected.as_stored)
        return corrected.read.moved_to(self.moved(corrected.read.detector, truth, sign))

    def weight_ratio(self, corrected: Corrected, shifted: ReadEvents, sign: int) -> Array:
        """Return the change of each event's weight, if the scale factors follow one side."""
        return corrected.ratio_under(shifted, {})

    def from_file(self, corrected: Corrected) -> FromFile:
        """Look up the scale factors under each side, and keep objects that cannot be moved later.

        A table holds only the objects that are identified, and no leptons of a vetoed event. So if
        a shift may change those, the shifted objects are stored too.
        """
        keeps_objects = self.reads_file or corrected.selects_again
        ratios, objects = [], []
        for sign in SIGNS if keeps_objects or corrected.factors else ():
            shifted = self.in_file(corrected, sign).identified()
            ratios += [self.weight_ratio(corrected, shifted, sign)] if corrected.factors else []
            objects += [corrected.changes(shifted)] if keeps_objects else []
        return FromFile(ratios, objects)


class OtherEvents(Variation):
    """A variation for which other events are read, and histogrammed as a sample of their own."""

    pairs_events = False

    def labels(self, name: str) -> list[str]:
        """Return the label of `up`, and that of `down` if the variation has one."""
        return side_labels([name])[: 2 if vars(self)["down"] else 1]
