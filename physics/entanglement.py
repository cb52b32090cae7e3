"""Measures of the entanglement of two qutrits, and the state tomography that estimates them.

A density matrix has the shape (..., 9, 9). Tomography takes it from the true decay angles.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import JsonValue

from hwwbell.physics.angular import PLANES, bell_operator
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.frames import Decay
from hwwbell.physics.wigner import density_matrix, event_coefficients

BOTH_LONGITUDINAL = 4
"""The index of |0,0> among the nine states."""


def _indices_apart(rho: Array) -> Array:
    """Return rho with an index for each W: rho[a, b, c, d] = <a,b| rho |c,d>."""
    return rho.reshape(*rho.shape[:-2], 3, 3, 3, 3)


def _partial_transpose(rho: Array) -> Array:
    """Return rho with the second W's indices swapped: <a,b| rho^T |c,d> = <a,d| rho |c,b>."""
    return _indices_apart(rho).swapaxes(-1, -3).reshape(rho.shape)


def expectation(rho: Array, operator: Array) -> Array:
    """Return the expectation value Tr(rho O) of an `operator` O."""
    return np.einsum("...ab,...ba->...", rho, operator).real


def negativity(rho: Array) -> Array:
    """Return minus the sum of the negative eigenvalues of rho's partial transpose.

    The negativity of a separable state is 0.
    """
    return np.maximum(-np.linalg.eigvalsh(_partial_transpose(rho)), 0).sum(axis=-1)


def negativity_witness(rho: Array) -> Array:
    """Return an operator whose expectation is the negativity of `rho`, and at most any state's.

    The operator is minus the partial transpose of the projector on the negative eigenvalues.
    """
    values, vectors = np.linalg.eigh(_partial_transpose(rho))
    negative = vectors * (values < 0)[..., None, :]
    return -_partial_transpose(negative @ negative.conj().swapaxes(-1, -2))


def concurrence_bound(rho: Array) -> Array:
    """Return Mintert and Buchleitner's lower bound on the squared concurrence.

        c2_MB = 2 Tr(rho^2) - Tr(rho_A^2) - Tr(rho_B^2)

    rho_A and rho_B are the states of each W alone. The bound is positive only if rho is entangled.
    """

    def purity(matrix: Array) -> Array:
        return (np.abs(matrix) ** 2).sum(axis=(-1, -2))

    apart = _indices_apart(rho)
    first, second = np.einsum("...abcb->...ac", apart), np.einsum("...abad->...bd", apart)
    return 2 * purity(rho) - purity(first) - purity(second)


def measures(rho: Array) -> Columns:
    """Return I3 in each plane, the longitudinal fraction, and both measures of entanglement."""
    return {
        **{f"i3_{plane}": expectation(rho, bell_operator(plane)) for plane in PLANES},
        "longitudinal_fraction": rho[..., BOTH_LONGITUDINAL, BOTH_LONGITUDINAL].real,
        "negativity": negativity(rho),
        "concurrence_bound": concurrence_bound(rho),
    }


STEP = 1e-6
NOISE_DRAWS = 100


