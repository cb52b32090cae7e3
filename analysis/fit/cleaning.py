"""Smooth and prune the templates of a variation, as the `templates` setting asks.

A variation is split into its change of a sample's total, the rate, and what is left, the shape.
"""

import numpy as np

from hwwbell.analysis.fit.hypotheses import ENTANGLED, Template
from hwwbell.analysis.fit.noise import p_value, raw_ratios
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.records.comparisons import TemplateChange
from hwwbell.physics.arrays import Array

__all__ = ["cleaned_sides", "planned_change", "smoothed_side"]

FEWEST_SMOOTHED_BINS = 3


def _smooth_ratio(ratio: Array) -> Array:
    """Smooth a ratio with ROOT's algorithm, 353QH twice."""
    from cabinetry.smooth import smooth_353qh_twice  # takes seconds, and only workers need it

    return smooth_353qh_twice(ratio).clip(0) if len(ratio) >= FEWEST_SMOOTHED_BINS else ratio


def smoothed_side(varied: Array, nominal: Array) -> Array:
    """Return `varied` at the same total, with its ratio to `nominal` smoothed."""
    filled, smoothed = nominal > 0, varied.copy()
    shape = nominal[filled] * _smooth_ratio(varied[filled] / nominal[filled])
    if shape.sum() > 0:
        smoothed[filled] = shape * varied[filled].sum() / shape.sum()
    return smoothed


def _sides(
    channel: Templates, sample: str, template: Template, variation: str, smoothed: bool
) -> Array:
    """The templates up and down, before any pruning: (side, bin)."""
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
    smoothed, p_flat, is_noise = has_order and variation in settings.smooth, None, False
    has_known_noise = not channel.config.variations[variation].keeps_normalisation
    if has_known_noise and len(nominal) > 1 and settings.judges(variation):
        ratios, errors = raw_ratios(channel, sample, variation)
        p_flat = p_value(ratios, errors)
        is_noise = p_flat > settings.noise_level
        if has_order and not is_noise:
            smooth = np.array([_smooth_ratio(side) for side in ratios])
            smoothed |= p_value(ratios, errors, smooth) > settings.noise_level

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
    """The yields one standard deviation up and down; None if all of the variation is pruned."""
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
