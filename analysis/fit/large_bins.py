"""Write a workspace's largest bins in a form whose errors MINUIT gets right.

pyhf's Poisson term for N events has a rounding error that grows with N, and from a few thousand
events on it spoils MINUIT's second derivatives. Control regions and the score's background-rich
bins are far larger, and cutting them down would lose what they say about the systematics. But their
error is mostly that of the simulation, and a Poisson term of fewer events can stand for it (Bohm
and Zech's scaled Poisson distribution, arXiv:1309.1287). So data and templates in such a bin are
scaled by s, and the relative MC variance g^2 is lowered so that the bin's relative variance stays
the same:

    1 / N + g^2 = 1 / (s N) + g'^2.

With g' = 0 in every bin, no parameter for MC statistics is left. That is the compact workspace.
"""

import numpy as np

from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.model import Data, Model, Workspace, read_model
from hwwbell.analysis.stats.significance import discovery
from hwwbell.physics.arrays import Array

MOVABLE = 0.95
"""The largest share of a bin's MC variance that its Poisson term takes over."""
SAME_Z = 0.02, 0.005
"""The relative and the absolute tolerance within which a compact workspace must reproduce Z."""


def scaling(expected: Array, mc_variance: Array, max_events: float) -> tuple[Array, Array]:
    """Return the factors s and g' / g that scale bins down to `max_events`, each as (bin,).

    A bin that expects N events has the Poisson variance N / s after scaling, in events^2 of the
    unscaled bin. The increase is taken from the bin's MC variance, so a bin with little of that
    stays larger than `max_events`.

    Args:
        expected: The expected events N in each bin.
        mc_variance: The variance of N from MC statistics, in events^2.
        max_events: The most events that a bin should expect after scaling.
    """
    is_large = (expected > max_events) & (mc_variance > 0)
    yields, relative_errors = np.ones((2, len(expected)))
    events, variance = expected[is_large], mc_variance[is_large]
    moved = np.minimum(events**2 / max_events - events, MOVABLE * variance)
    yields[is_large] = events / (events + moved)
    relative_errors[is_large] = np.sqrt(1 - moved / variance)
    return yields, relative_errors


def _significances(model: Model) -> Array:
    """Return the expected and the observed Z, each NaN if its fit fails."""
    test = discovery(model, Data.joined([model.asimov(), model.observed()]))
    return np.where(test.converged, np.sqrt(test.q0), np.nan)


def compact(workspace: Workspace, model: Model) -> Workspace | None:
    """Return the workspace with its `staterror` parameters absorbed in the Poisson terms.

    A bin that expects N events with the MC variance V is scaled by s = N / (N + V). MINUIT's time
    grows as the square of the number of parameters, of which this removes one for each bin.
    If Z allows it, the systematics are also made `surgery.additive` and the samples are
    `surgery.merged`, each of which halves pyhf's time.

    Args:
        workspace: A test's workspace.
        model: The likelihood of that workspace.

    Returns:
        None if there is no such parameter, or if the expected or the observed Z would change by
        more than 2%, as it may where a bin has few simulated events.
    """
    absorbed, (expected,) = (model.types == "staterror") & ~model.fixed, model.asimov().counts
    if not absorbed.any():
        return None
    variances = model.slopes(model.initial)[:, absorbed] ** 2 @ model.width[absorbed] ** 2
    scale = expected / (expected + variances)
    by_region = {region: scale[model.regions == region] for region in model.regions}
    smaller = surgery.scaled(surgery.projected(workspace), by_region)
    wanted = _significances(model)
    for candidate in (surgery.merged(surgery.additive(smaller)), smaller):
        if np.allclose(_significances(read_model(candidate)), wanted, *SAME_Z):
            return candidate
    return None
