"""The event record from any table of columns. The experiments' formats are maps for this."""

import fnmatch
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import delta_phi
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import ColumnMap, Jets, Momentum, Reading, Requirements

__all__ = ["codes", "convert", "momenta", "recognise", "true_leptons"]

CLEANING_PT = 10.0  # GeV: a softer lepton is part of a jet, not a jet of its own
FAR_FORWARD = 20.0


def _values(batch: Batch, name: str) -> Array:
    if "/" in name and name not in batch.table:
        top, bottom = name.split("/", 1)
        return _values(batch, top) / _values(batch, bottom)
    return record.flat(batch[name])


def codes(batch: Batch, name: str) -> Array:
    """A column of charges, flavours or types, in which a gap would pass for another value."""
    values = _values(batch, name)
    if not np.isfinite(values).all():
        raise HwwbellError(f"column '{name}' has a value that is empty or not finite")
    return values


def _meets(batch: Batch, requirements: Requirements | None) -> Any:
    masks = [
        (low <= (x := _values(batch, name))) & (x < high)
        for name, (low, high) in (requirements or {}).items()
    ]
    return np.all(masks, axis=0)


def momenta(batch: Batch, columns: Momentum, scale: float, keep: Array | None = None) -> Columns:
    """The `event`, `pt`, `eta` and `phi` of all objects, or of those at `keep`, in flat arrays."""
    first = batch[columns.pt or columns.px or ""]
    counts = record.counts(first) if first.ndim > 1 else np.ones(len(batch), int)
    chosen = slice(None) if keep is None else keep
    given = {
        x: _values(batch, name)[chosen].astype(np.float64)
        for x in Momentum.model_fields
        if (name := getattr(columns, x))
    }
    if columns.pt:
        pt, eta, phi = given["pt"], given.get("eta", 0 * given["pt"]), given["phi"]
    else:
        pt, phi = np.hypot(given["px"], given["py"]), np.arctan2(given["py"], given["px"])
        eta = np.arcsinh(given.get("pz", 0) / np.maximum(pt, 1e-12)).clip(-FAR_FORWARD, FAR_FORWARD)
    parts = {"pt": scale * pt, "eta": eta, "phi": phi}
    return {"event": np.repeat(np.arange(len(batch)), counts)[chosen]} | {
        x: v.astype(np.float32) for x, v in parts.items()
    }


def true_leptons(batch: Batch, columns: dict[Any, Momentum], scale: float) -> Columns:
    """The record's truth from four columns of momenta; NaN where any is zero."""
    found = {name: momenta(batch, columns[name], scale) for name in columns}
    known = np.all([part["pt"] > 0 for part in found.values()], axis=0)
    truth = {
        f"true_{name}_{x}": np.where(known, part.get(x, 0), np.float32(np.nan)).astype(np.float32)
        for name, part in found.items()
        for x in record.MOMENTUM
    }
    total = sum(part["pt"] * np.exp(1j * part["phi"]) for part in found.values())
    return truth | {"true_pt": np.where(known, np.abs(total), np.nan).astype(np.float32)}


def _certified(batch: Batch, mask: Path) -> Array:
    """Whether each event is in one of the luminosity blocks of a CMS certification file."""
    try:
        blocks = [
            [(int(run) << 32) + x for x in ends]
            for run, ranges in json.loads(mask.read_bytes()).items()
            for ends in ranges
        ]
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise HwwbellError(f"its luminosity mask {mask} cannot be read ({error})") from error
    first, last = np.array(sorted([[-1, -1], *blocks])).T
    block = (_values(batch, "run").astype(np.int64) << 32) + _values(batch, "luminosityBlock")
    return block <= np.maximum.accumulate(last)[np.searchsorted(first, block, "right") - 1]


def _accepted(batch: Batch, reading: Reading) -> Array:
    """The events that pass the trigger, the quality flags and the luminosity mask."""
    accepted = np.ones(len(batch), bool) & _meets(batch, reading.events)
    if reading.triggers:
        names = [
            x for pattern in reading.triggers for x in fnmatch.filter(batch.table.names, pattern)
        ]
        if not names:
            raise HwwbellError(
                f"has none of the triggers {', '.join(reading.triggers)}; set 'reading: triggers'"
            )
        accepted &= np.any([_values(batch, name) != 0 for name in names], axis=0)
    if isinstance(reading.luminosity_mask, Path):
        accepted &= _certified(batch, reading.luminosity_mask)
    return accepted


