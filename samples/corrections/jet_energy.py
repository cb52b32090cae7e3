"""The jet energy scale, its resolution and their uncertainties, as CMS's files have them.

The scale is corrected first, and the corrected jets are then smeared. Coffea carries both changes
to the missing momentum, by CMS's Type-1 correction. That takes from the raw missing momentum, for
each jet, the difference between its fully corrected pT and its pT after the pile-up offset. It
takes every jet above 15 GeV whose energy is less than 90% electromagnetic, identified or not,
without any muon inside it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Literal

import awkward as ak
import numpy as np
from scipy.special import ndtri

from hwwbell.errors import HwwbellError, in_setting
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, skipped, stream_state, uniform_from
from hwwbell.physics.expressions import Expression
from hwwbell.samples import record
from hwwbell.samples.corrections.lookup import Correction, Lookup
from hwwbell.samples.corrections.read_events import ReadEvents, Targets
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.sources import OpenFile

FULL_CORRECTION, PILE_UP_OFFSET = "L1L2L3Res", "L1FastJet"
"""What CMS's names have for all levels of the correction together, and for the first alone."""


@dataclass(frozen=True)
class Jets:
    """The jets that are being calibrated, with one value for each in every array. pT is in GeV."""

    rows: Targets
    """The jets, with the pT that the corrections of the scale have given them so far."""
    event_id: Array
    is_soft: Array
    """The mask of NanoAOD's `CorrT1METJet`, which are stored only for the missing momentum."""
    offset_pt: Array
    """The pT after the correction for pile-up alone; NaN where that is not known."""
    smearing: Array
    """The factor by which the resolution changes the pT."""
    sides: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """By the name of the resolution, the pT one standard deviation up and down."""

    @property
    def pt(self) -> Array:
        """The corrected and smeared pT."""
        return self.rows.pt * self.smearing


class JetEnergy(Correction):
    """Each jet's pT becomes raw pT x correction, and the missing momentum follows."""

    kind: Literal["jet_energy"]
    raw_pt: Expression
    """A formula for the pT, in GeV, that the correction multiplies, and that `pt` means in its
    `inputs`. In NanoAOD it is `pt * (1 - Jet_rawFactor)`; for a factor on top, just `pt`."""
    events: Literal["simulation", "data"] = "simulation"
    """The events that it corrects. Data have corrections of their own, with the residuals."""
    where: Expression | None = None
    """A formula that says which jets it corrects, such as the runs of an era; all by default."""
    from_raw_met: bool = True
    """With CMS's whole correction, build NanoAOD's MET anew from its raw MET. With false, the
    stored MET only loses what the stored jets gain, which misses the soft jets and the offset."""

    moves_momenta = True

    def rebuilds_met(self, read: ReadEvents) -> bool:
        """Say whether the MET is built anew, and fail if the file lacks the right MET for that."""
        met = read.file.layout.met_columns[0]
        if not (
            self.from_raw_met and FULL_CORRECTION in self.name and read.file.layout.has_type1_met
        ):
            return False
        if ("puppi" in self.name.lower()) != ("puppi" in met):
            raise HwwbellError(f"its '{met}' and the jets of '{self.name}' are not both PUPPI")
        if f"raw{met}" not in read.batch.table:
            raise HwwbellError(f"lacks the raw '{met}'; keep it, or write 'from_raw_met: false'")
        return True

    def corrects(self, is_data: bool) -> bool:
        """Say whether the correction applies to recorded events, or to simulated ones."""
        return is_data == (self.events == "data")

    def applied(self, name: str, jets: Jets) -> Jets:
        """Return the jets with their corrected pT, and that after the pile-up offset alone."""
        chosen = jets.rows.where(self.where)
        place = np.searchsorted(jets.rows.position, chosen.position)
        raw = replace(chosen, pt=chosen.formula(self.raw_pt))
        if not (raw.pt > 0).all():
            raise HwwbellError("the 'raw_pt' of a jet is not above 0")
        pt, offset_pt, factor = jets.rows.pt.copy(), jets.offset_pt.copy(), self.looked_up(raw)
        if not (factor > 0).all():
            raise self.fault(
                f"is not above 0 for a jet of {raw.read.file.path}, so it is no factor"
            )
        pt[place] = raw.pt * factor
        if self.rebuilds_met(raw.read):
            offset = self.sibling(self.name.replace(FULL_CORRECTION, PILE_UP_OFFSET))
            offset_pt[place] = raw.pt * offset.looked_up(raw)
        return replace(jets, rows=replace(jets.rows, pt=pt), offset_pt=offset_pt)


