"""Measure the Jz = 0 density matrix by forward folding.

The fit scales four kinds of element of the Standard Model state, each keeping its dependence on the
W masses. Every measure is then a ratio of two linear functions of the four factors, so Fieller's
theorem gives its interval from their covariance.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.fit.inference import Fit, observed_result
from hwwbell.analysis.stats.fitter import Fits, covariance, fit
from hwwbell.analysis.stats.model import Data, Model, read_model
from hwwbell.analysis.stats.toys import Ensemble
from hwwbell.physics.arrays import Array
from hwwbell.physics.entanglement import measures
from hwwbell.physics.states import JZ_ZERO, mean_sm_state

__all__ = ["coverage", "estimate", "measure_state"]

FACTORS = ("rate_transverse", "rate_longitudinal", POI, "double_flip")
ELEMENTS = np.array([[0, 2, 3], [2, 1, 2], [3, 2, 0]])
"""The factor of each element of the Jz = 0 block."""
BEST_PLANE = "i3_yz"
"""The Standard Model's best plane, fixed beforehand so that there is no trial factor."""
UNCONSTRAINED = (
    "the difference between the |+,-> and |-,+> populations",
    "the difference between their coherences with |0,0>",
    "the imaginary parts of all coherences",
)
INJECTED = {
    "Standard Model": (1, 1, 1, 1),
    "half the coherence": (1, 1, 0.5, 0.5),
    "more longitudinal": (0.6, 1.26, 0.8, 0.5),
}
WEAK = 0.5
"""An element whose error exceeds this share of its Standard Model value is barely constrained."""


def _pieces() -> Array:
    """The Standard Model state as the four parts that the factors scale."""
    pieces, block = np.zeros((len(FACTORS), 9, 9)), np.ix_(JZ_ZERO, JZ_ZERO)
    standard = mean_sm_state()[block]
    for index, piece in enumerate(pieces):
        piece[block] = standard * (index == ELEMENTS)
    return pieces


def _linear_forms() -> tuple[dict[str, Array], Array]:
    """Each quantity's numerator, and the trace, as coefficients of the factors."""
    pieces = _pieces()
    found = measures(pieces)
    forms = {name: found[name] for name in ("longitudinal_fraction", "i3_xy", BEST_PLANE)}
    # With Jz = 0 the negativity is the sum of the coherences' magnitudes. Each is taken with its
    # Standard Model sign, so that noise cannot add to it; another sign makes this a lower bound.
    forms["negativity"] = found["negativity"]
    forms["transverse_population"] = pieces[:, 2, 2]
    forms["single_flip_coherence"] = pieces[:, 2, 4]
    forms["double_flip_coherence"] = pieces[:, 2, 6]
    return forms, np.trace(pieces, axis1=1, axis2=2)


def _factors(model: Model, data: Data, start: Array | None = None) -> tuple[Array, Array, Fits]:
    """The fitted factors, their covariance, and the fits."""
    index = np.array([model.names.index(name) for name in FACTORS])
    fits = fit(model, data, start)
    matrix = covariance(model, data, fits.parameters)[:, index[:, None], index]
    return fits.parameters[:, index], matrix, fits


def _pull(form: Array, trace: Array, value: Any, factors: Array, matrix: Array) -> Array:
    """How many standard deviations the fitted ratio lies above `value`."""
    line = form - value * trace
    return (line * factors).sum(-1) / np.sqrt(np.einsum("...i,...ij,...j->...", line, matrix, line))


def _interval(
    form: Array, trace: Array, factors: Array, matrix: Array, z: float
) -> list[float] | None:
    """The values with a pull of at most `z`; None if they are not a bounded interval."""
    spread = np.outer(factors, factors) - z**2 * matrix
    square, cross, constant = trace @ spread @ trace, form @ spread @ trace, form @ spread @ form
    if square <= 0:
        return None
    half = np.sqrt(max(cross**2 - square * constant, 0))
    return [float((cross - half) / square), float((cross + half) / square)]


def estimate(model: Model, data: Data) -> dict[str, Any]:
    """The measures of the state with their intervals, from one dataset."""
    (factors,), (matrix,), fits = _factors(model, data)
    fits.checked()
    forms, trace = _linear_forms()
    quantities = {}
    for name, form in forms.items():
        interval = _interval(form, trace, factors, matrix, 1.0)
        standard = float(form.sum())
        quantities[name] = {
            "value": float(form @ factors / (trace @ factors)),
            "standard_model": standard,
            "interval_68": interval,
            "interval_95": _interval(form, trace, factors, matrix, 1.96),
            "barely_constrained": not interval
            or interval[1] - interval[0] > 2 * WEAK * abs(standard),
        }
    violation = _pull(forms[BEST_PLANE], trace, 2.0, factors, matrix)
    return {"quantities": quantities, "i3_above_2_z": max(float(violation), 0.0)}


def coverage(model: Model, toys: int) -> list[dict[str, Any]]:
    """How often the 68% intervals of toys hold the value of the state that was injected."""
    (forms, trace), rows = _linear_forms(), []
    for seed, (state, injected) in enumerate(INJECTED.items()):
        truth = model.at(**dict(zip(FACTORS, injected, strict=True)))
        data = Ensemble.of(model, truth).draw(model, toys, (seed,))
        factors, matrix, fits = _factors(model, data, truth)
        converged = fits.converged
        for name in ("longitudinal_fraction", "negativity", BEST_PLANE):
            value, form = forms[name] @ injected / (trace @ injected), forms[name]
            covered = converged & (np.abs(_pull(form, trace, value, factors, matrix)) < 1)
            fitted = factors @ form / (factors @ trace)
            rows.append(
                {
                    "state": state,
                    "quantity": name,
                    "injected": float(value),
                    "median": float(np.median(fitted[converged])),
                    "covered": float(covered.mean()),
                    "nominal": float(2 * ndtr(1) - 1),
                    "toys": toys,
                    "failed": int((~converged).sum()),
                }
            )
    return rows


def measure_state(prepared: Fit) -> dict[str, Any]:
    """The `state` entry of `results.json`."""
    model, config = read_model(prepared.workspace), prepared.config
    result: dict[str, Any] = {
        "expected": estimate(model, model.asimov()),
        "projected": estimate(model.projected(), model.asimov()),
        "unconstrained": UNCONSTRAINED,
        "coverage": coverage(model.projected(), config.validation_toys)
        if config.validation_toys
        else [],
        "workspace": f"fits/{prepared.key}/workspace.json",
    }
    if config.unblind:
        result["observed"] = estimate(model, model.observed())
        if observed_result(model, model.observed_counts)["z"] is None:
            result["observed"]["i3_above_2_z"] = None
    return result
