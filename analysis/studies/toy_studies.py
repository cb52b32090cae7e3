"""Studies that check the asymptotic formulas with toys."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.witness_checks import expectation, trial_states
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.stats import simple_ratio
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.analysis.stats.tails import Tail, sample_tail
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, toy_q0
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

__all__ = ["calibration", "null_states", "statistics", "toy_convergence"]

SIMPLE_STATES = 4


def null_states(fit: Fit) -> dict[str, Array]:
    """The expected events under the null, and for `separable` under other separable states."""
    own = fit.model.expected(fit.model.at(**{POI: 0})[None])[0]
    if not fit.is_witness:
        return {"nominal": own}
    simple = list(trial_states(fit).items())[:SIMPLE_STATES]
    return {"closest": own} | {name: expectation(fit, state) for name, state in simple}


def _q0(model: Model, alpha: int, block: int) -> Array:
    truth = model.at(**{POI: alpha})
    return toy_q0(model, Ensemble.of(model, truth).draw(model, BLOCK, (alpha, block)), truth)


def _q0_toys(subject: Subject, alpha: int, toys: int) -> Array:
    model = subject.fit.model
    return np.concatenate(subject.map(_q0, [(model, alpha, i) for i in range(-(-toys // BLOCK))]))[
        :toys
    ]


def _toy_z(null: Array, threshold: float, median_of: float = np.inf) -> dict[str, Any]:
    """Z from the toys at or above `threshold`, failures included; None if none or all are.

    A threshold that is the median of so many other toys brings its own error.
    """
    above, toys = int((~(null < threshold)).sum()), len(null)
    z = float(-ndtri(above / toys)) if 0 < above < toys else None
    error = (
        None
        if z is None
        else float(np.sqrt(above * (toys - above) / toys**3 * 2 * np.pi) * np.exp(z**2 / 2))
    )
    return {
        "z_from_toys": z,
        "z_error": error and float(np.sqrt(error**2 + np.pi / 2 / median_of)),
        "toys": toys,
        "failed_toys": int(np.isnan(null).sum()),
    }


def statistics(subject: Subject) -> Rows:
    """The profile and the simple likelihood ratio: the median Z from toys under both hypotheses,
    and asymptotically. The simple ratio holds every free rate at 1, so it tests a narrower null."""
    model, toys = subject.fit.model, subject.toys
    cases = {
        "profile": (
            [_q0_toys(subject, alpha, n) for alpha, n in enumerate((toys, max(toys // 4, 1)))],
            float(expected_significance(model)[0]),
        ),
        "simple": (
            [simple_ratio.simple_ratio_toys(model, alpha, toys, 0) for alpha in (0, 1)],
            simple_ratio.asymptotic_significance(model),
        ),
    }
    return [
        {
            "statistic": name,
            "median_under_null": float(np.nanmedian(null)),
            "median_if_entangled": float(np.nanmedian(entangled)),
            "z_asymptotic": z,
            **_toy_z(null, float(np.nanmedian(entangled)), len(entangled)),
        }
        for name, ((null, entangled), z) in cases.items()
    ]


def toy_convergence(subject: Subject) -> Rows:
    """The toys' Z of the Asimov q0 against the number of toys."""
    z = float(expected_significance(subject.fit.model)[0])
    null = _q0_toys(subject, 0, 2 * subject.toys)
    counts = np.unique(np.geomspace(max(len(null) // 40, 1), len(null), 8).round().astype(int))
    return [{**_toy_z(null[:count], z**2), "z_asymptotic": z} for count in counts]


def calibration(subject: Subject) -> Rows:
    """The true significance of each asymptotic Z under several states of the null, from
    importance-sampled toys of the projected model."""
    fit, rows = subject.fit.for_variant(Model.projected), []
    model = fit.model.projected()
    headline = float(expected_significance(model)[0])
    levels = sorted({1.0, 2.0, 3.0, 4.0, round(min(headline, 8), 2)} - {0})
    for index, (name, yields) in enumerate(null_states(fit).items()):
        null = Ensemble(yields, model.at(**{POI: 0}))
        jobs = [(model, null, levels[-1], subject.toys // 2, (index, part)) for part in (0, 1)]
        parts = subject.map(sample_tail, jobs)
        tail = Tail(
            np.concatenate([part.significance for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )
        for level in levels:
            z, error = tail.significance_of(level)
            found = {"z_from_toys": z, "z_error": error, "failed_toys": tail.failed}
            rows.append({"state": name, "z_asymptotic": level, **found})
    return rows
