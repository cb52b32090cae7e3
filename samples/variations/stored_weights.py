"""Variations of the weight that are worked out while an event file is open.

The weights come from its columns, from the user's `calibrate` function, or from a correction.

A `WeightSet` of PDF or scale weights is a nuisance parameter for each eigenvector, or one for all.
For one parameter, each member is histogrammed, and the members are then combined bin by bin.
Combining them event by event would not let the events' changes cancel, and would overstate the
uncertainty.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.features import Dileptons
from hwwbell.physics.simulated import Simulated
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.datasets import ONE_OR_MORE
from hwwbell.samples.variations.kinds import FromFile, OtherWeights, side_labels
from hwwbell.samples.variations.survey import ENOUGH, PLAUSIBLE, Survey
from hwwbell.settings import Name


class StoredWeights(OtherWeights):
    """A variation whose weights are worked out while the file is open."""

    reads_file = True

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if a weight zeroes or triples the yield, as one of another meaning would."""
        for change in survey.yield_ratios(name) if survey.events >= ENOUGH else ():
            if not PLAUSIBLE[0] <= change <= PLAUSIBLE[1]:
                return (
                    f"has its yield multiplied by {change:.3g}, which no uncertainty does; check "
                    "that the weights are filled and mean what 'reading: weight_columns' says"
                )
        return None


class Weights(StoredWeights):
    """Alternative event weights stored in the files, such as scale or PDF variations."""

    kind: Literal["weights"]
    up: str
    """A column, or `NAME[i]` in a column of lists. Where the format does not define what it means,
    `reading: weight_columns` says."""
    down: str | None = None
    """The column of the weight downwards; the mirror image of `up` by default."""

    default_group, suits_data = "theory", True

    def from_file(self, corrected: Corrected) -> FromFile:
        """Read both weights, as ratios to the nominal one."""
        up = corrected.weight_ratio(self.up)
        return FromFile([up, corrected.weight_ratio(self.down) if self.down else 2 - up])


class CodeWeights(StoredWeights):
    """A variation in the `weights` of a `calibrate` function. State it to set its other keys."""

    kind: Literal["calibrated_weights"]
    name: Name
    """The name that the function gives it, without `Up` or `Down`."""

    suits_data = True

    def from_file(self, corrected: Corrected) -> FromFile:
        """Return the function's ratios of weights, which are 1 in a dataset that lacks them."""
        unchanged = [np.ones(len(corrected.as_stored), np.float32)] * 2
        return FromFile(corrected.from_code.ratios.get(self.name, unchanged))


class ScaleFactorShift(OtherWeights):
    """The uncertainty of a scale or fake factor: the same correction with other inputs."""

    kind: Literal["scale_factor"]
    correction: Annotated[tuple[Name, ...], ONE_OR_MORE, pydantic.Field(min_length=1)]
    """A name under `corrections`, or several that vary together."""
    up: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The inputs that differ from the correction's own, such as `{ValType: sfup}`."""
    down: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The inputs that differ downwards."""

    reads_file = True

    @property
    def changes_data(self) -> bool:
        """True, because the variation follows its correction, and a fake factor acts on data."""
        return True

    @property
    def corrections(self) -> dict[str, str]:
        """The corrections that are varied, all of which are scale factors."""
        return dict.fromkeys(self.correction, "scale_factor")

    def check_correction(self, correction: Correction) -> None:
        """Fail unless the correction's file takes the inputs of both sides."""
        correction.formulas(self.up)
        correction.formulas(self.down)

    def from_file(self, corrected: Corrected) -> FromFile:
        """Look up the corrections with the inputs of each side."""
        sides = (dict.fromkeys(self.correction, side) for side in (self.up, self.down))
        return FromFile([corrected.ratio_under(corrected.nominal, side) for side in sides])


MAX_MEMBERS = 120
PDF_CENTRE = "LHEPdfWeight[0]"
SLICE = re.compile(r"(?P<column>.+)\[ *(?P<start>\d+) *: *(?P<stop>\d+) *\]")


def _written_out(given: Any) -> Any:
    """Write out slices of weights: `NAME[1:3]` becomes `NAME[1]` and `NAME[2]`."""
    if not isinstance(given, str | list | tuple):
        return given
    members = []
    for member in [given] if isinstance(given, str) else given:
        if match := SLICE.fullmatch(str(member)):
            indices = range(int(match["start"]), int(match["stop"]))[: MAX_MEMBERS + 1]
            members += [f"{match['column']}[{index}]" for index in indices]
        else:
            members.append(member)
    return members


