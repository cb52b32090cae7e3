"""Write the score's largest bins in a form whose errors MINUIT gets right.

pyhf's Poisson term for N events has a rounding error that grows with N, and from a few thousand
events on it spoils MINUIT's second derivatives. The score's background-rich bins are far larger,
and cutting them away would lose what they say about the systematics. But their error is mostly that
of the simulation, and a Poisson term of fewer events can stand for it (Bohm and Zech's scaled
Poisson distribution, arXiv:1309.1287). So data and templates in such a bin are scaled by s, and the
relative MC variance g^2 is lowered so that the bin's relative variance stays the same:

    1 / N + g^2 = 1 / (s N) + g'^2.
"""

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = ["scaling"]

MOVABLE = 0.95
"""The largest share of a bin's MC variance that its Poisson term takes over."""


def scaling(expected: Array, mc_variance: Array, max_events: float) -> tuple[Array, Array]:
    """Scale bins that expect more than `max_events` down to that, as far as their MC variance goes.

    Return s and g' / g of each bin. In events^2, the Poisson variance N becomes N / s.
    """
    is_large = (expected > max_events) & (mc_variance > 0)
    yields, relative_errors = np.ones((2, len(expected)))
    events, variance = expected[is_large], mc_variance[is_large]
    moved = np.minimum(events**2 / max_events - events, MOVABLE * variance)
    yields[is_large] = events / (events + moved)
    relative_errors[is_large] = np.sqrt(1 - moved / variance)
    return yields, relative_errors
