"""Apply one dataset's corrections to a batch, and work out the variations that need its file.

The momenta are corrected first. Scale factors are then looked up at the corrected momenta, and once
more under each shift of those.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.file_variations import (
    JetShift,
    ObjectShift,
    ScaleFactorShift,
    StoredShift,
    weight_under_shift,
)
from hwwbell.physics.variations import Shift
from hwwbell.samples import record
from hwwbell.samples.corrections.fake_factor import FakeFactor, as_identified
from hwwbell.samples.corrections.jet_uncertainty import JetUncertainty
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.corrections.measured import Measured
from hwwbell.samples.corrections.shifts import from_columns
from hwwbell.samples.corrections.targets import Read

__all__ = ["Corrections", "for_events"]

SIGNS = (1, -1)


def for_events(corrections: Mapping[str, Correction], is_data: bool) -> dict[str, Correction]:
    """Those of a sample's corrections that apply to its recorded events, or its simulated ones."""
    return {name: each for name, each in corrections.items() if each.corrects(is_data)}


@contextmanager
def _in_setting(key: str) -> Iterator[None]:
    """Add to a fault of the event file which setting met it."""
    try:
        yield
    except BadFilesError:
        raise
    except HwwbellError as error:
        raise HwwbellError(f"{error} (in '{key}')") from error


