"""The templates of one channel, which is one observable in one region, as a fit sees them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import hist
import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.hypotheses import ENTANGLED, SeparableState, Template
from hwwbell.analysis.storage.histogram_file import read_histograms
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.processors.rows import ALL, QUARTERS, population_names
from hwwbell.samples.variations import NOMINAL

Quarters = tuple[int, ...]
"""A choice among the four independent quarters of the signal's events."""
WHOLE: Quarters = (0, 1, 2, 3)
HALVES: tuple[Quarters, Quarters] = ((0, 1), (2, 3))

MAX_RESIDUAL = 0.9
"""The largest unfolding residual. A larger one would take the downward template to zero."""


class BinSums(NamedTuple):
    """Sums of weights and of their squares. The last axis is the bin."""

    values: Array
    variances: Array

    def effective_events(self) -> Array:
        """Return the number of unweighted events that would have the same relative error."""
        empty = np.zeros_like(self.values)
        return np.divide(self.values**2, self.variances, out=empty, where=self.variances > 0)

    def total(self) -> "BinSums":
        """Return the sums of all bins together, as one bin."""
        return BinSums(*(part.sum(axis=-1, keepdims=True) for part in self))


def _shape_ratio(theirs: Array, ours: Array) -> Array:
    """Return (theirs / sum of theirs) / (ours / sum of ours) by bin, or 1 where that is unknown.

    The ratio stays between 0 and 2, so that its mirror image about 1 is not negative.
    """
    scaled = ours * theirs.sum()
    return np.divide(theirs * ours.sum(), scaled, np.ones_like(ours), where=scaled > 0).clip(0, 2)


def _added(parts: Iterable[BinSums]) -> BinSums:
    """Return the sums of independent samples together."""
    return BinSums(*np.sum(list(parts), axis=0))


@dataclass(frozen=True)
class Stored:
    """One histogram of `histograms.root`, whose first and last bins are the under- and overflow."""

    templates: dict[str, int]
    """The position of each template on the first axis, by its name."""
    variations: dict[str, int]
    """The position of each variation on the second axis, by its label."""
    edges: Array
    """The bin edges, without those of the under- and overflow."""
    moments: Array
    """The sums of weights and of their squares, with the shape (2, template, variation, bin)."""

    @classmethod
    def of(cls, histogram: "hist.Hist | Stored") -> "Stored":
        """Return the arrays of a histogram."""
        if isinstance(histogram, Stored):
            return histogram
        *categories, observable = histogram.axes
        templates, variations = ({name: i for i, name in enumerate(x)} for x in categories)
        moments = np.array([histogram.values(), histogram.variances()])
        return cls(templates, variations, observable.edges[1:-1], moments)

    def sums(self, templates: Sequence[str], variations: Sequence[str]) -> BinSums:
        """Return each template's mean over `variations`: (template, bin)."""
        columns = self.moments.take([self.variations[name] for name in variations], axis=2)
        values, variances = columns.take([self.templates[x] for x in templates], axis=1).sum(axis=2)
        return BinSums(values / len(variations), variances / len(variations) ** 2)


Histograms = bytes | Mapping[str, Stored]
"""The content of `histograms.root`, or some of its histograms under 'channel/sample/label'."""


