"""Turn a Delphes tree into the event record.

Leaves are read by name: reading whole branches fails on the files of some cards.
"""

from typing import Any

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.samples.generator_truth import Particles, decay_truth
from hwwbell.samples.record import FIELDS, TRUTH_FIELDS, flat

__all__ = ["DETECTOR_LEAVES", "TREE", "TRUTH_LEAVES", "leaf", "read_delphes"]

TREE = "Delphes"
DETECTOR_LEAVES = (
    *(f"{kind}.{x}" for kind in ("Electron", "Muon") for x in ("PT", "Eta", "Phi", "Charge")),
    *(f"Jet.{x}" for x in ("PT", "Eta", "Phi", "BTag")),
    "MissingET.MET",
    "MissingET.Phi",
)
TRUTH_LEAVES = tuple(f"Particle.{x}" for x in ("PID", "M1", "E", "Px", "Py", "Pz"))


def leaf(tree: Any, name: str) -> Any:
    """The leaf `Branch.Member` of a tree, or None if the card did not write it."""
    branch = name.partition(".")[0]
    return tree.get(f"{branch}/{name}") if branch in tree.keys(recursive=False) else None


def _sorted_by_pt(prefix: str, event: Array, events: int, columns: Columns) -> dict[str, ak.Array]:
    order = np.lexsort((-columns["pt"], event))
    counts = np.bincount(event, minlength=events)
    return {f"{prefix}_{x}": ak.unflatten(values[order], counts) for x, values in columns.items()}


def read_delphes(tree: Any, start: int, stop: int) -> ak.Array:
    """Entries `start` to `stop`. What the file lacks is empty or NaN.

    Event numbers repeat between files, so the id combines the entry with the file's UUID, which
    survives copying and renaming. A jet is b-tagged if bit 0 of its mask is set.
    """
    events = stop - start

    def read(names: tuple[str, ...]) -> tuple[Array, list[Array]]:
        """Objects per event and the flat values, of leaves of one branch."""
        leaves = [leaf(tree, name) for name in names]
        if any(found is None for found in leaves):
            return np.zeros(events, int), [np.zeros(0, np.float32) for _ in names]
        arrays = [found.array(entry_start=start, entry_stop=stop) for found in leaves]
        return ak.to_numpy(ak.num(arrays[0])), [flat(array) for array in arrays]

    def single(name: str, missing: float) -> Array:
        counts, (values,) = read((name,))
        index = np.where(counts > 0, np.cumsum(counts) - counts, len(values))
        return np.append(values, np.float32(missing))[index]

    entries = np.arange(events)
    (n_electrons, electrons), (n_muons, muons) = (
        read(DETECTOR_LEAVES[:4]),
        read(DETECTOR_LEAVES[4:8]),
    )
    electrons[3], muons[3] = -11 * electrons[3], -13 * muons[3]
    pt, eta, phi, pdg = (np.concatenate(pair) for pair in zip(electrons, muons, strict=True))
    parents = np.concatenate([np.repeat(entries, n_electrons), np.repeat(entries, n_muons)])
    leptons = {"pt": pt, "eta": eta, "phi": phi, "pdg": pdg.astype(np.int8)}
    n_jets, (pt, eta, phi, btag) = read(DETECTOR_LEAVES[8:12])
    jets = {"pt": pt, "eta": eta, "phi": phi, "btag": (btag.astype(int) & 1).astype(np.int8)}
    jets["flavour"] = np.resize(read(("Jet.Flavor",))[1][0], len(pt)).astype(np.int8)

    counts, (pdg, mother, *momenta) = read(TRUTH_LEAVES)
    truth = decay_truth(Particles(counts, pdg, mother, np.stack(momenta)))
    truth["true_met_pt"] = single("GenMissingET.MET", np.nan)
    truth["true_met_phi"] = single("GenMissingET.Phi", np.nan)
    record = {
        "event_id": ((tree.file.uuid.int >> 96) << 31) + start + entries,
        "weight": single("Event.Weight", 1.0).astype(np.float64),
        **_sorted_by_pt("lepton", parents, events, leptons),
        **_sorted_by_pt("jet", np.repeat(entries, n_jets), events, jets),
        "met_pt": single("MissingET.MET", np.nan),
        "met_phi": single("MissingET.Phi", np.nan),
        **{name: truth[name] for name in TRUTH_FIELDS},
    }
    return ak.Array({name: record[name] for name in FIELDS})
