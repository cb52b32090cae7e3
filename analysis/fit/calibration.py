"""The significance against a composite null, calibrated with toys.

The asymptotic formula overstates it when the true state has many of its rates at zero: the
alternative then gains more than one degree of freedom. Of the states that the `calibration` study
tries, the worst is the one closest to the Standard Model, so toys are drawn from that.
"""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from hwwbell.analysis.fit.inference import MAX_LUMINOSITY, Fit
from hwwbell.analysis.stats.model import Data, Model, read_model
from hwwbell.analysis.stats.significance import (
    discovery,
    expected_significance,
    exposure_for,
    null_fit,
)
from hwwbell.analysis.stats.tails import Tail, sample_tail
from hwwbell.analysis.stats.toys import Ensemble

__all__ = ["SIZE", "calibrate_expected", "calibrate_projected", "closest_state"]

SIZE = 0.05
MAX_REACH = 12.0
"""Beyond this asymptotic Z, the ratio of the two p-values is taken to stay as it is there."""


def closest_state(model: Model, data: Data | None = None) -> Ensemble:
    """The null's rates that best fit `data`, or the Standard Model, with nominal systematics."""
    best = null_fit(model, data or model.asimov()).checked().parameters[0]
    return Ensemble.of(model, np.where(model.constrained, model.initial, best))


def _excess(tail: Tail, z: float) -> tuple[float, float]:
    """The log of the true over the asymptotic p-value at `z`, and its error.

    Extra degrees of freedom only make that ratio grow with Z, while toys tend to miss part of a far
    tail. So the largest ratio up to `z` is taken, and never one below 1.
    """
    reach, found = min(z, MAX_REACH), [(0.0, 0.0)]
    for point in (*np.arange(2, reach), reach):
        true, error = tail.significance_of(point)
        at, above = log_ndtr([-true, error - true])
        found.append((float(at - log_ndtr(-point)), float(above - at)))
    return max(found)


def _calibrated(tail: Tail, z: float) -> tuple[float, float]:
    """The true significance of an asymptotic one, and its error from the number of toys."""
    excess, error = _excess(tail, z)
    true, lower = -ndtri_exp(np.minimum(log_ndtr(-z) + excess + np.array([0, error]), np.log(0.5)))
    return abs(float(true)), float(true - lower)


def _tail(fit: Fit, model: Model, state: Ensemble, reach: float) -> Tail:
    toys = fit.config.calibration_toys // (1 if fit.key == fit.config.tests[0].key else 3)
    return sample_tail(model, state, min(reach, MAX_REACH), toys, (0,))


def calibrate_projected(fit: Fit) -> dict[str, Any]:
    """The projected Z, and the luminosities at which it reaches 3 and 5.

    The calibration depends on the luminosity only through the priors, so one serves all three.
    """
    model, luminosity = read_model(fit.workspace).projected(), fit.config.luminosity
    z = float(expected_significance(model)[0])
    tail = _tail(fit, model, closest_state(model), max(z, 5.5))
    needed = tuple(float(-ndtri_exp(log_ndtr(-n) - _excess(tail, n + 0.5)[0])) for n in (3, 5))
    crossings = exposure_for(model, needed, MAX_LUMINOSITY / luminosity)
    return {
        **dict(zip(("projected_z", "projected_z_error"), _calibrated(tail, z), strict=True)),
        **{
            f"luminosity_{n}sigma": x and x * luminosity
            for n, x in zip((3, 5), crossings, strict=True)
        },
        "projected_failed_toys": tail.failed,
    }


def calibrate_expected(fit: Fit) -> dict[str, Any]:
    """The Z of the workspace as written, expected and observed, and where it rejects at 5%."""
    model = read_model(fit.workspace)
    z = float(expected_significance(model)[0])
    seen = float(discovery(model, model.observed()).significance()[0]) if fit.config.unblind else z
    tail = _tail(fit, model, closest_state(model), max(z, seen, 2.5))
    result = {
        **dict(zip(("expected_z", "expected_z_error"), _calibrated(tail, z), strict=True)),
        "threshold": tail.threshold(SIZE),
        "expected_failed_toys": tail.failed,
    }
    if fit.config.unblind:
        fitted = _tail(fit, model, closest_state(model, model.observed()), seen)
        result["observed_z"] = min(_calibrated(x, seen)[0] for x in (tail, fitted))
    return result
