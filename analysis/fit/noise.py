"""Whether what a variation does to a shape can be told from the noise of the simulation.

In each bin, the ratio r of the varied yield to the nominal one, n, has the variance

    (V_varied - 2 r C + r^2 V_nominal) / n^2,

where C is the covariance of the two. It is 0 for other files, and else follows from the variance
of the change, which is V_varied - 2 C + V_nominal (`physics/comparisons.py`).
"""

import numpy as np
from scipy.special import chdtrc

from hwwbell.analysis.fit.hypotheses import ENTANGLED
from hwwbell.analysis.fit.templates import Templates
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import change_label

__all__ = ["p_value", "raw_ratios"]

ROUNDING = 1e-6
"""The error of a ratio of weights that are stored in single precision."""


def p_value(ratios: Array, errors: Array, fitted: Array | None = None) -> float:
    """Return the chance that noise alone scatters the worst side of `ratios` so far from `fitted`.

    All three are (side, bin). By default `fitted` is flat, as for a change of the rate alone.
    """
    if (freedom := ratios.shape[1] - 1) < 1:
        return 1.0
    if fitted is None:
        fitted = np.average(ratios, 1, errors**-2.0, keepdims=True)
    return float(chdtrc(freedom, (((ratios - fitted) / errors) ** 2).sum(axis=1)).min())


def raw_ratios(channel: Templates, sample: str, name: str) -> tuple[Array, Array]:
    """Return a variation's ratios to the nominal yield, and their errors, as (side, filled bin)."""
    variation, nominal = channel.config.variations[name], channel.sums(sample)
    filled = (nominal.values != 0) & (nominal.variances > 0)

    def stored(labels: list[str]) -> Array:
        """The yields and their variances: (2, side, filled bin)."""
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
