"""Pseudo-experiments, in seeded blocks that do not depend on how they are shared out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, ndtr

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import discovery
from hwwbell.physics.arrays import Array

__all__ = ["BLOCK", "Ensemble", "Tally", "toy_deviances", "toy_goodness_of_fit", "toy_q0"]

BLOCK = 250
"""The number of toys that share a seed."""


@dataclass(frozen=True)
class Ensemble:
    """The true yields and parameters that toys fluctuate around."""

    yields: Array
    """The expected events in each bin."""
    parameters: Array
    """The true values of the constrained parameters, and where fits start."""

    @classmethod
    def of(cls, model: Model, parameters: Array) -> "Ensemble":
        """Return the model's expectation at `parameters`, with no yield rounded to below 0."""
        return cls(model.expected(parameters[None])[0].clip(0), parameters)

    def draw(self, model: Model, toys: int, seed: tuple[int, ...]) -> Data:
        """Draw Poisson counts, and an auxiliary measurement from each floating constraint."""
        random = np.random.default_rng(seed)
        counts = random.poisson(self.yields, (toys, len(self.yields))).astype(float)
        auxiliary = np.tile(model.centre, (toys, 1))

        gaussian = model.constrained & ~model.fixed & ~model.poisson
        auxiliary[:, gaussian] = random.normal(
            self.parameters[gaussian], model.width[gaussian], (toys, gaussian.sum())
        )
        counted = model.poisson & ~model.fixed
        events = model.width[counted] ** -2.0
        drawn = random.poisson(events * self.parameters[counted], (toys, counted.sum()))
        auxiliary[:, counted] = drawn / events
        return Data(counts, auxiliary, np.ones(toys))


@dataclass(frozen=True)
class Tally:
    """The count of the toys that reached an observed value of a test statistic."""

    toys: int = 0
    reached: int = 0
    failed: int = 0
    """The number of toys whose fits failed, and which may or may not have reached the value."""

    @classmethod
    def of(cls, statistics: Array, observed: float) -> "Tally":
        """Count the toys at or above `observed`. A failed toy's statistic is NaN."""
        reached, failed = np.sum(statistics >= observed), np.sum(np.isnan(statistics))
        return cls(len(statistics), int(reached), int(failed))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.toys + other.toys, self.reached + other.reached, self.failed + other.failed
        )

    @property
    def p_value(self) -> float:
        """The share of the toys that reached the value. Failures count, which can only raise it."""
        return (self.reached + self.failed) / self.toys

    def interval(self) -> tuple[float, float]:
        """Return Clopper and Pearson's 68% interval of the p-value, even if no toy got there.

        Each end counts the failed toys in the way that makes the interval wider.
        """
        tail, fewest, most = ndtr(-1), self.reached, self.reached + self.failed
        low = betaincinv(fewest, self.toys - fewest + 1, tail) if fewest else 0.0
        high = betaincinv(most + 1, self.toys - most, 1 - tail) if most < self.toys else 1.0
        return float(low), float(high)


def toy_q0(model: Model, data: Data, start: Array) -> Array:
    """Return the q0 of each toy, or NaN where a fit failed."""
    # q0 is 0 wherever alpha would be negative, so half of the free fits can end where they start.
    lower = np.where(model.is_poi, model.lower.clip(0), model.lower)
    result = discovery(replace(model, lower=lower), data, start)
    return np.where(result.converged, result.q0, np.nan)


def toy_deviances(model: Model, truth: Array, toys: int) -> Array:
    """Return the least deviance of each toy drawn from `truth`, or NaN where the fit failed."""
    ensemble, found = Ensemble.of(model, truth), []
    for first in range(0, toys, BLOCK):
        fits = fit(model, ensemble.draw(model, min(BLOCK, toys - first), (1, first)), truth)
        found.append(np.where(fits.converged, fits.deviance, np.nan))
    return np.concatenate(found)


def toy_goodness_of_fit(model: Model, best: Fits, toys: int) -> tuple[float, int]:
    """Return the share of toys from a fit that fit worse than it did, and the number of failures.

    Toys are needed where counts are small, or parameters are bounded or nearly degenerate. A
    failure counts as fitting better, which can only lower the p-value.
    """
    deviances = toy_deviances(model, best.parameters[0], toys)
    return float(np.mean(deviances >= best.deviance[0])), int(np.isnan(deviances).sum())
