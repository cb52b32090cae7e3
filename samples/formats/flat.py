"""The event record from any table of columns. The experiments' formats are maps for this."""

from collections.abc import Callable, Sequence
from pathlib import Path

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Window
from hwwbell.physics.detector import delta_phi
from hwwbell.physics.event_random import GOLDEN
from hwwbell.samples import record
from hwwbell.samples.checks import WEIGHT, Rule
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.luminosity_mask import certified
from hwwbell.samples.formats.settings import ColumnMap, Leptons, Momentum, Reading, Requirements
from hwwbell.samples.formats.values import Rows

__all__ = [
    "TO_GEV",
    "Truth",
    "accepted_events",
    "convert",
    "identified_leptons",
    "lepton_ids",
    "per_event",
    "true_leptons",
]

Truth = Callable[[Batch, Array], Columns]
"""A function from a batch and the mask of its wanted events to the record's truth fields."""

TO_GEV = {"GeV": 1.0, "MeV": 1e-3}
ANY_PT = (-np.inf, np.inf)
JET_LEPTON_DISTANCE = 0.4
CLEANING_PT = 10.0  # GeV: a softer lepton is part of a jet, not a jet of its own
IDS_PER_RUN, RUNS = 2**42, 2**21
"""An event id is run * IDS_PER_RUN + event, if the two numbers are small enough."""
LOWEST_EVENT = -(2**31)  # ATLAS Open Data of 2020 have numbers that overflowed 32 bits

CHARGE = Rule(
    lambda charge: (charge != 0) & (np.abs(1.0 * charge) < 11),
    "a charge is +1 or -1; a PDG id, whose sign is the opposite, is mapped as 'pdg'",
)
FLAVOUR = Rule(
    lambda pdg: (np.abs(pdg) >= 11) & (np.abs(pdg) < 999) & (np.abs(pdg) != 99),
    "an electron is ±11 and a muon ±13",
)


def lepton_ids(rows: Rows, columns: Leptons) -> Array:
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


def _pt_window(rows: Rows, requirements: Requirements | None, own: Momentum) -> Window | None:
    """Return the requirement on a collection's pT, if it is left until the objects have moved."""
    on_pt = (x for name, x in (requirements or {}).items() if name.lower() == str(own.pt).lower())
    return next(on_pt, None) if rows.batch.with_places else None


def _meets(
    rows: Rows, requirements: Requirements, own: Momentum, all_of_kind: Sequence[Momentum]
) -> Array:
    """Return the mask of the rows of the collection `own` that meet the requirements.

    A requirement on another collection's column, such as `jet2_jvt`, does not hold for `jet1_*`.
    Any `_pt_window` is left out.
    """
    skipped = [x for x in requirements if any(y.owns(x) for y in all_of_kind) and not own.owns(x)]
    skipped += [x for x, window in requirements.items() if _pt_window(rows, {x: window}, own)]
    return rows.meets({x: window for x, window in requirements.items() if x not in skipped})


def _in_window(objects: Columns, window: Array) -> Array:
    """Return the mask of the objects whose pT lies in their `window`: (low and high, object)."""
    return (objects["pt"] >= window[0]) & (objects["pt"] < window[1])


def _with_windows(collections: list[Columns], windows: list[Array]) -> Columns:
    """Join collections of objects, with their `min_pt` and `max_pt` if any of those limits pT."""
    low, high = np.concatenate(windows, axis=1)
    is_limited = (low > -np.inf).any() or (high < np.inf).any()
    return _joined(collections) | ({"min_pt": low, "max_pt": high} if is_limited else {})


def _joined(collections: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in collections]) for name in collections[0]}


def _objects(rows: Rows, columns: Momentum, scale: float, number: int) -> Columns:
    """Return the momenta in the collection `number`, with their places if they are asked for."""
    objects = rows.momenta(columns, scale)
    if rows.batch.with_places:
        objects |= {"collection": np.full(len(rows), number), "row": rows.places}
    return objects


def _triggered(batch: Batch, patterns: tuple[str, ...]) -> Array:
    """Return the mask of the events in which any column that matches a pattern is set."""
    names = [name for pattern in patterns for name in batch.table.matching(pattern)]
    if not names:
        raise HwwbellError(
            f"has none of the triggers {', '.join(patterns)}; set 'reading: triggers'"
        )
    events = Rows.of_events(batch)
    return np.any([events.values(name) > 0 for name in names], axis=0)


