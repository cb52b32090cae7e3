"""ATLAS Open Data at 13 TeV: the releases of 2020 and 2025. They have no neutrino truth."""

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.columns import Header, InputTable, Layout
from hwwbell.samples.formats.mapped import default_reading, mapped_layout
from hwwbell.samples.formats.settings import BTag, ColumnMap, Jets, Leptons, Momentum, Reading

NORMALISATION = {
    "atlas2020": ("XSection", "SumWeights"),
    "atlas2025": ("xsec", "kfac", "filteff", "sum_of_weights"),
}
"""By release, the columns of the cross section's factors, and last that of the sum of weights."""


def _normalisation(table: InputTable, release: str) -> dict[str, object]:
    """Return the dataset's cross section and sum of weights, which every row repeats.

    A sum of 1 is a placeholder.
    """
    names = (*NORMALISATION[release], "channelNumber")
    *factors, total, channel = columns = [np.unique(table.whole(name)) for name in names]
    if any(len(column) > 1 for column in columns):
        raise HwwbellError("mixes several simulated datasets, which have no one normalisation")
    cross_section = float(np.prod(factors, dtype=np.float64))
    if total[0] == 1 or cross_section <= 0:
        return {"sum_is": "placeholder"}
    stored = {"cross_section": cross_section, "sum_of_weights": float(total[0])}
    return {**stored, "sum_is": "dataset", "dataset": int(channel[0])}


def _column_map(table: InputTable, release: str, is_data: bool | None) -> ColumnMap:
    """Return a release's column map. Its b-tagging working point has an efficiency of 85%."""
    is_old = release == "atlas2020"
    tagger, threshold = ("jet_MV2c10", 0.1758475) if is_old else ("jet_btag_quantile", 2)
    flavour = table.optional("jet_trueflav") if is_data is False else None
    has_true_met = is_data is False and "truth_met" in table
    return ColumnMap(
        units="MeV" if is_old else "GeV",
        leptons=(Leptons.named("lep", charge="lep_charge", flavour="lep_type"),),
        jets=(Jets.named("jet", btag=BTag(column=tagger, threshold=threshold), flavour=flavour),),
        met=Momentum(pt="met_et" if is_old else "met", phi="met_phi"),
        true_met=Momentum(pt="truth_met", phi="truth_met_phi") if has_true_met else None,
        weight=None if is_data else "mcWeight",
        event="eventNumber",
        run="runNumber",
    )


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a table by one release's lepton and normalisation columns."""
    release = next((name for name, own in NORMALISATION.items() if own[-1] in table), None)
    if release is None or "lep_type" not in table:
        return None
    # Data carry the simulation's columns too, but their channel is their run.
    first = table.probe
    is_data = bool(first["channelNumber"][0] == first["runNumber"][0]) if len(first) else None

    def header() -> Header:
        metadata = _normalisation(table, release) if is_data is False else {}
        return Header(release, is_data=is_data, metadata=metadata)

    columns = _column_map(table, release, is_data)
    defaults = default_reading(release).model_copy(update={"scale_factors": ()} if is_data else {})
    return mapped_layout(table, columns, reading, header, defaults)
