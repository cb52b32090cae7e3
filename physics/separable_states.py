"""The separable states of the W pair, given Jz = 0, on a grid of the two W masses.

A state with Jz = 0 is separable exactly when it has no coherences, that is, when it is a mixture of
the *populations* |+,->, |0,0> and |-,+>. No observable that hwwbell fits tells |+,-> from |-,+>, so
the two are one *transverse* population; |0,0> is the *longitudinal* one.

A state is written as its *rates*: the amount of each population in each cell of the grid, relative
to the Standard Model's. With all rates 1 it is the Standard Model without its coherences.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.states import kappa, mass_spectrum

POLARISATIONS = ("transverse", "longitudinal")
SPECTRUM_NODES = 400
THRESHOLD_SHARES = np.array([2 / 3, 1 / 3])
"""The shares of the two populations where the W masses add up to the Higgs mass."""


@dataclass(frozen=True)
class MassGrid:
    """Bins of the lighter and of the heavier W's mass, by their inner edges in GeV."""

    light_edges: tuple[float, ...]
    heavy_edges: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of a state's rates: (polarisation, light bin, heavy bin)."""
        return len(POLARISATIONS), len(self.light_edges) + 1, len(self.heavy_edges) + 1

    @property
    def cells(self) -> int:
        """The number of pairs of a light and a heavy bin."""
        _, light_bins, heavy_bins = self.shape
        return light_bins * heavy_bins

    def cell_of(self, light_mass: Array, heavy_mass: Array) -> Array:
        """Return each event's cell, counted by light bin first."""
        light_bin = np.searchsorted(self.light_edges, light_mass, "right")
        heavy_bin = np.searchsorted(self.heavy_edges, heavy_mass, "right")
        return np.ravel_multi_index((light_bin, heavy_bin), self.shape[1:])

    def refined(self) -> "MassGrid":
        """Return the grid with each bin of the lighter mass cut in two, as the null uses it."""
        lightest, heaviest = self.light_edges[0] / 3, max(55, self.light_edges[-1] + 3)
        edges = np.array([lightest, *self.light_edges, heaviest])
        middles = (edges[:-1] + edges[1:]) / 2
        return MassGrid(tuple(sorted([*self.light_edges, *middles.tolist()])), self.heavy_edges)

    @functools.cache  # noqa: B019 (a process has only a few grids)
    def standard_populations(self) -> Array:
        """Return the Standard Model's probability of each population in each cell, before any cut.

        At given masses, the transverse share is 2 / (2 + kappa^2). The result has `shape`.
        """
        heavy_mass, light_mass, probability = mass_spectrum(SPECTRUM_NODES)
        transverse_share = 2 / (2 + kappa(heavy_mass, light_mass) ** 2)
        cell = self.cell_of(light_mass, heavy_mass)
        shares = transverse_share, 1 - transverse_share
        populations = [np.bincount(cell, probability * share, self.cells) for share in shares]
        return np.reshape(populations, self.shape)

    def extreme_states(self) -> Array:
        """Return the rates of the states of which every other is a sum: (state, *`shape`).

        Each lives in one bin of the lighter mass, and is purely transverse or purely longitudinal
        in each bin of the heavier one. So a sum of them may have any spectrum of the lighter mass
        and any populations in each cell, while the heavier W keeps its line shape.
        """
        populations = self.standard_populations()
        shares = np.broadcast_to(THRESHOLD_SHARES[:, None, None], self.shape).copy()
        np.divide(populations, populations.sum(axis=0), out=shares, where=populations > 0)
        _, light_bins, heavy_bins = self.shape
        states = []
        for light_bin in range(light_bins):
            for polarisations in itertools.product(range(len(POLARISATIONS)), repeat=heavy_bins):
                chosen = polarisations, light_bin, range(heavy_bins)
                rates = np.zeros(self.shape)
                rates[chosen] = 1 / shares[chosen]
                states.append(rates)
        return np.array(states)

    def smoothed_states(self, width: float) -> Array:
        """Return the `extreme_states` with less MC noise, as rates: (state, *`shape`).

        A cell's template is replaced by a straight line in the lighter mass, fitted to the cells
        around it with Gaussian weights of this `width` in GeV. The fit is linear in the cells'
        templates, so it is itself a set of rates, of which some may be negative.
        """
        edges, probability = np.array(self.light_edges), self.standard_populations()
        masses = np.array([edges[0] - 2, *(edges[:-1] + edges[1:]) / 2, edges[-1] + 2])
        # The axes are: polarisation, the state's light bin, a neighbour's light bin, heavy bin.
        distance = (masses - masses[:, None])[..., None]
        kernel = np.exp(-0.5 * (distance / max(width, 1e-3)) ** 2)

        def weighted_sum(values: Array) -> Array:
            return (values * probability[:, None]).sum(axis=2, keepdims=True)

        kernel = kernel / np.maximum(weighted_sum(kernel), 1e-30)
        mean = weighted_sum(kernel * distance)
        variance = weighted_sum(kernel * (distance - mean) ** 2)
        line = kernel * (1 - mean * (distance - mean) / (variance + 1e-6))
        return np.einsum("splh,plnh->spnh", self.extreme_states() * probability, line)
