"""The statistical error of what a variation does to a histogram.

A varied histogram holds the same events as the nominal one, so its change is known far better than
either of them. In a bin, the change has the variance

    sum over events of (weight there when varied - nominal weight there)^2,

to which an event adds only if it enters or leaves the bin, or changes its weight.
"""

import numpy as np
from scipy import sparse

from hwwbell.physics.arrays import Array

__all__ = ["change_label", "change_variances"]


def change_label(side: str) -> str:
    """Return the label of a varied histogram's copy whose variances are those of its change."""
    return f"{side}_change"


def change_variances(spread: sparse.sparray, weight: Array, event_id: Array, bins: int) -> Array:
    """Return the statistical variance of each variation's change of each bin: (variation, bin).

    The variance is the sum over events of (varied weight in the bin - nominal weight in the bin)^2.
    A row is one version of the event `event_id`, and has a `weight`. `spread` says what each row
    counts in each bin of each variation, with the nominal first: (variation and bin, row).
    """
    ids, event = np.unique(event_id, return_inverse=True)
    of_event = sparse.csr_array((weight, (np.arange(len(event)), event)), (len(event), len(ids)))
    by_event = sparse.csr_array(spread @ of_event)
    nominal = by_event[np.arange(by_event.shape[0]) % bins]  # once for each variation
    return np.reshape((by_event - nominal).power(2).sum(axis=1), (-1, bins))
