"""Delphes trees, from any card."""

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Root, Table
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import Reading

__all__ = ["recognise"]

MOMENTUM = {"pt": "PT", "eta": "Eta", "phi": "Phi"}
DETECTOR_LEAVES = (
    *(f"{kind}.{x}" for kind in ("Electron", "Muon") for x in (*MOMENTUM.values(), "Charge")),
    *(f"Jet.{x}" for x in (*MOMENTUM.values(), "BTag")),
    "MissingET.MET",
    "MissingET.Phi",
)
PARTICLE_LEAVES = tuple(f"Particle.{x}" for x in ("PID", "M1", "E", "Px", "Py", "Pz"))
PROTON = 2212


def _objects(batch: Batch, branch: str, leaves: dict[str, str]) -> Columns:
    """Flat columns with each object's `event`; empty if the card did not write the branch."""
    if any(f"{branch}.{leaf}" not in batch.table for leaf in leaves.values()):
        return {"event": np.zeros(0, int)} | {name: np.zeros(0, np.float32) for name in leaves}
    arrays = {name: batch[f"{branch}.{leaf}"] for name, leaf in leaves.items()}
    event = np.repeat(np.arange(len(batch)), record.counts(next(iter(arrays.values()))))
    return {"event": event} | {name: record.flat(array) for name, array in arrays.items()}


def _single(batch: Batch, branch: str, leaf: str, missing: float = np.nan) -> Array:
    found, values = (
        _objects(batch, branch, {"value": leaf}),
        np.full(len(batch), missing, np.float32),
    )
    values[found["event"][::-1]] = found["value"][::-1]
    return values


def _truth(batch: Batch, wanted: Array) -> Columns:
    if any(leaf not in batch.table for leaf in PARTICLE_LEAVES) or not wanted.any():
        return {}
    pdg, mother, *four = (record.flat(batch[leaf]) for leaf in PARTICLE_LEAVES)
    counts = record.counts(batch[PARTICLE_LEAVES[0]])
    particles = Particles(counts, pdg, mother, lambda index: np.stack([x[index] for x in four]))
    return decay_truth(particles, wanted)


def _collision_energy(table: Table) -> dict[str, float]:
    """From the two beam protons, with which an unfiltered list of particles starts."""
    if table.rows and "Particle.PID" in table and "Particle.E" in table:
        first = next(table.batches([(0, 1)]))
        if first["Particle.PID"][0, :2].tolist() == [PROTON, PROTON]:
            return {"collision_energy": float(2 * np.sqrt(ak.prod(first["Particle.E"][0, :2])))}
    return {}


def _convert(batch: Batch, file_id: int) -> ak.Array:
    """A jet is b-tagged if bit 0 of its mask is set."""
    parts = [_objects(batch, kind, MOMENTUM | {"pdg": "Charge"}) for kind in ("Electron", "Muon")]
    for part, positive in zip(parts, (-11, -13), strict=True):
        part["pdg"] = (positive * part["pdg"]).astype(np.int8)
    leptons = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    wanted, jets = batch.wanted(leptons), _objects(batch, "Jet", MOMENTUM | {"btag": "BTag"})
    flavour = _objects(batch, "Jet", {"flavour": "Flavor"})["flavour"]
    jets["flavour"] = np.resize(flavour, len(jets["pt"])).astype(np.int8)
    jets = record.rows(jets, wanted[jets["event"]])
    jets["btag"] = (jets["btag"].astype(int) & 1).astype(np.int8)

    fields = _truth(batch, wanted) | {
        "event_id": (file_id << 31) + np.arange(batch.start, batch.stop),
        "weight": _single(batch, "Event", "Weight", 1.0).astype(np.float64),
    }
    for name, branch in (("met", "MissingET"), ("true_met", "GenMissingET")):
        fields |= {
            f"{name}_pt": _single(batch, branch, "MET"),
            f"{name}_phi": _single(batch, branch, "Phi"),
        }
    return record.assemble(leptons, jets, fields)


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A tree named Delphes.

    Event numbers repeat between files, so an id combines the entry with the file's UUID, which
    survives copying and renaming.
    """
    if not isinstance(table, Root) or table.name != "Delphes":
        return None
    missing, file_id = (
        [x for x in DETECTOR_LEAVES if x not in table],
        table.file.file.uuid.int >> 96,
    )
    unusable = f"lacks {', '.join(missing)}" if missing else None
    return Layout(
        lambda: Header("delphes", unusable=unusable, metadata=_collision_energy(table)),
        lambda batch: _convert(batch, file_id),
    )
