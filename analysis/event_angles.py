"""Helicity angles and I3 for the events of any file, apart from any fit."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import vector

from hwwbell.analysis.progress import console, progress
from hwwbell.errors import HwwbellError
from hwwbell.files import atomic
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction, foreign_energy, out_of_range, refuse_if_many
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.frames import polar_angles
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.sources import Source
from hwwbell.settings import validate

__all__ = ["Written", "event_angles", "reconstruct", "write_angles"]

SAMPLES_PER_BATCH = 100_000


def event_angles(
    events: ak.Array, settings: Reconstruction, models: Path, first: int = 0
) -> Columns:
    """A row for each preselected event of the record `events`, whose entries start at `first`."""
    check_events(events, first)
    selected = Preselection().apply(record.detector(events))
    dileptons, events = selected.events, events[selected.mask]
    columns = {
        "entry": first + np.flatnonzero(selected.mask),
        "event_id": record.flat(events["event_id"]),
        "weight": record.flat(events["weight"]),
        "signal_region": passes(dileptons, PAPER_SIGNAL_REGION),
    }
    if settings.method != "analytic":
        card = store.read_card(check_reconstruction(settings, models))
        columns["out_of_range"] = refuse_if_many(out_of_range(dileptons, card), settings.method)
    angles = reconstruct_angles(dileptons, columns["event_id"], settings, models)
    for charge, unit in (("plus", angles.plus[0]), ("minus", angles.minus[0])):
        columns[f"cos_theta_{charge}"], columns[f"phi_{charge}"] = polar_angles(unit)
    i3, truth = angles.i3, record.true_decay(events)
    columns["i3"] = i3[0]
    if settings.samples > 1:
        columns["i3_mean"], columns["i3_std"] = i3.mean(axis=0), i3.std(axis=0, ddof=1)
    if angles.solved is not None:
        columns["solved"] = angles.solved
    return columns | {"i3_truth": event_i3(truth.plus, truth.minus)}


def _as_record(events: ak.Array) -> ak.Array:
    """The record from its own fields, or from `leptons` and `met` as vectors."""
    if {"leptons", "met"} <= set(events.fields):
        leptons, met = (vector.Array(events[name]) for name in ("leptons", "met"))
        label = next((x for x in ("pdg", "pdgId") if x in leptons.fields), None)
        if label is None:
            raise HwwbellError("the leptons lack pdg or pdgId")
        parts = {f"lepton_{x}": getattr(leptons, x) for x in ("eta", "phi")}
        parts |= {"lepton_pt": leptons.rho, "lepton_pdg": leptons[label]}
        parts |= {"met_pt": met.rho, "met_phi": met.phi}
        events = ak.Array({name: events[name] for name in events.fields} | parts)
    needed = [name for name in record.FIELDS if name.startswith(("lepton_", "met_"))]
    if missing := [name for name in needed if name not in events.fields]:
        raise HwwbellError(f"the events lack {', '.join(missing)}")
    fields = {"event_id": np.arange(len(events)), "weight": np.ones(len(events))}
    fields |= {
        x: record.flat(events[x])
        for x in events.fields
        if x in record.FIELDS and events[x].ndim == 1
    }
    leptons = {x: record.flat(events[f"lepton_{x}"]) for x in ("pt", "eta", "phi", "pdg")}
    leptons["event"] = np.repeat(np.arange(len(events)), ak.num(events["lepton_pt"]))
    return record.assemble(leptons, record.no_jets(), fields)


def _batches(
    sources: Sequence[Source], settings: Reconstruction, models: Path
) -> Iterator[Columns]:
    """`event_angles` of all files, a bounded batch at a time, with each row's `file` number."""
    for source in sources:
        source.require_detector()
    has_truth = any(source.has_truth for source in sources)
    size = max(SAMPLES_PER_BATCH // settings.samples, 1000)
    plan = [source.ranges(size) or [(0, 0)] for source in sources]
    batches = (
        (number, source, start, events)
        for number, (source, ranges) in enumerate(zip(sources, plan, strict=True))
        for (start, _), events in zip(ranges, source.stream(ranges), strict=True)
    )
    for number, source, start, events in progress(batches, "reconstruct", sum(map(len, plan))):
        try:
            columns = event_angles(events, settings, models, start)
        except HwwbellError as error:
            raise HwwbellError(f"{source.path}: {error}") from error
        if not has_truth:
            del columns["i3_truth"]
        if settings.method != "analytic":
            card = store.read_card(check_reconstruction(settings, models))
            if warning := foreign_energy(card, source.metadata.get("collision_energy")):
                columns["out_of_range"][:] = True
                if not start:
                    console.print(f"{source.path}: {warning}")
        yield {"file": np.full(len(columns["entry"]), number, np.int32), **columns}


def reconstruct(
    events: ak.Array | Sequence[Source], models: Path | str, **settings: Any
) -> ak.Array:
    """Helicity angles and I3 of the preselected `events`, with each one's `entry`.

    `events` are files from `open_files`, or an array. That has the record's `lepton_*` and `met_*`
    fields, or else vectors in `leptons` (with `pdgId`) and `met`. `models` is a folder from
    training, or 'bundled'. `settings` are those of `reconstruction` in a configuration.
    """
    folder = store.BUNDLED_MODELS if models == "bundled" else Path(models)
    chosen = validate(Reconstruction, settings, "reconstruct")
    if isinstance(events, ak.Array):
        return ak.Array(event_angles(_as_record(events), chosen, folder))
    return ak.concatenate([ak.Array(columns) for columns in _batches(events, chosen, folder)])


@dataclass(frozen=True)
class Written:
    """What `write_angles` did."""

    events: int
    rows: int
    out_of_range: int


def write_angles(
    sources: Sequence[Source], output: Path, settings: Reconstruction, models: Path
) -> Written:
    """Stream the angles of all files into one Parquet file."""
    if str(output.resolve()) in (source.path for source in sources):
        raise HwwbellError(f"{output}: is an input, and would be overwritten")
    header = {
        "format_version": record.FORMAT_VERSION,
        "files": [str(source.path) for source in sources],
        "reconstruction": settings.model_dump(),
    }
    rows = beyond = 0
    with atomic(output) as scratch, ExitStack() as stack:
        writer = None
        for columns in _batches(sources, settings, models):
            table = pa.table(columns, metadata={"hwwbell": json.dumps(header)})
            writer = writer or stack.enter_context(
                pq.ParquetWriter(scratch, table.schema, use_dictionary=False)
            )
            writer.write_table(table)
            rows, beyond = rows + len(table), beyond + int(np.sum(columns.get("out_of_range", 0)))
    return Written(sum(source.events for source in sources), rows, beyond)
