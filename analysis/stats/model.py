"""A pyhf workspace as arrays: its parameters, constraints and likelihood."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from hwwbell.analysis.stats.channel import Channel
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["BOOTSTRAP", "RATE", "Data", "Model", "Workspace", "read_model"]

Workspace = dict[str, Any]

BOOTSTRAP = "bootstrap"
"""How the names of the bootstrap modes start. They are MC statistics, as `staterror` is."""
RATE = "rate_"
"""How the names of a hypothesis's own free rates start."""
# pyhf's defaults: initial value, lower and upper bound, width of the constraint.
DEFAULTS = {
    "normfactor": (1.0, 0.0, 10.0, np.inf),
    "normsys": (0.0, -5.0, 5.0, 1.0),
    "histosys": (0.0, -5.0, 5.0, 1.0),
    "staterror": (1.0, 1e-10, 10.0, np.nan),
}


@dataclass(frozen=True)
class Data:
    """The datasets of a batch of fits."""

    counts: Array
    """(fits, bins)"""
    auxiliary: Array
    """The centre of each parameter's constraint: (fits, parameters)."""
    exposure: Array
    """The luminosity relative to the workspace's: (fits,)."""

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: Any) -> "Data":
        return Data(self.counts[index], self.auxiliary[index], self.exposure[index])


@dataclass(frozen=True)
class Model:
    """The likelihood of a workspace. Arrays have one entry per parameter."""

    channels: tuple[Channel, ...]
    names: tuple[str, ...]
    poi: int
    initial: Array
    lower: Array
    upper: Array
    fixed: Array
    centre: Array
    width: Array
    """Of the Gaussian constraint; infinite for a free factor."""
    mc_statistics: Array
    observed_counts: Array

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

    def at(self, **values: float) -> Array:
        """The initial parameters, with some replaced by name."""
        parameters = self.initial.copy()
        parameters[[self.names.index(name) for name in values]] = list(values.values())
        return parameters

    def expected(self, parameters: Array, jacobian: Array | None = None) -> Array:
        """Total yields as (fits, bins). Their derivatives are added to `jacobian`."""
        totals, start = [], 0
        for channel in self.channels:
            part = None if jacobian is None else jacobian[:, start : start + channel.bins]
            totals.append(channel.yields(parameters, part).sum(axis=1))
            start += channel.bins
        return np.concatenate(totals, axis=1)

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

    def deviance(self, expected: Array, parameters: Array, data: Data) -> Array:
        """-2 ln L over the saturated model's; infinite where a yield is not positive."""
        valid = np.min(expected, axis=1) > 0
        expected = np.where(valid[:, None], expected, 1.0)
        poisson = expected - data.counts + xlogy(data.counts, data.counts / expected)
        pulls = np.where(self.fixed, 0, (parameters - data.auxiliary) / self.width)
        return np.where(valid, 2 * poisson.sum(axis=1) + (pulls**2).sum(axis=1), np.inf)

    def check_yields(self, parameters: Array) -> None:
        """Fail, naming the place, if a bin's total expectation is not positive."""
        for channel in self.channels:
            yields = channel.yields(parameters[None])[0]
            for position in np.flatnonzero(~(yields.sum(axis=0) > 0)):
                lowest = yields[:, position].argmin()
                raise HwwbellError(
                    f"region '{channel.name}', bin {position + 1}: the expected yield is "
                    f"{yields[:, position].sum():.3g} (sample '{channel.samples[lowest]}' gives "
                    f"{yields[lowest, position]:.3g}); merge the bin or simulate more events"
                )


def _relative_errors(channel: dict[str, Any]) -> Array:
    covered = [
        (sample["data"], modifier["data"])
        for sample in channel["samples"]
        for modifier in sample["modifiers"]
        if modifier["type"] == "staterror"
    ]
    yields, errors = np.array(covered, float).swapaxes(0, 1)
    total = yields.sum(axis=0)
    return np.sqrt((errors**2).sum(axis=0)) / np.where(total > 0, total, np.inf)


def read_model(workspace: Workspace, mc_statistics: Collection[str] = ()) -> Model:
    """The likelihood of a workspace's first measurement.

    `mc_statistics` names the parameters, besides the per-bin ones, that stand for the limited
    number of simulated events.
    """
    config = workspace["measurements"][0]["config"]
    settings = {parameter["name"]: parameter for parameter in config["parameters"]}
    index: dict[str, int] = {}
    names: list[str] = []
    rows = []
    for channel in workspace["channels"]:
        for modifier in (m for sample in channel["samples"] for m in sample["modifiers"]):
            name, kind = modifier["name"], modifier["type"]
            if kind not in DEFAULTS:
                raise HwwbellError(f"modifier '{name}': the type '{kind}' is not supported")
            if name in index:
                continue
            index[name], given = len(names), settings.get(name, {})
            centre, lower, upper, width = DEFAULTS[kind]
            per_bin = kind == "staterror"
            widths = _relative_errors(channel) if per_bin else np.array([width])
            for i, width in enumerate(given.get("sigmas", widths)):
                names.append(f"{name}[{i}]" if per_bin else name)
                rows.append(
                    [
                        given["inits"][i] if "inits" in given else centre,
                        *(given["bounds"][i] if "bounds" in given else (lower, upper)),
                        given.get("fixed", False) or width == 0,
                        given["auxdata"][i] if "auxdata" in given else centre,
                        width or 1.0,
                        per_bin or name in mc_statistics or name.startswith(BOOTSTRAP),
                    ]
                )
    if config["poi"] not in index:
        raise HwwbellError(f"no sample depends on the parameter of interest '{config['poi']}'")
    initial, lowest, highest, fixed, centres, widths, mc = np.array(rows, float).T
    observed = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    return Model(
        channels=tuple(Channel(channel, index) for channel in workspace["channels"]),
        names=tuple(names),
        poi=index[config["poi"]],
        initial=initial,
        lower=lowest,
        upper=highest,
        fixed=fixed > 0,
        centre=centres,
        width=widths,
        mc_statistics=mc > 0,
        observed_counts=np.concatenate([observed[c["name"]] for c in workspace["channels"]]),
    )
