"""CMS NanoAOD, as a TTree, an RNTuple or Parquet."""

from dataclasses import replace

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.frames import FAR_FORWARD
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout, Root
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.mapped import default_reading, mapped_layout
from hwwbell.samples.formats.settings import (
    BTag,
    ColumnMap,
    Jets,
    Leptons,
    Momentum,
    Reading,
    Requirements,
)
from hwwbell.samples.formats.values import columns_of

FROM_VERSION_10 = ("Rho_fixedGridRhoFastjetAll", "PFMET_pt", "Jet_btagPNetB", "Jet_btagUParTAK4B")
"""Columns that came with Run 3. Any one of them shows that a file is of a recent version."""
# From the newest to the oldest, each near its loose working point.
TAGGERS = {"Jet_btagDeepFlavB": 0.05, "Jet_btagDeepB": 0.15, "Jet_btagCSVV2": 0.54}


def _tagger(table: InputTable) -> BTag | None:
    """Return the first of the `TAGGERS` that is filled, or None if the file has none of them.

    CMS's open data of 2015 have the later ones, but all negative.
    """
    present = [name for name in TAGGERS if name in table]
    filled = [name for name in present if ak.any(table.probe[name] >= 0)]
    return next((BTag(column=name, threshold=TAGGERS[name]) for name in filled or present), None)


def _has_puppi_jets(table: InputTable) -> bool:
    """Say whether `Jet` holds PUPPI jets, whose corrections are in `PuppiMET` and no other MET.

    Recent versions have them, but for the reprocessings of Run 2 that kept the pile-up jet ID.
    """
    return any(name in table for name in FROM_VERSION_10) and "Jet_puId" not in table


def _defaults(table: InputTable, is_data: bool) -> Reading:
    """Return the default selection for the file's era. Only Run 2 has prefiring weights."""

    def present(requirements: Requirements | None) -> Requirements:
        given = (requirements or {}).items()
        return {x: window for x, window in given if all(y in table for y in columns_of(table, x))}

    is_puppi = _has_puppi_jets(table)
    is_run_3 = is_puppi and "L1PreFiringWeight_Nom" not in table
    era = default_reading("cms_run3" if is_run_3 else "cms_run2")
    jets = present(default_reading("cms_puppi_jets" if is_puppi else "cms_chs_jets").jets)
    mask = None if is_data else "none"
    return era.model_copy(
        update={"events": present(era.events), "jets": jets, "luminosity_mask": mask}
    )


def _column_map(table: InputTable, is_data: bool) -> ColumnMap:
    met = "PuppiMET" if _has_puppi_jets(table) else "PFMET" if "PFMET_pt" in table else "MET"
    has_true_met = not is_data and "GenMET_pt" in table
    pdg = {"Electron": 11, "Muon": 13}
    return ColumnMap(
        units="GeV",
        leptons=tuple(Leptons.named(x, charge=f"{x}_charge", flavour=pdg[x]) for x in pdg),
        jets=(Jets.named("Jet", btag=_tagger(table), flavour=table.optional("Jet_hadronFlavour")),),
        met=Momentum(pt=f"{met}_pt", phi=f"{met}_phi"),
        true_met=Momentum(pt="GenMET_pt", phi="GenMET_phi") if has_true_met else None,
        weight=None if is_data else "genWeight",
        event="event",
        run="run",
    )


def _truth(batch: Batch, wanted: Array) -> Columns:
    if "GenPart_pdgId" not in batch.table or not wanted.any():
        return {}
    polar = [record.flat(batch[f"GenPart_{x}"]) for x in ("pt", "eta", "phi")]

    def momenta(index: Array) -> Array:
        """Return massless four-momenta. NanoAOD keeps too few digits of a mass for it to help."""
        pt, eta, phi = (values[index].astype(np.float64) for values in polar)
        eta = eta.clip(-FAR_FORWARD, FAR_FORWARD)  # along the beam it is 20000
        return pt * np.stack([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])

    pdg, mother = batch["GenPart_pdgId"], record.flat(batch["GenPart_genPartIdxMother"])
    return decay_truth(Particles(record.counts(pdg), record.flat(pdg), mother, momenta), wanted)


def _collision_energy(table: InputTable) -> dict[str, object]:
    """Return the collision energy, from the incoming partons' momenta and momentum fractions."""
    if not table.rows or "LHEPart_incomingpz" not in table or "Generator_x1" not in table:
        return {}
    first = table.probe
    shares = first["Generator_x1"][0] * first["Generator_x2"][0]
    product = -ak.prod(first["LHEPart_incomingpz"][0, :2])
    known = shares > 0 and product > 0
    return {"collision_energy": round(2 * float(product / shares) ** 0.5, -2)} if known else {}


def _stored_sum(table: InputTable) -> dict[str, object]:
    """Return the sum of weights in the `Runs` tree, which is that before any skim or slice."""
    if not isinstance(table, Root) or "Runs" not in table.file:
        return {}
    runs = Root(table.file, "Runs")
    for suffix in ("", "_"):
        if f"genEventSumw{suffix}" in runs:
            whole = runs.whole(f"genEventCount{suffix}").sum() == table.rows
            total = float(runs.whole(f"genEventSumw{suffix}").sum(dtype=np.float64))
            return {"sum_of_weights": total, "sum_is": "file" if whole else "unknown"}
    return {}


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a table by NanoAOD's run, block and event numbers."""
    if not all(name in table for name in ("run", "luminosityBlock", "event")):
        return None
    is_data = "genWeight" not in table
    defaults = _defaults(table, is_data)
    unusable = None
    if is_data and reading.luminosity_mask is None:
        unusable = "CMS data need 'reading: luminosity_mask': the certification JSON, or none"

    columns, emptied = _column_map(table, is_data), None
    if not (reading.btag or columns.jets[0].btag):
        emptied = f"has none of the taggers {', '.join(TAGGERS)}; set 'reading: btag'"

    def header() -> Header:
        metadata = _stored_sum(table) | _collision_energy(table)
        return Header("nanoaod", "GeV", is_data, unusable, emptied, metadata=metadata)

    layout = mapped_layout(table, columns, reading, header, defaults, _truth, lowest_tag=0)
    return replace(layout, has_type1_met=True)
