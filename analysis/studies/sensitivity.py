"""Studies against luminosity."""

import numpy as np

from hwwbell.analysis.fit.likelihood import as_written
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.stats.intervals import BANDS, expected_limits
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.columns import rows_of
from hwwbell.analysis.studies.subject import Subject

__all__ = ["limits", "luminosity"]


def luminosity(subject: Subject) -> Rows:
    """Z from a quarter to ten times the luminosity, beside growth as its square root."""
    fit, exposures = subject.fit, np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7, 10])
    columns = {
        "luminosity": exposures * subject.config.luminosity,
        "projected_z": fit.significances(Model.projected, exposures),
        "expected_z": fit.significances(as_written, exposures),
        "square_root_z": fit.significance(Model.projected) * np.sqrt(exposures),
    }
    return rows_of(columns)


def limits(subject: Subject) -> Rows:
    """The projected 95% CLs upper limit on the separable fraction 1 - alpha, with its bands. It is
    empty where even a wholly separable state is not excluded."""
    exposures = 1, 2, 5, 10, 20, 50, 100
    jobs = [(subject.fit.likelihood(Model.projected, x), x) for x in exposures]
    names = [f"limit_{band:+d}_sigma" if band else "limit" for band in BANDS]
    return [
        {"luminosity": exposure * subject.config.luminosity, **dict(zip(names, found, strict=True))}
        for exposure, found in zip(exposures, subject.map(expected_limits, jobs), strict=True)
    ]
