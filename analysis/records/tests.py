"""The result of one test: the Standard Model against one null."""

from statistics import NormalDist
from typing import Literal

from hwwbell.analysis.records.base import Record
from hwwbell.analysis.records.comparisons import Cleaning, Comparison, MergedBin, VariedRegion
from hwwbell.analysis.records.diagnostics import Correlations, GroupImpact, Impact, Profile, Pull

MIN_GOODNESS_OF_FIT = 0.05
"""Under this p-value, a model counts as not describing the data."""


class EffectiveEvents(Record):
    """The effective simulated events of a signal template: (sum of w)^2 / sum of w^2."""

    total: float
    """The effective events in the whole region."""
    bins: list[float]
    """The effective events in each bin."""


class ChannelYields(Record):
    """The histograms of one region, before the fit."""

    region: str
    """The region's name."""
    observable: str
    """The observable that is histogrammed: `score`, `count`, `i3` or a feature."""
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
    """The effective simulated events of each signal template."""
    workspace_scale: list[float] | None = None
    """The factor on each bin in the workspace; under 1 for a large bin that is scaled down."""
    data: list[float] | None
    """Observed events; null while they are blind, or without data."""


class LuminosityScan(Record):
    """The expected significance Z of a test at several luminosities."""

    luminosity: list[float]
    """The luminosities, per fb."""
    expected: list[float]
    """The expected Z at each luminosity, with MC statistics."""
    projected: list[float]
    """The projected Z at each luminosity."""
    projected_error: list[float] | None = None
    """The error of `projected`."""
    statistics_only: list[float]
    """The projected Z without any constrained parameter."""


class Limitation(Record):
    """The simulated sample that holds a result back."""

    sample: str
    """The sample's name."""
    cause: Literal["bins", "closest_state", "mc_statistics"]
    """`bins` if the score has fewer bins than it may have. Otherwise over a tenth of Z is lost,
    to the `closest_state` being fitted to the signal's noise, or to `mc_statistics`."""
    factor: float
    """The least factor by which the number of simulated events has to grow."""
    share: float | None = None
    """The sample's share of the variance, for `mc_statistics`; `factor` is then for all samples."""
    bins: dict[str, list[float]] = {}
    """For `mc_statistics`, each sample's share of the variance in each bin of the test's
    `channels`, one region after the other. All shares add up to 1."""


class ClosestState(Record):
    """The separable state that is hardest to tell from the Standard Model, before any cut."""

    mass_edges: list[float]
    """The inner edges of the lighter W's mass, in GeV."""
    heavy_mass_edges: list[float]
    """The inner edges of the heavier W's mass, in GeV."""
    rate: float
    """The state's cross section over the Standard Model's."""
    margin: float = 0.0
    """The share of the Standard Model that the null adds to this state, for the states that the
    grid leaves out."""
    transverse: list[list[float]]
    """The probability of |+,-> or |-,+>, by bin of the lighter and of the heavier mass."""
    longitudinal: list[list[float]]
    """The probability of |0,0> in each cell. All cells of both kinds add up to 1."""
    standard_transverse: list[list[float]]
    """The Standard Model's probability of |+,-> or |-,+> in each cell."""
    standard_longitudinal: list[list[float]]
    """The Standard Model's probability of |0,0> in each cell."""


class FittedRate(Record):
    """A free rate after the fit, relative to its prediction."""

    value: float
    """The best fit."""
    error: float
    """The error from the curvature of the likelihood, which ignores the bounds."""
    at_bound: bool
    """Whether the best fit is at one of the rate's bounds."""


class Observed(Record):
    """The result of a test on data, or on the pseudo-data of `inject`."""

    injected: dict[str, float] | None = None
    """The values that were injected, if this is a fit of pseudo-data; null for real data."""
    z: float | None
    """The significance; null if it is withheld."""
    withheld: str | None = None
    """Why `z` is withheld: the Standard Model does not fit the data, the fit finds no signal, or
    the fitted signal is negative in some bins."""
    alpha: float
    """The best fit: the Standard Model's strength if the signal's rate is free, else its share."""
    alpha_error: float
    """The error of `alpha`, from the curvature of the likelihood."""
    alpha_interval: tuple[float | None, float | None] | None = None
    """The 68% profile-likelihood interval. An end beyond alpha's bounds is null."""
    rates: dict[str, FittedRate] = {}
    """Each free rate, by its name in the workspace."""
    at_bounds: list[str] = []
    """The parameters that end at a bound, in the best fit or in the fit of the null."""
    goodness_of_fit: float
    """The p-value of the Standard Model, from toys."""
    goodness_of_fit_interval: tuple[float, float] | None = None
    """The 68% interval of that p-value, from the number of toys."""
    failed_toys: int
    """The number of toys whose fit failed, which count against the Standard Model."""


