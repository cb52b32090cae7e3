"""The event record from any table of columns. The experiments' formats are maps for this.

An `Identification` holds what `reading` requires of the leptons or jets of one collection.
`convert` reads the objects that meet it.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns, concatenated
from hwwbell.physics.detector import delta_phi
from hwwbell.physics.event_random import GOLDEN
from hwwbell.samples import record
from hwwbell.samples.checks import WEIGHT, Rule
from hwwbell.samples.formats.columns import Batch, InputTable, Truth
from hwwbell.samples.formats.settings import ColumnMap, Leptons, Momentum, Reading, Requirements
from hwwbell.samples.formats.values import RowView, columns_of

FLAVOURS = {"electrons": 11, "muons": 13}
LEPTON_STRETCHES = (0.9, 1.1)
"""No variation multiplies a lepton's pT by a factor outside these."""


@dataclass(frozen=True)
class Identification:
    """What the electrons, muons or jets of one collection must meet, to be identified or loose."""

    number: int
    """The collection's place among the column map's collections of leptons, or of jets."""
    collection: Momentum
    flavour: int
    """11 for electrons, 13 for muons and 0 for jets."""
    is_loose: bool
    fixed: Requirements
    """The requirements that do not depend on the object's momentum."""
    moving: Requirements
    """The requirements that name the object's momentum, and follow its corrections and shifts."""

    def meets_moving(self, rows: RowView, stretch: Array | float = 1.0) -> Array:
        """Return the mask of the `rows` that meet `moving` with their momentum times `stretch`."""
        return rows.meets(self.moving, dict.fromkeys(self.collection.magnitudes, stretch))

    def passes(self, rows: RowView) -> tuple[Array, Array]:
        """Return the mask of the rows that pass as stored, and of those that might once moved."""
        possible = rows.meets(self.fixed)
        passed, left = possible.copy(), rows.where(possible)
        passed[possible] = self.meets_moving(left)
        if not (self.moving and rows.batch.with_places):
            return passed, passed
        if self.flavour:
            possible[possible] = np.any([self.meets_moving(left, x) for x in LEPTON_STRETCHES], 0)
        return passed, passed | possible

    def rejects(self, batch: Batch, stored: Columns, pt: Array) -> Array:
        """Return the mask of the `stored` objects that are of this kind, and fail at a new `pt`."""
        own = (stored["collection"] == self.number) & (stored["loose"] == self.is_loose)
        own &= np.abs(stored.get("pdg", 0)) == self.flavour
        rows = RowView.at(batch, self.collection.first_column, stored["row"][own])
        own[own] = ~self.meets_moving(rows, pt[own].astype(float) / stored["pt"][own])
        return own


def _of_collections(
    table: InputTable, reading: Reading, key: str, collections: Sequence[Momentum | None]
) -> Iterator[Identification]:
    """Yield what a `key` of the `reading` asks of each of the `collections` that is not None.

    A requirement on another collection's columns, such as `jet2_jvt`, does not hold for `jet1_*`.
    """
    flavour, is_loose = FLAVOURS.get(key.removeprefix("loose_"), 0), key.startswith("loose_")
    for number, own in enumerate(collections):
        if own is None or (is_loose and getattr(reading, key) is None):
            continue
        found = Identification(number, own, flavour, is_loose, {}, {})
        for text, window in (getattr(reading, key) or {}).items():
            names = [name.lower() for name in columns_of(table, text)]
            owners = [each for each in collections if each and any(map(each.owns, names))]
            if own in owners or not owners:
                (found.fixed if own.magnitudes.isdisjoint(names) else found.moving)[text] = window
        yield found


def identifications(
    table: InputTable, columns: ColumnMap, reading: Reading
) -> dict[str, list[Identification]]:
    """Return the identifications of all collections, under `lepton` and `jet`."""
    leptons: list[Identification] = []
    for key, flavour in FLAVOURS.items():
        able = [each if each.may_hold(flavour) else None for each in columns.leptons]
        for level in (key, f"loose_{key}"):
            leptons += _of_collections(table, reading, level, able)
    return {"lepton": leptons, "jet": list(_of_collections(table, reading, "jets", columns.jets))}


JET_LEPTON_DISTANCE = 0.4
CLEANING_PT = 10.0  # GeV: a softer lepton is part of a jet, not a jet of its own
IDS_PER_RUN, RUNS = 2**42, 2**21
"""An event id is run * IDS_PER_RUN + event, if the two numbers are small enough."""
LOWEST_EVENT = -(2**31)  # ATLAS Open Data of 2020 have numbers that overflowed 32 bits
BLOCKS_PER_RUN = 2**32
"""No run has so many blocks, so run * BLOCKS_PER_RUN + block puts all blocks in one order."""

