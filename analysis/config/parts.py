"""The smaller settings of a configuration."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic

from hwwbell.physics.separable_states import MassGrid
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.processors.regions import MAX_BINS, Edges
from hwwbell.settings import Luminosity, Name, Positive, Settings

__all__ = [
    "Bootstrap",
    "Null",
    "Observable",
    "Regions",
    "ScoreBinning",
    "Separable",
    "Test",
    "Yields",
]

Null = Literal["separable", "dephased", "longitudinal", "product"]
Regions = Annotated[tuple[Name, ...], pydantic.Field(min_length=1)]


class Observable(Settings):
    """The binning of I3 or of a feature."""

    bins: Edges
    outside: Literal["edge", "rescale"] = "edge"
    """Events beyond the edges join the outer bins; or, as in the paper, they are dropped and each
    template is scaled back up to its whole yield."""


class ScoreBinning(Settings):
    """The automatic binning of the learned score."""

    max_bins: Annotated[int, pydantic.Field(ge=2, le=MAX_BINS)] = 18
    """More bins add more noise than significance. The state measurement gets twice as many."""
    min_events: Positive = 100
    """The effective simulated events that each hypothesis and the background keep in every bin."""
    max_bin_events: Annotated[float, pydantic.Field(ge=100, le=1e12)] | None = 2000
    """A workspace has larger bins scaled down, at the same total error, so that MINUIT's errors are
    right. With null it has the plain event counts."""
    frozen: Path | None = None
    """The output folder of an earlier run, whose score and bins are used in place of tuning them.
    That run must have the same models, preselection, regions and features."""


class Bootstrap(Settings):
    """The principal components that a fit model's `bootstrap` systematic stands for."""

    replicas: Annotated[int, pydantic.Field(ge=10, le=1_000_000)] = 1000
    variance: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.99
    """The share of the variance that the modes keep."""
    max_modes: pydantic.PositiveInt = MAX_BINS


class Test(Settings):
    """The Standard Model's entangled state against one null."""

    observable: Name
    """`score`, or a name under `observables`."""
    against: Null
    regions: Regions
    """Fitted together; they must not overlap."""
    name: Name | None = None
    """The test's name, which is OBSERVABLE_NULL by default."""

    @property
    def key(self) -> str:
        """The name of the test's folder."""
        return self.name or f"{self.observable}_{self.against}"


class Yields(Settings):
    """Stated yields in place of cross sections: one scale factor per sample."""

    region: Name
    luminosity: Luminosity
    """The luminosity, per fb, that `events` are for."""
    events: dict[Name, Positive]
    """The expected events of each sample, before any BDT."""


class Separable(Settings):
    """The bins of the two W masses in which a separable state may have any populations."""

    mass_edges: Annotated[Edges, pydantic.Field(min_length=3, max_length=24)] = (
        *(12, 18, 24, 29, 33),
        *(37, 41, 43, 45, 47, 50),
    )
    """The inner edges, in GeV, for the lighter W. The score is tuned on these bins. For the null
    each is cut in two, and the state's rate is free in each half."""
    heavy_mass_edges: Annotated[Edges, pydantic.Field(max_length=5)] = (70, 80.4, 83)
    """The inner edges, in GeV, for the heavier W, which keeps its line shape."""

    @pydantic.field_validator("mass_edges", "heavy_mass_edges")
    @classmethod
    def _in_gev(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        """Edges in MeV would put all events in one cell, which narrows the null and raises Z."""
        if any(edge > HIGGS_MASS for edge in edges):
            raise ValueError(f"must be in GeV, and no W is heavier than {HIGGS_MASS:g} GeV here")
        return edges

    @property
    def grid(self) -> MassGrid:
        """The cells that these edges make."""
        return MassGrid(self.mass_edges, self.heavy_mass_edges)
