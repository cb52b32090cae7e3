"""Which variations change a dataset, and whether its events have what those need."""

from dataclasses import dataclass
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.errors import HwwbellError
from hwwbell.physics.variations import BTagging, Shift, Survey, Variation, Weights
from hwwbell.processors.labels import NOMINAL
from hwwbell.processors.reconstruct import ReconstructContext
from hwwbell.samples.sources import Source

__all__ = ["Varied", "check_flavours", "check_jets", "check_true_met", "variations_of"]

UNDESCRIBED = {"label": None, "group": None}
"""How the report presents a variation is kept out of the names of the cached tables."""
NEED_JETS = ("jet_scale", "b_tagging", "mistagging")


@dataclass(frozen=True)
class Varied:
    """The variations of one dataset."""

    of_sample: dict[str, Any]
    """Those that its sample's histograms have."""
    applied: dict[str, Any]
    """Those among them that change its events. Most leave recorded events alone."""

    @property
    def weight_columns(self) -> tuple[str, ...]:
        """The alternative weights to read."""
        weights = [each for each in self.applied.values() if isinstance(each, Weights)]
        columns = [column for each in weights for column in (each.up, each.down) if column]
        return tuple(dict.fromkeys(columns))

    @property
    def is_shifted(self) -> bool:
        """Whether any of them moves leptons, jets or the missing momentum."""
        return any(isinstance(each, Shift) for each in self.applied.values())

    def context(self, survey: Survey, true_tag: str | None, couplings: bool) -> ReconstructContext:
        """How to reconstruct the dataset, with b-tagging variations at its own tagging rates."""
        applied: dict[str, Any] = {}
        for name, each in self.applied.items():
            measured = each.measured_in(survey) if isinstance(each, BTagging) else each
            applied[name] = measured.model_copy(update=UNDESCRIBED)
        is_shift = {name: isinstance(each, Shift) for name, each in self.of_sample.items()}
        return ReconstructContext(
            shifts={name: applied.get(name) for name in is_shift if is_shift[name]},
            reweightings={name: applied.get(name) for name in is_shift if not is_shift[name]},
            weights=self.weight_columns,
            true_tag=true_tag,
            couplings=couplings,
        )


def variations_of(config: Config, sample: str, label: str, is_data: bool) -> Varied:
    """Those of a sample's dataset. The observed data and a variation's own files have none."""
    if label != NOMINAL or config.samples[sample].role == "data":
        return Varied({}, {})
    of_sample = {
        name: variation
        for name, variation in config.variations.items()
        if isinstance(variation, Variation) and variation.applies_to(sample)
    }
    applied = {name: each for name, each in of_sample.items() if each.changes_data or not is_data}
    return Varied(of_sample, applied)


def _lacking(path: str, what: str, name: str, remedy: str) -> HwwbellError:
    return HwwbellError(
        f"{path}: has no {what}, which the variation '{name}' needs; {remedy}, or list under "
        f"'variations.{name}.samples' only the samples that have it, or remove the variation"
    )


def check_true_met(varied: Varied, path: str, survey: Survey) -> None:
    """Fail if a variation needs the true MET, and some of a file's surveyed events lack it."""
    for name, variation in varied.applied.items():
        if variation.kind == "met_resolution" and survey.without_true_met:
            raise _lacking(path, "true MET", name, "store it (a column map calls it 'true_met')")


def check_flavours(varied: Varied, source: Source, survey: Survey) -> None:
    """Fail if a variation would change the weight of jets whose true flavour is not known."""
    has_tags = survey.other_jets.tagged > 0
    for name, variation in varied.applied.items():
        if not isinstance(variation, BTagging) or source.header.has_jet_flavour:
            continue
        if has_tags or (variation.efficiency and survey.jets):
            remedy = "store it (a column map calls it 'jets: flavour')"
            raise _lacking(source.path, "true jet flavour", name, remedy)


def check_jets(config: Config, sample: str, survey: Survey) -> None:
    """Fail if a variation of jets names a sample whose selected events have no such jets."""
    tags = survey.b_jets.tagged + survey.other_jets.tagged
    for name, variation in config.variations.items():
        if variation.kind in NEED_JETS and sample in (variation.samples or ()):
            what, count = ("jets", survey.jets) if variation.kind == "jet_scale" else ("tags", tags)
            if not count:
                raise HwwbellError(
                    f"variations.{name}.samples: cannot change '{sample}', which has no {what}"
                )
