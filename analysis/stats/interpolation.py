"""How a systematic effect that is known at theta = -1, 0 and +1 is continued to any theta.

The formulas are pyhf's defaults and HistFactory's (Cranmer et al., CERN-OPEN-2012-016): `code4` for
a rate and `code4p` for a shape. Each has two continuous derivatives.
"""

import math

import numpy as np

from hwwbell.physics.arrays import Array

POWERS = np.arange(7)
AT_THE_ENDS = [
    [math.perm(power, order) * end ** (power - order) for power in POWERS[1:]]
    for end in (1.0, -1.0)
    for order in (0, 1, 2)
]
"""The value and the first two derivatives of theta^1 ... theta^6, at +1 and then at -1."""


def smooth_absolute(theta: Array) -> tuple[Array, Array]:
    """Return |theta| with its corner rounded off, and the derivative of that.

    Between -1 and 1 it is (15 theta^2 - 10 theta^4 + 3 theta^6) / 8. A `histosys` adds
    theta (high - low) / 2 + smooth_absolute(theta) ((high + low) / 2 - nominal) to a template.
    """
    inside = theta.clip(-1, 1)
    square = inside**2
    rounded = square * (15 / 8 + square * (3 / 8 * square - 10 / 8))
    slope = inside * (15 / 4 + square * (9 / 4 * square - 5))
    return rounded + np.abs(theta - inside), slope


def rate_coefficients(high: Array, low: Array) -> Array:
    """Return the coefficients of theta^0 ... theta^6 of `normsys` factors, along a new last axis.

    A factor is high^theta above 1 and low^-theta below -1. Between, it is the polynomial of degree
    6 that is 1 at theta = 0 and meets both with two derivatives.
    """
    growth_above, growth_below = np.log(high), -np.log(low)
    at_the_ends = [high - 1, high * growth_above, high * growth_above**2]
    at_the_ends += [low - 1, low * growth_below, low * growth_below**2]
    return np.insert(np.stack(at_the_ends, axis=-1) @ np.linalg.inv(AT_THE_ENDS).T, 0, 1, axis=-1)


def rate_factors(coefficients: Array, theta: Array) -> tuple[Array, Array]:
    """Return the product of the `normsys` factors on each sample, and its logarithm's derivatives.

    `coefficients` has the shape (modifiers, samples, powers) and `theta` (modifiers, fits). The
    product has the shape (samples, fits), and the derivatives (modifiers, samples, fits).
    """
    inside = theta.clip(-1, 1)
    powers = np.ones((len(theta), len(POWERS), theta.shape[1]))
    for power in POWERS[1:]:
        np.multiply(powers[:, power - 1], inside, out=powers[:, power])
    factors = coefficients @ powers
    growth = coefficients[:, :, 1:] @ (powers[:, :-1] * POWERS[1:, None])
    growth /= factors
    # Beyond an end the logarithmic derivative stays what it is there.
    return factors.prod(axis=0) * np.exp(np.einsum("msf,mf->sf", growth, theta - inside)), growth
