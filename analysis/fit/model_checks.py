"""Checks of the systematic model. They use it without MC statistics, where a flaw shows more."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq

from hwwbell.analysis.fit.hypotheses import HIGGS_RATE, POI
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.workspaces import BuiltWorkspace
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT
from hwwbell.analysis.records.validation import HiggsRate, Mismodelling
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import discovery, null_fit
from hwwbell.analysis.stats.toys import BLOCK, toy_deviances

__all__ = ["higgs_rate", "mismodelling"]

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
    """The projected model, with every prior `factor` times as wide."""
    scale = np.where(model.constrained, factor, 1)
    wider = replace(
        model, width=model.width * scale, lower=model.lower * scale, upper=model.upper * scale
    )
    return wider.projected()


def higgs_rate(fit: Fit) -> HiggsRate:
    """The expected error on the Higgs rate, and Z if systematics made it as large as ATLAS's."""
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
