"""Measures of how weighted distributions differ."""

from typing import TypedDict

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = [
    "Closure",
    "closure",
    "correlation",
    "ks_between",
    "ks_distance",
    "ks_noise",
    "mean_and_error",
]


def mean_and_error(values: Array, weight: Array) -> tuple[Array, Array]:
    """The weighted mean along the first axis, and its statistical error."""
    share = weight / weight.sum()
    mean = share @ values
    return mean, np.sqrt(share**2 @ (values - mean) ** 2)


def correlation(first: Array, second: Array, weight: Array) -> float:
    """Pearson's coefficient."""
    x, y = (values - np.average(values, weights=weight) for values in (first, second))
    return float(weight @ (x * y) / np.sqrt((weight @ x**2) * (weight @ y**2)))


def ks_distance(values: Array, first: Array, second: Array) -> float:
    """The Kolmogorov-Smirnov distance between two weightings of the same `values`.

    It is the largest difference between their normalised cumulative distributions.
    """
    difference = (first / first.sum() - second / second.sum())[np.argsort(values, kind="stable")]
    return float(np.abs(np.cumsum(difference)).max())


def ks_between(first: tuple[Array, Array], second: tuple[Array, Array]) -> float:
    """The same between two samples, each of values and weights."""
    values, weights = (np.concatenate(parts) for parts in zip(first, second, strict=True))
    is_first = np.arange(len(values)) < len(first[0])
    return ks_distance(values, weights * is_first, weights * ~is_first)


def ks_noise(*weights: Array) -> float:
    """The median distance that the statistical noise of one sample, or of two, would leave.

    It is 0.83 sqrt(1 / n1 + 1 / n2) for effective sizes n, by Kolmogorov's distribution.
    """
    relative_errors = [np.linalg.norm(weight) / weight.sum() for weight in weights]
    return float(0.83 * np.linalg.norm(relative_errors))


class Closure(TypedDict):
    """How a reconstructed distribution differs from the true one, as a table's columns."""

    true_mean: float
    bias: float
    """The reconstructed mean minus the true one."""
    bias_error: float
    ks: float
    ks_noise: float
    rms: float
    """Of reconstructed / true - 1 over the bins."""
    rms_noise: float


def closure(truth: Array, samples: Array, weight: Array, edges: Array) -> Closure:
    """Compare `samples`, (samples, events), with `truth`, (events,), in the bins between `edges`.

    Each measure comes with what statistical noise alone would leave. That is taken from per-event
    differences, which keep the correlation between an event's true and reconstructed values.
    """

    def shares(values: Array) -> Array:
        """The share of each event's values in each bin: (event, bin)."""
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
