"""The run that is being studied, and the ways in which studies vary it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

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
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.scheduling.workers import share

__all__ = ["SIZES", "Subject", "both_significances"]

SIZES = ("quick", "default", "paper")
T = TypeVar("T")
DEFAULT_TOYS = 2000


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
        """The number of toys in a study of the fit."""
        return self.given_toys or DEFAULT_TOYS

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
    def histogram_file(self) -> bytes:
        """The run's `histograms.root`."""
        return (self.results.folder / HISTOGRAMS).read_bytes()

    @cached_property
    def fit(self) -> Fit:
        """The test's, as the run made it."""
        job = self.config, self.test, self.fit_model, self.share(self.histogram_file)
        return self.map(fit_of_test, [job])[0]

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

    def refitted(self, variants: Iterable[tuple[Mapping[str, object], FitModel]]) -> list[Fit]:
        """The test for other settings and fit models, from the run's histograms."""
        stored = self.share(self.histogram_file)
        jobs = [
            (self.config.model_copy(update=settings), self.test, fit_model, stored)
            for settings, fit_model in variants
        ]
        return self.map(fit_of_test, jobs)

    def rebinned(self, variants: Iterable[Mapping[str, object]]) -> list[Fit]:
        """The test for the binnings of other settings, from the run's reconstructed events."""
        futures = []
        for settings in variants:
            alone = {"tests": (self.test,), "state": None, "min_effective_events": 0}
            config = self.config.model_copy(update={**alone, **settings})
            stored = histograms.fill(self.client, config, self.tables, None).histograms
            job = config, self.test, self.fit_model, stored
            futures.append(self.client.submit(fit_of_test, *job, pure=False))
        return self.client.gather(futures)


def both_significances(fit: Fit) -> dict[str, float]:
    """The Asimov Z without and with MC statistics, as two columns of a table."""
    return {"projected_z": fit.significance(Model.projected), "expected_z": fit.significance()}
