"""The diagnostics and checks that only the headline test gets.

The checks of the systematic model leave out MC statistics, which would hide a flaw.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit import witness_checks
from hwwbell.analysis.fit.hypotheses import HIGGS_RATE, POI
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.varied_templates import varied_templates
from hwwbell.analysis.fit.workspaces import BuiltWorkspace
from hwwbell.analysis.records.diagnostics import GroupImpact, Profile
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT, FractionLimits
from hwwbell.analysis.records.validation import HiggsRate, Mismodelling
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.intervals import alpha_interval, expected_limits, observed_limit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import discovery, null_fit
from hwwbell.analysis.stats.toys import BLOCK, toy_deviances

ATLAS_RATE_ERROR = 0.10
"""ATLAS's error on the gluon-fusion rate in H -> WW* at 140/fb (arXiv:2504.07686)."""
MAX_INFLATION = 100.0


def mismodelling(fit: Fit) -> list[Mismodelling]:
    """Return the Z that each slope would fake in data from the null, if the fit lacked it."""
    model, rows = fit.likelihood(Model.projected), []
    good_deviances = toy_deviances(model.entangled(), model.initial, BLOCK)
    for parameter, effect in fit.built.effects.items():
        variation = fit.config.variations.get(effect.entry)
        if variation is None or not variation.tilts_a_spectrum:
            continue
        data = model.asimov(np.array([model.at(**{POI: 0, parameter: side}) for side in (1, -1)]))
        without_slope = model.fixing(np.array(model.names) == parameter)
        faked = discovery(without_slope, data).significance()
        worse_side = int(faked.argmax())
        # Median data add the expectation's misfit to the deviance that a good fit has.
        misfit = null_fit(without_slope, data[[worse_side]], value=1.0).checked().deviance[0]
        p_value = float(np.mean(good_deviances >= misfit + np.nanmedian(good_deviances)))
        rows.append(
            Mismodelling(
                variation=effect.entry,
                false_z=faked[worse_side],
                false_z_when_modelled=discovery(model, data).significance().max(),
                goodness_of_fit=p_value,
                withheld=p_value < MIN_GOODNESS_OF_FIT,
            )
        )
    return rows


def _inflated(model: Model, factor: float) -> Model:
    """Return the projected model, with every prior `factor` times as wide."""
    scale = np.where(model.constrained, factor, 1)
    wider = replace(
        model, width=model.width * scale, lower=model.lower * scale, upper=model.upper * scale
    )
    return wider.projected()


def higgs_rate(fit: Fit) -> HiggsRate:
    """Return the Higgs rate's expected error, and Z if systematics raised it to ATLAS's."""
    rate_model = BuiltWorkspace(HIGGS_RATE, fit.channels, fit.fit_model).model

    def error(inflation: float) -> float:
        model = _inflated(rate_model, inflation)
        return float(BestFit(model, model.asimov()).errors[model.poi])

    own_error, inflation = error(1), None
    if own_error >= ATLAS_RATE_ERROR:
        inflation = 1.0
    elif error(MAX_INFLATION) > ATLAS_RATE_ERROR:
        inflation = brentq(lambda x: error(x) - ATLAS_RATE_ERROR, 1, MAX_INFLATION, xtol=1e-3)
    return HiggsRate(
        error=own_error,
        atlas_error=ATLAS_RATE_ERROR,
        inflation=inflation,
        inflated_z=inflation and fit.significance(partial(_inflated, factor=inflation)),
        diluted_z=fit.significance(Model.projected) * min(own_error / ATLAS_RATE_ERROR, 1),
    )


def _expected_scan(fit: Fit) -> Profile | None:
    """Return the profile likelihood of alpha on Asimov data, if the fit has other data."""
    model = fit.written.model
    return BestFit(model, model.asimov()).scan() if fit.built.has_data else None


def _impacts_by_group(fit: Fit) -> list[GroupImpact]:
    """Return the error of alpha that is quoted, split by source.

    The shares come from plain event counts, since a scaled bin's MC statistics pass for the data's.
    """
    model, best = fit.unscaled.model, fit.best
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
        observed=observed_limit(model, model.observed()) if fit.built.has_data else None,
    )


EXTRAS: dict[str, Callable[[Fit], object]] = {
    "false_rejections": witness_checks.false_rejections,
    "best_mimic": witness_checks.best_mimic,
    "higgs_rate": higgs_rate,
    "mismodelling": mismodelling,
    "pulls": lambda fit: fit.best.pulls(),
    "ranking": lambda fit: fit.best.ranking(),
    "impacts_by_group": _impacts_by_group,
    "correlations": lambda fit: fit.best.correlations(),
    "alpha_scan": lambda fit: fit.best.scan(),
    "expected_alpha_scan": _expected_scan,
    "alpha_interval": lambda fit: alpha_interval(fit.best.model, fit.best.data),
    "separable_fraction_limit": _fraction_limits,
    "varied_templates": varied_templates,
}
"""The function that computes each field of `Validation` and of `TestResult`, the slowest first."""


def extras(config: Config) -> list[str]:
    """Return the names of the `EXTRAS` that apply to the configuration's headline."""
    skipped = [] if config.validation_toys else ["false_rejections"]
    if config.tests[0].against != "separable":
        skipped = ["false_rejections", "best_mimic"]
    return [field for field in EXTRAS if field not in skipped]