class WeightSet(StoredWeights):
    """Many alternative weights, such as a PDF set or the scale choices, as one entry."""

    kind: Literal["weight_set"]
    members: Annotated[
        tuple[str, ...],
        pydantic.BeforeValidator(_written_out),
        pydantic.Field(min_length=1, max_length=MAX_MEMBERS),
    ]
    """Weights, as for the kind `weights`. `NAME[1:101]` stands for `NAME[1]` to `NAME[100]`."""
    combine: Literal["hessian", "hessian_pairs", "replicas", "envelope"]
    """What the members are: eigenvectors; eigenvectors up and down in turn; a random sample; or
    choices, of which each bin takes the largest and the smallest."""
    parameters: Literal["each", "one"] | None = None
    """A nuisance parameter NAME_1, NAME_2, ... for `each` eigenvector or replica, which is the
    default; or `one`, which moves all bins together by their errors. An envelope is always one."""
    central: str | None = None
    """The set's centre, to which the members count as ratios; null is the nominal weight. For
    members of `LHEPdfWeight` the default is `LHEPdfWeight[0]`, unless that is one of them."""
    size: Annotated[float, pydantic.Field(gt=0, le=10)] = 1
    """A factor on every change, such as 0.608 for a set that is given at 90% confidence."""
    shape_only: bool = False
    """Scale each member so that it leaves each dataset's preselected yield as it is."""

    default_group = "theory"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_its_centre(cls, given: Any) -> Any:
        """NanoAOD's PDF set need not be the one that the sample was generated with."""
        members = _written_out(given.get("members")) if isinstance(given, dict) else None
        if not isinstance(members, list):
            return given
        is_pdf = all(str(x).startswith("LHEPdfWeight[") and x != PDF_CENTRE for x in members)
        return {"central": PDF_CENTRE if is_pdf else None} | given

    @pydantic.model_validator(mode="after")
    def _members_suit_the_rest(self) -> Self:
        if len({*self.members, self.central}) <= len(self.members):
            raise ValueError("'members' has a weight twice, or has the 'central' one")
        if self.combine == "hessian_pairs" and len(self.members) % 2:
            raise ValueError("'hessian_pairs' needs an even number of 'members'")
        if self.combine == "replicas" and len(self.members) < 2:
            raise ValueError("'replicas' needs at least two 'members'")
        if self.combine == "envelope" and self.parameters == "each":
            raise ValueError("an 'envelope' is one parameter; remove 'parameters'")
        return self

    @property
    def _is_binwise(self) -> bool:
        return self.combine == "envelope" or self.parameters == "one"

    @property
    def _deviation(self) -> float:
        """What turns the members' changes into independent ones of one standard deviation.

        The members of a pair, or of an envelope, tell of each direction twice.
        """
        if self.combine == "replicas":
            return (len(self.members) - 1) ** -0.5
        return 1.0 if self.combine == "hessian" else 0.5**0.5

    def directions(self) -> list[Self]:
        """Return a set for each nuisance parameter.

        Replicas r of N have the covariance sum (r - mean)(r - mean)^T / (N - 1), and their mean is
        the central weight. So each is an eigenvector of the size 1 / sqrt(N - 1).
        """
        step = 2 if self.combine == "hessian_pairs" else 1
        if self._is_binwise or len(self.members) == step:
            return [self]
        own: dict[str, object] = {}
        if self.combine == "replicas":
            own = {"combine": "hessian", "size": self.size * self._deviation}
        groups = (self.members[first : first + step] for first in range(0, len(self.members), step))
        return [self.model_copy(update=own | {"members": group}) for group in groups]

    def labels(self, name: str) -> list[str]:
        """Return the labels of the members, which are histogrammed two by two as up and down.

        The pair that starts with member i is NAME[i], and no user's name has brackets. An odd last
        member is paired with its mirror image.
        """
        return side_labels(f"{name}[{first}]" for first in range(0, len(self.members), 2))

    def measured(self, name: str, survey: Survey) -> list[float]:
        """Return each member's change of the dataset's yield, if `shape_only` is to undo it."""
        return (survey.yield_ratios(name) or [1.0] * len(self.members)) if self.shape_only else []

    def from_file(self, corrected: Corrected) -> FromFile:
        """Read each member as a ratio to the set's centre. Where that is 0, nothing changes."""
        ratios = [corrected.weight_ratio(member) for member in self.members]
        if self.central:
            centre = corrected.weight_ratio(self.central)
            ratios = [np.divide(x, centre, out=np.ones_like(x), where=centre != 0) for x in ratios]
        return FromFile(ratios)

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if a member changes the yield implausibly, or cannot be scaled to keep it."""
        if not self.shape_only:
            return super().fault(name, survey, preselection)
        if min(self.measured(name, survey)) <= 0:
            return "has a member whose preselected yield is not above 0, so 'shape_only' fails"
        return None

    def factors(
        self, events: Dileptons, truth: Simulated, stored: Sequence[Array], measured: list[float]
    ) -> Sequence[Array]:
        """Return 1 + size x (member / centre - 1) for each member, and a last mirror image."""
        if self.shape_only:
            stored = [x / change for x, change in zip(stored, measured, strict=True)]
        factors = [1 + self.size * (member - 1) for member in stored]
        return [*factors, 2 - factors[-1]] if len(factors) % 2 else factors

    def one_sigma(self, nominal: Array, sides: Array) -> tuple[Array, Array]:
        """Return the yields up and down, combining the members' `sides`, (label, bin), by bin."""
        if not self._is_binwise:
            up, down = sides
            return up, down
        members = sides[: len(self.members)]
        if self.combine == "envelope":
            with_nominal = np.vstack([members, nominal])
            return with_nominal.max(axis=0), with_nominal.min(axis=0)
        if self.combine == "replicas":
            error = members.std(axis=0, ddof=1)
        elif self.combine == "hessian":
            error = np.linalg.norm(members - nominal, axis=0)
        else:
            error = np.linalg.norm(members[::2] - members[1::2], axis=0) / 2
        return nominal + error, nominal - np.minimum(error, np.abs(nominal))

    def independent_changes(self, nominal: Array, sides: Sequence[Array]) -> list[Array]:
        """Return each member's change. No combination by bin exists before there are bins."""
        return [self._deviation * (member - nominal) for member in sides[: len(self.members)]]
