"""Apply a dataset's corrections to a batch, and to the batch under any shift of its momenta.

The momenta are corrected first. Requirements on pT then choose the objects, and the scale factors
are looked up for those.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError, in_setting
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.samples.corrections.fake_factor import as_identified
from hwwbell.samples.corrections.jet_energy import JetChange, JetCorrection, jet_changes
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.corrections.read_events import KINDS, ReadEvents
from hwwbell.samples.formats.weights import alternative_weight
from hwwbell.samples.user_code import FromCode

SEEN_PARTS = ("pt", "eta", "phi", "pdg", "loose", "btag")
"""The parts of an object that the selection sees."""


def ratio(varied: Array, nominal: Array) -> Array:
    """Return `varied` over `nominal` in single precision, with 0 where `nominal` is 0."""
    result = np.zeros(len(nominal), np.float32)
    return np.divide(varied, nominal, out=result, where=nominal != 0)


def _changed_parts(nominal: ReadEvents, shifted: ReadEvents, kind: str) -> Columns:
    """Return what must be stored of the `shifted` leptons or jets.

    If they are the nominal objects, that is only the parts that differ, in the nominal order.
    """
    if getattr(shifted.detector, KINDS[kind]) is getattr(nominal.detector, KINDS[kind]):
        return {}
    before, after = nominal.columns(kind), shifted.columns(kind)
    parts = [part for part in SEEN_PARTS if part in after]
    if np.array_equal(before["event"], after["event"]):
        old, new = nominal.places(kind), shifted.places(kind)
        moved, order = np.flatnonzero(old != new), np.arange(len(old))
        order[moved[np.argsort(old[moved])]] = moved[np.argsort(new[moved])]
        if np.array_equal(new[order], old):
            after = {part: after[part][order] for part in ("event", *parts)}
            parts = [part for part in parts if not np.array_equal(after[part], before[part])]
    return {part: after[part] for part in ("event", "pt", *parts)} if parts else {}


@dataclass(frozen=True)
class Corrected:
    """A batch of events with its dataset's corrections. Each result is worked out on first use."""

    as_stored: ak.Array
    """The record as the reader gave it."""
    uncorrected: ReadEvents
    corrections: Mapping[str, Correction]
    tallies: Mapping[str, list[list[float]]]
    """By correction, the sums over the whole dataset that it needs."""
    from_code: FromCode
    """The weights and shifts that the user's own code gave."""

    @cached_property
    def read(self) -> ReadEvents:
        """The batch with corrected momenta, before the requirements on pT."""
        return self._with_corrected_jets(self.uncorrected)

    @cached_property
    def nominal(self) -> ReadEvents:
        """The batch with corrected momenta, and only the objects that are identified."""
        return self.read.identified()

    @cached_property
    def factors(self) -> Columns:
        """Each event's factor from each setting that changes the weight, by the setting's key."""
        of_code = {} if self.from_code.weight is None else {"calibrate": self.from_code.weight}
        return of_code | self._factors(self.nominal, dict.fromkeys(self.corrections))

    @cached_property
    def candidates(self) -> Objects:
        """The leptons that some shift might bring into the selection."""
        return self._as_identified(self.read).detector.leptons

    @property
    def selects_again(self) -> bool:
        """Whether a shift may change which objects are identified, or which events are vetoed."""
        return self.read.has_moving_requirements or self._seen[1]

    @cached_property
    def events(self) -> ak.Array:
        """The corrected record. Its `generator_weight` has no factors."""
        events, seen = self.as_stored, self._seen[0]
        if not self.factors and seen is self.uncorrected:
            return events
        fields = {name: events[name] for name in events.fields}
        if seen is not self.uncorrected:
            fields |= self._met_fields(seen)
            for kind in KINDS:
                fields |= record.object_fields(kind, seen.columns(kind), len(events))
        sign = -1 if self._fake_factors else 1  # see fake_factor.py
        fields["generator_weight"] = record.generator_weight(events)
        fields["weight"] = sign * record.flat(events["weight"]) * self._product
        return ak.Array(fields)

    def weight_ratio(self, column: str) -> Array:
        """Return each event's alternative weight from a column, over its nominal weight."""
        file, nominal = self.uncorrected.file, record.flat(self.as_stored["weight"])
        varied = alternative_weight(
            self.uncorrected.batch, column, nominal, file.layout, file.reading
        )
        return ratio(varied, nominal)

    def ratio_under(
        self, shifted: ReadEvents, changed: Mapping[str, CorrectionInputs | None]
    ) -> Array:
        """Return the change of each event's weight if the factors follow the `shifted` objects.

        The `changed` corrections are looked up again in any case, with other inputs if given.
        """
        outdated = {
            name: changed.get(name)
            for name, correction in self.corrections.items()
            if name in changed or correction.may_differ(self.nominal.detector, shifted.detector)
        }
        factors = self.factors | self._factors(shifted, outdated)
        return ratio(math.prod(factors.values(), start=np.ones(len(self.as_stored))), self._product)

    def with_jets_shifted(self, correction: str, sign: int) -> ReadEvents:
        """Return the batch under one side, +1 or -1, of a correction of the jets, if it has it."""
        change = self._jet_changes.get((correction, sign))
        return change(self.uncorrected) if change else self.read

    def corrected(self, shifted: ReadEvents) -> ReadEvents:
        """Return a batch that was read with other columns, with the corrections of this one."""
        return self._with_corrected_jets(shifted).sharing(self.read)

    def changes(self, shifted: ReadEvents) -> ak.Array:
        """Return what differs between `shifted` and `events`, as `record.shifted` takes it."""
        nominal, (shifted, _) = self._seen[0], self._as_seen(shifted)
        fields: dict[str, ak.Array | Array] = dict(self._met_fields(shifted))
        for kind in KINDS:
            if changed := _changed_parts(nominal, shifted, kind):
                fields |= record.object_fields(kind, changed, len(self.as_stored))
        return ak.Array(fields)

    @cached_property
    def _product(self) -> Array:
        return math.prod(self.factors.values(), start=np.array(1.0))

    @property
    def _fake_factors(self) -> list[str]:
        """The flavours that have a fake factor."""
        return [flavour for each in self.corrections.values() if (flavour := each.fake_flavour)]

    @cached_property
    def _jet_changes(self) -> dict[tuple[str, int] | None, JetChange]:
        of_jets = {x: own for x, own in self.corrections.items() if isinstance(own, JetCorrection)}
        event_id = record.flat(self.as_stored["event_id"])
        return jet_changes(self.uncorrected, event_id, of_jets) if of_jets else {}

    def _with_corrected_jets(self, read: ReadEvents) -> ReadEvents:
        is_moved = any(each.moves_momenta for each in self.corrections.values())
        return self._jet_changes[None](read) if is_moved else read

    def _met_fields(self, read: ReadEvents) -> Columns:
        """Return the record's MET. Where it has not moved, it keeps its stored digits."""
        x, y, before = read.detector.met_x, read.detector.met_y, self.uncorrected.detector
        is_moved = (x != before.met_x) | (y != before.met_y)
        moved = {"met_pt": np.hypot(x, y), "met_phi": np.arctan2(y, x)}
        return {
            k: np.where(is_moved, own, record.flat(self.as_stored[k])) for k, own in moved.items()
        }

    def _as_identified(self, read: ReadEvents) -> ReadEvents:
        return as_identified(read, self._fake_factors) if self._fake_factors else read

    @cached_property
    def _seen(self) -> tuple[ReadEvents, bool]:
        return self._as_seen(self.nominal)

    def _as_seen(self, read: ReadEvents) -> tuple[ReadEvents, bool]:
        """Return the batch as the selection is to see it, and whether there is any veto.

        A vetoed event loses its leptons, as one does that fails the trigger.
        """
        seen, has_veto = self._as_identified(read), False
        for name, correction in self.corrections.items():
            with in_setting(f"corrections.{name}"):
                if (vetoed := correction.vetoed(read)) is not None:
                    leptons, has_veto = seen.detector.leptons, True
                    detector = replace(seen.detector, leptons=leptons[~vetoed[leptons.event]])
                    seen = seen.moved_to(detector)
        return seen, has_veto

    def _factors(self, read: ReadEvents, inputs: Mapping[str, CorrectionInputs | None]) -> Columns:
        """Return each event's factor from some corrections, each with its other `inputs` if any."""
        factors = {}
        for name, changes in inputs.items():
            correction, key = self.corrections[name], f"corrections.{name}"
            with in_setting(key):
                if correction.is_tallied and name not in self.tallies:
                    raise HwwbellError("is in no dataset of the configuration, to be measured in")
                tally = np.array(self.tallies.get(name, ()))
                if (own := correction.factors(read, tally, changes)) is not None:
                    factors[key] = own
        return factors
