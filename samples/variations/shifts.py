"""Variations that move the leptons, the jets or the missing momentum."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import JET_ETA, JET_PT
from hwwbell.physics.simulated import Simulated
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.datasets import ONE_OR_MORE
from hwwbell.samples.variations.kinds import Fraction, MovedObjects
from hwwbell.samples.variations.survey import ENOUGH, Survey, thresholds
from hwwbell.settings import Name

MAX_LEPTON_SHIFT = 0.1
USUAL_JET_UNCERTAINTY = 0.03
AT_THRESHOLD = 1.02
"""A file whose objects start below this multiple of a threshold was cut for that threshold."""


def _distinct(values: tuple[object, ...]) -> tuple[object, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("needs at least one value, and none twice")
    return values


DISTINCT = pydantic.AfterValidator(_distinct)


def _beyond_the_files(
    survey: Survey, preselection: Preselection, kinds: Sequence[str], change: float
) -> str | None:
    """Say so if the files were cut so near a threshold that a shift finds nothing to move over it.

    A relative `change` moves objects from threshold / (1 + change) up. It is a fault if less than
    half of that range was kept.
    """
    for kind in kinds:
        threshold, softest = thresholds(preselection)[kind], survey.softest.get(kind, 0)
        is_cut_there = threshold / (1 + change / 2) < softest < AT_THRESHOLD * threshold
        if is_cut_there and survey.near[kind][0] >= ENOUGH:
            return (
                f"keeps no {kind} below {softest:.1f} GeV, so none can be shifted up over the "
                f"threshold of {threshold:g} GeV; use files that keep them from "
                f"{threshold / (1 + change):.1f} GeV"
            )
    return None


class Shift(MovedObjects):
    """A change of the detector's response. Events go through the selection and models again."""

    kind: Literal["lepton_scale", "jet_scale", "met_scale"]
    size: Fraction
    """The relative change at one standard deviation."""
    lever: Annotated[float, pydantic.Field(ge=1, le=10)] = 3.0
    """Events are shifted by this many standard deviations, and the effect is scaled back.

    Few events change bins under a small shift, and a fit reads their noise as a constraint.
    """

    @pydantic.model_validator(mode="after")
    def _within_stored_range(self) -> Self:
        limit = MAX_LEPTON_SHIFT if self.kind == "lepton_scale" else 1
        if self.size * self.lever > limit:
            raise ValueError(f"'size' times 'lever' must not exceed {limit}")
        return self

    def moved(self, detector: Detector, truth: Simulated, sign: int) -> Detector:
        """Return the events shifted up (+1) or down (-1), by size x lever."""
        change = sign * self.size * self.lever
        if self.kind == "lepton_scale":
            return detector.with_pt("leptons", detector.leptons.pt + change * detector.leptons.pt)
        if self.kind == "jet_scale":
            return detector.with_pt("jets", detector.jets.pt + change * detector.jets.pt)
        met_x, met_y = (met + change * met for met in (detector.met_x, detector.met_y))
        return replace(detector, met_x=met_x, met_y=met_y)

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the events lack the objects that would be shifted in."""
        moved = {"lepton_scale": ["lepton", "leading lepton"], "jet_scale": ["jet"]}
        change = self.size * self.lever
        return _beyond_the_files(survey, preselection, moved.get(self.kind, []), change)

    def lacks(self, survey: Survey) -> str | None:
        """Say so if the jet scale finds no jets."""
        return "jets" if self.kind == "jet_scale" and not survey.jets else None

    def one_sigma(self, nominal: Array, sides: Array) -> tuple[Array, Array]:
        """Return nominal +- (up - down) / (2 lever).

        A change beyond 100% comes from a stray event, and its mirror image would be a negative
        yield, so the change stops there.
        """
        (change,) = self.independent_changes(nominal, list(sides))
        change = change.clip(-abs(nominal), abs(nominal))
        return nominal + change, nominal - change

    def independent_changes(self, nominal: Array, sides: Sequence[Array]) -> list[Array]:
        """Return (up - down) / (2 lever)."""
        up, down = sides
        return [(up - down) / (2 * self.lever)]


class MetResolution(Shift):
    """The resolution of the missing momentum: its distance from the true one is stretched.

    A large dataset measures one overall resolution far better than its prior allows, and would then
    apply that to every event. So `n_jets` and `axes` split it into independent nuisance parameters,
    NAME_1, NAME_2 and so on: one for each axis within each number of jets.
    """

    kind: Literal["met_resolution"]  # type: ignore[assignment]
    n_jets: Annotated[tuple[Literal[0, 1, 2], ...], DISTINCT] | None = None
    """The numbers of jets, each of which gets its own parameters; 2 stands for two or more. Events
    with a number that is not listed stay as they are. By default all events share parameters."""
    axes: Annotated[tuple[Literal["along", "across"], ...], DISTINCT] | None = None
    """The directions, relative to the leptons' summed pT, each of which gets its own parameters.
    By default one parameter changes both."""

    def directions(self) -> list[Self]:
        """Return a variation for each number of jets and each axis."""
        each = ([(x,) for x in own] if own else [None] for own in (self.n_jets, self.axes))
        parts = itertools.product(*each)
        return [self.model_copy(update={"n_jets": jets, "axes": axes}) for jets, axes in parts]

    def moved(self, detector: Detector, truth: Simulated, sign: int) -> Detector:
        """Return the events with the error of the MET stretched by 1 + sign x size x lever."""
        met = np.array([detector.met_x, detector.met_y])
        error = met - truth.true_met
        if self.axes:
            azimuth = np.arctan2(*detector.leptons.vector_sum(len(detector))[::-1])
            azimuth += np.pi / 2 * (self.axes == ("across",))
            axis = np.array([np.cos(azimuth), np.sin(azimuth)])
            error = axis * (error * axis).sum(axis=0)
        if self.n_jets:
            jets = detector.jets[(detector.jets.pt > JET_PT) & (abs(detector.jets.eta) < JET_ETA)]
            error *= np.isin(jets.count(len(detector)).clip(max=2), self.n_jets)
        met_x, met_y = met + sign * self.size * self.lever * error
        return replace(detector, met_x=met_x, met_y=met_y)

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the events lack the true MET."""
        cause = "has no true MET; store it (a column map calls it 'true_met')"
        return cause if survey.without_true_met else None


