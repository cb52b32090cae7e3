"""Helicity angles and I3 for events in memory, apart from any fit."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models.cards import out_of_range, refuse_if_many
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.frames import polar_angles
from hwwbell.samples import record

__all__ = ["as_record", "event_angles"]


def event_angles(
    events: ak.Array, settings: Reconstruction, models: Path, card: dict[str, Any], first: int = 0
) -> Columns:
    """A row for each preselected event of the checked record `events`, from entry `first`.

    `card` is that of the model in `models`, which the analytic method does without.
    """
    from hwwbell.models.reconstruction import reconstruct_angles  # a driver needs no torch

    selected = Preselection().apply(record.detector(events))
    dileptons, kept = selected.events, selected.mask
    columns = {
        "entry": first + np.flatnonzero(kept),
        "event_id": record.flat(events["event_id"])[kept],
        "weight": record.flat(events["weight"])[kept],
        "signal_region": passes(dileptons, PAPER_SIGNAL_REGION),
    }
    if settings.method != "analytic":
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
    return columns | {"i3_truth": event_i3(truth.plus, truth.minus)[kept]}


def _with_record_fields(events: ak.Array) -> ak.Array:
    """`events` with the vectors in `leptons` and `met` also under the record's names."""
    import vector  # it imports SymPy, which files do without

    leptons, met = vector.Array(events["leptons"]), vector.Array(events["met"])
    labels = [name for name in ("pdg", "pdgId") if name in leptons.fields]
    if not labels:
        raise HwwbellError("the leptons lack pdg or pdgId")
    fields = {
        "lepton_pt": leptons.rho,
        "lepton_eta": leptons.eta,
        "lepton_phi": leptons.phi,
        "lepton_pdg": leptons[labels[0]],
        "met_pt": met.rho,
        "met_phi": met.phi,
    }
    return ak.Array({name: events[name] for name in events.fields} | fields)


def as_record(events: ak.Array) -> ak.Array:
    """The record, without jets, from its own fields or from `leptons` and `met` as vectors."""
    if {"leptons", "met"} <= set(events.fields):
        events = _with_record_fields(events)
    needed = [name for name in record.FIELDS if name.startswith(("lepton_", "met_"))]
    if missing := [name for name in needed if name not in events.fields]:
        raise HwwbellError(f"the events lack {', '.join(missing)}")
    per_event = {"event_id": np.arange(len(events)), "weight": np.ones(len(events))}
    for name in events.fields:
        if name in record.FIELDS and events[name].ndim == 1:
            per_event[name] = record.flat(events[name])
    leptons = {part: record.flat(events[f"lepton_{part}"]) for part in ("pt", "eta", "phi", "pdg")}
    leptons["event"] = np.repeat(np.arange(len(events)), ak.num(events["lepton_pt"]))
    return record.assemble(leptons, record.no_jets(), per_event)
