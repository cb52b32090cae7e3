"""The profile likelihood ratio for alpha = 0, and the significance that it gives.

The statistic q0 and its asymptotic significance, Z = sqrt(q0), are those of Cowan, Cranmer, Gross
and Vitells (arXiv:1007.1727). alpha stands for the workspace's parameter of interest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.physics.arrays import Array

RESOLUTION = 1e-6
"""A q0 below this is within the fitter's tolerance of zero."""


@dataclass(frozen=True)
class Discovery:
    """The two fits of each dataset that q0 compares: with alpha held at 0, and with alpha free."""

    null: Fits
    free: Fits
    poi: int
    """The position of alpha among the parameters."""

    @property
    def q0(self) -> Array:
        """-2 ln of the profile likelihood ratio at alpha = 0, or 0 if alpha is fitted negative."""
        with np.errstate(invalid="ignore"):
            gain = self.null.deviance - self.free.deviance
        return np.where((self.free.parameters[:, self.poi] > 0) & (gain > RESOLUTION), gain, 0)

    @property
    def converged(self) -> Array:
        """The mask of the datasets on which both fits converged."""
        return self.null.converged & self.free.converged

    def significance(self) -> Array:
        """Return Z = sqrt(q0) of each dataset, or fail if any fit did not converge.

        Z is not derived from a p-value, which would underflow above about 38 standard deviations.
        """
        self.null.checked()
        self.free.checked()
        return np.sqrt(self.q0)


def null_fit(
    model: Model, data: Data, start: Array | None = None, value: Array | float = 0.0
) -> Fits:
    """Fit each dataset with alpha held at `value`, which is one number or one for each."""
    start, held = model.initial if start is None else start, model.is_poi
    return fit(model, data, np.where(held, np.reshape(value, (-1, 1)), start), held)


def discovery(model: Model, data: Data, start: Array | None = None) -> Discovery:
    """Test alpha = 0 against alpha > 0 on each dataset."""
    null = null_fit(model, data, start)
    return Discovery(null, fit(model, data, null.parameters), model.poi)


def expected_significance(model: Model, exposure: Array | float = 1.0) -> Array:
    """Return the median Z of the Standard Model against alpha = 0, for each `exposure`.

    The exposure is the luminosity relative to the workspace's. Z = sqrt(q0) of the Asimov dataset,
    whose counts equal their expectation. That dataset is its own best fit, with no deviance, so
    only the null needs fitting.
    """
    model.check_yields(model.initial)
    model.check_yields(np.where(model.is_poi, 0, model.initial))
    q0 = null_fit(model, model.asimov(exposure=exposure)).checked().deviance
    return np.sqrt(np.where(q0 > RESOLUTION, q0, 0))


def goodness_of_fit(model: Model, fits: Fits) -> Array:
    """Return the asymptotic p-value of each fit against the saturated model.

    The deviance is taken as chi-square distributed, with as many degrees of freedom as there are
    bins, less the unconstrained parameters.
    """
    free_parameters = int((~model.fixed & ~model.constrained).sum())
    return chdtrc(max(len(model.observed_counts) - free_parameters, 1), fits.deviance)
