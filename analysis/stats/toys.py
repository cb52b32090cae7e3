"""Pseudo-experiments, in seeded blocks that do not depend on how they are shared out.

The far tail of q0 under a null is found by importance sampling. Toys are drawn from a mixture of
the null and of copies pushed towards the alternative, and each is weighted by its exact likelihood
ratio. A few thousand then reach where plain toys need millions.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, logsumexp, ndtr, ndtri

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import discovery, null_fit
from hwwbell.physics.arrays import Array

BLOCK = 250
"""The number of toys that share a seed."""
PUSHES = 7
"""The number of ensembles in the mixture. The first is the null, so no weight exceeds this."""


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
        """Draw so many `toys`: Poisson counts, and an auxiliary measurement for each constraint.

        A Gaussian constraint's measurement is drawn around the true parameter with the constraint's
        width. The same `seed` gives the same toys.
        """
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
        """The share of the toys that reached the observed value.

        A toy whose fit failed counts as having reached it, which can only raise the p-value.
        """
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
    """Return the q0 of each toy, (toys,), or NaN where a fit failed. Fits begin at `start`."""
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


def z_of(p_value: float) -> float:
    """Return the one-sided significance of a p-value, or NaN where that is infinite."""
    return float(-ndtri(p_value)) if 0 < p_value < 1 else np.nan


@dataclass(frozen=True)
class Tail:
    """Importance-sampled toys of the null: the significance and the weight of each.

    A toy whose fits failed has a significance of NaN.
    """

    significance: Array
    weight: Array

    @classmethod
    def joined(cls, parts: list["Tail"]) -> "Tail":
        """Join the toys of all `parts`."""
        significance = np.concatenate([part.significance for part in parts])
        return cls(significance, np.concatenate([part.weight for part in parts]))

    def above(self, z: float) -> tuple[float, float]:
        """Return the null's probability of a significance of `z` or more, and its standard error.

        The probability is the mean over toys of weight x [significance >= z]. A failed toy counts
        as exceeding `z`.
        """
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
