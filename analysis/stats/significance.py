"""The profile likelihood ratio for alpha = 0, and how its significance grows with luminosity."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc

from hwwbell.analysis.stats.fitter import Fits, fit
from hwwbell.analysis.stats.model import RATE, Data, Model
from hwwbell.physics.arrays import Array

__all__ = [
    "Discovery",
    "both_significances",
    "discovery",
    "expected_significance",
    "exposure_for",
    "goodness_of_fit",
    "null_fit",
]

STARTS = 6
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


def _starts(model: Model) -> Array:
    """The initial parameters and, for a composite null, seeded draws of its rates."""
    rates = np.char.startswith(model.names, RATE) & ~model.fixed & (model.lower == 0)
    starts = np.tile(model.initial, (STARTS if rates.sum() > 1 else 1, 1))
    starts[1:, rates] = np.random.default_rng(0).exponential(size=starts[1:, rates].shape) ** 2 / 2
    return starts.clip(model.lower, model.upper)


def null_fit(model: Model, data: Data, start: Array | None = None, value: float = 0.0) -> Fits:
    """The fit with the parameter of interest held at `value`.

    A composite null can have local minima, and one of them would overstate Z. So unless a `start`
    is given, the best of several is taken.
    """
    is_poi = np.arange(len(model.names)) == model.poi
    if start is not None:
        return fit(model, data, np.where(is_poi, value, start), is_poi)
    starts, rows = _starts(model), np.arange(len(data))
    found = null_fit(
        model, data[np.repeat(rows, len(starts))], np.tile(starts, (len(data), 1)), value
    )
    deviances = np.where(found.converged, found.deviance, np.inf).reshape(len(data), -1)
    best = rows * len(starts) + deviances.argmin(axis=1)
    return Fits(found.parameters[best], found.deviance[best], found.converged[best])


def discovery(model: Model, data: Data, start: Array | None = None) -> Discovery:
    """Test alpha = 0 against alpha > 0 on each dataset."""
    null = null_fit(model, data, start)
    free = fit(model, data, null.parameters)
    with np.errstate(invalid="ignore"):
        q0 = null.deviance - free.deviance
    return Discovery(
        null, free, np.where((free.parameters[:, model.poi] > 0) & (q0 > RESOLUTION), q0, 0)
    )


def expected_significance(model: Model, exposure: Array | float = 1.0) -> Array:
    """Asimov Z at each luminosity, given relative to the workspace's.

    The Asimov dataset is its own best fit, with no deviance, so only the null needs fitting.
    """
    model.check_yields(model.initial)
    model.check_yields(model.at(**{model.names[model.poi]: 0.0}))
    q0 = null_fit(model, model.asimov(exposure=exposure)).checked().deviance
    return np.sqrt(np.where(q0 > RESOLUTION, q0, 0))


def both_significances(model: Model) -> dict[str, float]:
    """Asimov Z without and with the templates' MC statistics."""
    variants = {"projected_z": model.projected(), "expected_z": model}
    return {name: float(expected_significance(variant)[0]) for name, variant in variants.items()}


def exposure_for(model: Model, targets: tuple[float, ...], limit: float) -> list[float | None]:
    """The relative luminosity at which Z reaches each target; None if it has not by `limit`."""
    grid = np.geomspace(limit * 1e-9, limit, 19)
    curve = expected_significance(model, grid)
    found: list[float | None] = []
    for target in targets:

        def excess(log_exposure: float, target: float = target) -> float:
            return float(expected_significance(model, np.exp(log_exposure))[0] - target)

        above = int(np.argmax(curve >= target))
        if above:
            found.append(
                float(np.exp(brentq(excess, *np.log(grid[[above - 1, above]]), xtol=1e-6)))
            )
        else:
            found.append(None if curve[0] < target else float(grid[0]))
    return found


def goodness_of_fit(model: Model, fits: Fits) -> Array:
    """The asymptotic p-value of each fit against the saturated model."""
    bins = sum(channel.bins for channel in model.channels)
    return chdtrc(max(bins - int((~model.fixed & ~model.constrained).sum()), 1), fits.deviance)
