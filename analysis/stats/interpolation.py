"""How a systematic effect that is known at theta = -1, 0 and +1 is continued to any theta.

These are pyhf's defaults and HistFactory's (Cranmer et al., CERN-OPEN-2012-016): `code4` for a
rate and `code4p` for a shape. Each has two continuous derivatives. The fit is the last axis of
every array here.
"""

import math

import numpy as np

from hwwbell.physics.arrays import Array

__all__ = ["RateCurves", "smooth_absolute"]

DEGREE = 6
POWERS = np.arange(1, DEGREE + 1)
ORDERS = (0, 1, 2)
AT_THE_ENDS = np.array(
    [
        [math.perm(power, order) * end ** (power - order) for power in POWERS]
        for end in (1.0, -1.0)
        for order in ORDERS
    ]
)
"""The value and the first two derivatives of theta^1 ... theta^6, at +1 and then at -1."""


def smooth_absolute(theta: Array) -> tuple[Array, Array]:
    """|theta| with its corner rounded off, and the derivative of that.

    Between -1 and 1 it is (15 theta^2 - 10 theta^4 + 3 theta^6) / 8. A `histosys` adds
    theta (high - low) / 2 + smooth_absolute(theta) ((high + low) / 2 - nominal) to a template.
    """
    inside = theta.clip(-1, 1)
    square = inside**2
    rounded = square * (15 + square * (3 * square - 10)) / 8
    slope = inside * (15 + square * (9 * square - 20)) / 4
    return rounded + np.abs(theta - inside), slope


class RateCurves:
    """The factors that the `normsys` modifiers put on the samples.

    A factor is high^theta above 1 and low^-theta below -1. Between, it is the polynomial of degree
    6 that is 1 at theta = 0 and meets both with two derivatives. `high` and `low` are
    (modifiers, samples), and 1 where a modifier leaves a sample alone.
    """

    def __init__(self, high: Array, low: Array) -> None:
        growth_above, growth_below = np.log(high), -np.log(low)
        at_the_ends = [high - 1, high * growth_above, high * growth_above**2]
        at_the_ends += [low - 1, low * growth_below, low * growth_below**2]
        self.coefficients = np.stack(at_the_ends, axis=-1) @ np.linalg.inv(AT_THE_ENDS).T
        """Of theta^1 ... theta^6: (modifiers, samples, powers)."""

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """The factors and their logarithmic derivatives, as (modifiers, samples, fits).

        `theta` is (modifiers, fits).
        """
        inside = theta.clip(-1, 1)
        powers = np.ones((len(theta), DEGREE + 1, theta.shape[1]))
        for power in POWERS:
            powers[:, power] = powers[:, power - 1] * inside
        factor = 1 + self.coefficients @ powers[:, 1:]
        growth = (self.coefficients * POWERS) @ powers[:, :-1] / factor
        # Beyond an end the logarithmic derivative stays what it is there.
        factor *= np.exp(growth * (theta - inside)[:, None])
        return factor, growth
