"""Injection tests: fit pseudo-data whose parameters are known, in place of the data."""

from dataclasses import replace

from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion

__all__ = ["with_injection"]


def with_injection(fit: Fit, *, is_headline: bool) -> Fit:
    """Return the test with the pseudo-data of the setting `inject` as its data.

    The pseudo-data are the expected events of each bin at the injected parameters, without
    fluctuations. The parameters have the names and the meaning of those in the test's
    `workspace.json`. The headline must have them all, and another test takes those that it has.
    """
    model, values = fit.unscaled.model, {}
    floating = [name for name, fixed in zip(model.names, model.fixed, strict=True) if not fixed]
    for name, value in fit.config.inject.items():
        if name in floating:
            low, high = (ends[model.names.index(name)] for ends in (model.lower, model.upper))
            if not low <= value <= high:
                raise HwwbellError(f"inject.{name}: is outside its bounds, {low:g} to {high:g}")
            values[name] = value
        elif is_headline:
            hint = suggestion(name, floating)
            raise HwwbellError(f"inject.{name}: the first test fits no such parameter; {hint}")
    model.check_yields(truth := model.at(**values))
    (counts,) = model.asimov(truth).counts
    channels = [replace(x, pseudo_data=counts[model.regions == x.region]) for x in fit.channels]
    return Fit.of(fit.hypothesis, channels, fit.fit_model)
