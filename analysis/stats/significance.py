"""The profile likelihood ratio for alpha = 0, and how its significance grows with luminosity.

The statistic q0 and its asymptotic significance, Z = sqrt(q0), are those of Cowan, Cranmer, Gross
and Vitells (arXiv:1007.1727). alpha stands for the workspace's parameter of interest.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.physics.arrays import Array

__all__ = [
    "Discovery",
    "discovery",
    "expected_significance",
    "exposure_for",
    "goodness_of_fit",
    "null_fit",
]

RESOLUTION = 1e-6
"""A q0 below this is within the fitter's tolerance of zero."""


@dataclass(frozen=True)
class Discovery:
    """The two fits behind q0."""

    null: Fits
    free: Fits
    q0: Array
    """-2 ln of the profile likelihood ratio at alpha = 0; zero where alpha is fitted negative."""

    @property
    def converged(self) -> Array:
        """Whether both fits converged."""
        return self.null.converged & self.free.converged

    def significance(self) -> Array:
        """sqrt(q0), which, unlike a p-value, cannot overflow. Fails if any fit did."""
        self.null.checked()
        self.free.checked()
        return np.sqrt(self.q0)


def null_fit(
    model: Model, data: Data, start: Array | None = None, value: Array | float = 0.0
) -> Fits:
    """The fit of each dataset with alpha held at `value`, which is one number or one for each."""
    is_poi = np.arange(len(model.names)) == model.poi
    start = model.initial if start is None else start
    return fit(model, data, np.where(is_poi, np.reshape(value, (-1, 1)), start), is_poi)


def discovery(model: Model, data: Data, start: Array | None = None) -> Discovery:
    """Test alpha = 0 against alpha > 0 on each dataset."""
    null = null_fit(model, data, start)
    free = fit(model, data, null.parameters)
    with np.errstate(invalid="ignore"):
        q0 = null.deviance - free.deviance
    is_excess = (free.parameters[:, model.poi] > 0) & (q0 > RESOLUTION)
    return Discovery(null, free, np.where(is_excess, q0, 0))


def expected_significance(model: Model, exposure: Array | float = 1.0) -> Array:
    """The Asimov Z at each luminosity, given relative to the workspace's.

    The Asimov dataset is its own best fit, with no deviance, so only the null needs fitting.
    """
    model.check_yields(model.initial)
    model.check_yields(model.at(**{model.names[model.poi]: 0.0}))
    q0 = null_fit(model, model.asimov(exposure=exposure)).checked().deviance
    return np.sqrt(np.where(q0 > RESOLUTION, q0, 0))


def exposure_for(
    significance: Callable[[float], float], targets: tuple[float, ...], limit: float
) -> list[float | None]:
    """The relative luminosity at which Z reaches each target; None if it has not by `limit`.

    `significance` gives Z at one relative luminosity.
    """

    @functools.cache
    def z_at(log_exposure: float) -> float:
        return significance(np.exp(log_exposure))

    def crossing(target: float) -> float | None:
        """Upwards by factors of ten, so that no fit is made far beyond the target."""
        steps = np.log(np.geomspace(limit * 1e-9, limit, 10))
        if z_at(steps[0]) >= target:
            return float(np.exp(steps[0]))
        for below, above in itertools.pairwise(steps):
            if z_at(above) >= target:
                return float(np.exp(brentq(lambda x: z_at(x) - target, below, above, xtol=1e-6)))
        return None

    return [crossing(target) for target in targets]


def goodness_of_fit(model: Model, fits: Fits) -> Array:
    """The asymptotic p-value of each fit against the saturated model."""
    free_parameters = int((~model.fixed & ~model.constrained).sum())
    return chdtrc(max(len(model.observed_counts) - free_parameters, 1), fits.deviance)