class FractionLimits(Record):
    """95% CLs upper limits on the null's share of the signal; null where 1 is not excluded."""

    expected: list[float | None]
    """The expected limits at -2, -1, 0, 1 and 2 standard deviations, with MC statistics."""
    projected: list[float | None]
    """The expected limits without MC statistics."""
    observed: float | None
    """The limit from the data, after unblinding."""


class TestResult(Record, extra="allow"):
    """One test. The fields from `pulls` on are given for the first test, the headline, only."""

    __test__ = False  # not a case for pytest

    name: str
    """The test's name, which is also that of its folder in `fits/`."""
    observable: str
    """The observable that the signal regions histogram."""
    null: str
    """The hypothesis that the Standard Model is tested against."""
    shows: str
    """The conclusion that rejecting the null allows."""
    regions: list[str]
    """The regions that are fitted."""
    expected_z: float
    """The Asimov Z of the workspace as written, with MC statistics."""
    projected_z: float
    """The Z that unlimited simulated events would give, free of the templates' noise bias."""
    projected_z_error: float
    """The error of `projected_z` from the limited number of signal and background events."""
    statistics_only_z: float
    """The projected Z without any constrained parameter."""
    luminosity_3sigma: float | None
    """The luminosity, per fb, at which the projected Z reaches 3; null if it does not by 10^6."""
    luminosity_3sigma_range: tuple[float | None, float | None] = (None, None)
    """The luminosities at which the projected Z, plus and minus its error, reaches 3."""
    luminosity_5sigma: float | None
    """The luminosity at which the projected Z reaches 5."""
    luminosity_5sigma_range: tuple[float | None, float | None] = (None, None)
    """The luminosities at which the projected Z, plus and minus its error, reaches 5."""
    limited_by: list[Limitation] = []
    """The samples that need more simulated events."""
    workspace: str
    """The workspace's path in the output folder. The parameter of interest is `alpha`."""
    compact_workspace: str | None = None
    """The path of a workspace without parameters for MC statistics, which other tools fit several
    times as fast. Its Z is the same to 2%. Null if there is none, and `workspace` is to be used."""
    cabinetry_config: str
    """The path of the cabinetry configuration in the output folder."""
    scan: LuminosityScan
    """Z against luminosity."""
    channels: list[ChannelYields]
    """The histograms that are fitted."""
    prefit: list[Comparison] = []
    """Each region before the fit, with errors."""
    postfit: list[Comparison] = []
    """Each region after the fit, which is a fit of Asimov data until they are unblinded."""
    difference: list[MergedBin] = []
    """The numbers of the figure `result_TEST`: the data beside the fits of both hypotheses."""
    cleaning: Cleaning | None = None
    """The effect of smoothing and pruning, if `templates` asks for either."""
    closest_state: ClosestState | None = None
    """The state that the workspace's null is made of, in a test against `separable`."""
    observed: Observed | None = None
    """The result on data after unblinding, or on the pseudo-data of `inject`."""
    pulls: list[Pull] = []
    """The fitted parameters. Until unblinding, this field and the later ones are of Asimov data."""
    ranking: list[Impact] = []
    """The impact of each parameter on alpha, the largest first."""
    impacts_by_group: list[GroupImpact] = []
    """The error of alpha, by source."""
    correlations: Correlations | None = None
    """The correlations of the floating parameters."""
    alpha_scan: Profile | None = None
    """The profile likelihood of alpha."""
    expected_alpha_scan: Profile | None = None
    """The profile likelihood of alpha on Asimov data, if `alpha_scan` is that of other data."""
    alpha_interval: tuple[float | None, float | None] | None = None
    """The 68% profile-likelihood interval. An end beyond alpha's bounds is null."""
    separable_fraction_limit: FractionLimits | None = None
    """Limits on the null's share of the signal."""
    varied_templates: dict[str, list[VariedRegion]] = {}
    """The templates of each variation that `plots.variations` names."""

    def expected_z_range(self, share: float) -> tuple[float, float]:
        """Return the central range of Z in this `share` of experiments under the Standard Model.

        Asymptotically, Z is a Gaussian of width 1 around `expected_z`, cut off at 0.
        """
        reach = NormalDist().inv_cdf((1 + share) / 2)
        return max(self.expected_z - reach, 0), self.expected_z + reach

    @property
    def data_kind(self) -> Literal["observed", "injected", "asimov"]:
        """The kind of data that the test is fitted to: real, injected or Asimov."""
        if not self.observed:
            return "asimov"
        return "injected" if self.observed.injected else "observed"
