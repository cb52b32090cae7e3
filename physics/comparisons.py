"""Measures of how weighted distributions differ, and the statistical errors of those measures."""

from typing import TypedDict

import numpy as np
from scipy import sparse

from hwwbell.physics.arrays import Array


def mean_and_error(values: Array, weight: Array) -> tuple[Array, Array]:
    """Return the weighted mean of `values` along the first axis, and its statistical error.

    The mean is m = sum(w x) / sum(w), and its error is sqrt(sum(w^2 (x - m)^2)) / sum(w).
    """
    share = weight / weight.sum()
    mean = share @ values
    return mean, np.sqrt(share**2 @ (values - mean) ** 2)


def correlation(first: Array, second: Array, weight: Array) -> float:
    """Return Pearson's correlation coefficient of two quantities of weighted events."""
    x, y = (values - np.average(values, weights=weight) for values in (first, second))
    return float(weight @ (x * y) / np.sqrt((weight @ x**2) * (weight @ y**2)))


def ks_distance(values: Array, first: Array, second: Array) -> float:
    """Return the Kolmogorov-Smirnov distance between two weightings of the same `values`.

    The distance is the largest difference between the normalised cumulative distributions.
    """
    difference = (first / first.sum() - second / second.sum())[np.argsort(values, kind="stable")]
    return float(np.abs(np.cumsum(difference)).max())


def ks_between(first: tuple[Array, Array], second: tuple[Array, Array]) -> float:
    """Return the Kolmogorov-Smirnov distance between two samples, each of values and weights."""
    values, weights = (np.concatenate(parts) for parts in zip(first, second, strict=True))
    is_first = np.arange(len(values)) < len(first[0])
    return ks_distance(values, weights * is_first, weights * ~is_first)


def ks_noise(*weights: Array) -> float:
    """Return the median Kolmogorov-Smirnov distance that the noise of one or two samples leaves.

    By Kolmogorov's distribution it is 0.83 sqrt(1 / n1 + 1 / n2), with n = sum(w)^2 / sum(w^2).
    """
    relative_errors = [np.linalg.norm(weight) / weight.sum() for weight in weights]
    return float(0.83 * np.linalg.norm(relative_errors))


class ClosureRow(TypedDict):
    """How a reconstructed distribution differs from the true one, as a table's columns."""

    true_mean: float
    bias: float
    """The reconstructed mean minus the true one."""
    bias_error: float
    ks: float
    """The Kolmogorov-Smirnov distance between the two distributions."""
    ks_noise: float
    rms: float
    """The root mean square of reconstructed / true - 1 over the bins."""
    rms_noise: float


def closure(truth: Array, samples: Array, weight: Array, edges: Array) -> ClosureRow:
    """Compare `samples`, (samples, events), with `truth`, (events,), in the bins between `edges`.

    Each measure comes with what statistical noise alone would leave. That is taken from per-event
    differences, which keep the correlation between an event's true and reconstructed values.
    """

    def shares(values: Array) -> Array:
        """Return the share of each event's values that lies in each bin: (event, bin)."""
        shape = len(truth), len(edges) + 1  # with the under- and overflow
        cells = np.ravel_multi_index((np.arange(len(truth)), np.digitize(values, edges)), shape)
        counts = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
        return counts[:, 1:-1] / len(values)

    true = shares(truth[None])
    change, total = shares(samples) - true, weight @ true
    change, total = change[:, total > 0], total[total > 0]
    residual, error = weight @ change / total, np.sqrt(weight**2 @ change**2) / total
    bias, bias_error = mean_and_error(samples.mean(axis=0) - truth, weight)
    return {
        "true_mean": float(np.average(truth, weights=weight)),
        "bias": float(bias),
        "bias_error": float(bias_error),
        "ks": ks_between((truth, weight), (samples.ravel(), np.tile(weight, len(samples)))),
        "ks_noise": ks_noise(weight),
        "rms": float(np.sqrt(np.mean(residual**2))),
        "rms_noise": float(np.sqrt(np.mean(error**2))),
    }


def change_label(side: str) -> str:
    """Return the label of a varied histogram's copy whose variances are those of its change."""
    return f"{side}_change"


def change_variances(spread: sparse.sparray, weight: Array, event_id: Array, bins: int) -> Array:
    """Return the statistical variance of each variation's change of each bin: (variation, bin).

    A varied histogram holds the same events as the nominal one, so its change is known far better
    than either. The variance is the sum over events of (varied weight in the bin - nominal weight
    in the bin)^2, to which an event adds only if it enters or leaves, or changes its weight.

    A row is one version of the event `event_id`, and has a `weight`. `spread` says what each row
    counts in each bin of each variation, with the nominal first: (variation and bin, row).
    """
    ids, event = np.unique(event_id, return_inverse=True)
    of_event = sparse.csr_array((weight, (np.arange(len(event)), event)), (len(event), len(ids)))
    by_event = sparse.csr_array(spread @ of_event)
    nominal = by_event[np.arange(by_event.shape[0]) % bins]  # once for each variation
    return np.reshape((by_event - nominal).power(2).sum(axis=1), (-1, bins))
