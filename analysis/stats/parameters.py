"""The parameters that a workspace's modifiers call for, with the measurement's settings applied.

The rules are pyhf's. Modifiers of one name share their parameters, except that a `staterror` has
a parameter for each bin of each channel that it is in.
"""

from dataclasses import dataclass, replace

import numpy as np

from hwwbell.analysis.stats.specification import (
    ChannelSpec,
    Modifier,
    SampleSpec,
    Setting,
    Specification,
)
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["KINDS", "Kind", "Parameter", "ParameterSet", "parameter_sets"]


@dataclass(frozen=True)
class Kind:
    """What pyhf assumes of the parameters of a type of modifier, unless they are set."""

    nominal: float
    lower: float
    upper: float
    width: float
    """Of the constraint; infinite for none, and NaN if the workspace has to give it."""
    per_bin: bool = False
    settings: tuple[str, ...] = ()
    """What a measurement may set, besides `inits`, `bounds` and `fixed`."""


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
class Parameter:
    """One number of the likelihood. The fields are those of `Model`."""

    name: str
    type: str
    initial: float
    lower: float
    upper: float
    fixed: bool
    centre: float
    width: float


@dataclass(frozen=True)
class ParameterSet:
    """The parameters behind the modifiers of one name."""

    parameters: list[Parameter]
    first: dict[str, int]
    """For each channel that uses the set, where its (first bin's) parameter is in the model."""

    @property
    def type(self) -> str:
        """The type of the modifiers; the first one's where `normsys` and `histosys` share."""
        return self.parameters[0].type


@dataclass(frozen=True)
class _Use:
    channel: ChannelSpec
    sample: SampleSpec
    modifier: Modifier


def _relative_errors(uses: list[_Use]) -> Array:
    """The relative error of the sum of some samples of one channel; 0 where the sum is.

    pyhf also gives 0 where the sum is negative, and so loses the error of a subtracted sample.
    """
    total = np.abs(np.sum([use.sample.data for use in uses], axis=0))
    error = np.linalg.norm(np.array([use.modifier.data for use in uses]), axis=0)
    return np.divide(error, total, out=np.zeros_like(error), where=total > 0)


def _check_sharing(name: str, uses: list[_Use]) -> None:
    types = sorted({use.modifier.type for use in uses})
    if len({KINDS[each] for each in types}) > 1:
        raise HwwbellError(f"'{name}' names both a {types[0]} and a {types[-1]}; rename one")
    if types == ["shapesys"] and len(uses) > 1:
        raise HwwbellError(f"the shapesys '{name}' is on several samples; give each its own name")
    if types == ["shapefactor"] and len({use.channel.bins for use in uses}) > 1:
        raise HwwbellError(f"the shapefactor '{name}' is in regions with different numbers of bins")


def _default_set(name: str, uses: list[_Use], start: int) -> ParameterSet:
    """The parameters of a name before any setting, placed in the model from `start` on."""
    _check_sharing(name, uses)
    modifier_type = uses[0].modifier.type
    kind = KINDS[modifier_type]
    first = {use.channel.name: start for use in uses}
    if modifier_type in ("staterror", "shapesys"):
        widths: list[float] = []
        for channel in sorted(first):  # pyhf's order, which the lists of a setting follow
            first[channel] = start + len(widths)
            widths.extend(_relative_errors([use for use in uses if use.channel.name == channel]))
    else:
        widths = [kind.width] * (uses[0].channel.bins if kind.per_bin else 1)
    parameters = [
        Parameter(
            name=f"{name}[{position}]" if kind.per_bin else name,
            type=modifier_type,
            initial=kind.nominal,
            lower=kind.lower,
            upper=kind.upper,
            fixed=False,
            centre=kind.nominal,
            width=width,
        )
        for position, width in enumerate(widths)
    ]
    return ParameterSet(parameters, first)


