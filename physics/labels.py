"""What a physicist would print for each observable and feature."""

__all__ = ["SYMBOLS", "axis_label", "symbol"]

IN_GEV = {
    "met": "MET",
    "mll": "mℓℓ",
    "ptll": "pT(ℓℓ)",
    "pt_total": "pT(ℓℓ + MET)",
    "mt": "mT",
    "ht": "HT",
    "leading_pt": "Leading lepton pT",
    "subleading_pt": "Subleading lepton pT",
    "leading_mt": "mT(leading lepton, MET)",
    "subleading_mt": "mT(subleading lepton, MET)",
}
IN_RADIANS = {
    "dphi_ll": "Δφℓℓ",
    "dphi_ll_met": "Δφ(ℓℓ, MET)",
    "signed_dphi_ll": "Signed Δφℓℓ",
    "leading_dphi_met": "Δφ(leading lepton, MET)",
    "subleading_dphi_met": "Δφ(subleading lepton, MET)",
}
WITHOUT_UNIT = {
    "score": "Learned score",
    "count": "All events",
    "i3": "I₃",
    "o_hw": "O(HW)",
    "o_cp": "O(CP)",
    "o_odd": "O(odd)",
    "deta_ll": "Δηℓℓ",
    "dr_ll": "ΔRℓℓ",
    "leading_eta": "Leading lepton η",
    "subleading_eta": "Subleading lepton η",
    "pt_ratio": "Lepton pT ratio",
    "pt_asymmetry": "Lepton pT asymmetry",
    "centrality": "Centrality",
    "mll_over_mt": "mℓℓ / mT",
    "n_jets": "Jets",
    "n_central_jets": "Central jets",
    "n_btags": "b-tags",
}
SYMBOLS = IN_GEV | IN_RADIANS | WITHOUT_UNIT


def symbol(observable: str) -> str:
    """An observable or a feature, without its unit."""
    return SYMBOLS.get(observable, observable)


def axis_label(observable: str) -> str:
    """An observable or a feature, with its unit."""
    if observable == "score":
        return "Bin of the learned score"
    unit = " [GeV]" if observable in IN_GEV else " [rad]" if observable in IN_RADIANS else ""
    return symbol(observable) + unit
