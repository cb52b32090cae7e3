"""The diagnostics and checks that only the headline test gets."""

from collections.abc import Callable

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit import model_checks, witness_checks
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.varied_templates import varied_templates
from hwwbell.analysis.records.diagnostics import GroupImpact
from hwwbell.analysis.records.tests import FractionLimits
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.intervals import alpha_interval, expected_limits, observed_limit
from hwwbell.analysis.stats.model import Model

__all__ = ["EXTRAS", "extras"]


def _best(fit: Fit) -> BestFit:
    """Return the fit of the workspace's data, which are Asimov data until they are unblinded."""
    return BestFit(fit.written.model, fit.written.model.observed())


def _impacts_by_group(fit: Fit) -> list[GroupImpact]:
    """Return the error of alpha that is quoted, split by source.

    The shares come from plain event counts, since a scaled bin's MC statistics pass for the data's.
    """
    model, best = fit.unscaled.model, _best(fit)
    plain = BestFit(model, model.observed())
    scale = best.errors[best.model.poi] / plain.errors[model.poi]
    impacts = plain.impacts_by_group(fit.unscaled.groups())
    return [GroupImpact(group=x.group, impact=scale * x.impact) for x in impacts]


def _fraction_limits(fit: Fit) -> FractionLimits:
    """Return the limits on the null's share, from the form in which alpha is a fraction."""
    model = fit.model
    return FractionLimits(
        expected=expected_limits(model),
        projected=expected_limits(fit.likelihood(Model.projected)),
        observed=observed_limit(model, model.observed()) if fit.config.unblind else None,
    )


EXTRAS: dict[str, Callable[[Fit], object]] = {
    "false_rejections": witness_checks.false_rejections,
    "best_mimic": witness_checks.best_mimic,
    "higgs_rate": model_checks.higgs_rate,
    "mismodelling": model_checks.mismodelling,
    "pulls": lambda fit: _best(fit).pulls(),
    "ranking": lambda fit: _best(fit).ranking(),
    "impacts_by_group": _impacts_by_group,
    "correlations": lambda fit: _best(fit).correlations(),
    "alpha_scan": lambda fit: _best(fit).scan(),
    "alpha_interval": lambda fit: alpha_interval(fit.written.model, fit.written.model.observed()),
    "separable_fraction_limit": _fraction_limits,
    "varied_templates": varied_templates,
}
"""What computes each field of `Validation` and of `TestResult`, the slowest first."""


def extras(config: Config) -> dict[str, Callable[[Fit], object]]:
    """Return the `EXTRAS` that apply to the configuration's headline."""
    skipped = [] if config.validation_toys else ["false_rejections"]
    if config.tests[0].against != "separable":
        skipped = ["false_rejections", "best_mimic"]
    return {field: function for field, function in EXTRAS.items() if field not in skipped}