def _check_setting(setting: Setting, defaults: ParameterSet) -> None:
    allowed = ("inits", "bounds", *KINDS[defaults.type].settings)
    size = len(defaults.parameters)
    for key, values in setting.model_dump(exclude={"name", "fixed"}, exclude_none=True).items():
        if key not in allowed:
            raise HwwbellError(f"'{setting.name}' is a {defaults.type}, which has no '{key}'")
        if len(values) != size:
            raise HwwbellError(f"'{setting.name}' needs {size} '{key}', and has {len(values)}")
    if defaults.type == "lumi" and not (setting.auxdata and setting.sigmas):
        raise HwwbellError(f"the measurement must give '{setting.name}' 'auxdata' and 'sigmas'")
    if setting.sigmas and min(setting.sigmas) < 0:
        raise HwwbellError(f"the 'sigmas' of '{setting.name}' cannot be negative")
    if setting.factors and min(setting.factors) <= 0:
        raise HwwbellError(f"the 'factors' of '{setting.name}' must be positive")
    if defaults.type == "shapesys" and setting.auxdata and min(setting.auxdata) < 0:
        raise HwwbellError(f"the 'auxdata' of '{setting.name}' are counts, and cannot be negative")


def _with_constraint(parameter: Parameter, setting: Setting, position: int) -> Parameter:
    """The parameter with the centre and width that the setting gives it."""
    if parameter.type != "shapesys":
        return replace(
            parameter,
            centre=setting.auxdata[position] if setting.auxdata else parameter.centre,
            width=setting.sigmas[position] if setting.sigmas else parameter.width,
        )
    if parameter.width == 0:
        return parameter
    # The auxiliary measurement is a count of events, with a mean of `factor` times the parameter.
    effective_events = parameter.width**-2
    count = setting.auxdata[position] if setting.auxdata else effective_events
    factor = setting.factors[position] if setting.factors else effective_events
    return replace(parameter, centre=count / factor, width=factor**-0.5)


def _with_range(parameter: Parameter, setting: Setting, position: int) -> Parameter:
    """The parameter with the bounds and the initial value that the setting gives it."""
    lower, upper = parameter.lower, parameter.upper
    if setting.bounds:
        lower, upper = setting.bounds[position]
    if not lower <= upper:
        raise HwwbellError(f"the bounds of '{parameter.name}' are not a range: {lower}, {upper}")
    is_exact = parameter.width == 0
    fixed = setting.fixed or is_exact
    if setting.inits:
        initial = setting.inits[position]
    else:
        initial = parameter.centre if parameter.type == "lumi" else parameter.initial
    if not fixed and not lower <= initial <= upper:
        if setting.inits:
            raise HwwbellError(
                f"'{parameter.name}' starts at {initial:g}, outside its bounds of {lower:g} to "
                f"{upper:g}"
            )
        initial = min(max(initial, lower), upper)
    # The width of a fixed parameter is never used, but it must be safe to divide by.
    width = 1.0 if is_exact else parameter.width
    return replace(parameter, initial=initial, lower=lower, upper=upper, fixed=fixed, width=width)


def parameter_sets(specification: Specification) -> dict[str, ParameterSet]:
    """The parameters of each modifier's name, in the order in which the names first appear."""
    uses: dict[str, list[_Use]] = {}
    for channel in specification.channels:
        for sample in channel.samples:
            for modifier in sample.distinct_modifiers():
                uses.setdefault(modifier.name, []).append(_Use(channel, sample, modifier))

    settings = {setting.name: setting for setting in specification.measurement.config.parameters}
    sets, start = {}, 0
    for name in uses:
        defaults = _default_set(name, uses[name], start)
        setting = settings.get(name, Setting(name=name))
        _check_setting(setting, defaults)
        parameters = [
            _with_range(_with_constraint(parameter, setting, position), setting, position)
            for position, parameter in enumerate(defaults.parameters)
        ]
        sets[name] = replace(defaults, parameters=parameters)
        start += len(parameters)
    return sets
