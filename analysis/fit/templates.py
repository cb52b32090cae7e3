"""The templates of one channel, with their variations at one standard deviation."""

from collections.abc import Sequence
from dataclasses import dataclass

import hist
import numpy as np

from hwwbell.analysis.config import Bootstrap, Config
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.variations import Shift
from hwwbell.processors.rows import ALL

__all__ = ["Templates", "bootstrap_modes"]

ENTANGLED = ("entangled",)
MAX_RESIDUAL = 0.9
"""A larger unfolding residual would take the downward template to zero."""


class Stored:
    """One sample's histogram as an array of (template, variation, bin), outer bins included."""

    def __init__(self, histogram: hist.Hist) -> None:
        self.templates, self.variations = (list(axis) for axis in histogram.axes[:2])
        self.view = histogram.view()
        self.edges = histogram.axes[2].edges[1:-1]

    def __call__(self, templates: Sequence[str], variation: str) -> Array:
        """Sums of weights and of their squares, added over `templates`."""
        cells = self.view[
            [self.templates.index(x) for x in templates], self.variations.index(variation)
        ]
        return np.stack([cells["value"].sum(axis=0), cells["variance"].sum(axis=0)])


@dataclass(frozen=True)
class Templates:
    """The histograms of one channel, as the fit sees them."""

    config: Config
    region: str
    observable: str
    stored: dict[tuple[str, str], Stored]
    """By sample and label."""

    @classmethod
    def of(cls, config: Config, channel: str, histograms: dict[str, hist.Hist]) -> "Templates":
        """The templates of `channel`."""
        found = {tuple(key.split("/")): histogram for key, histogram in histograms.items()}
        stored = {(key[1], key[2]): Stored(x) for key, x in found.items() if key[0] == channel}
        region, observable = channel.split("-")[:2]
        if not stored:
            raise HwwbellError(f"region '{region}': no event passes its cuts")
        return cls(config, region, observable, stored)

    @property
    def edges(self) -> Array:
        """The bin edges."""
        return next(iter(self.stored.values())).edges

    def _sums(self, sample: str, templates: Sequence[str], variation: str) -> Array:
        stored = self.stored.get((sample, variation))
        if stored is not None:
            variation = NOMINAL
        elif (
            stored := self.stored.get((sample, NOMINAL))
        ) is None or variation not in stored.variations:
            return np.zeros((2, len(self.edges) + 1))
        return stored(templates, variation)

    def sums(self, sample: str, templates: Sequence[str] = (), variation: str = NOMINAL) -> Array:
        """Yields and their variances. `templates` are added; by default the Standard Model's."""
        is_signal = sample == self.config.signal
        sums = self._sums(sample, (templates or ENTANGLED) if is_signal else (ALL,), variation)
        inside, total = sums[:, 1:-1].copy(), sums[0].sum()
        is_fitted = self.config.regions[self.region].role == "signal"
        binning = self.config.observables.get(self.observable) if is_fitted else None
        if binning is None or binning.outside == "edge":
            inside[:, 0] += sums[:, 0]
            inside[:, -1] += sums[:, -1]
        if is_signal and self.config.equal_yields:
            total = self._sums(sample, ENTANGLED, variation)[0].sum()
        scale = total / inside[0].sum() if inside[0].sum() else 0.0
        return inside * np.array([[scale], [scale**2]])

    def background(self) -> Array:
        """Yields and variances of all backgrounds together."""
        parts = [self.sums(name) for name in self.config.with_role("background")]
        return np.sum([0 * self.sums(self.config.signal), *parts], axis=0)

    def total(self) -> Array:
        """The Standard Model's expected yields."""
        return self.sums(self.config.signal)[0] + self.background()[0]

    def varied(self, sample: str, templates: Sequence[str], name: str) -> tuple[Array, Array]:
        """The yields one standard deviation up and down in a configured variation."""
        variation, nominal = self.config.variations[name], self.sums(sample, templates)[0]
        up, down = (self.sums(sample, templates, f"{name}_{side}")[0] for side in ("up", "down"))
        if isinstance(variation, Shift):
            # A change beyond 100% is a stray event, and its mirror image a negative yield.
            change = np.clip((up - down) / (2 * variation.lever), -abs(nominal), abs(nominal))
            return nominal + change, nominal - change
        return up, 2 * nominal - up if getattr(variation, "down", None) == () else down

    def unfolding_residual(self, sample: str) -> Array:
        """|reconstructed / true - 1| of a process's I3 shape, with the tag that all events get."""
        measured, true = self.sums(sample)[0], self.sums(sample, (), "truth")[0]
        if true.sum() <= 0:
            raise HwwbellError(f"the systematic 'unfolding' needs truth, which '{sample}' lacks")
        true = true * measured.sum() / true.sum()
        ratio = np.divide(measured, true, out=np.full_like(true, np.inf), where=true > 0)
        return np.minimum(np.abs(ratio - 1), MAX_RESIDUAL)


def bootstrap_modes(sums: Array, settings: Bootstrap, seed: int) -> Array:
    """The leading principal components of a template's relative bootstrap covariance: (mode, bin).

    Resampling the events at a fixed total is resampling each bin's effective events, which needs
    only the sums of weights and of their squares.
    """
    values, variances = sums
    filled = (values > 0) & (variances > 0)
    if filled.sum() < 2:
        return np.zeros((0, len(values)))
    effective = values[filled] ** 2 / variances[filled]
    drawn = (
        np.random.default_rng(seed).poisson(effective, (settings.replicas, len(effective)))
        / effective
    )
    drawn /= np.maximum(drawn @ values[filled] / values[filled].sum(), 1e-12)[:, None]
    eigenvalues, vectors = np.linalg.eigh(np.cov(drawn, rowvar=False))
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1]
    enough = 1 + np.searchsorted(np.cumsum(eigenvalues), settings.variance * eigenvalues.sum())
    count = min(int(enough), int((eigenvalues > 1e-8).sum()), settings.max_modes)
    modes = np.zeros((count, len(values)))
    modes[:, filled] = (vectors[:, :count] * np.sqrt(eigenvalues[:count])).T
    # An eigenvector's sign is arbitrary, so one is chosen.
    return modes * np.sign(modes[np.arange(count), np.abs(modes).argmax(axis=1)])[:, None]
