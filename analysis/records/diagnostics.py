"""The diagnostics of a fit: pulls, impacts, correlations and the likelihood scan."""

from collections.abc import Sequence

import numpy as np

from hwwbell.analysis.records.base import Record

TIGHT_CONSTRAINT = 0.5
"""A parameter that the fit knows better than this share of its prior is pointed out."""


class Pull(Record):
    """One floating parameter after the fit."""

    name: str
    """The parameter's name in the workspace."""
    value: float
    """The parameter's best fit."""
    error: float
    """The parameter's error after the fit."""
    value_under_null: float
    """The parameter's best fit with alpha held at 0."""
    constrained: bool
    """Whether the parameter has a prior. A free rate has none."""
    constraint: float | None = None
    """The error over the width of the prior: 1 if the fit learns nothing about the parameter."""
    mc_statistics: bool
    """Whether the parameter stands for the limited number of simulated events."""

    @property
    def in_priors(self) -> tuple[float, float]:
        """The pull (value - nominal) / width of the prior, and its error; NaN for a free rate."""
        if not self.constraint:
            return np.nan, np.nan
        nominal = self.name.endswith("]")  # a bin's MC statistics are a factor around 1
        return (self.value - nominal) * self.constraint / self.error, self.constraint

    @property
    def is_tight(self) -> bool:
        """Whether the fit constrains this systematic to under half of its prior."""
        is_measured = self.constraint is not None and self.constraint < TIGHT_CONSTRAINT
        return is_measured and not self.mc_statistics


class Impact(Record):
    """The change of alpha when one parameter is held off its best fit; null where a fit failed."""

    name: str
    """The parameter, as in the workspace."""
    prefit_up: float | None
    """The change of alpha with the parameter one width of its prior higher; 0 for a free rate."""
    prefit_down: float | None
    """The change of alpha with the parameter one width of its prior lower."""
    postfit_up: float | None
    """The change of alpha with the parameter one fitted error higher."""
    postfit_down: float | None
    """The change of alpha with the parameter one fitted error lower."""
    z_gain: float | None
    """The gain in the expected Z if the parameter were known."""
    failed: bool = False
    """Whether one of these fits did not converge."""

    @property
    def size(self) -> float:
        """The larger of the two post-fit impacts, by which parameters are ranked."""
        return max(abs(self.postfit_up or 0), abs(self.postfit_down or 0))


class GroupImpact(Record):
    """The contribution of one group of parameters to the error of alpha."""

    group: str
    """MC statistics, detector, theory, rates, data statistics, or total."""
    impact: float
    """sqrt(error^2 - error^2 with the group fixed). For the data, the error with all fixed."""


class Correlations(Record):
    """The correlations of the floating parameters after the fit."""

    names: list[str]
    """The parameters, in the order of the rows and columns."""
    matrix: list[list[float]]
    """The correlation coefficients, from -1 to 1."""

    def strongest(self, count: int, without: Sequence[str] = ()) -> "Correlations":
        """Return the part of alpha and of the parameters that correlate most: `count` in all."""
        names, matrix = np.array(self.names), np.array(self.matrix)
        strength = np.abs(matrix - np.eye(len(matrix))).max(axis=1) + (names == "alpha")
        candidates = np.flatnonzero(~np.isin(names, without))
        kept = np.sort(candidates[np.argsort(-strength[candidates])[:count]])
        return Correlations(names=names[kept].tolist(), matrix=matrix[np.ix_(kept, kept)].tolist())


class Profile(Record):
    """The profile likelihood of alpha."""

    alpha: list[float]
    """The values at which alpha is held."""
    deviance: list[float | None]
    """-2 ln of the likelihood ratio to the best fit; null where the fit failed."""
