"""What a physicist would call the things that a configuration names by keys."""

import re
from dataclasses import dataclass

from hwwbell.analysis.records.run import StoredConfig
from hwwbell.analysis.records.tests import TestResult
from hwwbell.physics.labels import SYMBOLS, axis_label, symbol

__all__ = ["DATA_LABELS", "NULLS", "QUANTITIES", "Labels"]

NULLS = {
    "separable": "any separable state",
    "dephased": "the same populations without coherence",
    "longitudinal": "two longitudinal Ws",
    "product": "an uncorrelated state",
}
DATA_LABELS = {"observed": "Data", "asimov": "Asimov data", "injected": "Pseudo-data"}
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


def _in_words(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


@dataclass(frozen=True)
class Labels:
    """The labels of one run. Where the configuration gives none, the name is written in words."""

    config: StoredConfig

    @property
    def samples(self) -> dict[str, str]:
        """The label of each sample, by its name."""
        return {name: sample.label or name for name, sample in self.config.samples.items()}

    def region(self, name: str) -> str:
        """Return the label of a region."""
        return self.config.regions[name].label or _in_words(name)

    def axis(self, observable: str) -> str:
        """Return an observable's label, with its unit. What is no feature is an input of the
        score."""
        is_feature = observable in SYMBOLS or observable in getattr(self.config, "features", ())
        return axis_label(observable) if is_feature else f"{observable}, as the score takes it"

    def test(self, test: TestResult) -> str:
        """Return the observable and the null; and the test's own name, if it was given one."""
        label = f"{symbol(test.observable)} against {NULLS[test.null]}"
        return label if test.name == f"{test.observable}_{test.null}" else f"{label} ({test.name})"

    def parameter(self, name: str) -> str:
        """Return the label of a workspace's parameter."""
        if name == "alpha":
            return "α"
        if (variation := self.config.variations.get(name)) and variation.label:
            return variation.label
        if per_bin := PER_BIN.fullmatch(name):
            region, number = self.region(per_bin["region"]), int(per_bin["bin"]) + 1
            return f"MC statistics: {region}, bin {number}"
        return _in_words(" ".join(self.samples.get(word, word) for word in name.split("_")))

    def cut(self, step: str) -> str:
        """Return a step of the cutflow, such as '10 ≤ mll < 55'."""
        return " ".join(SYMBOLS.get(word, word) for word in step.split(" "))
