"""The observed result of a test: its significance, alpha, the rates and the goodness of fit."""

import numpy as np

from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.workspaces import signal_samples
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT, FittedRate, Observed
from hwwbell.analysis.stats.intervals import alpha_interval
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import discovery, null_fit
from hwwbell.analysis.stats.toys import Tally, toy_goodness_of_fit
from hwwbell.physics.arrays import Array

GOODNESS_TOYS = 1000
AT_BOUND = 1e-4
"""A parameter within this distance of a bound is at that bound."""


def goodness_of_fit(fit: Fit) -> tuple[float, int]:
    """Return the Standard Model's p-value from toys, and the number of toys whose fit failed."""
    # With alpha as a fraction, alpha = 1 is the Standard Model's state at any rate.
    standard = null_fit(fit.model, fit.model.observed(), value=1.0).checked()
    return toy_goodness_of_fit(fit.model.entangled(), standard, GOODNESS_TOYS)


def _at_bounds(model: Model, parameters: Array) -> list[str]:
    distance = np.minimum(parameters - model.lower, model.upper - parameters)
    return [model.names[i] for i in np.flatnonzero(~model.fixed & (distance < AT_BOUND))]


def _unphysical(fit: Fit, parameters: Array) -> str | None:
    """Return why the fitted signal is no possible signal; None if it is one.

    The null's term alone may be negative: that happens in half of all Standard Model experiments.
    """
    signals = [sample.name for sample in signal_samples(fit.config, fit.hypothesis)]
    (signal,) = fit.model.sum_over(signals, fit.model.yields(parameters[None]))
    rate = dict(zip(fit.model.names, parameters, strict=True)).get(SIGNAL_RATE, 1)
    if rate < AT_BOUND or signal.sum() < AT_BOUND:
        return "the fit finds no signal"
    is_negative = (signal < -AT_BOUND) & (fit.signal() > 0) & (fit.signal(fit.hypothesis.null) > 0)
    return "the fitted signal is negative in some bins" if is_negative.any() else None


def observed_result(fit: Fit) -> Observed:
    """Return alpha, the rates and Z. Z is withheld from a bad fit and from an unphysical one."""
    model, best = fit.written.model, fit.best
    test = discovery(model, best.data)
    z, (p_value, failed) = float(test.significance()[0]), goodness_of_fit(fit)
    withheld = _unphysical(fit.written, best.parameters)
    if p_value < MIN_GOODNESS_OF_FIT:
        withheld = "the entangled model does not fit the data"

    at_bounds = _at_bounds(model, best.parameters)
    under_null = [name for name in _at_bounds(model, test.null.parameters[0]) if name != POI]
    rates = {
        name: FittedRate(value=best.parameters[i], error=best.errors[i], at_bound=name in at_bounds)
        for i, name in enumerate(model.names)
        if not (model.constrained[i] or model.fixed[i] or name == POI)
    }
    injected = {POI: 1.0} | {k: v for k, v in fit.config.inject.items() if k in model.names}
    tally = Tally(GOODNESS_TOYS, round(p_value * GOODNESS_TOYS), failed)
    return Observed(
        z=None if withheld else z,
        withheld=withheld,
        alpha=best.parameters[model.poi],
        alpha_error=best.errors[model.poi],
        alpha_interval=alpha_interval(model, best.data),
        rates=rates,
        at_bounds=list(dict.fromkeys(at_bounds + under_null)),
        goodness_of_fit=p_value,
        goodness_of_fit_interval=tally.interval(),
        failed_toys=failed,
        injected=injected if fit.built.is_injected else None,
    )