def _leptons(batch: Batch, columns: ColumnMap, reading: Reading, scale: float) -> Columns:
    collections, accepted = [], _accepted(batch, reading)
    for source in columns.leptons:
        leptons = momenta(batch, source, scale)
        charge, flavour = (
            codes(batch, x) if isinstance(x, str) else x for x in (source.charge, source.flavour)
        )
        leptons["pdg"] = np.broadcast_to(
            -np.sign(charge) * np.abs(flavour).astype(np.int64), len(leptons["pt"])
        ).astype(np.int8)
        keep = np.zeros(len(leptons["pt"]), bool)
        for pdg, requirements in ((11, reading.electrons), (13, reading.muons)):
            if source.flavour == pdg or isinstance(source.flavour, str):
                keep |= (np.abs(leptons["pdg"]) == pdg) & _meets(batch, requirements)
        keep &= (leptons["pt"] != 0) & accepted[leptons["event"]]
        collections.append(record.rows(leptons, keep))
    return {name: np.concatenate([x[name] for x in collections]) for name in collections[0]}


def _jets(
    batch: Batch, columns: Jets, reading: Reading, scale: float, leptons: Columns, wanted: Array
) -> Columns:
    first = batch[columns.pt or columns.px or ""]
    in_wanted = np.repeat(wanted, record.counts(first)) if first.ndim > 1 else wanted
    index = np.flatnonzero(in_wanted & _meets(batch, reading.jets))
    jets, tag = momenta(batch, columns, scale, index), reading.btag or columns.btag
    none = np.zeros(len(index))
    tagged = _values(batch, tag.column)[index] >= tag.threshold if tag else none
    flavour = _values(batch, columns.flavour)[index] if columns.flavour else none
    jets |= {"btag": tagged.astype(np.int8), "flavour": flavour.astype(np.int8)}
    keep = jets["pt"] != 0

    hard = np.flatnonzero((leptons["pt"] > CLEANING_PT) & wanted[leptons["event"]])
    hard = hard[np.argsort(leptons["event"][hard], kind="stable")]
    counts = np.bincount(leptons["event"][hard], minlength=len(batch))
    start = np.cumsum(counts) - counts
    for rank in range(counts.max(initial=0)):
        jet = np.flatnonzero(counts[jets["event"]] > rank)
        lepton = hard[start[jets["event"][jet]] + rank]
        distance = np.hypot(
            jets["eta"][jet] - leptons["eta"][lepton],
            delta_phi(jets["phi"][jet], leptons["phi"][lepton]),
        )
        keep[jet[distance < reading.jet_lepton_distance]] = False
    return record.rows(jets, keep)


def convert(
    batch: Batch,
    columns: ColumnMap,
    reading: Reading,
    truth: Callable[[Batch, Array], Columns] = lambda batch, wanted: {},
) -> ak.Array:
    """The record. An event that fails the trigger loses its leptons and keeps its weight."""
    scale = {"GeV": 1.0, "MeV": 1e-3}[columns.units]
    leptons = _leptons(batch, columns, reading, scale)
    wanted, jets = batch.wanted(leptons), record.no_jets()
    if columns.jets and (wanted.any() or batch.skim is None):
        jets = _jets(batch, columns.jets, reading, scale, leptons, wanted)
    fields = true_leptons(batch, columns.truth, scale) if columns.truth else truth(batch, wanted)
    for name, source in (("met", reading.met or columns.met), ("true_met", columns.true_met)):
        if source:
            found = momenta(batch, source, scale)
            fields |= {f"{name}_{x}": found[x] for x in ("pt", "phi")}
    number = _values(batch, columns.event) if columns.event else np.arange(batch.start, batch.stop)
    run = _values(batch, columns.run).astype(np.int64) if columns.run else 0
    fields["event_id"] = number.astype(np.int64) + (run << 42)
    weight = (
        _values(batch, columns.weight).astype(np.float64) if columns.weight else np.ones(len(batch))
    )
    fields["generator_weight"] = weight
    fields["weight"] = weight * np.prod(
        [_values(batch, x) for x in reading.scale_factors or ()], axis=0
    )
    return record.assemble(leptons, jets, fields)


def recognise(table: Table, reading: Reading) -> Layout | None:
    """Any table, given a column map."""
    if (columns := reading.columns) is None:
        return None
    header = Header("flat", columns.units, numbered=columns.event is not None)
    return Layout(lambda: header, lambda batch: convert(batch, columns, reading))
