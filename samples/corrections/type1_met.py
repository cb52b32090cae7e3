"""Calibrate the jets of a batch, and carry their changes to the missing momentum with Coffea.

CMS's Type-1 correction takes from the raw missing momentum, for each jet, the difference between
its fully corrected pT and its pT after the pile-up offset. It takes every jet above 15 GeV whose
energy is less than 90% electromagnetic, identified or not, without any muon inside it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from types import SimpleNamespace

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError, in_setting
from hwwbell.physics.arrays import Array
from hwwbell.samples import record
from hwwbell.samples.corrections.jet_energy import JetCorrection, Jets, JetUncertainty
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.corrections.targets import Targets
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import OpenFile

__all__ = ["JetChange", "jet_changes"]

SOFT = "CorrT1METJet_"
SOFT_NAMES = {"pt": "rawPt", "neEmEF": "EmEF"}
"""The columns of the soft jets that are not named as those of the other jets."""
ALL_JETS = Reading(jets={}, jet_lepton_distance=0)
ROUNDING = 1e-3  # GeV
MET_FIELDS = (
    *("METpt", "METphi", "RawMETpt", "RawMETphi"),
    *("UnClusteredEnergyDeltaX", "UnClusteredEnergyDeltaY"),
)
OPTIONAL = {
    "JetMuonSubtrFactor": "Jet_muonSubtrFactor",
    "JetMuonSubtrDeltaPhi": "Jet_muonSubtrDeltaPhi",
    "JetChEmEF": "Jet_chEmEF",
    "JetNeEmEF": "Jet_neEmEF",
    "raw_factor": "Jet_rawFactor",
}
"""NanoAOD's columns that count as 0 in a file without them."""
FIELDS = (*MET_FIELDS, *OPTIONAL, "JetPt", "JetEta", "JetPhi", "ptRaw", "offset", "full")
"""The names by which Coffea asks for its inputs, which are also the fields of the arrays here."""


@dataclass(frozen=True)
class JetChange:
    """How a calibration, or one side of its uncertainty, changes a batch as it was read."""

    nominal: ReadEvents
    """The batch as it was read."""
    factor: Array
    """The factor on the pT of each of that batch's jets."""
    met: Array
    """The change of each event's missing momentum in GeV, as x + iy."""

    def applied(self, read: ReadEvents) -> ReadEvents:
        """Return `read` with this change. It is the nominal batch, or that with shifted columns."""
        factor, before, jets = self.factor, read.detector, self.nominal.detector.jets
        if before.jets is not jets:
            factor, (own, theirs) = np.ones(len(before.jets.pt)), read.matched(self.nominal, "jet")
            if not np.array_equal(before.jets.eta[own], jets.eta[theirs]):
                raise HwwbellError("drops or reorders jets, so their corrections cannot follow")
            factor[own] = self.factor[theirs]
        moved = before.with_pt("jets", (before.jets.pt * factor).astype(np.float32))
        x, y = np.array([before.met_x + self.met.real, before.met_y + self.met.imag], "f4")
        return read.moved_to(replace(moved, met_x=x, met_y=y))


def _with_soft_jets(batch: Batch, name: str) -> ak.Array:
    """Return a column of the batch, in which each event's soft jets follow its other jets."""
    if not name.startswith("Jet_"):
        return batch.read(name)
    soft = SOFT + SOFT_NAMES.get(name[4:], name[4:])
    values = batch[soft] if soft in batch.table else ak.zeros_like(batch[f"{SOFT}eta"], dtype="f4")
    return ak.concatenate([batch.read(name), values], axis=1)


def _all_jets(read: ReadEvents, with_soft: bool) -> tuple[Targets, Array]:
    """Return the jets that may enter the MET, and each one's place in `read.places`, or -1.

    In NanoAOD these are all jets, and in other formats the identified ones.
    """
    if not read.file.layout.has_type1_met:
        rows = Targets.of(read, "jet")
        return rows, read.places("jet")[rows.position]
    batch, file = replace(read.batch, with_truth=False), read.file
    place = np.arange(record.counts(batch["Jet_pt"]).sum())
    if with_soft:
        own = record.lists(place, record.counts(batch["Jet_pt"]))
        place = record.flat(
            ak.concatenate([own, ak.full_like(batch[f"{SOFT}eta"], -1, dtype=int)], 1)
        )
        batch = replace(batch, read=cache(partial(_with_soft_jets, batch)))
    file = OpenFile.of(file.path, file.table, ALL_JETS.over(file.reading))
    rows = Targets.of(
        ReadEvents.of(file, batch, file.layout.convert(batch), read.preselection), "jet"
    )
    return rows, place[rows.stored("row")]


