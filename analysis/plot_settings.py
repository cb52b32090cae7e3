"""The settings of the plots, and of the smoothing and pruning of templates."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

import pydantic

from hwwbell.models.inputs import score_input_bins
from hwwbell.processors.regions import Edges
from hwwbell.settings import Name, Positive, Settings

NOISE_LEVEL = 0.05
Names = Annotated[tuple[Name, ...], pydantic.Field(max_length=200)]
Threshold = Annotated[float, pydantic.Field(ge=0, le=0.2)]


def parameters_meant(names: Collection[str], variations: Collection[str]) -> tuple[str, ...]:
    """Return the `names`, with a split variation's replaced by its parts NAME_1, NAME_2, ..."""
    meant: list[str] = []
    for name in names:
        if name in variations:  # as all names are under `all`, which then needs no search
            meant.append(name)
        else:
            parts = [x for x in variations if re.fullmatch(rf"{re.escape(name)}_\d+", x)]
            meant += parts or [name]
    return tuple(meant)


def _colour(name: str) -> str:
    """Return the name of a colour, or refuse one that matplotlib does not know."""
    from matplotlib.colors import is_color_like

    if not is_color_like(name):
        raise ValueError(f"'{name}' is no colour; write a name such as teal, or \"#1f77b4\"")
    return name


class Plots(Settings):
    """The distributions that are compared with data, and the look of the figures."""

    features: Names = ("mll", "mt")
    """The observables that are plotted in each of `regions`: features, `score` and its inputs, `i3`
    and the other angular observables. What a test fits in a region is plotted there in any case."""
    score_inputs: bool = False
    """Also plot every input of the learned score."""
    regions: Annotated[Names, pydantic.Field(min_length=1)] | None = None
    """The regions in which `features` are plotted; all regions by default."""
    bins: dict[Name, Edges] = {}
    """Edges, by feature. By default a fit's own, or up to 20 bins of a round width within the
    region's cuts; for `i3` and your own features, those under `observables`. Events beyond the
    edges join the outer bins."""
    variations: Literal["all"] | Names = ()
    """The variations whose up and down templates are drawn, for the first test."""
    experiment: Literal["ATLAS", "CMS"] | None = None
    """Use mplhep's style of this experiment, and write its name above the figures."""
    label: Annotated[str, pydantic.Field(max_length=40)] = ""
    """Text above the figures, after the experiment's name: `Internal`, say."""
    energy: Annotated[Positive, pydantic.Field(le=200)] | None = None
    """The centre-of-mass energy, in TeV, to write beside the luminosity."""
    colours: dict[Name, Annotated[str, pydantic.AfterValidator(_colour)]] = {}
    """The colour that a sample has in every figure, by the sample's name: a name that matplotlib
    knows, such as `teal`, or `"#1f77b4"`. Other samples take their colours from a palette."""

    @property
    def requested(self) -> tuple[str, ...]:
        """The observables that are plotted in each of `regions`."""
        inputs = score_input_bins() if self.score_inputs else ()
        return tuple(dict.fromkeys([*self.features, *inputs]))

    @pydantic.model_validator(mode="after")
    def _all_keys_apply(self) -> Self:
        if self.regions and not (self.features or self.score_inputs):
            raise ValueError("'regions' has no effect without 'features'")
        if "score" in self.bins:
            raise ValueError("bins: the score has the bins of its fit")
        return self

    def drawn(self, variations: Collection[str]) -> tuple[str, ...]:
        """Return the names of the analysis's `variations` whose templates are drawn."""
        names = variations if self.variations == "all" else self.variations
        return parameters_meant(names, variations)


class TemplateCleaning(Settings):
    """Smoothing and pruning of the variations' templates. The report gives their effect on Z."""

    noise: Literal["all"] | Names = ()
    """The variations that are held against their own MC errors. A change of shape that those can
    explain is dropped. Any other is smoothed, if that moves it no further than they can explain."""
    noise_level: Annotated[float, pydantic.Field(gt=0, lt=1)] = NOISE_LEVEL
    """The p-value above which `noise` takes a change for noise."""
    smooth: Names = ()
    """The variations whose ratio to the nominal template is smoothed, at the same total. The
    score is left alone, because its neighbouring bins do not hold similar events."""
    prune_shape: Threshold = 0
    """Drop a variation's change of a sample's shape in a region if it is under this share in
    every bin: 0.005 is 0.5%."""
    prune_rate: Threshold = 0
    """Drop a variation's change of a sample's total in a region if it is under this share."""

    @property
    def is_on(self) -> bool:
        """Whether any template may be changed."""
        return bool(self.noise or self.smooth or self.prune_shape or self.prune_rate)

    def judged(self, variations: Collection[str]) -> tuple[str, ...]:
        """Return the names of the analysis's `variations` that are under `noise`."""
        return parameters_meant(variations if self.noise == "all" else self.noise, variations)

    def smoothed(self, variations: Collection[str]) -> tuple[str, ...]:
        """Return the names of the analysis's `variations` that are under `smooth`."""
        return parameters_meant(self.smooth, variations)
