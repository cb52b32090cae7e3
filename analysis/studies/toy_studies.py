"""Studies that check the asymptotic formulas with toys, which are pseudo-experiments.

If the share p of the null's toys reaches a value of the test statistic, the significance of that
value is Z = Phi^-1(1 - p), where Phi is the cumulative normal distribution.
"""

import math
from functools import partial

import numpy as np

from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.witness_checks import expectation, trial_states
from hwwbell.analysis.records.study import Rows, rows_by
from hwwbell.analysis.stats import simple_ratio
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, Tail, Tally, sample_tail, toy_q0, z_of
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

SIMPLE_STATES = 4
"""The number of separable states, beside the closest one, at which toys are drawn."""
LARGEST_Z = 8
"""The calibration checks the test's own Z too, or this value if that Z is larger."""


def _null_states(fit: Fit) -> dict[str, Array]:
    """Return the expected events in each bin under the null, by the name of the null's state.

    The null `separable` allows many states. The result then has the closest one and a few others.
    """
    own = fit.model.expected(fit.model.at(**{POI: 0})[None])[0]
    if not fit.is_witness:
        return {"nominal": own}
    simple = list(trial_states(fit).items())[:SIMPLE_STATES]
    return {"closest": own} | {name: expectation(fit, state) for name, state in simple}


def _q0_block(block: int, model: Model, alpha: int) -> Array:
    """Draw one seeded `block` of toys at a true `alpha`, and return the q0 of each."""
    truth = model.at(**{POI: alpha})
    return toy_q0(model, Ensemble.of(model, truth).draw(model, BLOCK, (alpha, block)), truth)


def _q0_toys(subject: Subject, alpha: int, toys: int) -> Array:
    """Return q0 in toys of the null (alpha = 0) or the Standard Model (1); NaN if a fit failed."""
    blocks = range(math.ceil(toys / BLOCK))
    return np.concatenate(subject.map(_q0_block, blocks, subject.fit.model, alpha))[:toys]


def toy_columns(tally: Tally, median_of: float = np.inf) -> dict[str, float]:
    """Return a table's columns on the Z of a `tally` of toys. An infinite Z is NaN.

    `z_low` and `z_high` are the exact 68% interval for a known threshold of the test statistic.
    Where no toy reached the threshold, only the bound `z_low` is known. If the threshold is the
    median of n = `median_of` other toys, the variance of a median, pi / (2 n), is part of `z_error`
    squared.
    """
    z, (p_low, p_high) = z_of(tally.p_value), tally.interval()
    above = tally.reached + tally.failed
    p_variance = above * (tally.toys - above) / tally.toys**3
    error = np.sqrt(p_variance * 2 * np.pi) * np.exp(z**2 / 2)  # over the normal density at Z
    return {
        "z_from_toys": z,
        "z_error": np.sqrt(error**2 + np.pi / 2 / median_of),
        "z_low": z_of(p_high),
        "z_high": z_of(p_low),
        "toys": tally.toys,
        "failed_toys": tally.failed,
    }


def _median_row(null: Array, entangled: Array, z: float) -> dict[str, object]:
    """Count the `null` toys of a statistic that reach the median of its `entangled` toys.

    `z` is the asymptotic significance of the same statistic.
    """
    median = float(np.nanmedian(entangled))
    return {
        "median_under_null": float(np.nanmedian(null)),
        "median_if_entangled": median,
        "z_asymptotic": z,
        **toy_columns(Tally.of(null, median), median_of=len(entangled)),
    }


def statistics(subject: Subject) -> Rows:
    """Return the median Z of the profile and of the simple likelihood ratio, by toys and formula.

    The simple ratio holds every free rate at 1, so it tests a narrower null.
    """
    model, toys = subject.fit.model, subject.toys
    profile = _q0_toys(subject, 0, toys), _q0_toys(subject, 1, toys // 4)
    null, entangled = (simple_ratio.simple_ratio_toys(model, alpha, toys, 0) for alpha in (0, 1))
    rows = {
        "profile": _median_row(*profile, subject.fit.significance()),
        "simple": _median_row(null, entangled, simple_ratio.asymptotic_significance(model)),
    }
    return rows_by("statistic", rows)


def convergence(subject: Subject) -> Rows:
    """Return the Z that the null's toys give to the Asimov q0, for growing numbers of toys."""
    z, null = subject.fit.significance(), _q0_toys(subject, 0, 2 * subject.toys)
    fewest = max(len(null) // 40, 1)
    counts = np.unique(np.geomspace(fewest, len(null), 8).round().astype(int))
    return [{**toy_columns(Tally.of(null[:count], z**2)), "z_asymptotic": z} for count in counts]


def calibration(subject: Subject) -> Rows:
    """Return the true significance of each asymptotic Z, under several states of the null.

    The toys are importance-sampled, from the likelihood without MC statistics.
    """
    fit, rows = subject.fit.for_variant(Model.projected), Rows()
    model, headline = fit.model.projected(), subject.fit.significance(Model.projected)
    levels = sorted({1.0, 2.0, 3.0, 4.0, round(min(headline, LARGEST_Z), 2)} - {0})
    for index, (state, yields) in enumerate(_null_states(fit).items()):
        null = Ensemble(yields, model.at(**{POI: 0}))
        sample = partial(sample_tail, model, null, levels[-1], subject.toys // 2)
        tail = Tail.joined(subject.map(sample, [(index, 0), (index, 1)]))
        for level in levels:
            z, error = tail.significance_of(level)
            row = {"z_from_toys": z, "z_error": error, "z_low": tail.lower_bound(level)}
            rows.append({"state": state, "z_asymptotic": level, **row, "failed_toys": tail.failed})
    return rows
