"""Pulls and the ranking of nuisance parameters, defined as in cabinetry."""

from collections.abc import Collection
from typing import Any

import numpy as np

from hwwbell.analysis.stats.fitter import covariance, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import null_fit

__all__ = ["pulls", "ranking"]


def pulls(model: Model, data: Data) -> list[dict[str, Any]]:
    """Each floating parameter's best fit and error, and its best fit under the null."""
    best = fit(model, data).checked().parameters
    errors = np.sqrt(np.diag(covariance(model, data, best)[0]))
    null = null_fit(model, data).checked().parameters
    return [
        {
            "name": model.names[i],
            "value": float(best[0, i]),
            "error": float(errors[i]),
            "value_under_null": float(null[0, i]),
            "constrained": bool(model.constrained[i]),
            "mc_statistics": bool(model.mc_statistics[i]),
        }
        for i in np.flatnonzero(~model.fixed)
    ]


def ranking(model: Model, data: Data, skip: Collection[str] = ()) -> list[dict[str, Any]]:
    """How far alpha moves when each parameter is held one error from its best fit, largest first.

    A free factor has no pre-fit error, and a shift stops at the parameter's bound. `z_gain` is what
    the expected Z would gain if the parameter were known.
    """
    best = fit(model, data).checked().parameters
    errors = np.sqrt(np.diag(covariance(model, data, best)[0]))
    ranked = [
        i for i in np.flatnonzero(~model.fixed) if i != model.poi and model.names[i] not in skip
    ]
    if not ranked:
        return []
    before = np.where(model.constrained, model.width, 0)
    shifts = np.stack([before, -before, errors, -errors], axis=1)[ranked].ravel()
    hold = np.repeat(np.eye(len(model.names), dtype=bool)[ranked], 4, axis=0)
    start = np.clip(best + hold * shifts[:, None], model.lower, model.upper)
    moved = fit(model, data[np.zeros(len(start), int)], start, hold).checked().parameters
    impacts = (moved[:, model.poi] - best[0, model.poi]).reshape(-1, 4)
    known = np.vstack([hold[::4], np.zeros(len(model.names), bool)])
    known[:, model.poi] = True
    # Each fit starts from the null's best, where a composite null has its global minimum.
    null = np.where(
        known, model.at(**{model.names[model.poi]: 0.0}), null_fit(model, model.asimov()).parameters
    )
    asimov = model.asimov(exposure=np.ones(len(known)))
    z = np.sqrt(fit(model, asimov, null, known).checked().deviance.clip(0))
    impacts = np.column_stack([impacts, z[:-1] - z[-1]])
    keys = "prefit_up", "prefit_down", "postfit_up", "postfit_down", "z_gain"
    return [
        {"name": model.names[ranked[i]], **dict(zip(keys, impacts[i].tolist(), strict=True))}
        for i in np.argsort(-np.abs(impacts[:, 2:4]).max(axis=1), kind="stable")
    ]
