"""The simple likelihood ratio t = -2 ln L(alpha = 0) / L(alpha = 1), with nothing profiled.

With the yields b at alpha = 0 and s at alpha = 1, it is linear in the counts n:

    t = 2 sum over bins of [ n ln(s / b) - (s - b) ].
"""

import numpy as np

from hwwbell.analysis.stats.model import Model
from hwwbell.physics.arrays import Array


def _hypotheses(model: Model) -> Array:
    """Return the initial parameters with alpha at 0 and at 1: (2, parameters)."""
    return np.where(model.is_poi, [[0], [1]], model.initial)


def simple_ratio(model: Model, counts: Array) -> Array:
    """Return the ratio t of each row of `counts`, which has the shape (datasets, bins)."""
    null, alternative = model.expected(_hypotheses(model))
    return 2 * (counts @ np.log(alternative / null) - (alternative - null).sum())


def simple_ratio_toys(model: Model, alpha: int, toys: int, seed: int) -> Array:
    """Return the ratio t of toys whose constrained parameters are drawn from their priors."""
    random = np.random.default_rng([seed, alpha])
    varied = model.constrained & ~model.fixed
    truth = np.tile(_hypotheses(model)[alpha], (toys, 1))
    truth[:, varied] = random.normal(
        model.centre[varied], model.width[varied], (toys, varied.sum())
    )
    expected = model.expected(truth.clip(model.lower, model.upper))
    return simple_ratio(model, random.poisson(expected.clip(0)))


def asymptotic_significance(model: Model) -> float:
    """Return the expected Z: the shift of the mean of t, over its spread under the null.

    With w = ln(s / b) in each bin, Z = w . (s - b) / sqrt(b . w^2 + sum over k of (w . d_k)^2),
    where d_k is the change of b when the nuisance parameter k moves by one standard deviation. This
    takes t as Gaussian, and the yields as linear in the nuisance parameters.
    """
    null, alternative = model.expected(_hypotheses(model))
    weights = np.log(alternative / null)
    varied = model.constrained & ~model.fixed
    shifts = weights @ model.slopes(_hypotheses(model)[0])[:, varied] * model.width[varied]
    variance = null @ weights**2 + np.sum(shifts**2)
    return float((alternative - null) @ weights / np.sqrt(variance)) if variance else 0.0
