"""ATLAS Open Data at 13 TeV: the releases of 2020 and 2025. They have no neutrino truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats import flat
from hwwbell.samples.formats.columns import Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import ColumnMap, Reading, Requirements

__all__ = ["recognise"]

SET = (1, np.inf)
LOW = (-np.inf, 0.15)


@dataclass(frozen=True)
class Release:
    """What differs between the two."""

    name: str
    units: str
    met: str
    btag: tuple[str, float]
    """At 85% efficiency."""
    leptons: Requirements
    jets: Requirements
    scale_factors: tuple[str, ...]
    cross_section: tuple[str, ...]
    sum_of_weights: str


RELEASES = (
    Release(
        "atlas2020",
        "MeV",
        "met_et",
        ("jet_MV2c10", 0.1758475),
        {"lep_isTightID": SET, "lep_ptcone30/lep_pt": LOW, "lep_etcone20/lep_pt": LOW},
        {},
        tuple(f"scaleFactor_{x}" for x in ("ELE", "MUON", "LepTRIGGER", "PILEUP")),
        ("XSection",),
        "SumWeights",
    ),
    Release(
        "atlas2025",
        "GeV",
        "met",
        ("jet_btag_quantile", 2),
        {"lep_isMediumID": SET, "lep_isLooseIso": SET},
        {"jet_jvt": SET},
        tuple(f"ScaleFactor_{x}" for x in ("ELE", "MUON", "LepTRIGGER", "PILEUP", "FTAG", "JVT")),
        ("xsec", "kfac", "filteff"),
        "sum_of_weights",
    ),
)


def _normalisation(table: Table, release: Release) -> dict[str, Any]:
    """Every row repeats the numbers of its whole dataset. Ones are placeholders."""
    names = (*release.cross_section, release.sum_of_weights, "channelNumber")
    *factors, total, channel = columns = [np.unique(table.whole(name)) for name in names]
    if any(len(column) > 1 for column in columns):
        raise HwwbellError("mixes several simulated datasets, which have no one normalisation")
    cross_section = float(np.prod(factors, dtype=np.float64))
    if total[0] == 1 or cross_section <= 0:
        return {"sum_is": "placeholder"}
    stored = {"cross_section": cross_section, "sum_of_weights": float(total[0])}
    return stored | {"sum_is": "dataset", "dataset": int(channel[0])}


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A table with one release's lepton and normalisation columns."""
    release = next((x for x in RELEASES if x.sum_of_weights in table and "lep_type" in table), None)
    if release is None:
        return None
    # Data carry the simulation's columns too, but their channel is their run.
    first = next(table.batches([(0, min(table.rows, 1))]))
    is_data = bool(first["channelNumber"][0] == first["runNumber"][0]) if len(first) else None
    columns = ColumnMap.model_validate(
        {
            "units": release.units,
            "leptons": [
                {x: f"lep_{x}" for x in ("pt", "eta", "phi", "charge")} | {"flavour": "lep_type"}
            ],
            "jets": {x: f"jet_{x}" for x in ("pt", "eta", "phi")}
            | {
                "btag": dict(zip(("column", "threshold"), release.btag, strict=True)),
                "flavour": "jet_trueflav" if is_data is False and "jet_trueflav" in table else None,
            },
            "met": {"pt": release.met, "phi": "met_phi"},
            "true_met": {"pt": "truth_met", "phi": "truth_met_phi"}
            if is_data is False and "truth_met" in table
            else None,
            "weight": None if is_data else "mcWeight",
            "event": "eventNumber",
            "run": "runNumber",
        }
    )
    defaults = Reading(
        electrons=release.leptons,
        muons=release.leptons,
        jets=release.jets,
        triggers=("trigE", "trigM"),
        scale_factors=() if is_data else release.scale_factors,
    )

    def header() -> Header:
        metadata = _normalisation(table, release) if is_data is False else {}
        return Header(release.name, release.units, is_data, metadata=metadata)

    return Layout(header, lambda batch: flat.convert(batch, columns, reading.over(defaults)))
