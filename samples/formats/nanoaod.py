"""CMS NanoAOD, as a TTree, an RNTuple or Parquet."""

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.samples import record
from hwwbell.samples.formats import flat
from hwwbell.samples.formats.columns import Batch, Root, Table
from hwwbell.samples.formats.generator_truth import Particles, decay_truth
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import ColumnMap, Reading

__all__ = ["recognise"]

SET = (1, np.inf)
TRIGGERS = (
    "HLT_Mu*_TrkIsoVVL_Ele*_CaloIdL_TrackIdL_IsoVL",
    "HLT_Mu*_TrkIsoVVL_Ele*_CaloIdL_TrackIdL_IsoVL_DZ",
    "HLT_IsoMu24",
    "HLT_IsoMu27",
    "HLT_Ele32_WPTight_Gsf",
)
# The newest tagger that the file has, near its loose working point.
TAGGERS = {"Jet_btagDeepFlavB": 0.05, "Jet_btagDeepB": 0.15, "Jet_btagCSVV2": 0.54}


def _polar(name: str) -> dict[str, str]:
    return {part: f"{name}_{part}" for part in ("pt", "eta", "phi")}


def _column_map(table: Table, is_data: bool) -> ColumnMap:
    met = "PFMET" if "PFMET_pt" in table else "MET"
    tagger = next((name for name in TAGGERS if name in table), next(iter(TAGGERS)))
    jets = _polar("Jet") | {"btag": {"column": tagger, "threshold": TAGGERS[tagger]}}
    simulated = {
        "weight": "genWeight",
        "true_met": {"pt": "GenMET_pt", "phi": "GenMET_phi"} if "GenMET_pt" in table else None,
    }
    return ColumnMap.model_validate(
        {
            "units": "GeV",
            "leptons": [
                _polar(x) | {"charge": f"{x}_charge", "flavour": pdg}
                for x, pdg in (("Electron", 11), ("Muon", 13))
            ],
            "jets": jets
            | {"flavour": "Jet_hadronFlavour" if "Jet_hadronFlavour" in table else None},
            "met": {"pt": f"{met}_pt", "phi": f"{met}_phi"},
            "event": "event",
            "run": "run",
            **({} if is_data else simulated),
        }
    )


def _truth(batch: Batch, wanted: Array) -> Columns:
    if "GenPart_pdgId" not in batch.table or not wanted.any():
        return {}
    polar = [record.flat(batch[f"GenPart_{x}"]) for x in ("pt", "eta", "phi")]

    def momenta(index: Array) -> Array:
        pt, eta, phi = (values[index].astype(np.float64) for values in polar)
        eta = eta.clip(-flat.FAR_FORWARD, flat.FAR_FORWARD)  # along the beam it is 20000
        return pt * np.stack([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])

    pdg, mother = batch["GenPart_pdgId"], record.flat(batch["GenPart_genPartIdxMother"])
    return decay_truth(Particles(record.counts(pdg), record.flat(pdg), mother, momenta), wanted)


def _collision_energy(table: Table) -> dict[str, object]:
    """From the incoming partons' momenta and their shares of the beams'."""
    if not table.rows or "LHEPart_incomingpz" not in table or "Generator_x1" not in table:
        return {}
    first = next(table.batches([(0, 1)]))
    shares = first["Generator_x1"][0] * first["Generator_x2"][0]
    product = -ak.prod(first["LHEPart_incomingpz"][0, :2])
    known = shares > 0 and product > 0
    return {"collision_energy": round(2 * float(product / shares) ** 0.5, -2)} if known else {}


def _stored_sum(table: Table) -> dict[str, object]:
    """The `Runs` tree describes the file before any skim, and also before any slice of it."""
    if not isinstance(table, Root) or "Runs" not in table.file:
        return {}
    runs = Root(table.file, "Runs")
    for suffix in ("", "_"):
        if f"genEventSumw{suffix}" in runs:
            whole = runs.whole(f"genEventCount{suffix}").sum() == table.rows
            total = float(runs.whole(f"genEventSumw{suffix}").sum(dtype=np.float64))
            return {"sum_of_weights": total, "sum_is": "file" if whole else "unknown"}
    return {}


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A table with NanoAOD's event numbers."""
    if not all(name in table for name in ("run", "luminosityBlock", "event")):
        return None
    is_data = "genWeight" not in table
    defaults = Reading(
        electrons={"Electron_cutBased": (3, np.inf)},  # medium, which includes isolation
        muons={"Muon_tightId": SET, "Muon_pfRelIso04_all": (0, 0.15)},
        jets={"Jet_jetId": (2, np.inf)} if "Jet_jetId" in table else {},
        events={"Flag_goodVertices": SET} if "Flag_goodVertices" in table else {},
        triggers=TRIGGERS,
    )
    settings, columns, unusable = reading.over(defaults), _column_map(table, is_data), None
    if not is_data:
        settings = settings.model_copy(update={"luminosity_mask": None})
    elif settings.luminosity_mask is None:
        unusable = "CMS data need 'reading: luminosity_mask': the certification JSON, or none"
    return Layout(
        lambda: Header(
            "nanoaod",
            is_data=is_data,
            unusable=unusable,
            metadata=_stored_sum(table) | _collision_energy(table),
        ),
        lambda batch: flat.convert(batch, columns, settings, _truth),
    )
