"""Pseudo-experiments, in seeded blocks that do not depend on how they are shared out."""

from dataclasses import dataclass

import numpy as np

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import discovery
from hwwbell.physics.arrays import Array

__all__ = ["BLOCK", "Ensemble", "toy_deviances", "toy_goodness_of_fit", "toy_q0"]

BLOCK = 250
"""Toys that share a seed and are fitted together."""


@dataclass(frozen=True)
class Ensemble:
    """What toys fluctuate around."""

    yields: Array
    parameters: Array
    """The true values of the constrained parameters, and where fits start."""

    @classmethod
    def of(cls, model: Model, parameters: Array) -> "Ensemble":
        """The model's own expectation at `parameters`."""
        return cls(model.expected(parameters[None])[0], parameters)

    def draw(self, model: Model, toys: int, seed: tuple[int, ...]) -> Data:
        """Poisson counts, and Gaussian auxiliary measurements of the floating parameters."""
        random = np.random.default_rng(seed)
        counts = random.poisson(self.yields, (toys, len(self.yields))).astype(float)
        measured = model.constrained & ~model.fixed
        auxiliary = np.tile(model.centre, (toys, 1))
        auxiliary[:, measured] = random.normal(
            self.parameters[measured], model.width[measured], (toys, measured.sum())
        )
        return Data(counts, auxiliary, np.ones(toys))


def toy_q0(model: Model, data: Data, start: Array) -> Array:
    """q0 of each toy. One whose fits fail is retried from another start, and then is NaN."""
    result = discovery(model, data, start)
    q0 = np.where(result.converged, result.q0, np.nan)
    failed = np.flatnonzero(~result.converged)
    if len(failed):
        measured = np.clip(data.auxiliary[failed], model.lower, model.upper)
        other = np.where(model.constrained & ~model.fixed, (measured + start) / 2, model.initial)
        retried = discovery(model, data[failed], other)
        q0[failed] = np.where(retried.converged, retried.q0, np.nan)
    return q0


def toy_deviances(model: Model, truth: Array, toys: int) -> Array:
    """The least deviance of each toy from `truth`; NaN where the fit failed."""
    ensemble, found = Ensemble.of(model, truth), []
    for first in range(0, toys, BLOCK):
        fits = fit(model, ensemble.draw(model, min(BLOCK, toys - first), (1, first)), truth)
        found.append(np.where(fits.converged, fits.deviance, np.nan))
    return np.concatenate(found)


def toy_goodness_of_fit(model: Model, best: Fits, toys: int) -> tuple[float, int]:
    """The share of toys from one fit that fit worse than it did, and how many failed to converge.

    Toys are needed because bounded, nearly degenerate rates are not each a degree of freedom. A
    failure counts as fitting better, which can only lower the p-value.
    """
    deviances = toy_deviances(model, best.parameters[0], toys)
    return float(np.mean(deviances >= best.deviance[0])), int(np.isnan(deviances).sum())
