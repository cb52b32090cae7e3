"""A pyhf workspace as arrays: its parameters, constraints and likelihood."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from scipy.special import kl_div

from hwwbell.analysis.stats.parameters import Parameters, read_parameters
from hwwbell.analysis.stats.prediction import Predictor
from hwwbell.analysis.stats.specification import Specification, Workspace, parse
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

BATCH_SIZE = 2**20
"""The number of derivatives that are held at once, which keeps memory flat in the fits."""
STEP = 1e-5
"""The change of a parameter over which the samples' yields are differenced."""


@dataclass(frozen=True)
class Data:
    """The datasets of a batch of fits."""

    counts: Array
    """The events in each bin, with the shape (fits, bins)."""
    auxiliary: Array
    """The centre of each parameter's constraint: (fits, parameters).

    For a Poisson constraint, it is the auxiliary count over the count expected at a parameter of 1.
    """
    exposure: Array
    """The luminosity relative to the workspace's: (fits,)."""

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: Any) -> "Data":
        return Data(self.counts[index], self.auxiliary[index], self.exposure[index])

    @classmethod
    def joined(cls, parts: Sequence["Data"]) -> "Data":
        """Join several batches into one."""
        return cls(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.auxiliary for part in parts]),
            np.concatenate([part.exposure for part in parts]),
        )


