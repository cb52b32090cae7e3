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

MARGIN = 0.03
"""The share of Z that is given up for the states between the grid's cells. With millions of
simulated events, halving the cells once more lowers Z by about 2%."""
MAX_STEPS = 10_000


def signal_yields(channels: Sequence[Templates], template: Template = ENTANGLED) -> Array:
    """Return the expected events of a signal template in the bins of all channels: (bin,)."""
    return np.concatenate([channel.signal(template).values for channel in channels])


def state_yields(channels: Sequence[Templates], states: Array) -> Array:
    """Return the expected signal events in each bin for each spin state: (bin, state + 1).

    `states` holds rates with the shape (state, polarisation, light W mass, heavy W mass). The last
    column of the result is the signal without truth, which cannot be reweighted.
    """
    populations = np.concatenate([channel.populations().values for channel in channels], axis=-1)
    of_states = np.tensordot(states, populations, axes=3)
    return np.vstack([of_states, signal_yields(channels, "unknown")]).T


def closest_amounts(columns: Array, target: Array) -> Array:
    """Return the amounts x >= 0 that minimise |columns x - target|^2, with the shape (column,).

    `columns` has the shape (bin, column) and `target` (bin,). If both are whitened, the minimum is
    the Gaussian form of Z^2.
    """
    return nnls(columns, target, maxiter=MAX_STEPS)[0]


def closest_state(channels: Sequence[Templates], whitening: Array) -> SeparableState:
    """Return the separable state that is hardest to tell from the Standard Model.

    The state's total rate is fitted too. `whitening` is the matrix W, of the shape (bin, bin), with
    W^T W = C^-1 for the bins' covariance C. `BinCovariance` gives it, with `for_any_state`.
    """
    states = channels[0].config.separable.grid.refined().extreme_states()
    columns, standard = state_yields(channels, states), signal_yields(channels)
    *amounts, without_truth = closest_amounts(whitening @ columns, whitening @ standard)
    rates = np.tensordot(amounts, states, axes=1)
    if not rates.any():  # the backgrounds' rates absorb the signal, and all states are alike
        return SeparableState(np.ones_like(rates))
    return SeparableState(rates, without_truth, MARGIN)