class JetResolution(Correction):
    """Simulated jets are smeared to the resolution of data, by CMS's hybrid method.

    A jet within three times the resolution r of its generated jet has its distance from that jet
    multiplied by the scale factor s. Any other is multiplied by 1 + sqrt(s^2 - 1) r g, where g is a
    normal random number that follows from the event's id and the jet's place in the event.
    """

    kind: Literal["jet_resolution"]
    scale_factor: str
    """The entry of the file with the ratio of the resolutions in data and simulation. It gets those
    of the `inputs` that it takes. `name` is the entry with the relative resolution."""

    moves_momenta = True

    @property
    def lookups(self) -> list[Lookup]:
        """The resolution, and its scale factor for the nominal jets, upwards and downwards."""
        sides = ("nom", "up", "down")
        return [self, *(self.sibling(self.scale_factor, systematic=side) for side in sides)]

    def applied(self, name: str, jets: Jets) -> Jets:
        """Return the smeared jets. The soft ones are left as they are, as in Coffea."""
        from coffea.jetmet_tools.CorrectedJetsFactory import jer_smear

        if jets.sides:
            raise HwwbellError("its jets would be smeared twice")
        rows, batch = jets.rows, jets.rows.read.batch
        resolution, *factors = (each.looked_up(rows) for each in self.lookups)
        generated, index = batch["GenJet_pt"], rows.formula("Jet_genJetIdx").astype(int)
        counts = record.counts(generated)
        first = (np.cumsum(counts) - counts)[rows.event]
        is_matched = (index >= 0) & (index < counts[rows.event])  # soft ones are not all stored
        true_pt = np.append(record.flat(generated), 0)[np.where(is_matched, first + index, -1)]

        # Coffea's own factory draws random numbers that depend on the chunk.
        place = record.flat(ak.local_index(batch["Jet_pt"]))[rows.stored("row")]
        state = skipped(stream_state(jets.event_id, Stream.JET_SMEARING), place)
        normal = ndtri(uniform_from(state, 1, 0, np)[:, 0])
        given = (true_pt, rows.pt, rows.stored("eta"), resolution, normal, np.stack(factors, 1))
        nominal, up, down = (
            np.where(jets.is_soft, 1, jer_smear(*map(ak.Array, given), side, False).to_numpy())
            for side in range(len(factors))
        )
        return replace(jets, smearing=nominal, sides={name: (rows.pt * up, rows.pt * down)})


class JetUncertainty(Correction):
    """The relative uncertainty of each jet's pT. It acts only through a variation that names it."""

    kind: Literal["jet_uncertainty"]

    acts_alone = False

    def at(self, rows: Targets, pt: Array) -> Array:
        """Return the uncertainty of some jets at a `pt` in GeV."""
        uncertainty = self.looked_up(replace(rows, pt=pt))
        if (np.abs(uncertainty) >= 1).any():
            raise self.fault("is 1 or more for a jet, so it is no relative uncertainty")
        return uncertainty


JetCorrection = JetEnergy | JetResolution | JetUncertainty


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


JetChange = Callable[[ReadEvents], ReadEvents]
"""A function that applies a calibration of the jets, or one side of its uncertainty, to a batch."""


def _changed(nominal: ReadEvents, factor: Array, met: Array, read: ReadEvents) -> ReadEvents:
    """Return `read`, which is the `nominal` batch or that with shifted columns, with a change.

    `factor` multiplies the pT of each nominal jet, and `met` is added to each event's missing
    momentum, in GeV and as x + iy.
    """
    before, jets = read.detector, nominal.detector.jets
    if before.jets is not jets:
        own, theirs = read.matched(nominal, "jet")
        if not np.array_equal(before.jets.eta[own], jets.eta[theirs]):
            raise HwwbellError("drops or reorders jets, so their corrections cannot follow")
        of_nominal, factor = factor, np.ones(len(before.jets.pt))
        factor[own] = of_nominal[theirs]
    moved = before.with_pt("jets", (before.jets.pt * factor).astype(np.float32))
    x, y = np.array([before.met_x + met.real, before.met_y + met.imag], "f4")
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
    scales = {x: own for x, own in corrections.items() if isinstance(own, JetEnergy)}
    resolutions = {x: own for x, own in corrections.items() if isinstance(own, JetResolution)}
    rebuilds = any(each.rebuilds_met(read) for each in scales.values())
    rows, place = _all_jets(read, with_soft=rebuilds and f"{SOFT}rawPt" in read.batch.table)
    jets = Jets(rows, event_id[rows.event], place < 0, np.nan * rows.pt, np.ones(len(rows)))
    for name, step in (scales | resolutions).items():
        with in_setting(f"corrections.{name}"):
            jets = step.applied(name, jets)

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
        return partial(_changed, read, factor, start + x + 1j * y)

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
