"""The far tail of q0 under a null, by importance sampling.

Toys are drawn from a mixture of the null and of copies pushed towards the alternative, and each is
weighted by its exact likelihood ratio. A few thousand then reach where plain toys need millions.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtri

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import Ensemble, Tally, toy_q0
from hwwbell.physics.arrays import Array

__all__ = ["Tail", "sample_tail", "z_of"]

PUSHES = 7
"""The number of ensembles in the mixture. The first is the null, so no weight exceeds this."""


def z_of(p_value: float) -> float:
    """Return the one-sided significance of a p-value, or NaN where that is infinite."""
    return float(-ndtri(p_value)) if 0 < p_value < 1 else np.nan


@dataclass(frozen=True)
class Tail:
    """Weighted toys. A toy whose fits failed has a significance of NaN."""

    significance: Array
    weight: Array

    @classmethod
    def joined(cls, parts: list["Tail"]) -> "Tail":
        """Join the toys of all `parts`."""
        significance = np.concatenate([part.significance for part in parts])
        return cls(significance, np.concatenate([part.weight for part in parts]))

    def above(self, z: float) -> tuple[float, float]:
        """Return the probability of `z` or more, and its error. A failed toy counts as more."""
        terms = self.weight * ~(self.significance < z)
        return float(terms.mean()), float(terms.std() / np.sqrt(len(terms)))

    @property
    def failed(self) -> int:
        """The number of toys whose fits failed."""
        return int(np.isnan(self.significance).sum())

    def significance_of(self, z: float) -> tuple[float, float]:
        """Return the true significance of an asymptotic `z` and its error; NaN beyond all toys."""
        p_value, error = self.above(z)
        true = z_of(p_value)
        density = np.exp(-(true**2) / 2) / np.sqrt(2 * np.pi)
        return true, float(error / density)

    def lower_bound(self, z: float) -> float:
        """Return the 68% interval's lower end for the true significance of an asymptotic `z`."""
        p_value, error = self.above(z)
        if p_value > 0:
            return z_of(p_value + error)
        _, most_in_mixture = Tally.of(self.significance, z).interval()
        return z_of(PUSHES * most_in_mixture)


def _pushed(model: Model, null: Ensemble, reach: float) -> list[Ensemble]:
    """Return the null, and copies of it whose typical toys have significances up to `reach`."""
    alternative = np.where(model.is_poi, 1, null.parameters)
    under_null, under_alternative = model.expected(np.array([null.parameters, alternative]))
    # What the null cannot absorb of the alternative is the cheapest way to a large q0.
    counts = (null.yields + (under_alternative - under_null)).clip(0)
    data = Data(counts[None], null.parameters[None], np.ones(1))
    closest = null_fit(model, data, null.parameters).checked()
    residual = counts - model.expected(closest.parameters)[0]
    pulls = (null.parameters - closest.parameters[0]) * (model.constrained & ~model.fixed)
    significance = max(np.sqrt(closest.deviance[0]), 1e-3)
    return [
        Ensemble(
            np.maximum(null.yields + push * residual, 0.1 * null.yields),
            null.parameters + push * pulls,
        )
        for push in np.linspace(0, reach + 0.5, PUSHES) / significance
    ]


def sample_tail(
    model: Model, null: Ensemble, reach: float, toys: int, seed: tuple[int, ...]
) -> Tail:
    """Draw and fit about `toys` toys of `null` that resolve significances up to `reach`.

    A toy's weight is its probability under the null over its mean probability in the ensembles.
    """
    ensembles, each = _pushed(model, null, reach), math.ceil(toys / PUSHES)
    drawn = [ensemble.draw(model, each, (*seed, i)) for i, ensemble in enumerate(ensembles)]
    data = Data.joined(drawn)

    def log_density(ensemble: Ensemble) -> Array:
        """Return the log-probability of each toy, up to terms that all ensembles share."""
        pulls = (data.auxiliary - ensemble.parameters) / model.width * ~model.fixed
        from_bins = data.counts @ np.log(ensemble.yields) - ensemble.yields.sum()
        return from_bins - (pulls**2).sum(axis=1) / 2

    densities = np.array([log_density(ensemble) for ensemble in ensembles])
    q0 = toy_q0(model, data, null.parameters)
    return Tail(np.sqrt(q0), PUSHES * np.exp(densities[0] - logsumexp(densities, axis=0)))
