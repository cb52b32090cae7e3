"""The parameters that a workspace's modifiers call for, with the measurement's settings applied.

The rules are pyhf's. Modifiers of one name share their parameters, except that a `staterror` has
a parameter for each bin of each channel that it is in.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwwbell.analysis.stats.specification import ModifierUse, Setting, Specification
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array


class Kind(NamedTuple):
    """pyhf's defaults for the parameters of one type of modifier."""

    nominal: float
    lower: float
    upper: float
    width: float
    """The width of the constraint: infinite for none, and NaN if the workspace has to give it."""
    per_bin: bool = False
    settings: tuple[str, ...] = ()
    """The keys that a measurement may set, besides `inits`, `bounds` and `fixed`."""


KINDS = {
    "normfactor": Kind(1, 0, 10, np.inf),
    "shapefactor": Kind(1, 0, 10, np.inf, per_bin=True),
    "normsys": Kind(0, -5, 5, 1, settings=("auxdata",)),
    "histosys": Kind(0, -5, 5, 1, settings=("auxdata",)),
    "lumi": Kind(1, 0, np.inf, np.nan, settings=("auxdata", "sigmas")),
    "staterror": Kind(1, 1e-10, 10, np.nan, per_bin=True, settings=("auxdata", "sigmas")),
    "shapesys": Kind(1, 1e-10, 10, np.nan, per_bin=True, settings=("auxdata", "factors")),
}


@dataclass(frozen=True)
class Parameters:
    """The parameters of a likelihood. Each array has one entry per parameter."""

    names: tuple[str, ...]
    first: dict[tuple[str, str], int]
    """The position of a modifier's (first bin's) parameter, by its name and its channel's."""
    types: Array
    """The type of each parameter's modifiers. A `normsys` and a `histosys` may share one."""
    initial: Array
    lower: Array
    upper: Array
    fixed: Array
    centre: Array
    """The centre of each constraint, as the workspace's auxiliary measurement has it."""
    width: Array
    """The width of each constraint, which is infinite for a free factor."""

    @property
    def constrained(self) -> Array:
        """The mask of the nuisance parameters that have a constraint."""
        return np.isfinite(self.width)

    def position(self, use: ModifierUse) -> int:
        """Return the position of a modifier's parameter, or of that of its first bin."""
        return self.first[use.modifier.name, use.channel.name]


def _relative_errors(uses: list[ModifierUse]) -> Array:
    """Return the relative error of the sum of some samples of one channel, or 0 if the sum is 0.

    pyhf also gives 0 where the sum is negative, and so loses the error of a subtracted sample.
    """
    total = np.abs(np.sum([use.sample.data for use in uses], axis=0))
    error = np.linalg.norm([use.modifier.data[0] for use in uses], axis=0)
    return np.divide(error, total, out=np.zeros_like(error), where=total > 0)


def _shared_type(name: str, uses: list[ModifierUse]) -> str:
    """Return the type of the modifiers of one name, or fail if they cannot share parameters."""
    types = sorted({use.modifier.type for use in uses})
    if len({KINDS[each] for each in types}) > 1:
        raise HwwbellError(f"'{name}' names both a {types[0]} and a {types[-1]}; rename one")
    if types == ["shapesys"] and len(uses) > 1:
        raise HwwbellError(f"the shapesys '{name}' is on several samples; give each its own name")
    if types == ["shapefactor"] and len({use.channel.bins for use in uses}) > 1:
        raise HwwbellError(f"the shapefactor '{name}' is in regions with different numbers of bins")
    return types[0]


def _check_setting(setting: Setting, kind: str, size: int) -> None:
    for key, values in setting.model_dump(exclude={"name", "fixed"}, exclude_none=True).items():
        if key not in ("inits", "bounds", *KINDS[kind].settings):
            raise HwwbellError(f"'{setting.name}' is a {kind}, which has no '{key}'")
        if len(values) != size:
            raise HwwbellError(f"'{setting.name}' needs {size} '{key}', and has {len(values)}")
    if kind == "lumi" and not (setting.auxdata and setting.sigmas):
        raise HwwbellError(f"the measurement must give '{setting.name}' 'auxdata' and 'sigmas'")
    if setting.sigmas and min(setting.sigmas) < 0:
        raise HwwbellError(f"the 'sigmas' of '{setting.name}' cannot be negative")
    if setting.factors and min(setting.factors) <= 0:
        raise HwwbellError(f"the 'factors' of '{setting.name}' must be positive")
    if kind == "shapesys" and setting.auxdata and min(setting.auxdata) < 0:
        raise HwwbellError(f"the 'auxdata' of '{setting.name}' are counts, and cannot be negative")


def _with_setting(setting: Setting, kind: str, width: Array) -> Array:
    """Return the parameters of one modifier name under a measurement's `setting`: (6, parameter).

    The rows are the initial value, the lower and upper bound, whether the parameter is fixed, and
    the centre and the width of its constraint.
    """
    _check_setting(setting, kind, len(width))
    default = KINDS[kind]
    centre, width = np.array(setting.auxdata or default.nominal), np.array(setting.sigmas or width)
    if kind == "shapesys":
        # The auxiliary measurement is a count of events, whose mean is `factor` x the parameter.
        effective_events = np.where(width > 0, width, 1) ** -2.0
        factor = np.array(setting.factors or effective_events)
        centre = np.where(width > 0, (setting.auxdata or effective_events) / factor, 1)
        width = np.where(width > 0, factor**-0.5, 0)
    lower, upper = np.transpose(setting.bounds or [(default.lower, default.upper)])
    if not (lower <= upper).all():
        raise HwwbellError(f"the bounds of '{setting.name}' are not a range: {setting.bounds}")
    fixed = setting.fixed | (width == 0)
    wanted = setting.inits or (centre if kind == "lumi" else default.nominal)
    initial = np.where(fixed, wanted, np.clip(wanted, lower, upper))
    if setting.inits and (initial != wanted).any():
        raise HwwbellError(f"'{setting.name}' starts at {setting.inits}, outside its bounds")
    # The width of a fixed parameter is never used, but it must be safe to divide by.
    width = np.where(width == 0, 1, width)
    return np.array(np.broadcast_arrays(initial, lower, upper, fixed, centre, width), float)


def read_parameters(specification: Specification) -> Parameters:
    """Return a workspace's parameters, in the order in which their names first appear."""
    by_name: dict[str, list[ModifierUse]] = {}
    for use in specification.uses():
        by_name.setdefault(use.modifier.name, []).append(use)
    settings = {setting.name: setting for setting in specification.measurement.config.parameters}

    names, types, first, rows = list[str](), list[str](), {}, []
    for name, uses in by_name.items():
        kind, widths = _shared_type(name, uses), list[float]()
        for channel in sorted({use.channel.name for use in uses}):  # the order of pyhf's settings
            first[name, channel] = len(names) + len(widths)
            if kind in ("staterror", "shapesys"):
                widths.extend(_relative_errors([x for x in uses if x.channel.name == channel]))
        per_bin = KINDS[kind].per_bin
        widths = widths or [KINDS[kind].width] * (uses[0].channel.bins if per_bin else 1)
        names += [f"{name}[{i}]" if per_bin else name for i in range(len(widths))]
        types += [kind] * len(widths)
        rows.append(_with_setting(settings.get(name, Setting(name=name)), kind, np.array(widths)))
    initial, lower, upper, fixed, centre, width = np.hstack(rows)
    return Parameters(
        tuple(names), first, np.array(types), initial, lower, upper, fixed > 0, centre, width
    )
