"""The simple likelihood ratio t = -2 ln L(alpha = 0) / L(alpha = 1), with nothing profiled."""

import numpy as np

from hwwbell.analysis.stats.model import Model
from hwwbell.physics.arrays import Array

__all__ = ["asymptotic_significance", "simple_ratio", "simple_ratio_toys"]


def _ends(model: Model) -> Array:
    return np.array([model.at(**{model.names[model.poi]: alpha}) for alpha in (0, 1)])


def simple_ratio(model: Model, counts: Array) -> Array:
    """t of each row of `counts`."""
    null, entangled = model.expected(_ends(model))
    return 2 * (counts @ np.log(entangled / null) - (entangled - null).sum())


def simple_ratio_toys(model: Model, alpha: int, toys: int, seed: int) -> Array:
    """t in toys with nuisance parameters drawn from their priors. Free rates stay at 1."""
    random, varied = np.random.default_rng([seed, alpha]), model.constrained & ~model.fixed
    truth = np.tile(_ends(model)[alpha], (toys, 1))
    truth[:, varied] = random.normal(
        model.centre[varied], model.width[varied], (toys, varied.sum())
    )
    expected = model.expected(truth.clip(model.lower, model.upper))
    return simple_ratio(model, random.poisson(expected.clip(0)))


def asymptotic_significance(model: Model) -> float:
    """The expected Z, with t under the null taken as Gaussian and the priors as linear."""
    jacobian = np.zeros((2, len(model.observed_counts), len(model.names)))
    null, entangled = model.expected(_ends(model), jacobian)
    weights, varied = np.log(entangled / null), model.constrained & ~model.fixed
    variance = null @ weights**2 + np.sum(
        (weights @ jacobian[0][:, varied] * model.width[varied]) ** 2
    )
    return float((entangled - null) @ weights / np.sqrt(variance)) if variance else 0.0