def accepted_events(batch: Batch, reading: Reading) -> Array:
    """Return the events that pass the quality flags, the trigger and the luminosity mask."""
    accepted = Rows.of_events(batch).meets(reading.events)
    if reading.triggers:
        accepted &= _triggered(batch, reading.triggers)
    if isinstance(reading.luminosity_mask, Path):
        accepted &= certified(batch, reading.luminosity_mask)
    return accepted


def identified_leptons(batch: Batch, columns: ColumnMap, reading: Reading) -> Columns:
    """Return the electrons and muons of all collections that are identified, or loose."""
    tight = {11: reading.electrons, 13: reading.muons}
    loose = {11: reading.loose_electrons, 13: reading.loose_muons}
    collections, windows, scale = [], [], TO_GEV[columns.units]
    for number, collection in enumerate(columns.leptons):
        rows = Rows.of_objects(batch, collection)
        leptons = _objects(rows, collection, scale, number)
        leptons["pdg"] = lepton_ids(rows, collection)
        passes = np.zeros((2, len(rows)), bool)  # the identification, and the loose one
        limits = np.tile(np.array(ANY_PT, np.float32)[:, None], (2, 1, len(rows)))
        for flavour in filter(collection.may_hold, tight):
            own = np.abs(leptons["pdg"]) == flavour
            of_flavour = [each for each in columns.leptons if each.may_hold(flavour)]
            for level, requirements in enumerate((tight[flavour] or {}, loose[flavour])):
                if requirements is not None:
                    passes[level, own] = _meets(
                        rows.where(own), requirements, collection, of_flavour
                    )
                if window := _pt_window(rows, requirements, collection):
                    limits[level][:, own] = scale * np.array(window)[:, None]

        # A lepton keeps the kind that it has at its stored pT, wherever it is shifted.
        is_only_loose = passes[1] & _in_window(leptons, limits[1]) & ~_in_window(leptons, limits[0])
        is_tight, kept = passes[0] & ~is_only_loose, passes[0] | passes[1]
        if reading.has_loose_leptons:
            leptons["loose"] = ~is_tight
        collections.append(record.rows(leptons, kept))
        windows.append(np.where(is_tight, limits[0], limits[1]).compress(kept, axis=1))
    return _with_windows(collections, windows)


def _is_lepton(jets: Columns, leptons: Columns, events: int, distance: float) -> Array:
    """Return the mask of the jets that are nearer than `distance`, in delta R, to a hard lepton."""
    window = np.array(
        [leptons.get(x, y) for x, y in zip(("min_pt", "max_pt"), ANY_PT, strict=True)]
    )
    hard = np.flatnonzero((leptons["pt"] > CLEANING_PT) & _in_window(leptons, window))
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
    collections, windows = [], []
    for number, collection in enumerate(columns.jets):
        rows = Rows.of_objects(batch, collection, wanted)
        rows = rows.where(_meets(rows, reading.jets or {}, collection, columns.jets))
        jets = _objects(rows, collection, TO_GEV[columns.units], number)
        jets["btag"], jets["flavour"] = np.zeros((2, len(rows)), np.int8)
        if tag := reading.btag or collection.btag:
            jets["btag"][:] = rows.values(tag.column) >= tag.threshold
        if collection.flavour:
            flavour = np.abs(rows.values(collection.flavour))
            jets["flavour"][:] = np.where(flavour < 99, flavour, 0)  # unmatched: -99 or -999
        collections.append(jets)
        window = TO_GEV[columns.units] * np.array(
            _pt_window(rows, reading.jets, collection) or ANY_PT
        )
        windows.append(np.repeat(window.astype(np.float32)[:, None], len(rows), axis=1))
    return _with_windows(collections, windows) if collections else record.no_jets()


