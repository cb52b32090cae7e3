"""pyhf's JSON format for a HistFactory workspace, as checked records.

The format is described at https://pyhf.readthedocs.io/en/stable/likelihood.html.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError, model_validator

from hwwbell.errors import HwwbellError

__all__ = [
    "BinErrors",
    "ChannelSpec",
    "Factor",
    "HistoSys",
    "Measurement",
    "Modifier",
    "NormSys",
    "SampleSpec",
    "Setting",
    "Specification",
    "Workspace",
    "parse",
]

Workspace = dict[str, Any]
"""A workspace as its JSON file has it."""

LARGEST = 1e15
"""Beyond this, a float no longer holds every whole number of events."""

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-LARGEST, le=LARGEST)]
Numbers = Annotated[list[Number], Field(min_length=1)]
Bound = Annotated[float, Field(strict=True)]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise HwwbellError(f"{what} '{name}' is given {count} times")


class Factor(_Record):
    """A parameter that multiplies a sample. A `shapefactor` has one for each bin."""

    name: str
    type: Literal["normfactor", "lumi", "shapefactor"]
    data: None = None


class BinErrors(_Record):
    """A factor for each bin of a sample, constrained by the bin's absolute error in `data`."""

    name: str
    type: Literal["staterror", "shapesys"]
    data: Numbers


class _Factors(_Record):
    hi: Number
    lo: Number


class NormSys(_Record):
    """The factors on a sample's rate when a parameter is at +1 and at -1."""

    name: str
    type: Literal["normsys"]
    data: _Factors


class _Templates(_Record):
    hi_data: Numbers
    lo_data: Numbers


class HistoSys(_Record):
    """A sample's yields when a parameter is at +1 and at -1."""

    name: str
    type: Literal["histosys"]
    data: _Templates


Modifier = Annotated[Factor | BinErrors | NormSys | HistoSys, Field(discriminator="type")]


class SampleSpec(_Record):
    """One process in one channel: its nominal yield in each bin, and what modifies that."""

    name: str
    data: Numbers
    modifiers: list[Modifier]

    def distinct_modifiers(self) -> list[Modifier]:
        """The modifiers. One that is listed twice counts once, as in pyhf."""
        distinct: list[Modifier] = []
        by_label: dict[str, Modifier] = {}
        for modifier in self.modifiers:
            label = f"{modifier.type} '{modifier.name}'"
            if label not in by_label:
                by_label[label] = modifier
                distinct.append(modifier)
            elif modifier != by_label[label]:
                raise HwwbellError(f"sample '{self.name}': the {label} is given twice")
        return distinct


class ChannelSpec(_Record):
    """A histogram of one region, with the samples that add up to its expectation."""

    name: str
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
                named = f"{place}: '{modifier.name}'"
                if modifier.type == "histosys":
                    self.require_bins(modifier.data.hi_data, named)
                    self.require_bins(modifier.data.lo_data, named)
                elif modifier.type == "normsys":
                    if min(modifier.data.hi, modifier.data.lo) <= 0:
                        raise HwwbellError(
                            f"{named} takes the yield to zero; a prior is log-normal, so 100% is "
                            "+1.0 and -0.5"
                        )
                elif modifier.data is not None:
                    self.require_bins(modifier.data, named)
        return self

    def require_bins(self, values: list[float], what: str) -> None:
        """Fail unless there is one value for each bin."""
        if len(values) != self.bins:
            raise HwwbellError(f"{what} has {len(values)} values for {self.bins} bins")


class Observation(_Record):
    """The counts of the channel of this name."""

    name: str
    data: Numbers


class Setting(_Record):
    """What a measurement sets for one name. A list has an entry for each of its parameters."""

    name: str
    inits: Numbers | None = None
    bounds: list[tuple[Bound, Bound]] | None = None
    auxdata: Numbers | None = None
    sigmas: Numbers | None = None
    factors: Numbers | None = None
    fixed: StrictBool = False


class _Config(_Record):
    poi: str
    parameters: list[Setting]


class Measurement(_Record):
    """A choice of the parameter of interest, and of settings."""

    name: str
    config: _Config


class Specification(_Record):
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
        """The observed counts of a channel."""
        for observation in self.observations:
            if observation.name == channel.name:
                return observation.data
        raise HwwbellError(f"region '{channel.name}' has no observation")

    @property
    def measurement(self) -> Measurement:
        """The one measurement. Several that differ are ambiguous until one is `chosen`."""
        first = self.measurements[0]
        if any(other.config != first.config for other in self.measurements):
            raise HwwbellError(f"choose a measurement with --measurement: {self._choices}")
        return first

    def chosen(self, name: str) -> Self:
        """The workspace with only the measurement of this name."""
        named = [measurement for measurement in self.measurements if measurement.name == name]
        if not named:
            raise HwwbellError(f"no measurement is called '{name}'; there are {self._choices}")
        return self.model_copy(update={"measurements": named})

    @property
    def _choices(self) -> str:
        return ", ".join(f"'{measurement.name}'" for measurement in self.measurements)


def parse(workspace: Workspace | Specification) -> Specification:
    """Check a workspace, and name the place of its first fault."""
    try:
        return Specification.model_validate(workspace)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "/".join(map(str, fault["loc"])) or "the top level"
        raise HwwbellError(f"not a pyhf workspace ({place}: {fault['msg']})") from error
