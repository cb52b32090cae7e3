"""One row per preselected event, as `hwwbell.events` and the Coffea processors give them."""

from collections.abc import Sequence
from dataclasses import replace

import awkward as ak
import numpy as np
import vector

from hwwbell.models.score import BinnedScore
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import FEATURES, Dileptons
from hwwbell.physics.states import COMPONENTS, template_weight
from hwwbell.processors.inputs import NULLS, Input
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.regions import Region, in_any
from hwwbell.samples import record

vector.register_awkward()

EVERYWHERE = "all events"
"""The name of an internal region without cuts. The space keeps it apart from users' names."""
NO_BIN = -1
"""The score bin of an event that is in none of a test's signal regions."""


def _vectors(events: Dileptons) -> dict[str, ak.Array]:
    """Return the lepton pair, the jets and the missing momentum, as massless `vector` records."""
    pair = {
        part: np.column_stack([getattr(events.leading, part), getattr(events.subleading, part)])
        for part in ("pt", "eta", "phi", "label")
    }
    pdg = pair.pop("label")
    leptons = pair | {"mass": np.zeros_like(pair["pt"]), "pdg": pdg, "charge": -np.sign(pdg)}
    leptons["loose"] = np.column_stack([events.leading.is_loose(), events.subleading.is_loose()])
    found = events.all_jets
    jets = {"pt": found.pt, "eta": found.eta, "phi": found.phi, "mass": np.zeros_like(found.pt)}
    jets["btag"] = found.label != 0
    met = {"pt": events.met, "phi": np.arctan2(events.met_y, events.met_x)}

    def in_lists(parts: Columns, counts: Array) -> ak.Array:
        flat = {name: values.ravel() for name, values in parts.items()}
        return ak.unflatten(ak.zip(flat, with_name="Momentum4D"), counts)

    return {
        "leptons": in_lists(leptons, np.full(len(events), 2)),
        "jets": in_lists(jets, found.count(len(events))),
        "met_vector": ak.zip(met, with_name="Momentum2D"),
    }


def _score_bins(
    scores: Sequence[BinnedScore], ratios: Array, event_id: Array, inside: Columns
) -> Columns:
    """Return each event's bin in each fit. `ratios` has the rows that are in any scored region."""
    has_ratios = np.any([inside[score.region] for score in scores], axis=0)
    bins = {f"score_{score.fit}": np.full(len(event_id), NO_BIN) for score in scores}
    for score in scores:
        rows = inside[score.region]
        bins[f"score_{score.fit}"][rows] = score.bin_of(ratios[rows[has_ratios]], event_id[rows])
    return bins


def event_rows(
    reconstruct: Reconstruct, scores: Sequence[BinnedScore], table: ak.Array, dataset: Input
) -> ak.Array:
    """Return a row for each preselected event of a `table` that `Select` made.

    `scores` are the tuned scores of a finished run, if there is one.
    """
    needs = dict.fromkeys([*FEATURES, *reconstruct.features, *ANGULAR], (EVERYWHERE,))
    scored = {"score": tuple(score.region for score in scores)} if scores else {}
    regions = reconstruct.regions | {EVERYWHERE: Region()}
    detector, event_id = record.detector(table), record.flat(table["event_id"])
    seen = replace(reconstruct, regions=regions, needs=needs | scored).observe(detector, event_id)
    entry = seen["entry"]
    inside = {name: in_any(seen["regions"], [i]) for i, name in enumerate(reconstruct.regions)}

    weight = record.flat(table["weight"])[entry] * dataset.scale
    columns: dict[str, ak.Array | Array] = {"event_id": event_id[entry], "weight": weight}
    if dataset.role == "signal":
        spin = record.as_matrix(table["spin"], len(COMPONENTS))[entry]
        columns["weight"] = weight * template_weight(spin, "entangled")
        columns |= {f"weight_{null}": weight * template_weight(spin, null) for null in NULLS}
    columns |= {f"in_{name}": mask for name, mask in inside.items()}
    columns |= {name: seen[name] for name in needs}
    columns["true_i3"] = record.flat(table["true_i3"])[entry]
    columns |= _vectors(reconstruct.preselection.apply(detector).events)
    if record.COPIED in table.fields:
        columns[record.COPIED] = ak.to_packed(table[record.COPIED][entry])
    return ak.Array(columns | _score_bins(scores, seen["ratios"], event_id[entry], inside))