@dataclass(frozen=True)
class Templates:
    """The histograms of one channel."""

    config: Config
    region: str
    observable: str
    stored: dict[str, dict[str, Stored]]
    """The histograms by sample, and then by `NOMINAL` or the variation that other files stand
    for."""
    quarters: Quarters = WHOLE
    """The events that the signal's nominal templates are made of, scaled up to the whole."""
    pseudo_data: Array | None = None
    """The events in each bin that an injection test fits in place of the data."""
    known: dict[tuple[str, Template, str], BinSums] = field(default_factory=dict, init=False)
    """The results of `sums` so far, which the several workspaces of a fit share."""

    @classmethod
    def of(cls, config: Config, channel: str, histograms: Mapping[str, hist.Hist | Stored]) -> Self:
        """Return the templates of `channel`, from histograms under 'channel/sample/label'."""
        stored: dict[str, dict[str, Stored]] = {}
        for key, histogram in histograms.items():
            its_channel, sample, label = key.split("/")
            if its_channel == channel:
                stored.setdefault(sample, {})[label] = Stored.of(histogram)
        region, observable = channel.split("-")[:2]
        if not stored:
            raise HwwbellError(f"region '{region}': no event passes its cuts")
        return cls(config, region, observable, stored)

    def part(self, quarters: Quarters) -> Self:
        """Return the channel with the signal from some quarters of its events."""
        return replace(self, quarters=quarters)

    @property
    def edges(self) -> Array:
        """The bin edges."""
        any_sample = next(iter(self.stored.values()))
        return next(iter(any_sample.values())).edges

    @property
    def is_signal_region(self) -> bool:
        """Whether the region histograms the test's observable."""
        return self.config.regions[self.region].role == "signal"

    @property
    def may_be_scaled(self) -> bool:
        """Whether a written workspace scales down the region's large bins."""
        return self.observable == "score" or not self.is_signal_region

    def _with_flow(self, sample: str, templates: Sequence[str], variation: str) -> BinSums:
        """Return the sums as they are stored: (template, bin), with the under- and overflow."""
        by_label = self.stored.get(sample, {})
        if variation != NOMINAL and variation in by_label:
            return by_label[variation].sums(templates, [NOMINAL])
        nominal = by_label.get(NOMINAL)
        if nominal is None or variation not in nominal.variations:
            return BinSums(*np.zeros((2, len(templates), len(self.edges) + 1)))
        if variation == NOMINAL and sample in self.config.signals and self.quarters != WHOLE:
            return nominal.sums(templates, [QUARTERS[index] for index in self.quarters])
        return nominal.sums(templates, [variation])

    def _in_range(self, sample: str, templates: Sequence[str], variation: str) -> BinSums:
        """Return the fitted bins' sums, (template, bin), as `outside` and `equal_yields` ask."""
        stored = np.array(self._with_flow(sample, templates, variation))
        inside, wanted_totals = stored[..., 1:-1].copy(), stored[0].sum(axis=-1)
        binning = self.config.observables.get(self.observable) if self.is_signal_region else None
        if binning is None or binning.outside == "edge":
            inside[..., 0] += stored[..., 0]
            inside[..., -1] += stored[..., -1]
        if sample in self.config.signals and self.config.equal_yields:
            wanted_totals = self._with_flow(sample, [ENTANGLED], variation).values.sum(axis=-1)
        values, variances = inside
        totals = values.sum(axis=-1)
        scale = np.divide(wanted_totals, totals, out=np.zeros_like(totals), where=totals != 0)
        return BinSums(values * scale[:, None], variances * scale[:, None] ** 2)

    def _populations_of(self, sample: str, variation: str) -> BinSums:
        grid = self.config.separable.grid.refined()
        sums = self._in_range(sample, population_names(grid), variation)
        return BinSums(*(part.reshape(*grid.shape, -1) for part in sums))

    def populations(self) -> BinSums:
        """Return the signal by population and refined cell of W masses: (*grid.shape, bin)."""
        return _added(self._populations_of(name, NOMINAL) for name in self.config.signals)

    def _mixture(self, sample: str, state: SeparableState, variation: str) -> BinSums:
        populations, rates = self._populations_of(sample, variation), state.rates[..., None]
        without_truth = self.sums(sample, "unknown", variation)
        # The two populations of a cell are the same events, so their errors add at most linearly.
        cell_errors = (rates * np.sqrt(populations.variances)).sum(axis=0)
        values = (rates * populations.values).sum(axis=(0, 1, 2))
        values += state.rate_without_truth * without_truth.values
        values += state.margin * (self.sums(sample, ENTANGLED, variation).values - values)
        variances = (cell_errors**2).sum(axis=(0, 1))
        return BinSums(values, variances + state.rate_without_truth**2 * without_truth.variances)

    def sums(
        self, sample: str, template: Template = ENTANGLED, variation: str = NOMINAL
    ) -> BinSums:
        """Return a sample's expected events in each bin. `template` matters for signals only."""
        if sample not in self.config.signals:
            template = ALL
        if (key := (sample, template, variation)) not in self.known:
            if isinstance(template, SeparableState):
                self.known[key] = self._mixture(sample, template, variation)
            else:
                (values,), (variances,) = self._in_range(sample, [template], variation)
                self.known[key] = BinSums(values, variances)
        return self.known[key]

    def signal(self, template: Template = ENTANGLED) -> BinSums:
        """Return the expected events of all signals together, in each bin."""
        return _added(self.sums(name, template) for name in self.config.signals)

    def background(self) -> BinSums:
        """Return the expected events of all backgrounds together, in each bin."""
        nothing = BinSums(*np.zeros((2, len(self.edges) - 1)))
        return _added([nothing, *map(self.sums, self.config.with_role("background"))])

    def total(self) -> Array:
        """Return the Standard Model's expected events in each bin."""
        return self.signal().values + self.background().values

    def data(self) -> Array:
        """Return the events in each bin that a test is fitted to: injected, or else observed."""
        if self.pseudo_data is not None:
            return self.pseudo_data
        return self.sums(self.config.with_role("data")[0]).values

    def varied(self, sample: str, template: Template, name: str) -> tuple[Array, Array]:
        """Return the yields one standard deviation up and down in a configured variation."""
        variation, nominal = self.config.variations[name], self.sums(sample, template).values
        own = ENTANGLED if variation.compared_samples else template
        sides = [self.sums(sample, own, label).values for label in variation.labels(name)]
        if variation.compared_samples:
            ours = np.sum([self.sums(each).values for each in variation.compared_samples], axis=0)
            sides = [nominal * _shape_ratio(theirs, ours) for theirs in sides]
        return variation.one_sigma(nominal, np.array(sides))

    def unfolding_residual(self, sample: str) -> Array:
        """Return |reconstructed / true - 1| of a process's I3 shape, as it is fitted."""
        measured, true = self.sums(sample).values, self.sums(sample, variation="truth").values
        if true.sum() <= 0:
            raise HwwbellError(f"the systematic 'unfolding' needs truth, which '{sample}' lacks")
        true = true * measured.sum() / true.sum()
        ratio = np.divide(measured, true, out=np.full_like(true, np.inf), where=true > 0)
        return np.minimum(np.abs(ratio - 1), MAX_RESIDUAL)


def filled_channels(config: Config, names: list[str], stored: Histograms) -> dict[str, Templates]:
    """Return the templates of each channel in `names`, leaving out channels without events."""
    histograms = read_histograms(stored, names) if isinstance(stored, bytes) else stored
    filled = {key.partition("/")[0] for key in histograms}
    return {name: Templates.of(config, name, histograms) for name in names if name in filled}