@dataclass(frozen=True)
class Corrections:
    """The corrections of one dataset, and its variations of those and of its momenta, by name."""

    own: dict[str, Correction] = field(default_factory=dict)
    reweightings: dict[str, ScaleFactorShift] = field(default_factory=dict)
    shifts: dict[str, ObjectShift | Shift] = field(default_factory=dict)
    """A plain `Shift` is here only for the sake of the scale factors."""

    def __bool__(self) -> bool:
        return bool(self.own or self.shifts)

    def versions(self) -> list[str]:
        """The checksums of their files. Fails if a file or its inputs are wrong."""
        for name, correction in self.own.items():
            correction.formulas()
            for variation in self.reweightings.values():
                if name in variation.correction:
                    correction.formulas(variation.up)
                    correction.formulas(variation.down)
        return [correction.version for correction in self.own.values()]

    @property
    def fake_factors(self) -> list[FakeFactor]:
        """With any, the dataset is an estimate of fake leptons."""
        return [each for each in self.own.values() if isinstance(each, FakeFactor)]

    @property
    def moves_momenta(self) -> bool:
        """Whether the nominal momenta are other than the file's."""
        return any(each.moves_momenta() for each in self.own.values())

    @property
    def has_factors(self) -> bool:
        """Whether any of them changes the weight."""
        return any(each.changes_weight() for each in self.own.values())

    @property
    def weight_fields(self) -> list[str]:
        """The fields of the alternative weights that `applied` adds."""
        varied = [each.field(sign) for each in self.reweightings.values() for sign in SIGNS]
        shifted = [weight_under_shift(name, sign) for name in self.shifts for sign in SIGNS]
        return varied + (shifted if self.has_factors else [])

    def applied(self, events: ak.Array, stored: Read, weights: Sequence[str]) -> ak.Array:
        """The corrected record `events` of a batch. Its alternative `weights` are corrected too."""
        fields = {name: events[name] for name in events.fields}
        fields |= {copy: fields[name] for name, copy in record.UNCORRECTED_COPIES.items()}
        fields["generator_weight"] = record.generator_weight(events)
        read = self._with_corrected_momenta(stored)
        selected = self._as_selected(read)
        if self.moves_momenta or self.fake_factors:
            fields |= selected.fields()

        weight, factors = record.flat(fields["weight"]), self._factors(read, list(self.own))
        product = self._product(factors)
        fields |= {name: record.flat(fields[name]) * product for name in {"weight", *weights}}
        for variation in self.reweightings.values():
            for sign, changes in zip(SIGNS, (variation.up, variation.down), strict=True):
                varied = self._factors(read, variation.correction, changes)
                fields[variation.field(sign)] = weight * self._product(factors | varied)

        uncertainties, shifted_records = self._jet_uncertainties(read), {}
        for name, shift in self.shifts.items():
            if not (self.has_factors or isinstance(shift, StoredShift)):
                continue
            with _in_setting(f"variations.{name}"):
                sides = self._sides(shift, events, stored, read, uncertainties)
                for sign, shifted in zip(SIGNS, sides, strict=True):
                    if isinstance(shift, StoredShift):
                        stored_side = self._as_selected(shifted).changes_from(selected)
                        shifted_records[shift.field(sign)] = stored_side
                    if self.has_factors:
                        varied = self._factors(shifted, self._outdated(shift, read, shifted))
                        varied_weight = weight * self._product(factors | varied)
                        fields[weight_under_shift(name, sign)] = varied_weight
        if shifted_records:
            fields[record.SHIFTED] = ak.Array(shifted_records)
        if uncertainties:
            jets = record.counts(fields["jet_pt"])
            by_event = {name: record.lists(each, jets) for name, each in uncertainties.items()}
            fields[record.JET_UNCERTAINTIES] = ak.zip(by_event, depth_limit=1)
        return ak.Array(fields)

    def _jet_uncertainties(self, read: Read) -> Columns:
        """Each jet's, by the name of each correction that a shift uses."""
        found = {}
        for name, shift in self.shifts.items():
            if isinstance(shift, JetShift):
                correction = self.own[shift.correction]
                assert isinstance(correction, JetUncertainty)
                with _in_setting(f"variations.{name}"):
                    found[shift.correction] = correction.of_jets(read)
        return found

    def _with_corrected_momenta(self, read: Read) -> Read:
        for name, correction in self.own.items():
            if correction.moves_momenta():
                with _in_setting(f"corrections.{name}"):
                    read = read.with_measured(correction.moved(read))
        return read

    def _as_selected(self, read: Read) -> Measured:
        """What the selection is to see."""
        return as_identified(read, self.fake_factors) if self.fake_factors else read.measured

    def _factors(
        self, read: Read, names: Sequence[str], changes: dict[str, str] | None = None
    ) -> Columns:
        """Each event's factor from each of some corrections, with `changes` to their inputs."""
        factors = {}
        for name, correction in self.own.items():
            if name in names and correction.changes_weight():
                with _in_setting(f"corrections.{name}"):
                    factors[name] = correction.factors(read, changes)
        return factors

    def _product(self, factors: Columns) -> Array:
        return math.prod(factors.values(), start=np.array(-1.0 if self.fake_factors else 1.0))

    def _outdated(self, shift: ObjectShift | Shift, nominal: Read, shifted: Read) -> list[str]:
        """The corrections whose factors a shift may have changed."""
        replaced = [*shift.up, *shift.down] if isinstance(shift, StoredShift) else []
        return [
            name
            for name, correction in self.own.items()
            if correction.may_differ(nominal.measured, shifted.measured)
            or any(map(correction.reads, replaced))
        ]

    def _sides(
        self,
        shift: ObjectShift | Shift,
        events: ak.Array,
        stored: Read,
        corrected: Read,
        uncertainties: Columns,
    ) -> list[Read]:
        """The corrected batch, shifted up and down."""
        if isinstance(shift, StoredShift):
            sides = (from_columns(stored, columns) for columns in (shift.up, shift.down))
            sides = (self._with_corrected_momenta(side) for side in sides)
            return [x.with_measured(x.measured.sharing(corrected.measured)) for x in sides]
        nominal = corrected.measured
        if isinstance(shift, JetShift):
            pt, uncertainty = nominal.jets["pt"], uncertainties[shift.correction]
            chosen = np.flatnonzero(uncertainty)  # a source may act on few jets
            sides_pt = ((pt + sign * uncertainty * pt)[chosen] for sign in SIGNS)
            return [corrected.with_measured(nominal.with_jet_pt(chosen, pt)) for pt in sides_pt]
        truth = record.simulated(events)
        moved = (shift.apply(nominal.detector(), truth, sign) for sign in SIGNS)
        return [corrected.with_measured(nominal.with_momenta_of(side)) for side in moved]