@dataclass(frozen=True)
class Tomography:
    """A measured spin state of the W pair, with its statistical errors.

    `expansion`, (9, 9), holds the state's coefficients C in the Gell-Mann matrices, as `wigner`
    defines them, and `covariance` is theirs: (81, 81).
    """

    events: int
    expansion: Array
    covariance: Array

    @cached_property
    def _noise(self) -> Array:
        """The independent fluctuations of rho, each of one standard deviation: (81, 9, 9)."""
        variances, axes = np.linalg.eigh(self.covariance)
        return density_matrix((axes * np.sqrt(np.maximum(variances, 0))).T.reshape(-1, 9, 9))

    def negativity_interval(self) -> tuple[float, float]:
        """Return an interval that holds the true negativity in at least 68% of samples.

        Noise raises the negativity of the estimate, most of all near a separable state, so the
        estimate plus its error is the upper end. The lower end comes from `negativity_witness`,
        whose mean cannot exceed the true negativity if the witness is chosen on one half of the
        events and measured on the other. The estimate plus a draw of its own noise, and the
        estimate minus that draw, are independent, and so stand in for the two halves.
        """
        rho = density_matrix(self.expansion)
        sizes = np.random.default_rng(0).normal(size=(NOISE_DRAWS, len(self._noise)))
        draws = np.tensordot(np.concatenate([sizes, -sizes]), self._noise, axes=1)
        witnesses = negativity_witness(rho + draws)
        low = expectation(rho - draws, witnesses).mean()
        responses = np.einsum("nab,wba->wn", self._noise, witnesses, optimize=True).real
        error = np.sqrt(np.sum(responses**2, axis=1).mean())
        return max(float(low - error), 0.0), float(negativity(rho) + error)

    def measures(self) -> dict[str, tuple[float, float]]:
        """Return the value and the error of I3 and of each measure of entanglement, by name.

        Errors are propagated from the covariance. The negativity is given as the middle and the
        half width of `negativity_interval`.

        Examples:
            >>> state = hwwbell.tomography(hwwbell.open_files("bundled:hww_sm_truth"))
            >>> value, error = state.measures()["i3_yz"]
            >>> value - 5 * error > 2  # local hidden variables keep I3 at or below 2
            True
        """
        rho = density_matrix(self.expansion)
        values, nudged = measures(rho), measures(rho + STEP * self._noise)
        errors = {name: np.linalg.norm(nudged[name] - values[name]) / STEP for name in values}
        # The bound is quadratic in rho, so noise adds to it on average its value on the noise.
        values["concurrence_bound"] -= measures(self._noise)["concurrence_bound"].sum()
        found = {name: (float(values[name]), float(errors[name])) for name in values}
        low, high = self.negativity_interval()
        return found | {"negativity": ((low + high) / 2, (high - low) / 2)}

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{name}</td><td>{value:.3f} ± {error:.3f}</td></tr>"
            for name, (value, error) in self.measures().items()
        )
        return f"<table><tr><th>Measure</th><th>{self.events:,} events</th></tr>{rows}</table>"

    def as_dict(self) -> dict[str, JsonValue]:
        """Return the coefficients `a`, `b` and `c` and all measures, each with its `_error`."""
        content: dict[str, JsonValue] = {"events": self.events}
        errors = np.sqrt(np.maximum(np.diag(self.covariance), 0)).reshape(9, 9)
        for suffix, matrix in (("", self.expansion), ("_error", errors)):
            content[f"a{suffix}"] = (3 * matrix[1:, 0]).tolist()
            content[f"b{suffix}"] = (3 * matrix[0, 1:]).tolist()
            content[f"c{suffix}"] = matrix[1:, 1:].tolist()
        found = self.measures()
        for name, (value, error) in {"i3": found["i3_xy"], **found}.items():
            content[name], content[f"{name}_error"] = value, error
        middle, half_width = found["negativity"]
        return content | {"negativity_interval": [middle - half_width, middle + half_width]}


def estimate_state(batches: Iterable[tuple[Decay, Array]]) -> Tomography | None:
    """Measure the spin state from batches of decays and weights. Too few events give None.

    With each event's estimate c and weight w, C = sum(w c) / sum(w), and its covariance is
    sum(w^2 (c - C) (c - C)^T) / sum(w)^2.
    """
    events, total_weight = 0, 0.0
    sums, sums_of_products = np.zeros(81), np.zeros((81, 81))
    for decay, weight in batches:
        known = np.isfinite(decay.plus + decay.minus).all(axis=1)
        weighted = event_coefficients(decay.plus[known], decay.minus[known]).reshape(-1, 81)
        weighted *= weight[known, None]
        events += len(weighted)
        total_weight += weight[known].sum()
        sums += weighted.sum(axis=0)
        sums_of_products += weighted.T @ weighted
    if events < 2 or total_weight <= 0:
        return None
    mean = sums / total_weight
    # c[0] is 1/9 in every event, so subtracting C is the linear map c -> c - 9 c[0] C.
    subtract_mean = np.eye(81) - 9 * np.outer(mean, np.eye(81)[0])
    covariance = subtract_mean @ sums_of_products @ subtract_mean.T / total_weight**2
    return Tomography(events, mean.reshape(9, 9), covariance)
