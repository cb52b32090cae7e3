"""A test's expected Z at any luminosity, and the Z that unlimited simulated events would give.

The Asimov Z of a workspace takes the noise of its templates for real structure. That raises Z
against a fixed null, and lowers it against `separable`, whose closest state is fitted to the noise.
The bias is removed in the Gaussian form, Z^2 = d^T C^-1 d, where d is the Standard Model's signal
less the null's:

- Two halves of the signal's events have independent noise, so d_A^T C^-1 d_B has no bias from it.
  The six ways to make the first half of two quarters are averaged.
- The closest state is fitted to the first half. It then comes too close on that half and stays too
  far on the other, and the product lies between the two.
- A fit among many small cells of W masses also picks those whose noise is favourable. So the cells'
  templates are smoothed in the lighter mass, over a width that shrinks as the sample grows.
- The backgrounds' noise enters C, and its bias is subtracted to second order.

The ratio of the Asimov Z to the Gaussian form, for the workspace's own null, then corrects for that
form.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from hwwbell.analysis.fit.closest_state import MARGIN, closest_amounts, signal_yields, state_yields
from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE, SeparableState, Template
from hwwbell.analysis.fit.templates import WHOLE, Templates
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.physics.arrays import Array

FREE_WIDTH = 100.0
"""The width of the prior that stands for no prior, on a rate that is near 1."""
SMOOTHING_WIDTH, SMOOTHING_EVENTS, WIDEST_SMOOTHING = 1.5, 50_000, 8.0
"""The templates are smoothed over 1.5 GeV for 50,000 effective signal events. The width goes as one
over the square root of their number, up to 8 GeV."""
SMALL = 0.01
"""The amount added to both Z^2 of a ratio, so that the ratio is 1 where both vanish."""
FIRST_HALVES = np.array([np.isin(WHOLE, half) for half in itertools.combinations(WHOLE, 2)])
"""For each way to halve the events, the mask of the quarters in the first half."""


class BinCovariance:
    """The covariance C of the bins of `channels`, as the likelihood `model` has it under its null.

    C = diag(expected / exposure) + S S^T. Each column of S is the shift of the yields when one
    floating parameter moves by the width of its prior. The exposure is the luminosity relative to
    the workspace's. In the likelihood's Gaussian form, a difference d has Z^2 = d^T C^-1 d.

    With `for_any_state`, the signal's own rate is left out of C, because the state sets it.
    """

    def __init__(self, model: Model, channels: Sequence[Templates], *, for_any_state: bool) -> None:
        point = model.at(**{POI: 0.0})
        model.check_yields(point)
        self.expected = model.expected(point[None])[0]

        backgrounds = channels[0].config.with_role("background")
        slopes = model.sample_slopes(point)
        total = slopes.sum(axis=1).T
        by_background = np.zeros((len(backgrounds), *total.shape))
        self.backgrounds, variances = np.zeros((2, len(backgrounds), len(total)))
        for index, name in enumerate(backgrounds):
            by_background[index] = model.sum_over([name], slopes).T
            self.backgrounds[index], variances[index] = np.hstack([x.sums(name) for x in channels])
        self.relative_variances = variances / np.maximum(self.backgrounds**2, variances + 1e-30)
        """The backgrounds' relative MC variances, at most 1: (background, bin)."""

        floating = ~model.fixed & (np.array(model.names) != POI)
        if for_any_state:
            floating &= np.array(model.names) != SIGNAL_RATE
            # A rate that the signal shares with a background must not be able to remove the signal.
            is_shared = ~model.constrained & by_background.any(axis=(0, 1))
            total = np.where(is_shared, by_background.sum(axis=0), total)
        widths = np.where(model.constrained, model.width, FREE_WIDTH)[floating]
        self.shifts = total[:, floating] * widths
        """The matrix S: (bin, parameter)."""
        self.background_shifts = by_background[..., floating] * widths
        """Each background's part of S: (background, bin, parameter)."""

    def whitening(self, exposure: float = 1.0) -> Array:
        """Return W with W^T W = C^-1, for yields at the workspace's luminosity: (bin, bin)."""
        # A factorisation of the errors themselves keeps its precision at any luminosity.
        errors = np.vstack([np.diag(np.sqrt(self.expected / exposure)), self.shifts.T])
        triangle = np.linalg.qr(errors, mode="r")
        return solve_triangular(triangle, np.eye(len(triangle)), trans="T")

    def background_noise(
        self, weights: Array, whitening: Array, exposure: float
    ) -> tuple[float, float]:
        """Return the bias and the variance that the backgrounds' MC errors give to d^T C^-1 d.

        `weights` is u = C^-1 d. A relative error e of one background in one bin changes C u by e g
        and S^T u by e h. To second order that changes Z^2 by -e u.g + e^2 (g^T C^-1 g - h.h).
        """
        h = self.background_shifts * weights[:, None]
        in_own_bin = self.backgrounds * weights / exposure
        in_own_bin += self.background_shifts @ (weights @ self.shifts)
        g = h @ self.shifts.T + in_own_bin[..., None] * np.eye(len(weights))
        second_order = ((g @ whitening.T) ** 2).sum(axis=-1) - (h**2).sum(axis=-1)
        bias = np.sum(self.relative_variances * second_order)
        return float(bias), float(np.sum(self.relative_variances * (g @ weights) ** 2))


