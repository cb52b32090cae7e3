"""The finished run that a study examines, and the means to repeat parts with other settings."""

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

SIZES = ("quick", "default", "paper")
T = TypeVar("T")
Result = TypeVar("Result")
DEFAULT_TOYS = 2000
MIN_EVENTS = 200


def in_signal_region(data: TrainingEvents) -> TrainingEvents:
    """Return the events that pass the cuts of the paper's signal region.

    If every background is one of the paper's, each process is scaled to the paper's yield.
    """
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
    """One test of a finished run: the argument that every study's function takes.

    The fit and the events are computed when a study first asks for them.
    """

    client: Client
    config: Config
    test: Test
    results: Results
    given_toys: int | None
    """The number of toys that the user asked for, if any."""
    size: str
    """One of `SIZES`: how many events, trees and iterations a study of the events affords."""

    @property
    def toys(self) -> int:
        """The number of toys for a study of the fit."""
        return self.given_toys or DEFAULT_TOYS

    def sized(self, quick: T, default: T, paper: T) -> T:
        """Return the one of three values that belongs to the size which the user asked for."""
        return (quick, default, paper)[SIZES.index(self.size)]

    @property
    def sampling(self) -> Reconstruction:
        """The settings of the reconstruction, with as many cDDPM draws as the size affords."""
        given = self.config.reconstruction
        samples = {"samples": self.sized(1, 4, 32)} if given.method == "cddpm" else {}
        return given.model_copy(update=samples)

    @property
    def cache(self) -> Path:
        """The folder of the run's cached event tables."""
        return self.results.folder / "cache"

    @cached_property
    def fit_model(self) -> FitModel:
        """The fit model, which lists the free rates and the systematics of the likelihood."""
        return read_fit_model(self.config)

    @cached_property
    def histogram_file(self) -> Future:
        """The content of the run's `histograms.root`, as it is held on the workers."""
        return self.share((self.results.folder / HISTOGRAMS).read_bytes())

    @cached_property
    def fit(self) -> Fit:
        """The templates and the likelihood of the test, as the run built them."""
        return self.submit_fit(self.fit_model, self.histogram_file).result()

    @cached_property
    def selection(self) -> Selection:
        """The tables of preselected events, from the cache if the run left them there."""
        return select(self.client, self.config, list_inputs(self.config), self.cache)

    @cached_property
    def tables(self) -> list[Chunk]:
        """The tables of reconstructed events, from which the histograms are filled."""
        return histograms.reconstruct(self.client, self.config, self.selection, self.cache)

    @cached_property
    def events(self) -> TrainingEvents:
        """The preselected simulation with its truth, thinned to `training.max_events` a sample."""
        return training_events(self.client, self.config, self.selection)

    @cached_property
    def region(self) -> TrainingEvents:
        """The simulated events in the paper's signal region, as `in_signal_region` scales them."""
        return in_signal_region(self.events)

    def changed(self, **settings: object) -> "Subject":
        """Return a subject with other settings, which selects and fits its events anew."""
        return replace(self, config=self.config.model_copy(update=settings))

    def share(self, value: object) -> Future:
        """Send `value` to the workers, as an argument for many tasks."""
        return share(self.client, value)

    def map(
        self, function: Callable[..., Result], cases: Iterable, *common: object, label: str = ""
    ) -> list[Result]:
        """Compute `function(case, *common)` for each case on the cluster, and return the results.

        With a `label`, a progress bar is shown.
        """
        futures = [self.client.submit(function, case, *common, pure=False) for case in cases]
        if label:
            done = as_completed(futures, loop=self.client.loop)
            for future in progress(done, label, len(futures)):
                future.result()
        return self.client.gather(futures)

    def each(
        self, function: Callable[..., Result], cases: Mapping, *common: object, label: str = ""
    ) -> dict[Any, Result]:
        """Apply `map` to the values of `cases`, and return each result under its case's key."""
        results = self.map(function, cases.values(), *common, label=label)
        return dict(zip(cases, results, strict=True))

    def submit_fit(self, fit_model: FitModel, histogram_file: bytes | Future) -> Future:
        """Start to build the test's `Fit` from these histograms, and return its Dask future."""
        job = self.config, self.test, fit_model, histogram_file
        return self.client.submit(fit_of_test, *job, pure=False)

    def refit(self, tables: list[Chunk] | None = None) -> Future:
        """Tune the score and fill the test's histograms again, and return the future of its `Fit`.

        Without reconstructed `tables`, the events are first selected and reconstructed again.
        """
        alone = self.changed(tests=(self.test,), state=None, min_effective_events=0)
        filled = histograms.fill(self.client, alone.config, tables or alone.tables, None)
        return alone.submit_fit(alone.fit_model, filled.histograms)


def both_significances(fit: Fit) -> dict[str, float]:
    """Return the columns `projected_z`, without MC statistics, and `expected_z`, with them."""
    return {"projected_z": fit.significance(Model.projected), "expected_z": fit.significance()}