CHARGE = Rule(
    lambda charge: (charge != 0) & (np.abs(1.0 * charge) < 11),
    "a charge is +1 or -1; a PDG id, whose sign is the opposite, is mapped as 'pdg'",
)
FLAVOUR = Rule(
    lambda pdg: (np.abs(pdg) >= 11) & (np.abs(pdg) < 999) & (np.abs(pdg) != 99),
    "an electron is ±11 and a muon ±13",
)


def lepton_ids(rows: RowView, columns: Leptons) -> Array:
    """Return the PDG id of each row, or 0 if it is neither an electron nor a muon."""
    source = columns.pdg or columns.flavour
    kind = rows.values(source, FLAVOUR) if isinstance(source, str) else np.full(len(rows), source)
    is_lepton = (np.abs(kind) == 11) | (np.abs(kind) == 13)
    pdg = np.where(is_lepton, kind, 0).astype(np.int8)
    if isinstance(columns.charge, str):
        is_positive = rows.where(is_lepton).values(columns.charge, CHARGE) > 0
        pdg[is_lepton] = np.where(is_positive, -1, 1) * np.abs(pdg[is_lepton])
    elif columns.charge:
        pdg = -columns.charge * np.abs(pdg)
    return pdg


def _objects(rows: RowView, columns: Momentum, scale: float, number: int) -> Columns:
    """Return the momenta in the collection `number`, with their places if they are asked for."""
    objects = rows.momenta(columns, scale)
    if rows.batch.with_places:
        objects |= {"collection": np.full(len(rows), number), "row": rows.places}
    return objects


def _certified(events: RowView, mask: Path) -> Array:
    """Return the mask of the events in the good luminosity blocks of a CMS certification file."""
    try:
        ranges = [
            [int(run) * BLOCKS_PER_RUN + int(block) for block in (first, last)]
            for run, blocks in json.loads(mask.read_bytes()).items()
            for first, last in blocks
        ]
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise HwwbellError(f"its luminosity mask {mask} cannot be read ({error})") from error
    starts, ends = np.array(sorted([[-1, -1], *ranges])).T  # the first range is before all blocks
    block = events.whole_numbers("run") * BLOCKS_PER_RUN + events.whole_numbers("luminosityBlock")
    latest_range = np.searchsorted(starts, block, "right") - 1
    return block <= np.maximum.accumulate(ends)[latest_range]  # ranges may overlap


def accepted_events(batch: Batch, reading: Reading) -> Array:
    """Return the events that pass the quality flags, the trigger and the luminosity mask."""
    events = RowView.of_events(batch)
    accepted = events.meets(reading.events)
    if reading.triggers:
        names = [name for pattern in reading.triggers for name in batch.table.matching(pattern)]
        if not names:
            patterns = ", ".join(reading.triggers)
            raise HwwbellError(f"has none of the triggers {patterns}; set 'reading: triggers'")
        accepted &= np.any([events.values(name) > 0 for name in names], axis=0)
    if isinstance(reading.luminosity_mask, Path):
        accepted &= _certified(events, reading.luminosity_mask)
    return accepted


def identified_leptons(batch: Batch, columns: ColumnMap, reading: Reading) -> Columns:
    """Return the electrons and muons of all collections that are identified, or loose.

    If they will be shifted, those that a shift might let pass are there too, without `passes`.
    """
    collections, of_leptons = [], identifications(batch.table, columns, reading)["lepton"]
    for number, collection in enumerate(columns.leptons):
        rows = RowView.of_objects(batch, collection)
        leptons = _objects(rows, collection, columns.to_gev, number)
        leptons["pdg"] = lepton_ids(rows, collection)
        passed, possible = np.zeros((2, 2, len(rows)), bool)  # each is (tight and loose, lepton)
        for each in of_leptons:
            if each.number == number:
                own, level = np.abs(leptons["pdg"]) == each.flavour, int(each.is_loose)
                passed[level, own], possible[level, own] = each.passes(rows.where(own))

        # A lepton keeps the kind that it has at its stored pT, wherever it is shifted.
        if reading.has_loose_leptons:
            leptons["loose"] = ~possible[0] | (passed[1] & ~passed[0])
        leptons["passes"] = passed[0] | passed[1]
        collections.append(record.rows(leptons, possible[0] | possible[1]))
    return concatenated(collections)


def _is_lepton(jets: Columns, leptons: Columns, events: int, distance: float) -> Array:
    """Return the mask of the jets that are nearer than `distance`, in delta R, to a hard lepton."""
    hard = np.flatnonzero((leptons["pt"] > CLEANING_PT) & leptons["passes"])
    hard = hard[np.argsort(leptons["event"][hard], kind="stable")]
    per_event = np.bincount(leptons["event"][hard], minlength=events)
    first_of_event = np.cumsum(per_event) - per_event
    is_near = np.zeros(len(jets["pt"]), bool)
    for rank in range(per_event.max(initial=0)):  # every event's first lepton, then its second
        jet = np.flatnonzero(per_event[jets["event"]] > rank)
        lepton = hard[first_of_event[jets["event"][jet]] + rank]
        delta_eta = jets["eta"][jet] - leptons["eta"][lepton]
        delta_r = np.hypot(delta_eta, delta_phi(jets["phi"][jet], leptons["phi"][lepton]))
        is_near[jet[delta_r < distance]] = True
    return is_near