def per_event(
    batch: Batch, columns: Momentum, scale: float, *, may_be_soft: bool = False
) -> Columns:
    """Return the `pt`, `eta` and `phi` of each event's one object; NaN if the event has none."""
    rows = Rows.of_objects(batch, columns)
    if rows.counts.max(initial=0) > 1:
        raise HwwbellError(f"column '{columns.first_column}' has several values in one event")
    found = rows.momenta(columns, scale, may_be_soft=may_be_soft)
    spread = {part: np.full(len(batch), np.nan, np.float32) for part in ("pt", "eta", "phi")}
    for part, values in spread.items():
        values[found["event"]] = found[part]
    return spread


def true_leptons(batch: Batch, columns: dict[str, Momentum], scale: float) -> Columns:
    """Return the record's truth from the four decay leptons' columns; NaN where any is absent."""
    leptons = {name: per_event(batch, momentum, scale) for name, momentum in columns.items()}
    total = sum(lepton["pt"] * np.exp(1j * lepton["phi"]) for lepton in leptons.values())
    known, truth = np.isfinite(total), {"true_pt": np.abs(total).astype(np.float32)}
    for name, lepton in leptons.items():
        for part in record.MOMENTUM:
            values = lepton.get(part, np.float32(0))
            truth[f"true_{name}_{part}"] = np.where(known, values, np.float32(np.nan))
    return truth


def _missing_momenta(batch: Batch, columns: ColumnMap, reading: Reading) -> Columns:
    """Return the measured MET, which every event needs, and the true MET, which is optional."""
    events, scale = Rows.of_events(batch), TO_GEV[columns.units]
    met = events.momenta(reading.met or columns.met, scale)
    fields = {"met_pt": met["pt"], "met_phi": met["phi"]}
    if columns.true_met:
        true = per_event(batch, columns.true_met, scale, may_be_soft=True)
        is_zero = np.isnan(true["pt"]) & (events.raw(columns.true_met.first_column) == 0)
        fields |= {f"true_met_{x}": np.where(is_zero, 0, true[x]) for x in ("pt", "phi")}
    return fields


def _event_ids(batch: Batch, columns: ColumnMap) -> Array:
    """Return one id for each pair of run and event, or the entry if the table has no numbers."""
    if columns.event is None:
        return batch.entries
    events = Rows.of_events(batch)
    number = events.whole_numbers(columns.event)
    if columns.run is None:
        return number
    run = events.whole_numbers(columns.run)
    fits = (number >= LOWEST_EVENT) & (number < LOWEST_EVENT + IDS_PER_RUN) & (np.abs(run) < RUNS)
    # Otherwise a large odd multiplier spreads the runs over all 64 bits, which leaves two events
    # a chance of about 1e-19 of sharing an id.
    spread_run = ((run + 1).astype(np.uint64) * GOLDEN).view(np.int64)
    return number + np.where(fits, run * IDS_PER_RUN, spread_run)


def _weights(batch: Batch, columns: ColumnMap, reading: Reading) -> Columns:
    events, generated = Rows.of_events(batch), np.ones(len(batch))
    if columns.weight:
        generated = events.values(columns.weight, WEIGHT).astype(np.float64)
    factors = [events.values(name, WEIGHT) for name in reading.scale_factors or ()]
    return {"generator_weight": generated, "weight": generated * np.prod(factors, axis=0)}


def convert(
    batch: Batch, columns: ColumnMap, reading: Reading, truth: Truth | None = None
) -> ak.Array:
    """Return the event record. An event that fails the trigger loses only its leptons."""
    scale, leptons = TO_GEV[columns.units], identified_leptons(batch, columns, reading)
    leptons = record.rows(leptons, accepted_events(batch, reading)[leptons["event"]])
    wanted, distance = batch.wanted(leptons), reading.jet_lepton_distance
    jets = _jets(batch, columns, reading, wanted)
    distance = JET_LEPTON_DISTANCE if distance is None else distance
    jets = record.rows(jets, ~_is_lepton(jets, leptons, len(batch), distance))
    fields = truth(batch, wanted) if truth and batch.with_truth else {}
    if columns.truth and batch.with_truth:
        fields |= true_leptons(batch, {str(name): x for name, x in columns.truth.items()}, scale)
    fields |= _missing_momenta(batch, columns, reading)
    fields["event_id"] = _event_ids(batch, columns)
    return record.assemble(leptons, jets, fields | _weights(batch, columns, reading))
