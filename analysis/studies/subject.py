"""The run that is being studied, and the ways in which studies vary it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from distributed import Client, Future, as_completed

from hwwbell.analysis.config import Config, Test
from hwwbell.analysis.fit.all_fits import fit_of_test
from hwwbell.analysis.fit.fit_model import FitModel, read_fit_model
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.progress import progress
from hwwbell.analysis.results import Results
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import Selection, select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import PAPER_SIGNAL_REGION, PAPER_YIELDS, Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.cuts import passes
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.scheduling.workers import share

__all__ = ["SIZES", "Subject", "both_significances", "in_signal_region"]

SIZES = ("quick", "default", "paper")
T = TypeVar("T")
DEFAULT_TOYS = 2000
MIN_EVENTS = 200


def in_signal_region(data: TrainingEvents) -> TrainingEvents:
    """Return the events in the paper's signal region, at its yields if they have its samples."""
    data = data[passes(data.events, PAPER_SIGNAL_REGION)]
    signal = int(data.has_truth().sum())
    if signal < MIN_EVENTS:
        raise HwwbellError(
            f"the study needs {MIN_EVENTS} signal events with truth in the paper's signal region, "
            f"and there are {signal}"
        )
    names = ["hww", *data.processes[1:]]
    if not set(names) <= PAPER_YIELDS.keys():
        return data
    simulated = np.bincount(data.process, data.weight, len(names))
    factors = [PAPER_YIELDS[name] for name in names] / np.where(simulated > 0, simulated, np.inf)
    return replace(data, generated_weight=data.generated_weight * factors[data.process])


@dataclass(frozen=True)
class Subject:
    """One test of a finished run. What a study does not ask for is not computed."""

    client: Client
    config: Config
    test: Test
    results: Results
    given_toys: int | None
    """The number of toys that the user asked for, if any."""
    size: str

    @property
    def toys(self) -> int:
        """The number of toys for a study of the fit."""
        return self.given_toys or DEFAULT_TOYS

    def sized(self, quick: T, default: T, paper: T) -> T:
        """Return the value for the size that was asked for."""
        return (quick, default, paper)[SIZES.index(self.size)]

    @property
    def sampling(self) -> Reconstruction:
        """The configured reconstruction, with as many posterior samples as the size affords."""
        given = self.config.reconstruction
        samples = {"samples": self.sized(1, 4, 32)} if given.method == "cddpm" else {}
        return given.model_copy(update=samples)

    @property
    def cache(self) -> Path:
        """The run's cache."""
        return self.results.folder / "cache"

    @cached_property
    def fit_model(self) -> FitModel:
        """The configuration's fit model."""
        return read_fit_model(self.config)

    @cached_property
    def histogram_file(self) -> Future:
        """The run's `histograms.root`, on the workers."""
        return self.share((self.results.folder / HISTOGRAMS).read_bytes())

    @cached_property
    def fit(self) -> Fit:
        """The test's fit, as the run made it."""
        return self.submit_fit(self.fit_model, self.histogram_file).result()

    @cached_property
    def selection(self) -> Selection:
        """The selected events."""
        return select(self.client, self.config, list_inputs(self.config), self.cache)

    @cached_property
    def tables(self) -> list[Chunk]:
        """The reconstructed events."""
        return histograms.reconstruct(self.client, self.config, self.selection, self.cache)

    @cached_property
    def events(self) -> TrainingEvents:
        """A bounded sample of the preselected simulation, with its truth."""
        return training_events(self.client, self.config, self.selection)

    @cached_property
    def region(self) -> TrainingEvents:
        """The `events` in the paper's signal region."""
        return in_signal_region(self.events)

    def changed(self, **settings: object) -> "Subject":
        """Return the subject with other settings, whose events are selected anew when needed."""
        return replace(self, config=self.config.model_copy(update=settings))

    def share(self, value: Any) -> Future:
        """Send `value` to the workers, as an argument for many tasks."""
        return share(self.client, value)

    def map(
        self, function: Callable[..., Any], cases: Iterable[Any], *common: Any, label: str = ""
    ) -> list[Any]:
        """Return `function(case, *common)` of each case, from the cluster. A `label` adds a bar."""
        futures = [self.client.submit(function, case, *common, pure=False) for case in cases]
        if label:
            done = as_completed(futures, loop=self.client.loop)
            for future in progress(done, label, len(futures)):
                future.result()
        return self.client.gather(futures)

    def each(
        self, function: Callable[..., Any], cases: Mapping[T, Any], *common: Any, label: str = ""
    ) -> dict[T, Any]:
        """Return the results of `map` for named cases, by their names."""
        results = self.map(function, cases.values(), *common, label=label)
        return dict(zip(cases, results, strict=True))

    def submit_fit(self, fit_model: FitModel, histogram_file: bytes | Future) -> Future:
        """Start to build the test's `Fit` on the cluster."""
        job = self.config, self.test, fit_model, histogram_file
        return self.client.submit(fit_of_test, *job, pure=False)

    def refit(self, tables: list[Chunk] | None = None) -> Future:
        """Tune and fill the test's histograms anew, and start to build its `Fit`.

        Without reconstructed `tables`, the work starts from the event files.
        """
        alone = self.changed(tests=(self.test,), state=None, min_effective_events=0)
        filled = histograms.fill(self.client, alone.config, tables or alone.tables, None)
        return alone.submit_fit(alone.fit_model, filled.histograms)


def both_significances(fit: Fit) -> dict[str, float]:
    """Return the expected Z without and with MC statistics, as two columns of a table."""
    return {"projected_z": fit.significance(Model.projected), "expected_z": fit.significance()}