def _jets(batch: Batch, columns: ColumnMap, reading: Reading, wanted: Array) -> Columns:
    """Return the jets of all collections that are in `wanted` events and meet the requirements."""
    collections = []
    for number, identification in enumerate(identifications(batch.table, columns, reading)["jet"]):
        collection = columns.jets[number]
        rows = RowView.of_objects(batch, collection, wanted)
        rows = rows.where(identification.passes(rows)[1])
        jets = _objects(rows, collection, columns.to_gev, number)
        jets["btag"], jets["flavour"] = np.zeros((2, len(rows)), np.int8)
        if tag := reading.btag or collection.btag:
            jets["btag"][:] = rows.values(tag.column) >= tag.threshold
        if collection.flavour:
            flavour = np.abs(rows.values(collection.flavour))
            jets["flavour"][:] = np.where(flavour < 99, flavour, 0)  # unmatched: -99 or -999
        collections.append(jets)
    return concatenated(collections) if collections else record.no_jets()


def true_leptons(batch: Batch, columns: Mapping[Any, Momentum], scale: float) -> Columns:
    """Return the record's truth from the four decay leptons' columns; NaN where any is absent."""
    events = RowView.of_events(batch)
    leptons = {name: events.optional_momenta(own, scale) for name, own in columns.items()}
    total = sum(lepton["pt"] * np.exp(1j * lepton["phi"]) for lepton in leptons.values())
    known, truth = np.isfinite(total), {"true_pt": np.abs(total).astype(np.float32)}
    for name, lepton in leptons.items():
        for part in record.MOMENTUM:
            values = lepton.get(part, np.float32(0))
            truth[f"true_{name}_{part}"] = np.where(known, values, np.float32(np.nan))
    return truth


def _missing_momenta(events: RowView, columns: ColumnMap, reading: Reading) -> Columns:
    """Return the measured MET, which every event needs, and the true MET, which is optional."""
    met = events.momenta(reading.met or columns.met, columns.to_gev)
    fields = {"met_pt": met["pt"], "met_phi": met["phi"]}
    if columns.true_met:
        true = events.optional_momenta(columns.true_met, columns.to_gev, may_be_soft=True)
        is_zero = np.isnan(true["pt"]) & (events.raw(columns.true_met.first_column) == 0)
        fields |= {f"true_met_{x}": np.where(is_zero, 0, true[x]) for x in ("pt", "phi")}
    return fields


def _event_ids(events: RowView, columns: ColumnMap) -> Array:
    """Return one id for each pair of run and event, or the entry if the table has no numbers."""
    if columns.event is None:
        return events.batch.entries
    number = events.whole_numbers(columns.event)
    if columns.run is None:
        return number
    run = events.whole_numbers(columns.run)
    fits = (number >= LOWEST_EVENT) & (number < LOWEST_EVENT + IDS_PER_RUN) & (np.abs(run) < RUNS)
    # Otherwise a large odd multiplier spreads the runs over all 64 bits, which leaves two events
    # a chance of about 1e-19 of sharing an id.
    spread_run = ((run + 1).astype(np.uint64) * GOLDEN).view(np.int64)
    return number + np.where(fits, run * IDS_PER_RUN, spread_run)


def _weights(events: RowView, columns: ColumnMap, reading: Reading) -> Columns:
    """Return the generator's weight, and the whole `weight` with its scale factors."""
    weight = events.values(columns.weight, WEIGHT) if columns.weight else np.ones(len(events))
    generated = weight.astype(np.float64)
    factors = [events.values(name, WEIGHT) for name in reading.scale_factors or ()]
    return {"generator_weight": generated, "weight": generated * np.prod(factors, axis=0)}


def convert(columns: ColumnMap, reading: Reading, truth: Truth | None, batch: Batch) -> ak.Array:
    """Return the event record. An event that fails the trigger loses only its leptons."""
    events, leptons = RowView.of_events(batch), identified_leptons(batch, columns, reading)
    leptons = record.rows(leptons, accepted_events(batch, reading)[leptons["event"]])
    wanted, distance = batch.wanted(leptons), reading.jet_lepton_distance
    jets = _jets(batch, columns, reading, wanted)
    distance = JET_LEPTON_DISTANCE if distance is None else distance
    jets = record.rows(jets, ~_is_lepton(jets, leptons, len(batch), distance))
    fields = truth(batch, wanted) if truth and batch.with_truth else {}
    if columns.truth and batch.with_truth:
        fields |= true_leptons(batch, columns.truth, columns.to_gev)
    fields |= _missing_momenta(events, columns, reading)
    fields["event_id"] = _event_ids(events, columns)
    return record.assemble(leptons, jets, fields | _weights(events, columns, reading))
