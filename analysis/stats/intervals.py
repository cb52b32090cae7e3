"""The interval of alpha, and CLs limits on the separable fraction 1 - alpha."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from hwwbell.analysis.stats.fitter import fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import null_fit

BANDS = (-2, -1, 0, 1, 2)
"""The fluctuations of the data, in standard deviations, at which limits are expected."""
SIZE = 0.05
"""One minus the confidence level of the limits."""
IMPOSSIBLE = 1e9


def _profile(model: Model, data: Data) -> Callable[[float], float]:
    """Return the least deviance of `data` as a function of alpha."""

    def deviance(alpha: float) -> float:
        found = null_fit(model, data, value=alpha)
        # A value that makes a yield negative is excluded, which is no failure of the fit.
        return IMPOSSIBLE if np.isinf(found.deviance[0]) else float(found.checked().deviance[0])

    return deviance


def _root(function: Callable[[float], float], inside: float, outside: float) -> float | None:
    """Return the zero of a function that is negative `inside`, or None if not before `outside`."""
    return float(brentq(function, inside, outside, xtol=5e-4)) if function(outside) > 0 else None


def alpha_interval(model: Model, data: Data) -> tuple[float | None, float | None]:
    """Return the 68% interval of alpha, at whose ends the profiled -2 ln L has risen by 1.

    An end that lies beyond a bound of alpha is None.
    """
    best, profile = fit(model, data).checked(), _profile(model, data)

    def excess(alpha: float) -> float:
        return profile(alpha) - best.deviance[0] - 1

    fitted, poi = best.parameters[0, model.poi], model.poi
    return _root(excess, fitted, model.lower[poi]), _root(excess, fitted, model.upper[poi])


def expected_limits(model: Model, exposure: float = 1.0) -> list[float | None]:
    """Return the expected upper limit on 1 - alpha at each of `BANDS`; None if 1 is allowed.

    At band N, CLs equals `SIZE` where the Asimov deviance is (Phi^-1(1 - SIZE Phi(N)) + N)^2, with
    Phi the normal distribution (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727).
    """
    profile = _profile(model, model.asimov(exposure=exposure))

    def limit(band: int) -> float | None:
        needed = ndtri(1 - SIZE * ndtr(band)) + band
        return _root(lambda fraction: profile(1 - fraction) - needed**2, 0, 1)

    return [limit(band) for band in BANDS]


def observed_limit(model: Model, data: Data) -> float | None:
    """Return the observed 95% CLs upper limit on 1 - alpha, or None if 1 is allowed.

    The test statistic is q-tilde, with the asymptotic distributions of arXiv:1007.1727.
    """
    best, entangled = fit(model, data).checked(), null_fit(model, data, value=1.0).checked()
    fitted = 1 - best.parameters[0, model.poi]
    least = (best if fitted > 0 else entangled).deviance[0]
    truth = entangled.parameters
    asimov = Data(model.expected(truth) * data.exposure[:, None], truth, data.exposure)
    observed, expected = _profile(model, data), _profile(model, asimov)

    def shortfall(fraction: float) -> float:
        """Return ln(SIZE / CLs), where CLs = Phi(-z) / Phi(sqrt(q_Asimov) - z)."""
        q = max(observed(1 - fraction) - least, 0) if fraction > fitted else 0
        root = np.sqrt(max(expected(1 - fraction), 1e-12))
        z = np.sqrt(q) if q <= root**2 else (q + root**2) / (2 * root)
        return float(np.log(SIZE) - log_ndtr(-z) + log_ndtr(root - z))

    return _root(shortfall, 1e-4, 1)
