"""The results of a run as a whole."""

from typing import Any

from hwwbell.analysis.records.base import Record
from hwwbell.analysis.records.comparisons import Comparison, ControlFit
from hwwbell.analysis.records.state import StateResult
from hwwbell.analysis.records.study import StoredTable
from hwwbell.analysis.records.tests import ChannelYields, TestResult
from hwwbell.analysis.records.validation import Validation


class Shape(Record):
    """A histogram that adds up to 1."""

    share: list[float]
    """The share of the events in each bin."""
    error: list[float]
    """The error of each share from the limited number of simulated events."""


class I3Closure(Record):
    """Each process's true and reconstructed I3."""

    region: str
    """The first signal region that histograms I3."""
    edges: list[float]
    """The bin edges of I3."""
    samples: dict[str, dict[str, Shape]]
    """Each sample's shapes: `truth`, `nominal` as it is fitted, and `tagged` with the true
    process."""


class TrueState(Record, extra="allow"):
    """The spin state of uncut signal events, with the keys of `hwwbell tomography --json`."""

    events: int
    """The number of events."""
    i3: float
    """The mean I3 of the events."""
    i3_error: float
    """The statistical error of `i3`."""
    c: list[list[float]]
    """The Gell-Mann correlation matrix."""
    c_predicted: list[list[float]]
    """The Gell-Mann correlation matrix that leading order predicts."""


class StoredDataset(Record, extra="allow"):
    files: list[str]
    detector: dict[str, Any] | None = None


class Labelled(Record, extra="allow"):
    label: str | None = None


class StoredSample(Labelled):
    role: str
    datasets: list[StoredDataset]


class StoredRegion(Labelled):
    bdt: bool


class StoredPlots(Record, extra="allow"):
    experiment: str | None = None
    label: str = ""
    energy: float | None = None
    colours: dict[str, str] = {}


class StoredConfig(Record, extra="allow"):
    """A configuration as any release stored it."""

    samples: dict[str, StoredSample]
    regions: dict[str, StoredRegion]
    variations: dict[str, Labelled]
    yields: dict[str, Any] | None
    detector: dict[str, Any] | None = None
    plots: StoredPlots = StoredPlots()


class StageTime(Record):
    """The duration and throughput of one stage of a run."""

    seconds: float
    """The wall-clock time in seconds."""
    events_per_second: float | None
    """The stage's throughput; null for a stage that works on histograms."""


class Provenance(Record, extra="allow"):
    """The inputs of a run. The record also has `source_hash`, `seeds`, `models` (their hashes) and
    `inputs`."""

    versions: dict[str, str]
    """The versions of hwwbell and its libraries."""
    configuration: StoredConfig
    """The configuration, with every default filled in."""
    skipped_files: dict[str, str]
    """The cause for each file that `skip_bad_files` left out."""
    stages: dict[str, StageTime] = {}
    """The time that each stage took, by its name."""
    model_warnings: list[str] = []
    """Where the events differ from those that the models were trained on."""


class RunRecord(Record):
    """The content of `results.json`."""

    tests: list[TestResult]
    """The result of each test. The first test is the headline."""
    validation: Validation
    """The checks of the headline."""
    state: StateResult | None
    """The measured spin state, if the configuration asks for it."""
    data_mc: list[Comparison] = []
    """The distributions that are compared with data, before any fit."""
    control_fit: ControlFit | None = None
    """The fit of the control regions alone, if a test has any."""
    failed_fits: list[str] = []
    """The diagnostics and checks that are incomplete because a fit did not converge."""
    format_version: int
    """The version of this file's format."""
    luminosity: float
    """The integrated luminosity, per fb."""
    yields: dict[str, dict[str, float]]
    """Events by region and sample, with the signal in the Standard Model. Blind data are absent."""
    cutflow: dict[str, dict[str, dict[str, tuple[float, float]]]]
    """Events and their error, by region ('' is the preselection), step and sample."""
    closure: I3Closure | None
    """The true and reconstructed I3, if a test histograms I3."""
    tomography: TrueState | None
    """The spin state at truth level, if there are uncut signal events with truth."""
    studies: dict[str, StoredTable]
    """The tables of the studies, by the names of their CSV files."""
    provenance: Provenance
    """The configuration, files and versions that the results were made from."""

    @property
    def headline(self) -> TestResult:
        """The first test."""
        return self.tests[0]

    @property
    def stacks(self) -> dict[str, tuple[TestResult, ChannelYields]]:
        """Each fitted distribution under 'OBSERVABLE_REGION', with the first test that fits it."""
        found: dict[str, tuple[TestResult, ChannelYields]] = {}
        for test in self.tests:
            for channel in test.channels:
                if channel.observable != "count":
                    found.setdefault(f"{channel.observable}_{channel.region}", (test, channel))
        return found
