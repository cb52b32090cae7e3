"""The test that is being studied, and the ways in which studies vary it."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client

from hwwbell.analysis import histograms
from hwwbell.analysis.config import Config, Test
from hwwbell.analysis.fit_model import FitModel
from hwwbell.analysis.inference import Places, prepare_test
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.processors.runner import Chunk

__all__ = ["Rows", "Study", "Subject"]

Rows = list[dict[str, Any]]


def _rebuilt(config: Config, test: Test, fit_model: FitModel, source: Path) -> Workspace:
    with tempfile.TemporaryDirectory() as scratch:
        places = Places(source, Path(scratch), Path(scratch))
        return prepare_test(config, test, fit_model, places).workspace


@dataclass(frozen=True)
class Subject:
    """One test of a finished run."""

    client: Client
    config: Config
    test: Test
    fit_model: FitModel
    folder: Path
    workspace: Workspace
    tables: list[Chunk]
    toys: int

    @property
    def model(self) -> Model:
        """The likelihood as written."""
        return read_model(self.workspace)

    def map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> list[Any]:
        """`function` of each tuple of arguments, on the cluster."""
        return self.client.gather([self.client.submit(function, *x, pure=False) for x in arguments])

    def refitted(self, variants: Iterable[tuple[dict[str, Any], FitModel]]) -> list[Model]:
        """The likelihoods for other settings and fit models, from the run's histograms."""
        jobs = [(self.config.model_copy(update=x), self.test, y, self.folder) for x, y in variants]
        return [read_model(workspace) for workspace in self.map(_rebuilt, jobs)]

    def rebinned(self, variants: Iterable[dict[str, Any]]) -> list[Model]:
        """The likelihoods for other binnings, from the run's reconstructed events."""
        with tempfile.TemporaryDirectory(dir=self.folder / "cache") as scratch:
            futures = []
            for index, settings in enumerate(variants):
                alone = {"tests": (self.test,), "state": None, "min_effective_events": 0}
                config, folder = (
                    self.config.model_copy(update=alone | settings),
                    Path(scratch) / str(index),
                )
                histograms.fill(self.client, config, self.tables, folder, label=None)
                futures.append(
                    self.client.submit(_rebuilt, config, self.test, self.fit_model, folder)
                )
            return [read_model(workspace) for workspace in self.client.gather(futures)]


@dataclass(frozen=True)
class Study:
    """A table, and which of its columns make its figure."""

    compute: Callable[[Subject], Rows]
    x: str
    y: tuple[str, ...]
    letter: str = ""
    """Its letter in appendix G of the paper."""
    group: str | None = None
    """The column whose values each get a curve."""
    log: str = ""
    """The axes that are logarithmic."""

    @property
    def description(self) -> str:
        """What it shows."""
        return " ".join((self.compute.__doc__ or "").split())
