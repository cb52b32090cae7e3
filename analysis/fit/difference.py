"""The data minus the fitted null, in a few merged bins: the numbers of a test's main figure."""

from itertools import pairwise

import numpy as np

from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.projection import FREE_WIDTH
from hwwbell.analysis.records.comparisons import MergedBin
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.physics.arrays import Array

MERGED_BINS = 5
"""The number of bins that the figure shows."""


def merged(excess: Array, events: Array, count: int = MERGED_BINS) -> list[Array]:
    """Order bins by `excess` / `events`, and merge neighbours until `count` groups remain.

    The squared significance of the groups is sum(excess^2 / events). Each step merges the two
    groups that lower it least, which is Ward's method. A group is an array of positions.

    Examples:
        >>> [x.tolist() for x in merged(np.array([9.0, -5, 1, 0]), np.full(4, 100), 3)]
        [[1], [3, 2], [0]]
    """

    def power(group: Array) -> float:
        return excess[group].sum() ** 2 / events[group].sum()

    groups = list(np.argsort(excess / events)[:, None])
    while len(groups) > count:
        losses = [power(a) + power(b) - power(np.append(a, b)) for a, b in pairwise(groups)]
        first = int(np.argmin(losses))
        groups[first] = np.append(groups[first], groups.pop(first + 1))
    return groups


def _residual_covariance(model: Model, parameters: Array, expected: Array) -> Array:
    """Return the covariance of the data minus the fitted null, as (bin, bin).

    It is V (V + S S^T)^-1 V. V has the Poisson variances on its diagonal, and each column of S is
    the shift of the yields when one nuisance parameter moves by the width of its prior.
    The formula takes the yields as linear in the parameters, and ignores their bounds.
    """
    widths = np.where(model.constrained, model.width, FREE_WIDTH) * ~(model.fixed | model.is_poi)
    errors = np.sqrt(expected)
    # A factorisation in units of the Poisson errors keeps its precision beside the wide priors.
    directions, sizes, _ = np.linalg.svd(model.slopes(parameters) * widths / errors[:, None])
    kept = 1 / (1 + np.append(sizes, np.zeros(len(errors) - len(sizes))) ** 2)
    return np.outer(errors, errors) * ((directions * kept) @ directions.T)


def difference(fit: Fit) -> list[MergedBin]:
    """Return the data and the fits of both hypotheses to them, in merged bins of all regions.

    The bins are ordered and merged by the Standard Model's expectation minus the null's fit to
    that expectation, so the choice does not depend on the data.
    """
    model = fit.model
    observed, asimov = model.observed(), model.asimov()
    data_and_alpha = (observed, 0.0), (observed, 1.0), (asimov, 0.0)
    fits = [null_fit(model, data, value=alpha).checked() for data, alpha in data_and_alpha]
    parameters = np.concatenate([each.parameters for each in fits])
    null, standard, expected_null = model.expected(parameters).clip(1e-9)
    covariance = _residual_covariance(model, parameters[0], null)
    places = [(x.region, number) for x in fit.channels for number in range(len(x.edges) - 1)]
    return [
        MergedBin(
            bins=[places[position] for position in np.sort(group)],
            data=observed.counts[0, group].sum(),
            null=null[group].sum(),
            standard_model=standard[group].sum(),
            error=np.sqrt(covariance[np.ix_(group, group)].sum().clip(0)),
        )
        for group in merged(asimov.counts[0] - expected_null, expected_null)
    ]
