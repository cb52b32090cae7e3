"""Predictions with their errors, beside the data."""

from typing import Literal

from hwwbell.analysis.records.base import Record
from hwwbell.analysis.records.diagnostics import Pull


class Prediction(Record):
    """Expected events in a region. Errors have the MC statistics and every systematic."""

    values: list[float]
    """The expected events in each bin."""
    errors: list[float]
    """The error of each bin. A sample has its own MC error, not a share of the total's."""
    events: float
    """The expected events in the whole region."""
    error: float
    """The error of `events`, with the correlations between bins."""


class Comparison(Record):
    """One observable in one region, in plain event counts."""

    region: str
    """The region's name."""
    observable: str
    """The observable that is histogrammed: `score`, `count`, `i3` or a feature."""
    edges: list[float]
    """The bin edges."""
    samples: dict[str, Prediction]
    """The signal and each background."""
    total: Prediction
    """The sum of all samples."""
    data_kind: Literal["observed", "asimov", "injected", "blind"]
    """Asimov data are the Standard Model's expectation, and injected ones come from `inject`."""
    data: list[float] | None
    """Events in each bin; null where they are blind."""
    null: list[float] | None = None
    """The total in each bin after a fit with alpha held at 0; given for a test's `postfit`."""
    p_value: float | None = None
    """The chance of data that agree with `total` as badly as these or worse, given its errors.
    It is given for real data that the prediction was not fitted to."""


class MergedBin(Record):
    """Bins of a test that are shown as one, because the hypotheses differ alike in them."""

    bins: list[tuple[str, int]]
    """The region and the number, from 0, of each bin that is merged."""
    data: float
    """The events that are fitted: Asimov data until they are unblinded."""
    null: float
    """The expected events after a fit with alpha held at 0."""
    standard_model: float
    """The expected events after a fit with the signal's state held at the Standard Model's."""
    error: float
    """The standard deviation of `data` - `null` under the null. It is under the Poisson error,
    because the fit follows the data as far as its uncertainties allow."""


class ControlFit(Record):
    """The fit of the control regions alone, with the signal held at the Standard Model's."""

    regions: list[Comparison]
    """The control regions after the fit."""
    validation: list[Comparison]
    """The fit's prediction for the validation regions, which it does not use."""
    pulls: list[Pull]
    """The null, for `value_under_null`, is that there is no signal."""
    held: list[str]
    """The backgrounds' rates that these regions cannot tell from the others. They stay at their
    nominal values, and add nothing to any error."""
    degrees_of_freedom: int
    """The bins, less the free rates."""
    deviance: float
    """-2 ln L over that of the saturated model."""
    goodness_of_fit: float | None
    """The p-value of the deviance, from toys; null without data or degrees of freedom."""


class VariedSample(Record):
    """A sample's expected events in each bin, with a variation one standard deviation off."""

    nominal: list[float]
    """The yields without the variation."""
    mc_errors: list[float]
    """The errors of `nominal` from the limited number of simulated events."""
    up: list[float]
    """The yields with the variation up, as the fit has them."""
    down: list[float]
    """The yields with the variation down, as the fit has them."""
    raw_up: list[float]
    """The yields with the variation up, before smoothing and pruning."""
    raw_down: list[float]
    """The yields with the variation down, before smoothing and pruning."""


class VariedRegion(Record):
    """One variation's templates in one region."""

    region: str
    """The region's name."""
    observable: str
    """The observable that is histogrammed."""
    edges: list[float]
    """The bin edges."""
    samples: dict[str, VariedSample]
    """The samples that the variation changes. The signal is the Standard Model's."""


class TemplateChange(Record):
    """The effect of smoothing and pruning on one variation of one sample in one region."""

    variation: str
    """The variation's name."""
    region: str
    """The region's name."""
    sample: str
    """The sample's name."""
    smoothed: bool
    """Whether the variation's shape was smoothed."""
    shape_dropped: bool
    """Whether the variation's change of the shape was pruned."""
    rate_dropped: bool
    """Whether the variation's change of the total was pruned."""
    noise_p_value: float | None = None
    """The chance that the MC errors alone give such a change of shape; null if it is not under
    `templates.noise`."""


class Cleaning(Record):
    """The effect of smoothing and pruning on a test."""

    changes: list[TemplateChange]
    """The templates that were changed."""
    raw_expected_z: float
    """The value of `expected_z` without smoothing and pruning."""
    raw_projected_z: float
    """The value of `projected_z` without smoothing and pruning."""
