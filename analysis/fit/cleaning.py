"""Smooth and prune the templates of a variation, as the `templates` setting asks.

A variation is split into its change of a sample's total, the rate, and what is left, the shape.
"""

import numpy as np
from scipy.special import chdtrc

from hwwbell.analysis.fit.hypotheses import ENTANGLED, Template
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.records.comparisons import TemplateChange
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import change_label

ROUNDING = 1e-6
"""The error of a ratio of weights that are stored in single precision."""
FEWEST_SMOOTHED_BINS = 3


def _p_value(ratios: Array, errors: Array, fitted: Array | None = None) -> float:
    """Return the p-value of the chi-square of `ratios` about `fitted`, for the worse of the two
    sides.

    chi^2 = sum over bins of ((ratio - fitted) / error)^2, with one degree of freedom fewer than
    there are bins. All three arrays have the shape (side, bin). By default `fitted` is the weighted
    mean, which is what a change of the rate alone would give.
    """
    if (freedom := ratios.shape[1] - 1) < 1:
        return 1.0
    if fitted is None:
        fitted = np.average(ratios, 1, errors**-2.0, keepdims=True)
    return float(chdtrc(freedom, (((ratios - fitted) / errors) ** 2).sum(axis=1)).min())


def _raw_ratios(channel: Templates, sample: str, name: str) -> tuple[Array, Array]:
    """Return a variation's ratios to the nominal yield, and their errors, as (side, filled bin).

    In each bin, the ratio r of the varied yield to the nominal one, n, has the variance

        (V_varied - 2 r C + r^2 V_nominal) / n^2,

    where C is the covariance of the two. It is 0 for other files, and else follows from the
    variance of the change, which is V_varied - 2 C + V_nominal (`physics/comparisons.py`).
    """
    variation, nominal = channel.config.variations[name], channel.sums(sample)
    filled = (nominal.values != 0) & (nominal.variances > 0)

    def stored(labels: list[str]) -> Array:
        """Return the yields and their variances: (2, side, filled bin)."""
        return np.stack([channel.sums(sample, ENTANGLED, x) for x in labels], axis=1)[..., filled]

    labels, (yields, variances) = variation.labels(name), np.array(nominal)[:, filled]
    varied, varied_variances = stored(labels)
    ratios, covariances = varied / yields, np.zeros_like(varied)
    if variation.pairs_events:
        _, change_variances = stored([change_label(label) for label in labels])
        covariances = (varied_variances + variances - change_variances) / 2
    ratio_variances = (
        varied_variances - 2 * ratios * covariances + ratios**2 * variances
    ) / yields**2

    # A bin that no event happened to enter or leave is known to one event, and not exactly.
    moves_events = bool(variation.shift_labels(name))
    least_error = variances / yields**2 if moves_events else ROUNDING
    return ratios, np.sqrt(np.maximum(ratio_variances, least_error**2))


def _smooth_ratio(ratio: Array) -> Array:
    """Smooth a ratio with ROOT's algorithm, 353QH twice."""
    from cabinetry.smooth import smooth_353qh_twice  # takes seconds, and only workers need it

    return smooth_353qh_twice(ratio).clip(0) if len(ratio) >= FEWEST_SMOOTHED_BINS else ratio


def smoothed_side(varied: Array, nominal: Array) -> Array:
    """Return a varied template whose ratio to the nominal one is smoothed, at an unchanged total.

    Both templates and the result are expected events with the shape (bin,). Bins without nominal
    events are left as they are.
    """
    filled, smoothed = nominal > 0, varied.copy()
    shape = nominal[filled] * _smooth_ratio(varied[filled] / nominal[filled])
    if shape.sum() > 0:
        smoothed[filled] = shape * varied[filled].sum() / shape.sum()
    return smoothed


def _sides(
    channel: Templates, sample: str, template: Template, variation: str, smoothed: bool
) -> Array:
    """Return the templates up and down, before any pruning: (side, bin)."""
    sides = channel.varied(sample, template, variation)
    if not smoothed:
        return np.array(sides)
    return np.array([smoothed_side(side, channel.sums(sample, template).values) for side in sides])


def planned_change(channel: Templates, sample: str, variation: str) -> TemplateChange | None:
    """Return how a sample's variation is smoothed or pruned in a channel; None if it is not.

    For the signal this follows from the Standard Model's template and holds for every null too,
    so that pruning makes no difference between the hypotheses.
    """
    settings, nominal = channel.config.templates, channel.sums(sample).values
    if not settings.is_on or nominal.sum() == 0:
        return None
    has_order = channel.observable != "score" and len(nominal) >= FEWEST_SMOOTHED_BINS
    variations, p_flat, is_noise = channel.config.variations, None, False
    smoothed = has_order and variation in settings.smoothed(variations)
    has_known_noise = not variations[variation].keeps_normalisation
    if has_known_noise and len(nominal) > 1 and variation in settings.judged(variations):
        ratios, errors = _raw_ratios(channel, sample, variation)
        p_flat = _p_value(ratios, errors)
        is_noise = p_flat > settings.noise_level
        if has_order and not is_noise:
            smooth = np.array([_smooth_ratio(side) for side in ratios])
            smoothed |= _p_value(ratios, errors, smooth) > settings.noise_level

    sides = _sides(channel, sample, ENTANGLED, variation, smoothed)
    rates = sides.sum(axis=1, keepdims=True) / nominal.sum()
    shape_changes = np.abs(sides - rates * nominal)
    is_flat = (shape_changes <= settings.prune_shape * np.abs(rates * nominal)).all()
    change = TemplateChange(
        variation=variation,
        region=channel.region,
        sample=sample,
        smoothed=smoothed,
        shape_dropped=is_noise or bool(settings.prune_shape and len(nominal) > 1 and is_flat),
        noise_p_value=p_flat,
        rate_dropped=bool((np.abs(rates - 1) < settings.prune_rate).all()),
    )
    return change if change.smoothed or change.shape_dropped or change.rate_dropped else None


def cleaned_sides(
    channel: Templates, sample: str, template: Template, variation: str
) -> tuple[Array, Array] | None:
    """Return a variation's templates at +1 and -1 standard deviation, smoothed and pruned.

    Each template has expected events with the shape (bin,). The result is None if both the rate and
    the shape are pruned, so that the variation does not act on this sample in this channel.
    """
    change, nominal = planned_change(channel, sample, variation), channel.sums(sample, template)
    if change is None or nominal.values.sum() == 0:
        return channel.varied(sample, template, variation)
    if change.rate_dropped and (change.shape_dropped or len(nominal.values) == 1):
        return None
    sides = _sides(channel, sample, template, variation, change.smoothed)
    rates = sides.sum(axis=1, keepdims=True) / nominal.values.sum()
    if change.shape_dropped:
        sides = rates * nominal.values
    elif change.rate_dropped:
        sides = np.divide(sides, rates, out=sides, where=rates != 0)
    return sides[0], sides[1]