@dataclass(frozen=True)
class Model(Parameters):
    """The likelihood of a workspace: a Poisson term for each bin, and the constraints."""

    regions: Array
    """The name of each bin's region."""
    samples: Array
    """The samples' names in each bin, as (samples, bins). A region with fewer is padded with ''."""
    predictor: Predictor
    poi: int
    """The position of the parameter of interest."""
    mc_statistics: Array
    """The mask of the parameters that stand for the limited number of simulated events."""
    observed_counts: Array
    """The events in each bin, channel after channel."""
    observed_auxiliary: Array | None = None
    """The auxiliary measurements that go with those counts, if they are not `centre`."""
    tolerance: float = 1e-7
    """A fit has converged when a step would lower -2 ln L by less than this."""
    starts: int = 1
    """The number of starting points that `fitter.fit` tries for the observed counts."""

    @cached_property
    def poisson(self) -> Array:
        """The mask of the constraints that are counts of 1 / width^2 events, and not Gaussian."""
        return self.types == "shapesys"

    @property
    def is_poi(self) -> Array:
        """The mask of the parameter of interest."""
        return np.arange(len(self.names)) == self.poi

    def fixing(self, mask: Array) -> Self:
        """Return the model with further parameters fixed at their initial values."""
        return replace(self, fixed=self.fixed | mask)

    def entangled(self) -> Self:
        """Return the model with the parameter of interest fixed at its initial 1."""
        return self.fixing(self.is_poi)

    def projected(self) -> Self:
        """Return the model without the templates' MC statistics."""
        return self.fixing(self.mc_statistics)

    def statistics_only(self) -> Self:
        """Return the model without any constrained parameter. Free rates still float."""
        return self.fixing(self.constrained)

    def at(self, /, **values: float) -> Array:
        """Return the initial parameters, with some replaced by name."""
        parameters = self.initial.copy()
        parameters[[self.names.index(name) for name in values]] = list(values.values())
        return parameters

    def prior(self) -> tuple[Array, Array]:
        """Return the parameters and their covariance before any fit. A free rate has no error."""
        widths = np.where(self.constrained & ~self.fixed, self.width, 0)
        return self.initial.copy(), np.diag(widths**2)

    def batches(self, fits: int) -> list[slice]:
        """Split so many fits into batches that are small enough to work on at once."""
        samples, bins = self.predictor.nominal.shape
        size = max(BATCH_SIZE // (bins * (len(self.predictor.shared) + samples)), 1)
        return [slice(first, first + size) for first in range(0, fits, size)]

    def expected(self, parameters: Array) -> Array:
        """Return the total yields as (fits, bins), from `parameters` as (fits, parameters)."""
        totals = np.empty((len(parameters), len(self.observed_counts)))
        for batch in self.batches(len(parameters)):
            totals[batch] = self.predictor.yields(parameters[batch].T).sum(axis=0).T
        return totals

    def slopes(self, parameters: Array) -> Array:
        """Return the derivatives of the total yields at one point, as (bins, parameters)."""
        return self.predictor.linearise(parameters[None], np.ones(1))[1].dense()[0]

    def yields(self, parameters: Array) -> Array:
        """Return each sample's yields as (fits, samples, bins), at (fits, parameters)."""
        return self.predictor.yields(parameters.T).transpose(2, 0, 1)

    def sample_slopes(self, parameters: Array) -> Array:
        """Return the derivatives of `yields` at one point, as (parameters, samples, bins)."""
        steps = STEP * np.eye(len(parameters))
        return (self.yields(parameters + steps) - self.yields(parameters - steps)) / (2 * STEP)

    def sum_over(self, names: Sequence[str], values: Array) -> Array:
        """Add up `values`, of the shape (..., samples, bins), over the samples so named."""
        return (values * np.isin(self.samples, names)).sum(axis=-2)

    def place(self, position: int) -> str:
        """Name the bin at `position` for a message, by its region and its number there, from 0."""
        region = self.regions[position]
        return f"region '{region}', bin {np.sum(self.regions[:position] == region)}"

    def dataset(self, counts: Array, exposure: Array | float = 1.0) -> Data:
        """Return `counts` times `exposure`, with the nominal auxiliary measurements."""
        scale = np.atleast_1d(np.asarray(exposure, float))
        counts = np.atleast_2d(counts) * scale[:, None]
        auxiliary = np.tile(self.centre, (len(counts), 1))
        return Data(counts, auxiliary, np.broadcast_to(scale, len(counts)))

    def asimov(self, parameters: Array | None = None, exposure: Array | float = 1.0) -> Data:
        """Return the expectation as data, by default at the initial parameters."""
        truth = np.atleast_2d(self.initial if parameters is None else parameters)
        return self.dataset(self.expected(truth), exposure)

    def observed(self) -> Data:
        """Return the workspace's observations."""
        data, auxiliary = self.dataset(self.observed_counts), self.observed_auxiliary
        return data if auxiliary is None else replace(data, auxiliary=auxiliary[None])

    def constraints(self, parameters: Array, data: Data) -> tuple[Array, Array, Array]:
        """Return the constraints' -ln L as (fits,), and its slopes and curvatures by parameter.

        For a floating parameter p with the auxiliary measurement a, a Gaussian term is
        (p - a)^2 / 2, and a Poisson one p - a + a ln(a / p), each over width^2.
        """
        distance = np.where(self.fixed, 0, parameters - data.auxiliary)
        precision, counted = self.width**-2.0, self.poisson & ~self.fixed
        terms, curvature = distance**2 / 2, np.tile(precision, (len(parameters), 1))
        if counted.any():
            value, measured = parameters[:, counted], data.auxiliary[:, counted]
            terms[:, counted] = kl_div(measured, value)
            # With no count the term is a straight line. A fit still needs some curvature.
            has_count = (measured > 0) & (value > 0)
            divisor = np.where(has_count, value, np.inf)
            distance[:, counted] = 1 - measured / divisor
            curvature[:, counted] *= np.where(has_count, measured / divisor**2, 1)
        return terms @ precision, distance * precision, curvature

    def deviance(self, expected: Array, parameters: Array, data: Data) -> Array:
        """Return -2 ln L over the saturated model's, in which every yield equals its count.

        A bin with a yield nu and a count n adds 2 (nu - n + n ln(n / nu)). That is infinite for a
        negative yield, and for a yield of zero unless the bin is empty.
        """
        from_bins = kl_div(data.counts, expected).sum(axis=1)
        return 2 * (from_bins + self.constraints(parameters, data)[0])

    def check_yields(self, parameters: Array, counts: Array | None = None) -> None:
        """Fail, naming the place, if a bin's total expectation is not positive.

        Given `counts`, an expectation of zero is allowed in a bin that is empty.
        """
        (yields,) = self.yields(parameters[None])
        total = yields.sum(axis=0)
        allowed = total > 0 if counts is None else np.isfinite(kl_div(counts, total))
        for position in np.flatnonzero(~allowed).tolist():
            lowest = yields[self.samples[:, position] != "", position].argmin()
            raise HwwbellError(
                f"{self.place(position)}: the expected yield is {total[position]:.3g} (sample "
                f"'{self.samples[lowest, position]}' gives {yields[lowest, position]:.3g}); "
                "merge the bin or simulate more events"
            )


def read_model(workspace: Workspace | Specification, mc_statistics: Collection[str] = ()) -> Model:
    """Return the likelihood of a pyhf workspace.

    `mc_statistics` names the parameters that stand for the limited number of simulated events,
    besides those of `staterror` and `shapesys`. The parameter of interest floats even if the
    measurement fixes it, since no test of it is possible otherwise.
    """
    specification = workspace if isinstance(workspace, Specification) else parse(workspace)
    poi = specification.measurement.config.poi
    if all(use.modifier.name != poi for use in specification.uses()):
        raise HwwbellError(f"no sample depends on the parameter of interest '{poi}'")
    parameters = read_parameters(specification)
    if f"{poi}[1]" in parameters.names and poi not in parameters.names:
        raise HwwbellError(f"the parameter of interest '{poi}' has a value for each bin")
    position = next(first for (name, _), first in parameters.first.items() if name == poi)
    parameters.fixed[position] = False
    predictor, channels = Predictor(specification, parameters), specification.channels
    names = zip_longest(*([x.name for x in channel.samples] for channel in channels), fillvalue="")
    is_named = np.isin(parameters.names, list(mc_statistics))
    return Model(
        **vars(parameters),
        regions=np.array([channel.name for channel in channels])[predictor.channel_of_bin],
        samples=np.array(list(names))[:, predictor.channel_of_bin],
        predictor=predictor,
        poi=position,
        mc_statistics=is_named | np.isin(parameters.types, ["staterror", "shapesys"]),
        observed_counts=np.concatenate([specification.counts(x) for x in channels]),
    )
