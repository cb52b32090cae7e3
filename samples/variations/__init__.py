"""Systematic variations. A new one is a subclass of one of the three in kinds.py, named here."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import pydantic

from hwwbell.samples.datasets import Dataset
from hwwbell.samples.variations.kinds import NOMINAL, SIGNS, Variation, side_labels
from hwwbell.samples.variations.other_events import OtherFiles, OtherTrees
from hwwbell.samples.variations.shifts import CodeShift, JetShift, MetResolution, Shift, StoredShift
from hwwbell.samples.variations.stored_weights import (
    CodeWeights,
    ScaleFactorShift,
    Weights,
    WeightSet,
)
from hwwbell.samples.variations.weights import BTagging, LeptonEfficiency, PtShape, Rate, Slope
from hwwbell.settings import Name

__all__ = ["NOMINAL", "SIGNS", "Variation", "Variations", "one_per_parameter", "side_labels"]

MAX_VARIATIONS = 500
NAME = pydantic.TypeAdapter(Name)

AnyVariation = Annotated[
    Shift
    | MetResolution
    | LeptonEfficiency
    | BTagging
    | Slope
    | PtShape
    | Rate
    | Weights
    | WeightSet
    | ScaleFactorShift
    | JetShift
    | StoredShift
    | CodeWeights
    | CodeShift
    | OtherTrees
    | OtherFiles,
    pydantic.Field(discriminator="kind"),
]
Variations = Annotated[dict[Name, AnyVariation], pydantic.Field(max_length=MAX_VARIATIONS)]


def _parts(
    name: str, variation: Variation, periods: list[str], nominal: Mapping[str, Sequence[Dataset]]
) -> list[tuple[str, Variation]]:
    """Return the nuisance parameters of one variation: NAME, or NAME_NUMBER, each with _PERIOD."""

    def labelled(part: Variation, suffix: str) -> Variation:
        return part.model_copy(update={"label": part.label and f"{part.label} {suffix}"})

    parts = [(name, variation)]
    if len(directions := variation.directions()) > 1:
        parts = [(f"{name}_{i}", labelled(part, str(i))) for i, part in enumerate(directions, 1)]
    if variation.correlated:
        return parts
    if not periods:
        raise ValueError(f"{name}: 'correlated' is for an analysis with 'periods'")
    whole = [(key, part.model_copy(update={"correlated": True})) for key, part in parts]
    return [
        (f"{key}_{period}", labelled(part.in_period(period, nominal), f"({period})"))
        for key, part in whole
        for period in variation.periods or periods
    ]


def one_per_parameter(
    given: Mapping[str, Variation], periods: list[str], nominal: Mapping[str, Sequence[Dataset]]
) -> dict[str, Variation]:
    """Split the `given` variations by eigenvector and period, so that each is one parameter.

    `nominal` has the datasets of each sample.
    """
    split: dict[str, Variation] = {}
    for name, variation in given.items():
        for key, part in _parts(name, variation, periods, nominal):
            if key in split or (key != name and key in given):
                raise ValueError(f"{name}: would become '{key}', which is taken; rename it")
            split[NAME.validate_python(key)] = part
    if len(split) > MAX_VARIATIONS:
        raise ValueError(f"there are more than {MAX_VARIATIONS} nuisance parameters")
    return split
