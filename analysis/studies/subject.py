"""The run that is being studied, and the ways in which studies vary it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, as_completed

from hwwbell.analysis.config import Config, Test
from hwwbell.analysis.fit.fit_model import FitModel, read_fit_model
from hwwbell.analysis.fit.hypotheses import Hypothesis
from hwwbell.analysis.fit.inference import Fit, hypothesis_of, prepare
from hwwbell.analysis.progress import progress
from hwwbell.analysis.results import Results
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import Selection, select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.processors.runner import Chunk
from hwwbell.processors.workers import share

__all__ = ["SIZES", "Subject", "refit"]

SIZES = ("quick", "default", "paper")
T = TypeVar("T")


def refit(
    config: Config, test: Test, model: FitModel, stored: bytes, hypothesis: Hypothesis | None = None
) -> Fit:
    """The fit of `test`, or of another hypothesis in its channels, from a file of histograms."""
    hypothesis = hypothesis or hypothesis_of(config, test)
    return prepare(config, test.key, hypothesis, model, stored, Path())[0]


def _rebuilt(config: Config, test: Test, fit_model: FitModel, stored: bytes) -> Workspace:
    return refit(config, test, fit_model, stored).workspace


@dataclass(frozen=True)
class Subject:
    """One test of a finished run. What a study does not ask for is not computed."""

    client: Client
    config: Config
    test: Test
    results: Results
    toys: int
    size: str

    def sized(self, quick: T, default: T, paper: T) -> T:
        """The value for the size that was asked for."""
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
        """The configuration's."""
        return read_fit_model(self.config)

    @cached_property
    def workspace(self) -> Workspace:
        """The test's, as written."""
        return self.results.read_workspace(self.test.key)

    @property
    def model(self) -> Model:
        """Its likelihood."""
        return read_model(self.workspace)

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

    def share(self, value: Any) -> Future:
        """`value` as an argument for many tasks."""
        return share(self.client, value)

    def map(
        self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], label: str = ""
    ) -> list[Any]:
        """`function` of each tuple of arguments, on the cluster; with a `label`, under a bar."""
        futures = [self.client.submit(function, *x, pure=False) for x in arguments]
        if label:
            for future in progress(
                as_completed(futures, loop=self.client.loop), label, len(futures)
            ):
                future.result()
        return self.client.gather(futures)

    def refitted(self, variants: Iterable[tuple[dict[str, Any], FitModel]]) -> list[Model]:
        """The likelihoods for other settings and fit models, from the run's histograms."""
        stored = self.share((self.results.folder / HISTOGRAMS).read_bytes())
        jobs = [(self.config.model_copy(update=x), self.test, y, stored) for x, y in variants]
        return [read_model(workspace) for workspace in self.map(_rebuilt, jobs)]

    def rebinned(self, variants: Iterable[dict[str, Any]]) -> list[Model]:
        """The likelihoods for other binnings, from the run's reconstructed events."""
        futures = []
        for settings in variants:
            alone = {"tests": (self.test,), "state": None, "min_effective_events": 0}
            config = self.config.model_copy(update=alone | settings)
            stored = histograms.fill(self.client, config, self.tables, None)[HISTOGRAMS]
            futures.append(self.client.submit(_rebuilt, config, self.test, self.fit_model, stored))
        return [read_model(workspace) for workspace in self.client.gather(futures)]
