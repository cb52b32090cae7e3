"""The far tail of q0 under a null, by importance sampling.

Toys are drawn from a mixture of the null and of copies pushed towards the alternative, and each is
weighted by its exact likelihood ratio. A few thousand then reach where plain toys need millions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtri

from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_q0
from hwwbell.physics.arrays import Array

__all__ = ["Tail", "sample_tail"]

PUSHES = 7


@dataclass(frozen=True)
class Tail:
    """Weighted toys. A toy whose fits failed has a significance of NaN."""

    significance: Array
    weight: Array

    def above(self, z: float) -> tuple[float, float]:
        """The probability of a significance of `z` or more, and its error. Failures count."""
        terms = self.weight * ~(self.significance < z)
        return float(terms.mean()), float(terms.std() / np.sqrt(len(terms)))

    @property
    def failed(self) -> int:
        """The number of toys whose fits failed."""
        return int(np.isnan(self.significance).sum())

    def significance_of(self, z: float) -> tuple[float, float]:
        """The true significance of an asymptotic `z`, and its error; NaN if no toy got there."""
        p_value, error = self.above(z)
        if not 0 < p_value < 1:
            return np.nan, np.nan
        true = float(-ndtri(p_value))
        density = np.exp(-(true**2) / 2) / np.sqrt(2 * np.pi)
        return true, float(error / density)


def sample_tail(
    model: Model, null: Ensemble, reach: float, toys: int, seed: tuple[int, ...]
) -> Tail:
    """About `toys` toys of `null` that resolve significances up to `reach`."""
    measured = model.constrained & ~model.fixed
    alternative = null.parameters.copy()
    alternative[model.poi] = 1
    change = np.diff(model.expected(np.array([null.parameters, alternative])), axis=0)[0]
    # What the null cannot absorb of the alternative is the cheapest way to a large q0.
    data = Data((null.yields + change).clip(0)[None], null.parameters[None], np.ones(1))
    closest = null_fit(model, data, null.parameters).checked()
    residual = data.counts[0] - model.expected(closest.parameters)[0]
    pulls = (null.parameters - closest.parameters[0]) * measured
    steps = np.linspace(0, reach + 0.5, PUSHES) / max(np.sqrt(closest.deviance[0]), 1e-3)
    sources = [
        Ensemble(
            np.maximum(null.yields + x * residual, 0.1 * null.yields), null.parameters + x * pulls
        )
        for x in steps
    ]
    drawn = [x.draw(model, -(-toys // PUSHES), (*seed, i)) for i, x in enumerate(sources)]
    counts, auxiliary = (
        np.concatenate([getattr(x, name) for x in drawn]) for name in ("counts", "auxiliary")
    )
    densities = np.array(
        [
            counts @ np.log(x.yields)
            - x.yields.sum()
            - (((auxiliary - x.parameters) / model.width)[:, measured] ** 2).sum(axis=1) / 2
            for x in sources
        ]
    )
    q0 = np.concatenate([toy_q0(model, x, null.parameters) for x in drawn])
    return Tail(np.sqrt(q0), PUSHES * np.exp(densities[0] - logsumexp(densities, axis=0)))
