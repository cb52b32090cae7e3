"""Delphes trees, from any card."""

from functools import partial

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns, concatenated
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.settings import Branches, Reading
from hwwbell.samples.formats.values import check_units

MOMENTUM = {"pt": "PT", "eta": "Eta", "phi": "Phi"}
LEPTON = MOMENTUM | {"pdg": "Charge"}
JET = MOMENTUM | {"btag": "BTag"}
MET = {"pt": "MET", "phi": "Phi"}
PARTICLE_LEAVES = tuple(f"Particle.{leaf}" for leaf in ("PID", "M1", "E", "Px", "Py", "Pz"))
WHOLE_WEIGHTS = ("weight.weight", "weightlhef.weight", "rwgt.weight")
PROTON = 2212
FIRST_WORKING_POINT = 0b1
"""`Jet.BTag` has one bit for each of the card's working points."""
IDS_PER_FILE = 2**31
"""Event numbers repeat between files, so an event id is file_id * IDS_PER_FILE + entry."""
BRANCHES = {"electrons": LEPTON, "muons": LEPTON, "jets": JET, "met": MET}
"""The leaves that an analysis needs of each branch."""
USUAL = ("Electron.Charge", "Muon.Charge", "Jet.BTag", "MissingET.MET")
"""For each key of `Branches`, its usual branch with a leaf that marks branches of that kind."""


def _branch(table: InputTable, stated: str | None, usual: str, leaf: str) -> str:
    """Return the name of the branch to read for one kind of object.

    The choice is the user's `stated` branch, or the `usual` one, or the usual name plus `Tight`, or
    the only branch that starts with the usual name and has the `leaf`.
    """
    present = [name.removesuffix(f".{leaf}") for name in table.names if name.endswith(f".{leaf}")]
    if stated and f"{stated}.{leaf}" not in table:
        raise HwwbellError(f"has no branch '{stated}'; choose from {', '.join(present)}")
    forms = [name for name in present if name.startswith(usual)]
    preferred = [name for name in (usual, f"{usual}Tight") if name in forms]
    return stated or (preferred or (forms if len(forms) == 1 else [usual]))[0]


def _objects(batch: Batch, branch: str, leaves: dict[str, str]) -> Columns:
    """Return a branch's leaves as flat columns, with each object's `event`; empty if absent."""
    if any(f"{branch}.{leaf}" not in batch.table for leaf in leaves.values()):
        return {"event": np.zeros(0, int)} | {name: np.zeros(0, np.float32) for name in leaves}
    if "PT" in leaves.values():
        check_units(batch, f"'{branch}.PT'", lambda part: part[f"{branch}.PT"])
    arrays = {name: batch[f"{branch}.{leaf}"] for name, leaf in leaves.items()}
    event = np.repeat(np.arange(len(batch)), record.counts(next(iter(arrays.values()))))
    return {"event": event} | {name: record.flat(array) for name, array in arrays.items()}


def _single(batch: Batch, branch: str, leaf: str, missing: float = np.nan) -> Array:
    """Return each event's first value of a leaf. Delphes stores even single numbers as lists."""
    found = _objects(batch, branch, {"value": leaf})
    values = np.full(len(batch), missing, np.float32)
    values[found["event"][::-1]] = found["value"][::-1]  # backwards, so that the first one stays
    return values


def _leptons(batch: Batch, chosen: dict[str, str]) -> Columns:
    """Return the electrons and the muons as flat columns, with PDG ids made from their charges."""
    electrons, muons = (_objects(batch, x, LEPTON) for x in (chosen["electrons"], chosen["muons"]))
    for leptons, positive_id in ((electrons, -11), (muons, -13)):
        leptons["pdg"] = (positive_id * leptons["pdg"]).astype(np.int8)
    return concatenated([electrons, muons])


def _jets(batch: Batch, branch: str, wanted: Array) -> Columns:
    """Return the jets of the `wanted` events, tagged at the card's first working point."""
    has_flavour = f"{branch}.Flavor" in batch.table
    jets = _objects(batch, branch, JET | ({"flavour": "Flavor"} if has_flavour else {}))
    jets = record.rows(jets, wanted[jets["event"]])
    jets["flavour"] = jets.get("flavour", np.zeros(len(jets["pt"]))).astype(np.int8)
    jets["btag"] = (jets["btag"].astype(int) & FIRST_WORKING_POINT).astype(np.int8)
    return jets


def _truth(batch: Batch, wanted: Array) -> Columns:
    """Return the record's truth fields for the `wanted` events, if the tree lists particles."""
    if any(leaf not in batch.table for leaf in PARTICLE_LEAVES) or not wanted.any():
        return {}
    pdg, mother, *parts = (record.flat(batch[leaf]) for leaf in PARTICLE_LEAVES)
    counts = record.counts(batch[PARTICLE_LEAVES[0]])
    particles = Particles(counts, pdg, mother, lambda index: np.stack([x[index] for x in parts]))
    return decay_truth(particles, wanted)


def _collision_energy(table: InputTable) -> dict[str, float]:
    """Return the energy of the two beam protons, which start an unfiltered list of particles."""
    if table.rows and "Particle.PID" in table and "Particle.E" in table:
        first = next(table.batches([(0, 1)]))
        if first["Particle.PID"][0, :2].tolist() == [PROTON, PROTON]:
            return {"collision_energy": float(2 * np.sqrt(ak.prod(first["Particle.E"][0, :2])))}
    return {}


def _convert(batch: Batch, chosen: dict[str, str]) -> ak.Array:
    """Return a batch as the event record, from the `chosen` branch of each kind of object."""
    leptons = _leptons(batch, chosen)
    wanted = batch.wanted(leptons)
    fields = _truth(batch, wanted) | {
        "event_id": batch.table.file_id * IDS_PER_FILE + batch.entries,
        "weight": _single(batch, "Event", "Weight", 1.0).astype(np.float64),
    }
    for name, branch in (("met", chosen["met"]), ("true_met", "GenMissingET")):
        fields |= {f"{name}_{part}": _single(batch, branch, leaf) for part, leaf in MET.items()}
    return record.assemble(leptons, _jets(batch, chosen["jets"], wanted), fields)


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a tree by the name Delphes."""
    if table.tree_name != "Delphes":
        return None
    stated = zip(reading.branches or Branches(), USUAL, strict=True)
    chosen = {kind: _branch(table, name, *usual.split(".")) for (kind, name), usual in stated}
    needed = [f"{chosen[kind]}.{leaf}" for kind in BRANCHES for leaf in BRANCHES[kind].values()]
    missing = ", ".join(leaf for leaf in needed if leaf not in table)
    momenta = [leaf for leaf in needed if leaf.endswith(".PT") or leaf.startswith(chosen["met"])]

    has_jet_flavour = f"{chosen['jets']}.Flavor" in table
    hint = "if its card has other names, give them as 'reading: branches'"
    unusable = f"lacks {missing}; {hint}" if missing else None
    header = partial(Header, "delphes", unusable=unusable, has_jet_flavour=has_jet_flavour)
    return Layout(
        lambda: header(metadata=_collision_energy(table)),
        lambda batch: _convert(batch, chosen),
        ["branches"],
        has_met=f"{chosen['met']}.MET" in table,
        is_whole_weight=lambda column: column.lower() in WHOLE_WEIGHTS,
        momentum_columns=[leaf.lower() for leaf in momenta],
        has_jet_flavour=has_jet_flavour,
    )
