"""The errors of expected yields, by linear propagation from those of the parameters."""

from dataclasses import dataclass

import numpy as np

from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Channel, Model
from hwwbell.physics.arrays import Array

__all__ = ["Estimate", "yield_slopes"]

STEP = 1e-5
"""The change of a parameter over which the yields are differenced."""


@dataclass(frozen=True)
class Estimate:
    """The values of a model's parameters, and their covariance matrix."""

    parameters: Array
    covariance: Array

    @classmethod
    def before_fit(cls, model: Model) -> "Estimate":
        """Give each constrained parameter the width of its prior, and a free rate no error."""
        widths = np.where(model.constrained & ~model.fixed, model.width, 0)
        return cls(model.initial.copy(), np.diag(widths**2))

    @classmethod
    def after(cls, best: BestFit, model: Model | None = None) -> "Estimate":
        """Return the result of a fit, for its own model or for that of other regions.

        Parameters are matched by name, and those that the fit does not have keep their priors.
        """
        model = model or best.model
        known = cls.before_fit(model)
        _, own, fitted = np.intersect1d(model.names, best.model.names, return_indices=True)
        known.parameters[own] = best.parameters[fitted]
        known.covariance[np.ix_(own, own)] = best.covariance[np.ix_(fitted, fitted)]
        return known

    def errors(self, slopes: Array) -> Array:
        """Return sqrt(g' C g) for each column g of `slopes`, which is (parameters, quantities)."""
        variances = (slopes * (self.covariance @ slopes)).sum(axis=0)
        return np.sqrt(variances.clip(0))


def yield_slopes(channel: Channel, parameters: Array) -> Array:
    """Return the derivatives of each sample's yields, as (parameters, samples, bins)."""
    steps = STEP * np.eye(len(parameters))
    return (channel.yields(parameters + steps) - channel.yields(parameters - steps)) / (2 * STEP)
