"""Truth-level state tomography: the density matrix and its measures, with statistical errors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.entanglement import measures
from hwwbell.physics.frames import Decay
from hwwbell.physics.wigner import density_matrix, event_coefficients

__all__ = ["Tomography", "estimate_state"]

STEP = 1e-6


@dataclass(frozen=True)
class Tomography:
    """An estimate of the expansion C of `wigner`, with its covariance."""

    events: int
    expansion: Array
    covariance: Array

    def measures(self) -> dict[str, tuple[float, float]]:
        """The value and the propagated error of each of `entanglement.measures`."""
        variances, axes = np.linalg.eigh(self.covariance)
        shifts = (axes * np.sqrt(np.maximum(variances, 0))).T.reshape(-1, 9, 9)
        central = measures(density_matrix(self.expansion))
        nudged = measures(density_matrix(self.expansion + STEP * shifts))
        errors = {name: np.linalg.norm(nudged[name] - central[name]) / STEP for name in central}
        # The bound is quadratic in C, so noise adds to it on average its value on the noise.
        noise = measures(density_matrix(shifts))["concurrence_bound"].sum()
        central["concurrence_bound"] = central["concurrence_bound"] - noise
        return {name: (float(central[name]), float(errors[name])) for name in central}

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{name}</td><td>{value:.3f} ± {error:.3f}</td></tr>"
            for name, (value, error) in self.measures().items()
        )
        return f"<table><tr><th>Measure</th><th>{self.events:,} events</th></tr>{rows}</table>"

    def as_dict(self) -> dict[str, Any]:
        """Plain numbers: `a`, `b`, `c`, `i3` and the measures, each with its `_error`."""
        content: dict[str, Any] = {"events": self.events}
        errors = np.sqrt(np.maximum(np.diag(self.covariance), 0)).reshape(9, 9)
        for suffix, matrix in (("", self.expansion), ("_error", errors)):
            content[f"a{suffix}"] = (3 * matrix[1:, 0]).tolist()
            content[f"b{suffix}"] = (3 * matrix[0, 1:]).tolist()
            content[f"c{suffix}"] = matrix[1:, 1:].tolist()
        found = self.measures()
        for name, (value, error) in {"i3": found["i3_xy"], **found}.items():
            content[name], content[f"{name}_error"] = value, error
        return content


def estimate_state(batches: Iterable[tuple[Decay, Array]]) -> Tomography | None:
    """The weighted mean over batches of decays and weights; None if too few have their truth."""
    events, total = 0, 0.0
    first, second = np.zeros(81), np.zeros((81, 81))
    for decay, weight in batches:
        known = np.isfinite(decay.plus + decay.minus).all(axis=1)
        values = event_coefficients(decay.plus[known], decay.minus[known]).reshape(-1, 81)
        values *= weight[known, None]
        events, total = events + len(values), total + weight[known].sum()
        first, second = first + values.sum(axis=0), second + values.T @ values
    if events < 2 or total <= 0:
        return None
    mean = first / total
    # C[0, 0] is 1/9 in every event, so row 0 of `second` holds the sums with squared weights.
    centre = np.eye(81) - 9 * np.outer(mean, np.eye(81)[0])
    return Tomography(events, mean.reshape(9, 9), centre @ second @ centre.T / total**2)
