"""pyhf's JSON format for a HistFactory workspace, as checked records.

The format is described at https://pyhf.readthedocs.io/en/stable/likelihood.html.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import Field, StrictBool, TypeAdapter, field_validator, model_validator

from hwwbell.errors import HwwbellError

Workspace = dict[str, Any]
"""A workspace as its JSON file has it."""

LARGEST = 1e15
"""The largest number in a workspace. Beyond it, a float cannot hold every whole number."""

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-LARGEST, le=LARGEST)]
Numbers = Annotated[list[Number], Field(min_length=1)]
Bound = Annotated[float, Field(strict=True)]
BOTH_SIDES = Field(min_length=2)

MODIFIER_DATA: dict[str, TypeAdapter[Any]] = {
    **dict.fromkeys(["normfactor", "lumi", "shapefactor"], TypeAdapter(None)),
    **dict.fromkeys(["staterror", "shapesys"], TypeAdapter(Numbers)),
    "normsys": TypeAdapter(Annotated[dict[Literal["hi", "lo"], Number], BOTH_SIDES]),
    "histosys": TypeAdapter(Annotated[dict[Literal["hi_data", "lo_data"], Numbers], BOTH_SIDES]),
}
"""The form that the `data` of each type of modifier must have."""


class _Record(pydantic.BaseModel, extra="forbid", defer_build=True):
    name: str


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise HwwbellError(f"{what} '{name}' is given {count} times")


class Modifier(_Record):
    """A way in which a parameter changes a sample's yields."""

    type: str
    data: list[Any] = Field(None, validate_default=True)
    """The numbers of the modifier. A `normsys` has its factors at +1 and -1, a `histosys` its
    templates there, a `staterror` or `shapesys` one list of errors, and the other types none."""

    @field_validator("data", mode="before")
    @classmethod
    def _as_list(cls, data: object, fields: pydantic.ValidationInfo) -> list[Any]:
        if (kind := fields.data.get("type")) not in MODIFIER_DATA:
            raise ValueError(f"no modifier has the type '{kind}'")
        checked = MODIFIER_DATA[kind].validate_python(data)
        if isinstance(checked, dict):
            return [checked[side] for side in sorted(checked)]
        return [checked] if checked else []


class Observation(_Record):
    """The observed counts of the channel of this name."""

    data: Numbers


class SampleSpec(Observation):
    """One process in one channel: its nominal yield in each bin, and the modifiers of those."""

    modifiers: list[Modifier]

    @model_validator(mode="after")
    def _drop_repeats(self) -> Self:
        """Count a modifier that is listed twice only once, as pyhf does."""
        distinct: dict[str, Modifier] = {}
        for modifier in self.modifiers:
            label = f"{modifier.type} '{modifier.name}'"
            if distinct.setdefault(label, modifier).data != modifier.data:
                raise HwwbellError(f"sample '{self.name}': the {label} is given twice")
        self.modifiers = list(distinct.values())
        return self


class ChannelSpec(_Record):
    """A histogram of one region, with the samples that add up to its expectation."""

    samples: Annotated[list[SampleSpec], Field(min_length=1)]

    @property
    def bins(self) -> int:
        """The number of bins."""
        return len(self.samples[0].data)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_distinct((x.name for x in self.samples), f"region '{self.name}': the sample")
        for sample in self.samples:
            place = f"region '{self.name}', sample '{sample.name}'"
            self.require_bins(sample.data, place)
            for modifier in sample.modifiers:
                if modifier.type != "normsys":
                    for values in modifier.data:
                        self.require_bins(values, f"{place}: '{modifier.name}'")
                elif min(modifier.data) <= 0:
                    raise HwwbellError(
                        f"{place}: '{modifier.name}' takes the yield to zero; a prior is "
                        "log-normal, so 100% is +1.0 and -0.5"
                    )
        return self

    def require_bins(self, values: list[float], what: str) -> None:
        """Fail unless there is one value for each bin."""
        if len(values) != self.bins:
            raise HwwbellError(f"{what} has {len(values)} values for {self.bins} bins")


class ModifierUse(NamedTuple):
    """One modifier on one sample of one channel."""

    modifier: Modifier
    sample: SampleSpec
    channel: ChannelSpec
    sample_number: int
    channel_number: int


class Setting(_Record):
    """A measurement's settings of one modifier name. A list has an entry for each parameter."""

    inits: Numbers | None = None
    bounds: list[tuple[Bound, Bound]] | None = None
    auxdata: Numbers | None = None
    sigmas: Numbers | None = None
    factors: Numbers | None = None
    fixed: StrictBool = False


class _Config(pydantic.BaseModel, extra="forbid", defer_build=True):
    poi: str
    parameters: list[Setting]


class Measurement(_Record):
    """A choice of the parameter of interest, and of settings."""

    config: _Config


class Specification(pydantic.BaseModel, extra="forbid", defer_build=True):
    """A whole workspace."""

    channels: Annotated[list[ChannelSpec], Field(min_length=1)]
    observations: list[Observation]
    measurements: Annotated[list[Measurement], Field(min_length=1)]
    version: Literal["1.0.0"] = "1.0.0"

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_distinct((x.name for x in self.channels), "the region")
        _require_distinct((x.name for x in self.observations), "the observation")
        _require_distinct((x.name for x in self.measurements), "the measurement")
        for measurement in self.measurements:
            _require_distinct((x.name for x in measurement.config.parameters), "the setting of")
        for channel in self.channels:
            channel.require_bins(self.counts(channel), f"the observation '{channel.name}'")
        return self

    def counts(self, channel: ChannelSpec) -> list[float]:
        """Return the observed counts of a channel."""
        for observation in self.observations:
            if observation.name == channel.name:
                return observation.data
        raise HwwbellError(f"region '{channel.name}' has no observation")

    def uses(self, *types: str) -> list[ModifierUse]:
        """List the modifiers of every sample, or only those of the given `types`."""
        return [
            ModifierUse(modifier, sample, channel, sample_number, channel_number)
            for channel_number, channel in enumerate(self.channels)
            for sample_number, sample in enumerate(channel.samples)
            for modifier in sample.modifiers
            if modifier.type in types or not types
        ]

    @property
    def measurement(self) -> Measurement:
        """The chosen measurement."""
        return self.measurements[0]


def parse(workspace: Workspace, measurement: str | None = None) -> Specification:
    """Check a workspace, and keep only the named `measurement`, which is needed if they differ."""
    try:
        parsed = Specification.model_validate(workspace)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = "/".join(map(str, fault["loc"])) or "the top level"
        raise HwwbellError(f"not a pyhf workspace ({place}: {fault['msg']})") from error
    choices = ", ".join(f"'{each.name}'" for each in parsed.measurements)
    parsed.measurements = [x for x in parsed.measurements if measurement in (x.name, None)]
    if not parsed.measurements:
        raise HwwbellError(f"no measurement is called '{measurement}'; there are {choices}")
    if any(other.config != parsed.measurement.config for other in parsed.measurements):
        raise HwwbellError(f"choose a measurement with --measurement: {choices}")
    return parsed
