"""The groups of settings that stand under single keys of a configuration."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic

from hwwbell.physics.separable_states import MassGrid
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.processors.regions import MAX_BINS, Edges
from hwwbell.settings import Luminosity, Name, Positive, Settings

Null = Literal["separable", "dephased", "longitudinal", "product"]
Regions = Annotated[tuple[Name, ...], pydantic.Field(min_length=1)]


class Observable(Settings):
    """The binning of I3 or of a feature."""

    bins: Edges
    """The bin edges, in the observable's unit."""
    outside: Literal["edge", "rescale"] = "edge"
    """Events beyond the edges join the outer bins; or, as in the paper, they are dropped and each
    template is scaled back up to its whole yield."""


class ScoreBinning(Settings):
    """The tuning and the binning of the learned score."""

    max_bins: Annotated[int, pydantic.Field(ge=2, le=MAX_BINS)] = 18
    """The most bins of a test's score in each signal region. The measurement of the state gets
    twice as many, as long as that is not over 80. More bins make every fit slower."""
    min_events: Positive = 100
    """The effective simulated events that each hypothesis and the background keep in every bin."""
    max_bin_events: Annotated[float, pydantic.Field(ge=100, le=1e12)] | None = 2000
    """Bins of the score or of a control region that expect more events are scaled down in the
    workspace, at the same total error, so that MINUIT's errors are right. With null, the workspace
    has the plain event counts."""
    frozen: Path | None = None
    """The output folder of an earlier run, whose score and bins are used in place of tuning them.
    That run must have the same models, preselection, regions and features."""


class Bootstrap(Settings):
    """The principal components that a fit model's `bootstrap` systematic stands for."""

    replicas: Annotated[int, pydantic.Field(ge=10, le=1_000_000)] = 1000
    """The number of bootstrap replicas of each template."""
    variance: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.99
    """The share of the variance that the modes keep."""
    max_modes: pydantic.PositiveInt = MAX_BINS
    """The most principal components of each template."""


class Test(Settings):
    """A hypothesis test of the Standard Model's entangled state against one null."""

    observable: Name
    """What the signal regions histogram: `score`, or a name under `observables`."""
    against: Null
    """The null hypothesis."""
    regions: Regions
    """The signal and control regions that are fitted together. They must not overlap."""
    name: Name | None = None
    """The test's name, which is OBSERVABLE_NULL by default."""

    @property
    def key(self) -> str:
        """The test's name in the results, which is also that of its folder in `fits/`."""
        return self.name or f"{self.observable}_{self.against}"


class Yields(Settings):
    """Stated yields in place of cross sections: one scale factor per sample."""

    region: Name
    """The region in which the samples have the stated `events`."""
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
    """The inner edges, in GeV, of the lighter W's mass. The score is tuned on these bins. For the
    null each bin is cut in two, and the state's rate is free in each half."""
    heavy_mass_edges: Annotated[Edges, pydantic.Field(max_length=5)] = (70, 80.4, 83)
    """The inner edges, in GeV, for the heavier W, which keeps its line shape."""

    @pydantic.field_validator("mass_edges", "heavy_mass_edges")
    @classmethod
    def _in_gev(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        """Refuse edges in MeV, which would put all events in one cell and so narrow the null."""
        if any(edge > HIGGS_MASS for edge in edges):
            raise ValueError(f"must be in GeV, and no W is heavier than {HIGGS_MASS:g} GeV here")
        return edges

    @property
    def grid(self) -> MassGrid:
        """The grid of cells in the two W masses that the edges define."""
        return MassGrid(self.mass_edges, self.heavy_mass_edges)