def _smoothed_states(channels: Sequence[Templates]) -> Array:
    """Return the extreme states, smoothed as far as the number of simulated events demands."""
    values, variances = np.hstack([channel.signal() for channel in channels]).sum(axis=1)
    width = min(SMOOTHING_WIDTH * np.sqrt(SMOOTHING_EVENTS * variances) / values, WIDEST_SMOOTHING)
    return channels[0].config.separable.grid.refined().smoothed_states(width)


class Projection:
    """The significances of the test against `null` whose likelihood is `model`."""

    def __init__(self, model: Model, channels: Sequence[Templates], null: Template) -> None:
        self.model, self.channels = model, channels
        self.is_witness = isinstance(null, SeparableState)
        self.covariance = BinCovariance(model, channels, for_any_state=self.is_witness)
        self.own_null = signal_yields(channels, null)[:, None]

        quarters = [[channel.part((index,)) for channel in channels] for index in WHOLE]
        self.standard = np.array([signal_yields(part) for part in quarters])
        """The Standard Model's signal: (quarter, bin)."""
        if self.is_witness:
            states = _smoothed_states(channels)
            self.nulls = np.array([state_yields(part, states) for part in quarters])
            """The templates that the null is a sum of: (quarter, bin, template)."""
        else:
            self.nulls = np.array([signal_yields(part, null) for part in quarters])[..., None]

    def _amounts(self, whitening: Array, nulls: Array, standard: Array) -> Array:
        """Return the null's coefficient of each column of `nulls`, which is 1 for a fixed null."""
        if not self.is_witness:
            return np.ones(1)
        return closest_amounts(whitening @ nulls, whitening @ standard)

    def _gaussian(self, whitening: Array, nulls: Array) -> float:
        """Return the Gaussian Z^2 of all simulated events, against the columns of `nulls`."""
        standard = signal_yields(self.channels)
        difference = standard - nulls @ self._amounts(whitening, nulls, standard)
        return float(np.sum((whitening @ difference) ** 2))

    def _cross_validated(self, whitening: Array, exposure: float) -> tuple[float, float]:
        """Return the Gaussian Z^2 without the bias of the templates' noise, and its variance."""
        products, differences = [], []
        for first in FIRST_HALVES:
            fitted_to = self.nulls[first].mean(axis=0), self.standard[first].mean(axis=0)
            by_quarter = self.standard - self.nulls @ self._amounts(whitening, *fitted_to)
            whitened = by_quarter @ whitening.T
            products.append(whitened[first].mean(axis=0) @ whitened[~first].mean(axis=0))
            differences.append(by_quarter)
        by_quarter = np.mean(differences, axis=0)
        weights = whitening.T @ whitening @ by_quarter.mean(axis=0)
        # The bins are independent, so each has its own estimate of the quarters' scatter.
        of_signal = 4 * weights**2 @ by_quarter.var(axis=0, ddof=1) / len(WHOLE)
        bias, of_backgrounds = self.covariance.background_noise(weights, whitening, exposure)
        return float(np.mean(products)) - bias, of_signal + of_backgrounds

    def as_simulated(self, exposures: Array) -> Array:
        """Return the Asimov Z of the test that these simulated events give, at each exposure.

        The closest separable state depends on the luminosity, so it is found again for each.
        """
        z = expected_significance(self.model, exposures)
        if self.is_witness:
            grid = self.channels[0].config.separable.grid.refined()
            nulls = state_yields(self.channels, grid.extreme_states())
            for index, whitening in enumerate(map(self.covariance.whitening, exposures)):
                closest, own = (self._gaussian(whitening, x) for x in (nulls, self.own_null))
                z[index] *= min((1 - MARGIN) * np.sqrt(closest / own), 1) if own else 1
        return z

    def unbiased(self, exposures: Array) -> Array:
        """Return the Z of unlimited simulated events and its error, as (2, exposure).

        Z^2 has a Gaussian error, and the error of Z is the longer side of the resulting interval.
        """
        found = []
        asimov = expected_significance(self.model, exposures)
        for exposure, z in zip(exposures, asimov, strict=True):
            whitening = self.covariance.whitening(exposure)
            square, variance = self._cross_validated(whitening, exposure)
            ratio = (z**2 + SMALL) / (self._gaussian(whitening, self.own_null) + SMALL)
            squares = max(square, 0) + np.sqrt(variance) * np.array([-1, 0, 1])
            low, middle, high = np.sqrt(np.maximum(ratio * (squares + SMALL) - SMALL, 0))
            found.append((middle, max(middle - low, high - middle)))
        return np.transpose(found) * (1 - MARGIN if self.is_witness else 1)
