"""Tables in the layout of the event record: hwwbell's own, and those that users write."""

from typing import Any

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Parquet, Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.mapped import mapped_layout
from hwwbell.samples.formats.settings import BTag, ColumnMap, Jets, Leptons, Momentum, Reading
from hwwbell.samples.formats.values import Rows

__all__ = ["recognise", "recognise_users"]


def _as_it_is(batch: Batch) -> ak.Array:
    return ak.Array({name: batch[name] for name in record.FIELDS})


def recognise(table: Table, reading: Reading) -> Layout | None:
    """Recognise a Parquet file by hwwbell's metadata. Its further weights are whole weights."""
    if not isinstance(table, Parquet) or b"hwwbell" not in (table.file.metadata.metadata or {}):
        return None
    metadata: dict[str, Any] = record.stored_metadata(table.file.metadata) | {"sum_is": "file"}
    if metadata.get("recipe", {}).get("pythia"):  # tables that do not say were all made at 13 TeV
        metadata.setdefault("collision_energy", 13_000.0)
    is_truth_only = metadata.get("skim") == "truth"
    unusable = "holds truth only, with no detector simulation" if is_truth_only else None
    header = Header("hwwbell", unusable=unusable, metadata=metadata)
    return Layout(
        lambda: header,
        _as_it_is,
        has_met=not is_truth_only,
        weight_factors=["weight"],
        is_whole_weight=lambda column: True,
        momentum_columns=["lepton_pt", "jet_pt", "met_pt", "met_phi"],
        met_columns=["met_pt", "met_phi"],
        collections={"lepton": ["lepton_pt"], "jet": ["jet_pt"]},
    )


def _truth(batch: Batch, wanted: Array) -> Columns:
    """Return the table's truth. It needs all four leptons or none, and masses default to 0."""
    events, table = Rows.of_events(batch), batch.table
    has_leptons = any(f"true_{name}_pt" in table for name in record.TRUTH_LEPTONS)
    truth = {}
    for name in record.TRUTH_FIELDS:
        is_of_lepton = has_leptons and name.startswith(("true_lepton", "true_neutrino"))
        if is_of_lepton and name.endswith("_mass") and name not in table:
            truth[name] = np.zeros(len(batch), np.float32)
        elif is_of_lepton or name in table:
            truth[name] = events.raw(name).astype(np.float32)
    return truth


def recognise_users(table: Table, reading: Reading) -> Layout | None:
    """Recognise a user's table by the record's lepton fields. Most others are optional."""
    if "lepton_pt" not in table or "lepton_pdg" not in table:
        return None

    def if_present(name: str) -> str | None:
        return name if name in table else None

    tag = BTag(column="jet_btag", threshold=1) if "jet_btag" in table else None
    jets = Jets(
        pt="jet_pt", eta="jet_eta", phi="jet_phi", btag=tag, flavour=if_present("jet_flavour")
    )
    columns = ColumnMap(
        units="GeV",
        leptons=(Leptons(pt="lepton_pt", eta="lepton_eta", phi="lepton_phi", pdg="lepton_pdg"),),
        jets=(jets,) if "jet_pt" in table else (),
        met=Momentum(pt="met_pt", phi="met_phi"),
        weight=if_present("weight"),
        event=if_present("event_id"),
    )
    cleaned, header = (
        Reading(jet_lepton_distance=0, luminosity_mask="none"),
        Header("record", numbered=False),
    )
    return mapped_layout(table, columns, reading, lambda: header, cleaned, _truth)
