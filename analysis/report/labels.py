"""What a physicist would call the things that a configuration names by keys."""

import re
from dataclasses import dataclass

from hwwbell.analysis.records.run import StoredConfig
from hwwbell.analysis.records.tests import TestResult

__all__ = ["NULLS", "QUANTITIES", "Labels", "axis_label", "symbol"]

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
    "signed_dphi_ll": "Signed Δφℓℓ",
    "leading_dphi_met": "Δφ(leading lepton, MET)",
    "subleading_dphi_met": "Δφ(subleading lepton, MET)",
}
WITHOUT_UNIT = {
    "score": "Learned score",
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
    "n_btags": "b-tags",
}
SYMBOLS = IN_GEV | IN_RADIANS | WITHOUT_UNIT
NULLS = {
    "separable": "any separable state",
    "dephased": "the same populations without coherence",
    "longitudinal": "two longitudinal Ws",
    "product": "an uncorrelated state",
}
QUANTITIES = {
    "longitudinal_fraction": "Longitudinal fraction",
    "i3_xy": "I₃ in the xy plane",
    "i3_yz": "I₃ in the yz plane",
    "negativity": "Negativity",
    "transverse_population": "Population of |+,−⟩",
    "single_flip_coherence": "Coherence of |+,−⟩ with |0,0⟩",
    "double_flip_coherence": "Coherence of |+,−⟩ with |−,+⟩",
}
PER_BIN = re.compile(r"staterror_(?P<region>\w+)\[(?P<bin>\d+)\]")
"""How cabinetry names the MC statistics of a bin. No name of a user's has brackets."""


def symbol(observable: str) -> str:
    """An observable or a feature, without its unit."""
    return SYMBOLS.get(observable, observable)


def axis_label(observable: str) -> str:
    """An observable or a feature, with its unit."""
    if observable == "score":
        return "Bin of the learned score"
    unit = " [GeV]" if observable in IN_GEV else " [rad]" if observable in IN_RADIANS else ""
    return symbol(observable) + unit


def _in_words(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


@dataclass(frozen=True)
class Labels:
    """The labels of one run. Where the configuration gives none, the name is written in words."""

    config: StoredConfig

    @property
    def samples(self) -> dict[str, str]:
        """By name."""
        return {name: sample.label or name for name, sample in self.config.samples.items()}

    def region(self, name: str) -> str:
        """A region's."""
        return self.config.regions[name].label or _in_words(name)

    def test(self, test: TestResult) -> str:
        """The observable and the null; and the test's own name, if it was given one."""
        label = f"{symbol(test.observable)} against {NULLS[test.null]}"
        return label if test.name == f"{test.observable}_{test.null}" else f"{label} ({test.name})"

    def parameter(self, name: str) -> str:
        """That of a parameter of a workspace."""
        if name == "alpha":
            return "α"
        if (variation := self.config.variations.get(name)) and variation.label:
            return variation.label
        if per_bin := PER_BIN.fullmatch(name):
            region, number = self.region(per_bin["region"]), int(per_bin["bin"]) + 1
            return f"MC statistics: {region}, bin {number}"
        return _in_words(" ".join(self.samples.get(word, word) for word in name.split("_")))

    def cut(self, step: str) -> str:
        """A step of the cutflow, such as '10 ≤ mll < 55'."""
        return " ".join(SYMBOLS.get(word, word) for word in step.split(" "))