def _for_coffea(read: ReadEvents, jets: Jets, place: Array, is_rebuilt: Array) -> ak.Array:
    """Return the jets with the fields that Coffea's factory reads, each in a list of its own.

    In an event that is not rebuilt from its raw MET, the stored corrections take the place of the
    pile-up offset. The MET then loses only what the jets gain.
    """
    rows, has_all_jets = jets.rows, read.file.layout.has_type1_met
    fields = {
        key: rows.formula(name if has_all_jets and name in read.batch.table else "0")
        for key, name in OPTIONAL.items()
    }
    is_counted = has_all_jets | np.isin(place, read.identified().places("jet"))
    fields["JetNeEmEF"][~is_counted | (jets.is_soft & ~is_rebuilt)] = 1
    raw = rows.stored("pt") * (1 - fields.pop("raw_factor"))
    fields |= {"JetEta": rows.stored("eta"), "JetPhi": rows.stored("phi"), "ptRaw": raw}
    fields |= {"JetPt": jets.pt, "JetPt_jec": rows.pt, "full": rows.pt / raw}
    fields["offset"] = np.where(is_rebuilt, jets.offset_pt, rows.stored("pt")) / raw
    sides = {"JES": (jets.pt, jets.pt)} | {f"JER_{name}": x for name, x in jets.sides.items()}
    varied = {
        name: ak.Array({"up": ak.Array({"JetPt": up}), "down": ak.Array({"JetPt": down})})
        for name, (up, down) in sides.items()
    }
    return record.lists(ak.Array(fields | varied), np.ones(len(rows), int))


def _type1_terms(jets: ak.Array) -> Callable[..., Array]:
    """Return a function that gives each jet's term in the MET as x + iy, nominal or in a variation.

    Coffea gets each jet as an event with a raw MET of 0. It takes a tenth of a second for each
    source of uncertainty, so it is given a single one, `JES`, of 100%. All others follow from that.
    """
    from coffea.jetmet_tools import CorrectedMETFactory

    def corrector(name: str, change: Callable[[ak.Array], ak.Array] = ak.Array) -> SimpleNamespace:
        return SimpleNamespace(signature=[name], getCorrection=lambda **given: change(given[name]))

    names, sources = {name: name for name in FIELDS}, {"JES": corrector("JetPt", ak.ones_like)}
    factory = CorrectedMETFactory(names, corrector("full"), corrector("offset"), sources, True)
    zero = ak.Array(dict.fromkeys(MET_FIELDS, np.zeros(len(jets))))
    built = factory.build(zero, jets, zero)
    return lambda *key: (
        built[*key, "METpt"].to_numpy() * np.exp(1j * built[*key, "METphi"].to_numpy())
    )


def _to_raw_met(read: ReadEvents) -> Array:
    """Return the file's raw MET minus its stored MET, as x + iy."""
    batch, (pt, phi) = read.batch.uncalibrated or read.batch, read.file.layout.met_columns
    raw, stored = (
        record.flat(batch[x + pt]) * np.exp(1j * record.flat(batch[x + phi]).astype(float))
        for x in ("raw", "")
    )
    return raw - stored


def jet_changes(
    read: ReadEvents, event_id: Array, corrections: Mapping[str, JetCorrection]
) -> dict[tuple[str, int] | None, JetChange]:
    """Return the change by all `corrections` under None, and each side's by (correction, sign)."""
    rebuilds = any(each.rebuilds_met(read) for each in corrections.values())
    rows, place = _all_jets(read, with_soft=rebuilds and f"{SOFT}rawPt" in read.batch.table)
    jets = Jets(rows, event_id[rows.event], place < 0, np.nan * rows.pt, np.ones(len(rows)))
    for name in sorted(corrections, key=lambda name: corrections[name].kind == "jet_resolution"):
        with in_setting(f"corrections.{name}"):
            jets = corrections[name].applied(name, jets)

    # An event is rebuilt from its raw MET if all of its jets have a known pile-up offset.
    is_rebuilt = rebuilds & read.could_pass & (rows.product_by_event(jets.offset_pt > 0) > 0)
    start = is_rebuilt * _to_raw_met(read) if rebuilds else np.zeros(len(is_rebuilt), complex)
    terms = _type1_terms(_for_coffea(read, jets, place, is_rebuilt[rows.event]))
    _, own, theirs = np.intersect1d(read.places("jet"), place, return_indices=True)

    def change(pt: Array, of_jets: Array) -> JetChange:
        """Return the change, given the pT of the batch's own jets, and all jets' terms."""
        factor = np.ones(len(read.detector.jets.pt))
        factor[own] = pt.astype(float) / read.detector.jets.pt[own]
        x, y = (np.bincount(rows.event, part, len(start)) for part in (of_jets.real, of_jets.imag))
        return JetChange(read, factor, start + x + 1j * y)

    pt, nominal = jets.pt[theirs], terms()
    changes: dict[tuple[str, int] | None, JetChange] = {None: change(pt, nominal)}
    for name, (up, down) in jets.sides.items():
        changes[name, 1] = change(up[theirs], terms(f"JER_{name}", "up"))
        changes[name, -1] = change(down[theirs], terms(f"JER_{name}", "down"))

    # A source moves each jet's term by a share of its whole pT, as the Type-1 recipe has that.
    whole = terms("JES", "up") - nominal
    counted = np.flatnonzero(np.abs(whole) > ROUNDING)
    for name, source in corrections.items():
        if isinstance(source, JetUncertainty):
            with in_setting(f"corrections.{name}"):
                of_pt, of_met = source.at(rows[theirs], pt), np.zeros(len(rows))
                of_met[counted] = source.at(rows[counted], np.abs(whole[counted]).astype("f4"))
            for sign in (1, -1):
                changes[name, sign] = change(
                    pt * (1 + sign * of_pt), nominal + sign * of_met * whole
                )
    return changes
