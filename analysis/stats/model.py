"""A pyhf workspace as arrays: its parameters, constraints and likelihood."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import kl_div

from hwwbell.analysis.stats.channel import Channel
from hwwbell.analysis.stats.jacobian import Layout
from hwwbell.analysis.stats.parameters import parameter_sets
from hwwbell.analysis.stats.specification import Specification, Workspace, parse
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["Constraints", "Data", "Model", "Workspace", "read_model"]

BATCH_SIZE = 2**20
"""How many derivatives of yields are held at once. It keeps memory flat in the number of fits."""


@dataclass(frozen=True)
class Data:
    """The datasets of a batch of fits."""

    counts: Array
    """(fits, bins)"""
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
        """Several batches as one."""
        return cls(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.auxiliary for part in parts]),
            np.concatenate([part.exposure for part in parts]),
        )


@dataclass(frozen=True)
class Constraints:
    """The constraints' part of -ln L, for a batch of fits."""

    value: Array
    """(fits,)"""
    slope: Array
    """(fits, parameters)"""
    curvature: Array
    """(fits, parameters)"""


@dataclass(frozen=True)
class Model:
    """The likelihood of a workspace: a Poisson term for each bin, and the constraints.

    Arrays have one entry per parameter, except for `observed_counts`. Bins follow the channels.
    """

    channels: tuple[Channel, ...]
    names: tuple[str, ...]
    poi: int
    """The position of the parameter of interest."""
    initial: Array
    lower: Array
    upper: Array
    fixed: Array
    centre: Array
    """Of the constraint, as the workspace's auxiliary measurement has it."""
    width: Array
    """Of the constraint; infinite for a free factor."""
    mc_statistics: Array
    """The mask of the parameters that stand for the limited number of simulated events."""
    observed_counts: Array
    poisson: Array
    """The mask of the constraints that are counts of 1 / width^2 events. The rest are Gaussian."""

    @cached_property
    def layout(self) -> Layout:
        """What gives the derivatives of the yields."""
        return Layout(self.channels, self.constrained)

    @property
    def constrained(self) -> Array:
        """The mask of the nuisance parameters that have a constraint."""
        return np.isfinite(self.width)

    def fixing(self, mask: Array) -> Self:
        """The model with further parameters fixed at their initial values."""
        return replace(self, fixed=self.fixed | mask)

    def entangled(self) -> Self:
        """The model with the parameter of interest fixed at its initial 1."""
        return self.fixing(np.arange(len(self.names)) == self.poi)

    def projected(self) -> Self:
        """The model without the templates' MC statistics."""
        return self.fixing(self.mc_statistics)

    def statistics_only(self) -> Self:
        """The model without any constrained parameter. Free rates still float."""
        return self.fixing(self.constrained)

    def at(self, /, **values: float) -> Array:
        """The initial parameters, with some replaced by name."""
        parameters = self.initial.copy()
        parameters[[self.names.index(name) for name in values]] = list(values.values())
        return parameters

    def batches(self, fits: int) -> list[slice]:
        """Split so many fits into batches that are small enough to work on at once."""
        samples = max(len(channel.samples) for channel in self.channels)
        size = max(BATCH_SIZE // (self.layout.bins * (len(self.layout.shared) + samples)), 1)
        return [slice(first, first + size) for first in range(0, fits, size)]

    def expected(self, parameters: Array, jacobian: Array | None = None) -> Array:
        """Total yields as (fits, bins), from (fits, parameters).

        Their derivatives are added to `jacobian`, which is (fits, bins, parameters).
        """
        if jacobian is not None:
            jacobian += self.layout.linearise(parameters, np.ones(1))[1].dense()
        totals = np.empty((len(parameters), self.layout.bins))
        for batch in self.batches(len(parameters)):
            for channel, span in zip(self.channels, self.layout.spans, strict=True):
                totals[batch, span] = channel.yields(parameters[batch]).sum(axis=1)
        return totals

    def dataset(self, counts: Array, exposure: Array | float = 1.0) -> Data:
        """`counts` times `exposure`, with the nominal auxiliary measurements."""
        scale = np.atleast_1d(np.asarray(exposure, float))
        counts = np.atleast_2d(counts) * scale[:, None]
        auxiliary = np.tile(self.centre, (len(counts), 1))
        return Data(counts, auxiliary, np.broadcast_to(scale, len(counts)))

    def asimov(self, parameters: Array | None = None, exposure: Array | float = 1.0) -> Data:
        """The expectation as data, by default at the initial parameters."""
        truth = np.atleast_2d(self.initial if parameters is None else parameters)
        return self.dataset(self.expected(truth), exposure)

    def observed(self) -> Data:
        """The workspace's observations."""
        return self.dataset(self.observed_counts)

    def constraints(self, parameters: Array, data: Data) -> Constraints:
        """-ln L of the auxiliary measurements a, for the parameters p that are not fixed.

        A Gaussian term is (p - a)^2 / 2, and a Poisson one p - a + a ln(a / p), each over width^2.
        """
        distance = np.where(self.fixed, 0, parameters - data.auxiliary)
        terms, curvature = distance**2 / 2, np.ones_like(distance)
        counted = self.poisson & ~self.fixed
        if counted.any():
            value, measured = parameters[:, counted], data.auxiliary[:, counted]
            terms[:, counted] = kl_div(measured, value)
            # With no count the term is a straight line. A fit still needs some curvature.
            has_count = (measured > 0) & (value > 0)
            ratio = np.divide(
                measured, value, out=np.zeros_like(terms[:, counted]), where=has_count
            )
            distance[:, counted] = 1 - ratio
            curvature[:, counted] = np.divide(
                ratio, value, out=np.ones_like(ratio), where=has_count
            )
        precision = self.width**-2.0
        return Constraints(terms @ precision, distance * precision, curvature * precision)

    def deviance(self, expected: Array, parameters: Array, data: Data) -> Array:
        """-2 ln L over the saturated model's, in which every yield equals its count.

        A bin with a yield nu and a count n adds 2 (nu - n + n ln(n / nu)). That is infinite for a
        negative yield, and for a yield of zero unless the bin is empty.
        """
        from_bins = kl_div(data.counts, expected).sum(axis=1)
        return 2 * (from_bins + self.constraints(parameters, data).value)

    def check_yields(self, parameters: Array, counts: Array | None = None) -> None:
        """Fail, naming the place, if a bin's total expectation is not positive.

        Given `counts`, an expectation of zero is allowed in a bin that is empty.
        """
        for channel, span in zip(self.channels, self.layout.spans, strict=True):
            yields = channel.yields(parameters[None])[0]
            total = yields.sum(axis=0)
            allowed = total > 0 if counts is None else np.isfinite(kl_div(counts[span], total))
            for position in np.flatnonzero(~allowed):
                lowest = yields[:, position].argmin()
                raise HwwbellError(
                    f"region '{channel.name}', bin {position + 1}: the expected yield is "
                    f"{total[position]:.3g} (sample '{channel.samples[lowest]}' gives "
                    f"{yields[lowest, position]:.3g}); merge the bin or simulate more events"
                )


def read_model(workspace: Workspace | Specification, mc_statistics: Collection[str] = ()) -> Model:
    """The likelihood of a pyhf workspace.

    `mc_statistics` names the parameters that stand for the limited number of simulated events,
    besides those of `staterror` and `shapesys`. The parameter of interest floats even if the
    measurement fixes it, since no test of it is possible otherwise.
    """
    specification = parse(workspace)
    sets = parameter_sets(specification)
    poi_name = specification.measurement.config.poi
    if poi_name not in sets:
        raise HwwbellError(f"no sample depends on the parameter of interest '{poi_name}'")
    if len(sets[poi_name].parameters) > 1:
        raise HwwbellError(f"the parameter of interest '{poi_name}' has a value for each bin")
    poi = min(sets[poi_name].first.values())

    channels = []
    for channel in specification.channels:
        index = {name: x.first[channel.name] for name, x in sets.items() if channel.name in x.first}
        channels.append(Channel(channel, index))
    parameters = [parameter for each in sets.values() for parameter in each.parameters]

    def column(field: str) -> Array:
        return np.array([getattr(parameter, field) for parameter in parameters], float)

    names = tuple(parameter.name for parameter in parameters)
    types = np.array([parameter.type for parameter in parameters])
    is_named = np.array([name in mc_statistics for name in names])
    return Model(
        channels=tuple(channels),
        names=names,
        poi=poi,
        initial=column("initial"),
        lower=column("lower"),
        upper=column("upper"),
        fixed=column("fixed").astype(bool) & (np.arange(len(names)) != poi),
        centre=column("centre"),
        width=column("width"),
        mc_statistics=is_named | np.isin(types, ["staterror", "shapesys"]),
        observed_counts=np.concatenate([specification.counts(x) for x in specification.channels]),
        poisson=types == "shapesys",
    )
