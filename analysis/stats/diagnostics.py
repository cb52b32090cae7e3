"""Pulls, ranking, correlations and the likelihood scan, defined as in cabinetry."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwwbell.analysis.records.diagnostics import Correlations, GroupImpact, Impact, Profile, Pull
from hwwbell.analysis.stats.fitter import Fits, covariance, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.physics.arrays import Array

SCAN_POINTS = 41
SCAN_REACH = 3
"""The scan covers alpha = 0 and 1, and so many errors on both sides of the best fit."""
SHIFTS = ("prefit_up", "prefit_down", "postfit_up", "postfit_down")


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class BestFit:
    """The fit of one dataset with all parameters floating, and its diagnostics."""

    model: Model
    data: Data

    @cached_property
    def fits(self) -> Fits:
        """The converged fit, as a batch of one."""
        return fit(self.model, self.data).checked()

    @property
    def parameters(self) -> Array:
        """The best-fit values."""
        return self.fits.parameters[0]

    @cached_property
    def covariance(self) -> Array:
        """The covariance matrix of all parameters, which is zero for the fixed ones."""
        return covariance(self.model, self.data, self.fits.parameters)[0]

    @property
    def errors(self) -> Array:
        """The standard error of each parameter."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def floating(self) -> Array:
        """The positions of the parameters that are not fixed."""
        return np.flatnonzero(~self.model.fixed)

    def applied_to(self, model: Model) -> tuple[Array, Array]:
        """Return the fitted parameters and their covariance, for a model of any regions.

        Parameters are matched by name, and those that the fit does not have keep their priors.
        """
        parameters, matrix = model.prior()
        _, own, fitted = np.intersect1d(model.names, self.model.names, return_indices=True)
        parameters[own] = self.parameters[fitted]
        matrix[np.ix_(own, own)] = self.covariance[np.ix_(fitted, fitted)]
        return parameters, matrix

    def pulls(self) -> list[Pull]:
        """Return each floating parameter's best fit and error, and its best fit under the null."""
        model, errors = self.model, self.errors
        under_null = null_fit(model, self.data).checked().parameters[0]
        return [
            Pull(
                name=model.names[i],
                value=self.parameters[i],
                error=errors[i],
                value_under_null=under_null[i],
                constrained=bool(model.constrained[i]),
                constraint=errors[i] / model.width[i] if model.constrained[i] else None,
                mc_statistics=bool(model.mc_statistics[i]),
            )
            for i in self.floating
        ]

    def _alpha_shifts(self, held: Array, shifts: Array) -> Array:
        """Return how far alpha moves when, in each fit, one parameter is `held` off its best value.

        A shift stops at the parameter's bound. The result is NaN where a fit fails.
        """
        model = self.model
        starts = np.clip(self.parameters + held * shifts[:, None], model.lower, model.upper)
        moved = fit(model, self.data[np.zeros(len(held), int)], starts, held)
        change = moved.parameters[:, model.poi] - self.parameters[model.poi]
        return np.where(moved.converged, change, np.nan)

    def _z_gains(self, held: Array) -> Array:
        """Return the gain in the Asimov Z when each row of parameters is `held` at nominal."""
        model = self.model
        null = null_fit(model, model.asimov()).checked()
        known = held | model.is_poi
        starts = np.where(held, model.initial, null.parameters)
        fits = fit(model, model.asimov(exposure=np.ones(len(held))), starts, known)
        gains = np.sqrt(fits.deviance.clip(0)) - np.sqrt(null.deviance.clip(0))
        return np.where(fits.converged, gains, np.nan)

    def ranking(self) -> list[Impact]:
        """Return the impact of each nuisance parameter on alpha, the largest first.

        An impact is the change of the fitted alpha when the parameter is held one standard
        deviation above or below its best value. That is the prior's width for a pre-fit impact, and
        the fitted error for a post-fit one. An entry whose fit fails is marked, and the others
        stand.
        """
        model, ranked = self.model, self.floating[self.floating != self.model.poi]
        if not len(ranked):
            return []
        before, after = np.where(model.constrained, model.width, 0)[ranked], self.errors[ranked]
        shifts = np.column_stack([before, -before, after, -after])
        held = np.eye(len(model.names), dtype=bool)[ranked]
        moves = self._alpha_shifts(np.repeat(held, len(SHIFTS), axis=0), shifts.ravel())
        impacts = [
            Impact(
                name=model.names[index],
                **dict(zip(SHIFTS, map(_known, moved), strict=True)),
                z_gain=_known(gain),
                failed=not np.isfinite([*moved, gain]).all(),
            )
            for index, moved, gain in zip(
                ranked, moves.reshape(shifts.shape), self._z_gains(held), strict=True
            )
        ]
        return sorted(impacts, key=lambda impact: (not impact.failed, -impact.size))

    def _explained_variance(self, group: Array) -> float:
        """Return what alpha's variance loses if the parameters in the mask `group` are known.

        That is c^T V^-1 c, where V is the group's covariance matrix and c its covariances with
        alpha.
        """
        members = np.flatnonzero(group & ~self.model.fixed)
        with_alpha = self.covariance[members, self.model.poi]
        among = self.covariance[np.ix_(members, members)]
        return float(with_alpha @ np.linalg.solve(among, with_alpha))

    def impacts_by_group(self, groups: Mapping[str, Array]) -> list[GroupImpact]:
        """Return each group's part of alpha's error, then the data's part and the whole error.

        Groups are correlated, so their impacts need not add up in quadrature.
        """
        total = self.covariance[self.model.poi, self.model.poi]
        variances = {
            name: self._explained_variance(group)
            for name, group in groups.items()
            if (group & ~self.model.fixed).any()
        }
        from_data = total - self._explained_variance(~self.model.is_poi)
        variances |= {"data statistics": from_data, "total": total}
        return [
            GroupImpact(group=name, impact=np.sqrt(max(variance, 0)))
            for name, variance in variances.items()
        ]

    def correlations(self) -> Correlations:
        """Return the correlation matrix of the floating parameters, to four decimals."""
        errors = self.errors[self.floating]
        matrix = self.covariance[np.ix_(self.floating, self.floating)] / np.outer(errors, errors)
        names = [self.model.names[i] for i in self.floating]
        return Correlations(names=names, matrix=matrix.round(4).tolist())

    def scan(self) -> Profile:
        """Return the profile likelihood of alpha, as the rise of -2 ln L above its minimum."""
        model, poi = self.model, self.model.poi
        best, reach = self.parameters[poi], SCAN_REACH * self.errors[poi]
        ends = np.clip(
            [min(best - reach, 0), max(best + reach, 1)], model.lower[poi], model.upper[poi]
        )
        between_hypotheses = np.linspace(0, 1, SCAN_POINTS // 2 + 1)
        values = np.union1d(np.linspace(ends[0], ends[1], SCAN_POINTS), between_hypotheses)
        fits = null_fit(model, self.data[np.zeros(len(values), int)], self.parameters, values)
        rise = np.where(fits.converged, fits.deviance - self.fits.deviance[0], np.nan)
        return Profile(alpha=values.tolist(), deviance=[_known(x) for x in rise.clip(0)])
