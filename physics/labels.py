"""The printed symbol, the unit and the plotted range of each observable and feature."""

from math import pi

__all__ = ["COUNTED", "RANGES", "SYMBOLS", "axis_label", "symbol", "unit"]

COUNTED = {
    "n_electrons": ("Electrons", "", (0, 3)),
    "leading_is_electron": ("Harder lepton is an electron", "", (0, 2)),
    "same_sign": ("Same sign", "", (0, 2)),
    "n_loose": ("Loose leptons", "", (0, 3)),
    "n_jets": ("Jets", "", (0, 6)),
    "n_central_jets": ("Central jets", "", (0, 6)),
    "n_btags": ("b-tags", "", (0, 6)),
}
"""The features that are whole numbers, each with its entry of `DESCRIPTIONS`."""
DESCRIPTIONS: dict[str, tuple[str, str, tuple[float, float] | None]] = {
    "met": ("MET", "GeV", (0, 200)),
    "mll": ("mℓℓ", "GeV", (0, 200)),
    "ptll": ("pT(ℓℓ)", "GeV", (0, 200)),
    "pt_total": ("pT(ℓℓ + MET)", "GeV", (0, 200)),
    "mt": ("mT", "GeV", (0, 300)),
    "ht": ("HT", "GeV", (0, 400)),
    "leading_pt": ("Leading lepton pT", "GeV", (20, 170)),
    "subleading_pt": ("Subleading lepton pT", "GeV", (10, 100)),
    "leading_mt": ("mT(leading lepton, MET)", "GeV", (0, 200)),
    "subleading_mt": ("mT(subleading lepton, MET)", "GeV", (0, 200)),
    "dphi_ll": ("Δφℓℓ", "rad", (0, pi)),
    "dphi_ll_met": ("Δφ(ℓℓ, MET)", "rad", (0, pi)),
    "signed_dphi_ll": ("Signed Δφℓℓ", "rad", (-pi, pi)),
    "leading_dphi_met": ("Δφ(leading lepton, MET)", "rad", (0, pi)),
    "subleading_dphi_met": ("Δφ(subleading lepton, MET)", "rad", (0, pi)),
    "score": ("Learned score", "", None),
    "count": ("All events", "", None),
    "i3": ("I₃", "", (-25, 30)),
    "o_hw": ("O(HW)", "", None),
    "o_cp": ("O(CP)", "", None),
    "o_odd": ("O(odd)", "", None),
    "deta_ll": ("Δηℓℓ", "", (0, 4)),
    "dr_ll": ("ΔRℓℓ", "", (0, 4)),
    "leading_eta": ("Leading lepton η", "", (-2.5, 2.5)),
    "subleading_eta": ("Subleading lepton η", "", (-2.5, 2.5)),
    "pt_ratio": ("Lepton pT ratio", "", (0, 1)),
    "pt_asymmetry": ("Lepton pT asymmetry", "", (0, 1)),
    "centrality": ("Centrality", "", (0, 1)),
    "mll_over_mt": ("mℓℓ / mT", "", (0, 1)),
    **COUNTED,
}
"""The symbol, the unit and the usual range of each observable and feature."""
SYMBOLS = {name: printed for name, (printed, _, _) in DESCRIPTIONS.items()}
RANGES = {name: limits for name, (_, _, limits) in DESCRIPTIONS.items() if limits}
"""The range that holds most events, which is what a plot shows unless it is given edges."""


def symbol(observable: str) -> str:
    """Return the printed name of an observable or a feature, without its unit."""
    return SYMBOLS.get(observable, observable)


def unit(observable: str) -> str:
    """Return the unit of an observable or a feature, which is empty if it has none."""
    return DESCRIPTIONS[observable][1] if observable in DESCRIPTIONS else ""


def axis_label(observable: str) -> str:
    """Return the printed name of an observable or a feature, with its unit."""
    if observable == "score":
        return "Bin of the learned score"
    return symbol(observable) + (f" [{unit(observable)}]" if unit(observable) else "")