class JetShift(MovedObjects):
    """The uncertainty of the jets' scale or resolution. The missing momentum follows the jets."""

    kind: Literal["jet_uncertainty", "jet_resolution"]
    correction: Annotated[tuple[Name, ...], ONE_OR_MORE, pydantic.Field(min_length=1)]
    """A name under `corrections`, of the same kind. In a list, the names after it are scale factors
    that move with the jets, such as that of b-tagging."""
    up: CorrectionInputs = {}
    """The inputs of those scale factors that differ upwards, such as `{systematic: up_jes}`."""
    down: CorrectionInputs = {}
    """The inputs of those scale factors that differ downwards."""

    reads_file = True

    @pydantic.model_validator(mode="after")
    def _factors_have_both_sides(self) -> Self:
        if not bool(self.up) == bool(self.down) == (len(self.correction) > 1):
            raise ValueError("scale factors in 'correction' go with 'up' and 'down', and only they")
        return self

    @property
    def corrections(self) -> dict[str, str]:
        """The correction of the jets, and the scale factors that move with it."""
        return dict.fromkeys(self.correction[1:], "scale_factor") | {self.correction[0]: self.kind}

    def check_correction(self, correction: Correction) -> None:
        """Fail unless a scale factor's file takes the inputs of both sides."""
        for side in (self.up, self.down) if correction.kind != self.kind else ():
            correction.formulas(side)

    def in_file(self, corrected: Corrected, sign: int) -> ReadEvents:
        """Return the batch with the jets and the missing momentum of one side."""
        return corrected.with_jets_shifted(self.correction[0], sign)

    def weight_ratio(self, corrected: Corrected, shifted: ReadEvents, sign: int) -> Array:
        """Return the change of each event's weight, with that side's inputs to the factors."""
        inputs = self.up if sign > 0 else self.down
        return corrected.ratio_under(shifted, dict.fromkeys(self.correction[1:], inputs))

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the files lack the jets that would be shifted in."""
        return _beyond_the_files(survey, preselection, ["jet"], USUAL_JET_UNCERTAINTY)

    def lacks(self, survey: Survey) -> str | None:
        """Say so if there are no jets."""
        return None if survey.jets else "jets"


class StoredShift(MovedObjects):
    """Shifted momenta that the files hold in further columns."""

    kind: Literal["stored_shift"]
    up: Annotated[dict[str, str], pydantic.Field(min_length=1)]
    """For each column of a momentum, the column or formula that replaces it, such as
    `{Jet_pt: Jet_pt_jesTotalUp}` or `{jet_pt: jet_pt + jet_pt_syst}`.
    Unless a column of the missing momentum is among them, that is shifted to keep the balance."""
    down: Annotated[dict[str, str], pydantic.Field(min_length=1)]
    """The columns or formulas of the shift downwards."""

    reads_file = True

    def in_file(self, corrected: Corrected, sign: int) -> ReadEvents:
        """Read the batch again with the columns of one side."""
        columns = self.up if sign > 0 else self.down
        return corrected.corrected(corrected.uncorrected.with_columns(columns))

    def weight_ratio(self, corrected: Corrected, shifted: ReadEvents, sign: int) -> Array:
        """Return the change of each event's weight. A factor may read a replaced column."""
        columns, named = self.up if sign > 0 else self.down, corrected.corrections.items()
        readers = {name: None for name, each in named if any(map(each.reads, columns))}
        return corrected.ratio_under(shifted, readers)


class CodeShift(MovedObjects):
    """A variation in the `shifts` of a `calibrate` function. State it to set its other keys."""

    kind: Literal["calibrated_shift"]
    name: Name
    """The name that the function gives it, without `Up` or `Down`."""

    reads_file = True

    def in_file(self, corrected: Corrected, sign: int) -> ReadEvents:
        """Return the events that the function gave for one side, or else the nominal ones."""
        if self.name not in corrected.from_code.shifts:
            return corrected.read
        batch = corrected.from_code.shifts[self.name][sign < 0]
        return corrected.corrected(corrected.uncorrected.read_from(batch))

    def weight_ratio(self, corrected: Corrected, shifted: ReadEvents, sign: int) -> Array:
        """Return the change of all scale factors, and of the function's weight of this name."""
        own = corrected.from_code.ratios.get(self.name, (1, 1))[sign < 0]
        return own * corrected.ratio_under(shifted, dict.fromkeys(corrected.corrections))
