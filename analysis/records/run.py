"""The results of a run as a whole."""

from typing import Any

from hwwbell.analysis.records.base import OpenRecord, Record
from hwwbell.analysis.records.comparisons import Comparison, ControlFit
from hwwbell.analysis.records.state import StateResult
from hwwbell.analysis.records.study import StoredTable
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.records.validation import Validation

__all__ = [
    "FitResults",
    "I3Closure",
    "Provenance",
    "RunRecord",
    "Shape",
    "StageTime",
    "StoredConfig",
    "TrueState",
]


class Shape(Record):
    """A histogram that adds up to 1."""

    share: list[float]
    """In each bin."""
    error: list[float]
    """From the number of simulated events."""


class I3Closure(Record):
    """Each process's true and reconstructed I3."""

    region: str
    """The first signal region that histograms I3."""
    edges: list[float]
    """Its bins."""
    samples: dict[str, dict[str, Shape]]
    """By sample: `truth`, `nominal` as it is fitted, and `tagged` with the true process."""


class TrueState(OpenRecord):
    """The spin state of uncut signal events, with the keys of `hwwbell tomography --json`."""

    events: int
    """Their number."""
    i3: float
    """Their mean I3."""
    i3_error: float
    """Its error."""
    c: list[list[float]]
    """The Gell-Mann correlation matrix."""
    c_predicted: list[list[float]]
    """The same at leading order."""


class StoredDataset(OpenRecord):
    files: list[str]


class Labelled(OpenRecord):
    label: str | None = None


class StoredSample(Labelled):
    role: str
    datasets: list[StoredDataset]


class StoredRegion(Labelled):
    bdt: bool


class StoredPlots(OpenRecord):
    experiment: str | None = None
    label: str = ""
    energy: float | None = None


class StoredConfig(OpenRecord):
    """A configuration as any release stored it."""

    samples: dict[str, StoredSample]
    regions: dict[str, StoredRegion]
    variations: dict[str, Labelled]
    yields: dict[str, Any] | None
    detector: dict[str, Any] | None = None
    plots: StoredPlots = StoredPlots()


class StageTime(Record):
    """How long a stage took."""

    seconds: float
    """On the clock."""
    events_per_second: float | None
    """Null for a stage that works on histograms."""


class Provenance(OpenRecord):
    """What the results were made from. It also has `source_hash`, `seeds`, `models` (their
    hashes) and `inputs`."""

    versions: dict[str, str]
    """Of hwwbell and its libraries."""
    configuration: StoredConfig
    """With every default filled in."""
    skipped_files: dict[str, str]
    """The cause for each file that `skip_bad_files` left out."""
    stages: dict[str, StageTime] = {}
    """By name."""
    model_warnings: list[str] = []
    """Where the events differ from those that the models were trained on."""


class FitResults(Record):
    """What the fits of a run give."""

    tests: list[TestResult]
    """The first is the headline."""
    validation: Validation
    """The checks of the headline."""
    state: StateResult | None
    """The measured spin state, if the configuration asks for it."""
    data_mc: list[Comparison] = []
    """The distributions that are compared with data, before any fit."""
    control_fit: ControlFit | None = None
    """If a test has control regions."""
    failed_fits: list[str] = []
    """The diagnostics and checks that are incomplete because a fit did not converge."""


class RunRecord(FitResults):
    """The content of `results.json`."""

    format_version: int
    """Of this file."""
    luminosity: float
    """Per fb."""
    yields: dict[str, dict[str, float]]
    """Events by region and sample, with the signal in the Standard Model. Blind data are absent."""
    cutflow: dict[str, dict[str, dict[str, tuple[float, float]]]]
    """Events and their error, by region ('' is the preselection), step and sample."""
    closure: I3Closure | None
    """If a test histograms I3."""
    tomography: TrueState | None
    """If there are uncut signal events with truth."""
    studies: dict[str, StoredTable]
    """By the name of the table's CSV file."""
    provenance: Provenance
    """What the results were made from."""

    @property
    def headline(self) -> TestResult:
        """The first test."""
        return self.tests[0]
