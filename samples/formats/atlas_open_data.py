"""ATLAS Open Data at 13 TeV: the releases of 2020 and 2025. They have no neutrino truth."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.columns import Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.mapped import mapped_layout
from hwwbell.samples.formats.settings import (
    BTag,
    ColumnMap,
    Jets,
    Leptons,
    Momentum,
    Reading,
    Requirements,
)

__all__ = ["recognise"]

SET = (1, np.inf)
LOW = (-np.inf, 0.15)
COMMON_FACTORS = ("ELE", "MUON", "LepTRIGGER", "PILEUP")


@dataclass(frozen=True)
class Release:
    """The columns and the defaults of one release of ATLAS Open Data."""

    name: str
    units: Literal["GeV", "MeV"]
    met: str
    btag: BTag
    """The b-tagging working point with an efficiency of 85%."""
    leptons: Requirements
    jets: Requirements
    scale_factors: tuple[str, ...]
    cross_section: tuple[str, ...]
    sum_of_weights: str


RELEASES = (
    Release(
        name="atlas2020",
        units="MeV",
        met="met_et",
        btag=BTag(column="jet_MV2c10", threshold=0.1758475),
        leptons={"lep_isTightID": SET, "lep_ptcone30/lep_pt": LOW, "lep_etcone20/lep_pt": LOW},
        jets={},
        scale_factors=tuple(f"scaleFactor_{kind}" for kind in COMMON_FACTORS),
        cross_section=("XSection",),
        sum_of_weights="SumWeights",
    ),
    Release(
        name="atlas2025",
        units="GeV",
        met="met",
        btag=BTag(column="jet_btag_quantile", threshold=2),
        leptons={"lep_isMediumID": SET, "lep_isLooseIso": SET},
        jets={"jet_jvt": SET},
        scale_factors=tuple(f"ScaleFactor_{kind}" for kind in (*COMMON_FACTORS, "FTAG", "JVT")),
        cross_section=("xsec", "kfac", "filteff"),
        sum_of_weights="sum_of_weights",
    ),
)


def _normalisation(table: Table, release: Release) -> dict[str, Any]:
    """Return the dataset's cross section and sum of weights, which every row repeats.

    A sum of 1 is a placeholder.
    """
    names = (*release.cross_section, release.sum_of_weights, "channelNumber")
    *factors, total, channel = columns = [np.unique(table.whole(name)) for name in names]
    if any(len(column) > 1 for column in columns):
        raise HwwbellError("mixes several simulated datasets, which have no one normalisation")
    cross_section = float(np.prod(factors, dtype=np.float64))
    if total[0] == 1 or cross_section <= 0:
        return {"sum_is": "placeholder"}
    stored = {"cross_section": cross_section, "sum_of_weights": float(total[0])}
    return stored | {"sum_is": "dataset", "dataset": int(channel[0])}


def _column_map(table: Table, release: Release, is_data: bool | None) -> ColumnMap:
    leptons = Leptons(
        pt="lep_pt", eta="lep_eta", phi="lep_phi", charge="lep_charge", flavour="lep_type"
    )
    flavour = "jet_trueflav" if is_data is False and "jet_trueflav" in table else None
    has_true_met = is_data is False and "truth_met" in table
    return ColumnMap(
        units=release.units,
        leptons=(leptons,),
        jets=(Jets(pt="jet_pt", eta="jet_eta", phi="jet_phi", btag=release.btag, flavour=flavour),),
        met=Momentum(pt=release.met, phi="met_phi"),
        true_met=Momentum(pt="truth_met", phi="truth_met_phi") if has_true_met else None,
        weight=None if is_data else "mcWeight",
        event="eventNumber",
        run="runNumber",
    )


def recognise(table: Table, reading: Reading) -> Layout | None:
    """Recognise a table by one release's lepton and normalisation columns."""
    release = next((known for known in RELEASES if known.sum_of_weights in table), None)
    if release is None or "lep_type" not in table:
        return None
    # Data carry the simulation's columns too, but their channel is their run.
    first = table.probe
    is_data = bool(first["channelNumber"][0] == first["runNumber"][0]) if len(first) else None
    defaults = Reading(
        electrons=release.leptons,
        muons=release.leptons,
        jets=release.jets,
        triggers=("trigE", "trigM"),
        scale_factors=() if is_data else release.scale_factors,
        luminosity_mask="none",
    )

    def header() -> Header:
        metadata = _normalisation(table, release) if is_data is False else {}
        return Header(release.name, is_data=is_data, metadata=metadata)

    return mapped_layout(table, _column_map(table, release, is_data), reading, header, defaults)
