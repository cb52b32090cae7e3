"""The diagnostics and checks of the headline test. One that fails is named, and the run goes on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hwwbell.analysis.fit import model_checks, witness_checks
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.varied_templates import varied_templates
from hwwbell.analysis.records.diagnostics import GroupImpact
from hwwbell.analysis.records.tests import FractionLimits, TestResult
from hwwbell.analysis.records.validation import Validation
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.intervals import alpha_interval, expected_limits, observed_limit
from hwwbell.analysis.stats.model import Model
from hwwbell.errors import HwwbellError

__all__ = ["Attempt", "attempt", "completed", "extras", "tried"]


def _best(fit: Fit) -> BestFit:
    """The fit of the workspace's data, which are Asimov data until they are unblinded."""
    return BestFit(fit.written.model, fit.written.model.observed())


def _impacts_by_group(fit: Fit) -> list[GroupImpact]:
    """From plain event counts: in a scaled bin, MC statistics pass for those of the data."""
    plain = fit.for_stock_tools(scaled=False)
    return BestFit(plain.model, plain.model.observed()).impacts_by_group(plain.groups())


def _fraction_limits(fit: Fit) -> FractionLimits:
    """From the form in which alpha is a fraction."""
    model = fit.model
    return FractionLimits(
        expected=expected_limits(model),
        projected=expected_limits(fit.likelihood(Model.projected)),
        observed=observed_limit(model, model.observed()) if fit.config.unblind else None,
    )


EXTRAS: dict[str, Callable[[Fit], Any]] = {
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
"""By their fields in `Validation` and in `TestResult`, the slowest first."""


@dataclass(frozen=True)
class Attempt:
    """A field of the results that a run can do without: its value, or why there is none."""

    field: str
    value: Any = None
    failure: str | None = None


def extras(null: str, toys: int) -> list[str]:
    """Those of `EXTRAS` that apply to a headline against `null`, with so many toys per state."""
    skipped = [] if toys else ["false_rejections"]
    if null != "separable":
        skipped = ["false_rejections", "best_mimic"]
    return [field for field in EXTRAS if field not in skipped]


def attempt(field: str, fit: Fit) -> Attempt:
    """Compute one of `EXTRAS`."""
    return tried(field, EXTRAS[field], fit)


def tried(field: str, function: Callable[..., Any], *arguments: Any) -> Attempt:
    """Compute any field."""
    try:
        return Attempt(field, function(*arguments))
    except HwwbellError as error:
        return Attempt(field, failure=str(error))


def completed(
    headline: TestResult, attempts: list[Attempt]
) -> tuple[TestResult, Validation, list[str]]:
    """The headline with its diagnostics, its checks, and a line for each that is incomplete."""
    values = {done.field: done.value for done in attempts if done.failure is None}
    checks = {field: values.pop(field) for field in Validation.model_fields if field in values}
    headline = headline.model_copy(update=values)
    failures = [f"{done.field}: {done.failure}" for done in attempts if done.failure]
    failures += [
        f"ranking: a fit with '{impact.name}' held did not converge"
        for impact in headline.ranking
        if impact.failed
    ]
    return headline, Validation(**checks), failures
