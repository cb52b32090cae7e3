"""The Gaussian form of a likelihood, in which a difference d of yields has Z^2 = d^T C^-1 d.

The covariance of the bins is C = diag(expected / exposure) + S S^T. Each column of S is the shift
of the yields when one floating parameter moves by the width of its prior. The exposure is the
luminosity relative to the workspace's.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.propagation import yield_slopes
from hwwbell.physics.arrays import Array

__all__ = ["BinCovariance"]

FREE_WIDTH = 100.0
"""The width of the prior that stands for no prior, on a rate that is near 1."""


class BinCovariance:
    """The covariance C of the bins of `channels`, as the likelihood `model` has it under its null.

    With `for_any_state`, the signal's own rate is left out of C, because the state sets it.
    """

    def __init__(self, model: Model, channels: Sequence[Templates], *, for_any_state: bool) -> None:
        point = model.at(**{POI: 0.0})
        model.check_yields(point)
        self.expected = model.expected(point[None])[0]

        backgrounds = channels[0].config.with_role("background")
        slopes = [yield_slopes(channel, point) for channel in model.channels]
        total = np.hstack([own.sum(axis=1) for own in slopes]).T
        by_background = np.zeros((len(backgrounds), *total.shape))
        self.backgrounds, variances = np.zeros((2, len(backgrounds), len(total)))
        for index, name in enumerate(backgrounds):
            chosen = [np.array(channel.samples) == name for channel in model.channels]
            by_background[index] = np.hstack(
                [own[:, mask].sum(axis=1) for own, mask in zip(slopes, chosen, strict=True)]
            ).T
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
