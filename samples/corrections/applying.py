"""Apply a dataset's corrections to a batch, and to the batch under any shift of its momenta.

The momenta are corrected first. Requirements on pT then choose the objects, and the scale factors
are looked up for those.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import awkward as ak
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.physics.simulated import Simulated
from hwwbell.samples import record
from hwwbell.samples.corrections.fake_factor import as_identified
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.corrections.read_events import KINDS, ReadEvents
from hwwbell.samples.formats.weights import alternative_weight

__all__ = ["Corrected", "in_setting", "ratio"]

SEEN_PARTS = ("pt", "eta", "phi", "pdg", "loose", "btag")
"""The parts of an object that the selection sees."""


@contextmanager
def in_setting(key: str) -> Iterator[None]:
    """Add the `key` of the setting that met a fault of the event file to that fault's message."""
    try:
        yield
    except BadFilesError:
        raise
    except HwwbellError as error:
        raise HwwbellError(f"{error} (in '{key}')") from error


def ratio(varied: Array, nominal: Array) -> Array:
    """Return `varied` over `nominal` in single precision, with 0 where `nominal` is 0."""
    result = np.zeros(len(nominal), np.float32)
    return np.divide(varied, nominal, out=result, where=nominal != 0)


def _met_fields(read: ReadEvents) -> Columns:
    x, y = read.detector.met_x, read.detector.met_y
    return {"met_pt": np.hypot(x, y), "met_phi": np.arctan2(y, x)}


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

    @cached_property
    def read(self) -> ReadEvents:
        """The batch with corrected momenta, before the requirements on pT."""
        return self._with_corrected_momenta(self.uncorrected)

    @cached_property
    def factors(self) -> Columns:
        """Each event's factor from each correction that changes the weight."""
        return self._factors(self._nominal, self.corrections)

    @cached_property
    def truth(self) -> Simulated:
        """The truth that shifts need, with the uncertainties of the jets in `read`."""
        uncertainties = {}
        for name, correction in self.corrections.items():
            with in_setting(f"corrections.{name}"):
                if (of_jets := correction.jet_uncertainties(self.read)) is not None:
                    uncertainties[name] = of_jets
        return replace(record.simulated(self.as_stored), jet_uncertainties=uncertainties)

    @cached_property
    def candidates(self) -> Objects:
        """The leptons that some shift might bring into the selection."""
        return self._as_seen(self.read).detector.leptons

    @cached_property
    def events(self) -> ak.Array:
        """The corrected record. Its `generator_weight` has no factors."""
        events, seen = self.as_stored, self._as_seen(self._nominal)
        if not self.corrections and seen is self.uncorrected:
            return events
        fields = {name: events[name] for name in events.fields}
        if seen is not self.uncorrected:
            fields |= _met_fields(seen)
            for kind in KINDS:
                fields |= record.object_fields(kind, seen.columns(kind), len(events))
        sign = -1 if self._fake_factors else 1  # see fake_factor.py
        fields["generator_weight"] = record.generator_weight(events)
        fields["weight"] = sign * record.flat(events["weight"]) * self._product
        if self.truth.jet_uncertainties and not self.read.has_moving_requirements:
            jets, of_jets = record.counts(fields["jet_pt"]), self.truth.jet_uncertainties
            by_event = {name: record.lists(each, jets) for name, each in of_jets.items()}
            fields[record.JET_UNCERTAINTIES] = ak.zip(by_event, depth_limit=1)
        return ak.Array(fields)

    def weight_ratio(self, column: str) -> Array:
        """Return each event's alternative weight from a column, over its nominal weight."""
        file, nominal = self.uncorrected.file, self._stored_weight
        varied = alternative_weight(
            self.uncorrected.batch, column, nominal, file.layout, file.reading
        )
        return ratio(varied, nominal)

    def ratio_with_inputs(self, names: Sequence[str], inputs: CorrectionInputs) -> Array:
        """Return the change of each event's weight if some corrections get other `inputs`."""
        return self._ratio_with(self._factors(self._nominal, names, inputs))

    def ratio_under(self, shifted: ReadEvents, replaced: Iterable[str]) -> Array:
        """Return the change of each event's weight if the factors follow `shifted` momenta.

        `replaced` names the columns that the shift has read anew.
        """
        shifted = shifted.identified()
        outdated = [
            name
            for name, correction in self.corrections.items()
            if correction.may_differ(self._nominal.detector, shifted.detector)
            or any(map(correction.reads, replaced))
        ]
        return self._ratio_with(self._factors(shifted, outdated))

    def with_columns(self, replacements: dict[str, str]) -> ReadEvents:
        """Return the corrected batch, read with other columns in the place of some momenta."""
        shifted = self.uncorrected.with_columns(replacements)
        return self._with_corrected_momenta(shifted).sharing(self.read)

    def changes(self, shifted: ReadEvents) -> ak.Array:
        """Return what differs between `shifted` and `events`, as `record.shifted` takes it."""
        nominal, shifted = self._as_seen(self._nominal), self._as_seen(shifted.identified())
        fields: dict[str, ak.Array | Array] = dict(_met_fields(shifted))
        for kind in KINDS:
            if changed := _changed_parts(nominal, shifted, kind):
                fields |= record.object_fields(kind, changed, len(self.as_stored))
        return ak.Array(fields)

    @cached_property
    def _stored_weight(self) -> Array:
        return record.flat(self.as_stored["weight"])

    @cached_property
    def _nominal(self) -> ReadEvents:
        return self.read.identified()

    @cached_property
    def _product(self) -> Array:
        return math.prod(self.factors.values(), start=np.array(1.0))

    @property
    def _fake_factors(self) -> list[str]:
        """The flavours that have a fake factor."""
        return [flavour for each in self.corrections.values() if (flavour := each.fake_flavour)]

    def _ratio_with(self, factors: Columns) -> Array:
        return ratio(
            math.prod((self.factors | factors).values(), start=np.array(1.0)), self._product
        )

    def _as_seen(self, read: ReadEvents) -> ReadEvents:
        """Return the batch as the selection is to see it."""
        return as_identified(read, self._fake_factors) if self._fake_factors else read

    def _with_corrected_momenta(self, read: ReadEvents) -> ReadEvents:
        for name, correction in self.corrections.items():
            with in_setting(f"corrections.{name}"):
                read = correction.moved(read, self.uncorrected)
        return read

    def _factors(
        self, read: ReadEvents, names: Iterable[str], inputs: CorrectionInputs | None = None
    ) -> Columns:
        """Return each event's factor from each of some corrections, with other `inputs` if any."""
        factors = {}
        for name in filter(self.corrections.__contains__, names):
            with in_setting(f"corrections.{name}"):
                if (own := self.corrections[name].factors(read, inputs)) is not None:
                    factors[name] = own
        return factors
