"""The separable state that is closest to the Standard Model.

Separable states form a convex set, so one of them is the hardest to tell from the Standard Model,
and a test that rejects that one rejects them all: it is an entanglement witness. The distance is
the Gaussian form of Z (`projection.py`). Over sums of extreme states, finding its minimum is a
non-negative least-squares problem.

The state is fitted to all simulated events, on the refined grid of W masses. So no state of that
grid, as simulated, lies further towards the Standard Model than the null does. A finer grid would
come a little closer still, so the null is moved by a further `MARGIN` towards the Standard Model.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from hwwbell.analysis.fit.hypotheses import ENTANGLED, SeparableState, Template
from hwwbell.analysis.fit.templates import Templates
from hwwbell.physics.arrays import Array

__all__ = ["MARGIN", "closest_amounts", "closest_state", "signal_yields", "state_yields"]

MARGIN = 0.03
"""The share of Z that is given up for the states between the grid's cells. With millions of
simulated events, halving the cells once more lowers Z by about 2%."""
MAX_STEPS = 10_000


def signal_yields(channels: Sequence[Templates], template: Template = ENTANGLED) -> Array:
    """Return a signal template's yields in all bins of all channels."""
    return np.concatenate([channel.signal(template).values for channel in channels])


def state_yields(channels: Sequence[Templates], states: Array) -> Array:
    """Return the yields of each of `states`, and last of the events without truth: (bin, state)."""
    populations = np.concatenate([channel.populations().values for channel in channels], axis=-1)
    of_states = np.tensordot(states, populations, axes=3)
    return np.vstack([of_states, signal_yields(channels, "unknown")]).T


def closest_amounts(columns: Array, target: Array) -> Array:
    """Return the non-negative amounts of `columns` whose sum is closest to `target`."""
    return nnls(columns, target, maxiter=MAX_STEPS)[0]


def closest_state(channels: Sequence[Templates], whitening: Array) -> SeparableState:
    """Return the closest separable state. Its rates include the cross section of closest approach.

    `whitening` is that of the bins' covariance, as `BinCovariance` gives it for any state.
    """
    states = channels[0].config.separable.grid.refined().extreme_states()
    columns, standard = state_yields(channels, states), signal_yields(channels)
    *amounts, without_truth = closest_amounts(whitening @ columns, whitening @ standard)
    rates = np.tensordot(amounts, states, axes=1)
    if not rates.any():  # the backgrounds' rates absorb the signal, and all states are alike
        return SeparableState(np.ones_like(rates))
    return SeparableState(rates, without_truth, MARGIN)
