"""The result of one test: the Standard Model against one null."""

from typing import Literal

from hwwbell.analysis.records.base import Record
from hwwbell.analysis.records.comparisons import Cleaning, Comparison, VariedRegion
from hwwbell.analysis.records.diagnostics import Correlations, GroupImpact, Impact, Profile, Pull

__all__ = [
    "MIN_GOODNESS_OF_FIT",
    "ChannelYields",
    "ClosestState",
    "EffectiveEvents",
    "FractionLimits",
    "Limitation",
    "LuminosityScan",
    "Observed",
    "TestResult",
]

MIN_GOODNESS_OF_FIT = 0.05
"""Under this p-value, a model counts as not describing the data."""


class EffectiveEvents(Record):
    """(sum of weights)^2 / sum of squared weights, of a signal template."""

    total: float
    """In the whole region."""
    bins: list[float]
    """In each bin."""


class ChannelYields(Record):
    """The histograms of one region, before the fit."""

    region: str
    """Its name."""
    observable: str
    """What is histogrammed: `score`, `count`, `i3` or a feature."""
    edges: list[float]
    """The bin edges."""
    backgrounds: dict[str, list[float]]
    """Expected events by sample."""
    entangled: list[float]
    """Expected signal events in the Standard Model."""
    null: list[float]
    """Expected signal events under the null."""
    mc_error: list[float]
    """The error of the total from the limited number of simulated events."""
    effective_events: dict[str, EffectiveEvents]
    """By signal template."""
    workspace_scale: list[float] | None = None
    """The factor on each bin in the workspace; under 1 for the largest bins of the score."""
    data: list[float] | None
    """Observed events; null while they are blind, or without data."""


class LuminosityScan(Record):
    """Z against luminosity."""

    luminosity: list[float]
    """Per fb."""
    expected: list[float]
    """With MC statistics."""
    projected: list[float]
    """Without MC statistics."""
    statistics_only: list[float]
    """Without any constrained parameter."""


class Limitation(Record):
    """The simulated sample that holds a result back."""

    sample: str
    """Its name."""
    cause: Literal["noise", "bins", "mc_statistics"]
    """Z is under twice its noise floor; the score got fewer bins than it may have; or MC
    statistics take more than a tenth of Z."""
    factor: float | None
    """At least so many times as many events are needed; null if that cannot be estimated."""
    share: float | None = None
    """For `mc_statistics`, its share of their variance; `factor` is then for all samples."""


class ClosestState(Record):
    """The separable state that is hardest to tell from the Standard Model, before any cut."""

    mass_edges: list[float]
    """The inner edges of the lighter W's mass, in GeV."""
    heavy_mass_edges: list[float]
    """The same for the heavier W."""
    rate: float
    """Its cross section over the Standard Model's."""
    transverse: list[list[float]]
    """The probability of |+,-> or |-,+>, by bin of the lighter and of the heavier mass."""
    longitudinal: list[list[float]]
    """The same for |0,0>. The two add up to 1 over all bins."""
    standard_transverse: list[list[float]]
    """The Standard Model's, for comparison."""
    standard_longitudinal: list[list[float]]
    """Likewise."""


class Observed(Record):
    """What the data say."""

    z: float | None
    """The significance; null, or withheld, if the Standard Model does not fit the data."""
    alpha: float
    """The best fit: the Standard Model's strength if the signal's rate is free, else its share."""
    alpha_error: float
    """From the curvature of the likelihood."""
    alpha_interval: tuple[float | None, float | None] | None = None
    """The 68% profile-likelihood interval. An end beyond alpha's bounds is null."""
    goodness_of_fit: float
    """The p-value of the Standard Model, from toys."""
    goodness_of_fit_interval: tuple[float, float] | None = None
    """Its 68% interval, from the number of toys."""
    failed_toys: int
    """Toys whose fit failed. They count against the Standard Model."""


class FractionLimits(Record):
    """95% CLs upper limits on the null's share of the signal; null where 1 is not excluded."""

    expected: list[float | None]
    """At -2, -1, 0, 1 and 2 standard deviations, with MC statistics."""
    projected: list[float | None]
    """The same without."""
    observed: float | None
    """After unblinding."""


class TestResult(Record):
    """One test. The fields from `pulls` on are given for the first test, the headline, only."""

    __test__ = False  # not a case for pytest

    name: str
    """Also that of its folder in `fits/`."""
    observable: str
    """What the signal regions histogram."""
    null: str
    """What the Standard Model is tested against."""
    shows: str
    """What rejecting the null shows."""
    regions: list[str]
    """Those that are fitted."""
    expected_z: float
    """The Asimov Z of the workspace as written, with MC statistics."""
    projected_z: float
    """The same without MC statistics: what enough simulated events would give."""
    statistics_only_z: float
    """The same without any constrained parameter."""
    noise_floor: float
    """The projected Z between two independent halves of the Standard Model signal."""
    projected_z_bound: float | None = None
    """Where `projected_z` is under twice the floor, quote this upper bound in its place."""
    luminosity_3sigma: float | None
    """Where the projected Z reaches 3, per fb. Null with a bound, or if not reached by 10^6."""
    luminosity_5sigma: float | None
    """The same for 5."""
    limited_by: list[Limitation] = []
    """Which samples need more events."""
    workspace: str
    """Its path in the folder. The parameter of interest is `alpha`."""
    cabinetry_config: str
    """Likewise."""
    scan: LuminosityScan
    """Z against luminosity."""
    channels: list[ChannelYields]
    """The histograms that are fitted."""
    prefit: list[Comparison] = []
    """Each region before the fit, with errors."""
    postfit: list[Comparison] = []
    """The same after the fit, which is one of Asimov data until they are unblinded."""
    cleaning: Cleaning | None = None
    """If `templates` asks for smoothing or pruning."""
    closest_state: ClosestState | None = None
    """Against `separable`, the state that the workspace has as its null."""
    observed: Observed | None = None
    """After unblinding."""
    pulls: list[Pull] = []
    """On data after unblinding, and on Asimov data before, as are the following."""
    ranking: list[Impact] = []
    """The largest impact first."""
    impacts_by_group: list[GroupImpact] = []
    """The error of alpha, by source."""
    correlations: Correlations | None = None
    """Of the floating parameters."""
    alpha_scan: Profile | None = None
    """The likelihood scan."""
    alpha_interval: tuple[float | None, float | None] | None = None
    """The 68% profile-likelihood interval. An end beyond alpha's bounds is null."""
    separable_fraction_limit: FractionLimits | None = None
    """Limits on the null's share of the signal."""
    varied_templates: dict[str, list[VariedRegion]] = {}
    """By each variation that `plots.variations` names."""
