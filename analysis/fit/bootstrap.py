"""The paper's treatment of a template's MC statistics: principal components of its bootstrap."""

import numpy as np

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.templates import BinSums
from hwwbell.physics.arrays import Array

__all__ = ["bootstrap_modes"]

SMALLEST_VARIANCE = 1e-8


def bootstrap_modes(sums: BinSums, settings: Bootstrap) -> Array:
    """The leading principal components of a template's relative covariance: (mode, bin).

    Resampling the events at a fixed total is resampling each bin's effective events, which needs
    only the sums of weights and of their squares (arXiv:2605.19754, appendix F).
    """
    filled = (sums.values > 0) & (sums.variances > 0)
    if filled.sum() < 2:
        return np.zeros((0, len(filled)))
    values, effective = sums.values[filled], sums.effective_events()[filled]
    counts = np.random.default_rng(0).poisson(effective, (settings.replicas, len(effective)))
    replicas = counts / effective
    relative_totals = replicas @ values / values.sum()
    replicas /= np.maximum(relative_totals, 1e-12)[:, None]

    variances, directions = np.linalg.eigh(np.cov(replicas, rowvar=False))
    variances, directions = variances[::-1], directions[:, ::-1]
    needed = 1 + np.searchsorted(np.cumsum(variances), settings.variance * variances.sum())
    count = min(int(needed), int((variances > SMALLEST_VARIANCE).sum()), settings.max_modes)
    modes = np.zeros((count, len(filled)))
    modes[:, filled] = (directions[:, :count] * np.sqrt(variances[:count])).T
    # An eigenvector's sign is arbitrary, so its largest entry is made positive.
    largest = modes[np.arange(count), np.abs(modes).argmax(axis=1)]
    return modes * np.sign(largest)[:, None]
