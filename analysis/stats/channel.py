"""The expected yields of one HistFactory channel, with exact derivatives, for many fits at once.

Interpolation is pyhf's default: `code4` for `normsys` and `code4p` for `histosys`.
"""

from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["Channel"]

POWERS = np.arange(7)
# The value and two derivatives of theta^1..theta^6, at +1 and then at -1.
MATCHING = np.array(
    [
        [np.prod(power - np.arange(order)) * side ** (power - order) for power in POWERS[1:]]
        for side in (1.0, -1.0)
        for order in range(3)
    ]
)


def _of_type(channel: dict[str, Any], kind: str) -> list[tuple[int, dict[str, Any]]]:
    return [
        (position, modifier)
        for position, sample in enumerate(channel["samples"])
        for modifier in sample["modifiers"]
        if modifier["type"] == kind
    ]


class Channel:
    """One channel of a pyhf workspace. `index` gives each parameter's (first) position."""

    def __init__(self, channel: dict[str, Any], index: dict[str, int]) -> None:
        self.name: str = channel["name"]
        self.samples: list[str] = [sample["name"] for sample in channel["samples"]]
        self.nominal = np.array([sample["data"] for sample in channel["samples"]], float)
        samples, self.bins = self.nominal.shape

        factors = _of_type(channel, "normfactor")
        self.factor_index = np.unique([index[m["name"]] for _, m in factors]).astype(int)
        self.has_factor = np.zeros((len(self.factor_index), samples), bool)
        for sample, modifier in factors:
            self.has_factor[self.factor_index == index[modifier["name"]], sample] = True

        norms = [
            (sample, modifier)
            for sample, modifier in _of_type(channel, "normsys")
            if max(abs(modifier["data"][side] - 1) for side in ("hi", "lo")) > 1e-13
        ]
        self.norm_index = np.unique([index[m["name"]] for _, m in norms]).astype(int)
        up, down = np.zeros((2, len(self.norm_index), samples))
        for sample, modifier in norms:
            if min(modifier["data"].values()) <= 0:
                raise HwwbellError(
                    f"region '{self.name}', sample '{self.samples[sample]}': '{modifier['name']}' "
                    "takes the yield to zero; a prior is log-normal, so 100% is +1.0 and -0.5"
                )
            row = self.norm_index == index[modifier["name"]]
            up[row, sample] = np.log(modifier["data"]["hi"])
            down[row, sample] = -np.log(modifier["data"]["lo"])
        self.log_up, self.log_down = up, down
        ends = [np.exp(up) * up**n - (n == 0) for n in range(3)]
        ends += [np.exp(-down) * down**n - (n == 0) for n in range(3)]
        self.polynomial = np.linalg.solve(MATCHING, np.stack(ends, axis=1))

        shapes = _of_type(channel, "histosys")
        self.shape_index = np.unique([index[m["name"]] for _, m in shapes]).astype(int)
        odd, even = np.zeros((2, len(self.shape_index), samples, self.bins))
        for sample, modifier in shapes:
            row = self.shape_index == index[modifier["name"]]
            high, low = (np.array(modifier["data"][side]) for side in ("hi_data", "lo_data"))
            odd[row, sample] = (high - low) / 2
            even[row, sample] = (high + low) / 2 - self.nominal[sample]
        self.shapes = np.concatenate([odd, even])

        stats = _of_type(channel, "staterror")
        self.stat_index = index[stats[0][1]["name"]] + np.arange(self.bins) if stats else None
        self.has_stat = np.isin(np.arange(samples), [sample for sample, _ in stats])

    def _normalisations(self, theta: Array) -> tuple[Array, Array]:
        """Each `normsys` factor and its logarithmic derivative: (modifiers, fits, samples)."""
        powers = np.vander(theta.T.ravel(), 7, increasing=True).reshape(*theta.T.shape, 7)
        value = 1 + powers[..., 1:] @ self.polynomial
        slope = (powers[..., :-1] * POWERS[1:]) @ self.polynomial / value
        fit, modifier = np.nonzero(np.abs(theta) > 1)
        beyond = theta[fit, modifier, None]
        slope[modifier, fit] = np.where(beyond > 0, self.log_up[modifier], self.log_down[modifier])
        value[modifier, fit] = np.exp(beyond * slope[modifier, fit])
        return value, slope

    def yields(self, parameters: Array, jacobian: Array | None = None) -> Array:
        """Yields as (fits, samples, bins). Derivatives of their sum are added to `jacobian`."""
        fits = len(parameters)
        theta = parameters[:, self.shape_index]
        inside, square = np.abs(theta) <= 1, theta**2
        bend = np.where(inside, square * (15 + square * (3 * square - 10)) / 8, np.abs(theta))
        shifts = np.tensordot(np.concatenate([theta, bend], axis=1), self.shapes, axes=1)
        templates = self.nominal + shifts

        norms, slopes = self._normalisations(parameters[:, self.norm_index])
        factors = np.where(self.has_factor[:, None], parameters.T[self.factor_index, :, None], 1)
        scale = np.broadcast_to(norms.prod(axis=0)[:, :, None], templates.shape)
        rate = factors.prod(axis=0)[:, :, None]
        if self.stat_index is not None:
            if jacobian is not None:
                covered = (rate * scale * templates)[:, self.has_stat].sum(axis=1)
                jacobian[:, np.arange(self.bins), self.stat_index] += covered
            scale = scale * np.where(
                self.has_stat[:, None], parameters[:, None, self.stat_index], 1
            )
        unrated = scale * templates
        yields = rate * unrated
        if jacobian is None:
            return yields

        # A factor may be zero, so its derivative is the product of those before and after it.
        others = np.ones_like(factors)
        others[1:] = np.cumprod(factors[:-1], axis=0)
        others[:-1] *= np.cumprod(factors[:0:-1], axis=0)[::-1]
        others *= self.has_factor[:, None]
        jacobian[:, :, self.factor_index] += (others.swapaxes(0, 1) @ unrated).swapaxes(1, 2)
        jacobian[:, :, self.norm_index] += (slopes.swapaxes(0, 1) @ yields).swapaxes(1, 2)
        parts = ((rate * scale).transpose(2, 0, 1) @ self.shapes.T).swapaxes(0, 1)
        odd, even = parts.reshape(fits, self.bins, 2, -1).transpose(2, 0, 1, 3)
        turn = np.where(inside, theta * (15 + square * (9 * square - 20)) / 4, np.sign(theta))
        jacobian[:, :, self.shape_index] += odd + even * turn[:, None]
        return yields
