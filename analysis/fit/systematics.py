"""What each systematic of a fit model does to each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.cleaning import cleaned_sides, smoothed_side
from hwwbell.analysis.fit.fit_model import BOOTSTRAP, UNFOLDING, Entry, is_flat, names_in
from hwwbell.analysis.fit.hypotheses import Term
from hwwbell.analysis.fit.templates import BinSums, Templates
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

SMALLEST_VARIANCE = 1e-8
Kind = Literal["normalisation", "variation", "unfolding", "bootstrap"]
Group = Literal["MC statistics", "detector", "theory", "rates"]
MC_STATISTICS: Group = "MC statistics"
NEGLIGIBLE = 0.2
"""A variation that cabinetry cannot express is left out if it is under so many Poisson errors."""
ALMOST_NOTHING = 1e-3


def bootstrap_modes(sums: BinSums, settings: Bootstrap) -> Array:
    """Return the leading principal components of a template's relative covariance: (mode, bin).

    Resampling the events at a fixed total is resampling each bin's effective events, which needs
    only the sums of weights and of their squares (arXiv:2605.19754, appendix F).
    """
    filled = (sums.values > 0) & (sums.variances > 0)
    if filled.sum() < 2:
        return np.zeros((0, len(filled)))
    values, effective = sums.values[filled], sums.effective_events()[filled]
    counts = np.random.default_rng(0).poisson(effective, (settings.replicas, len(effective)))
    replicas = counts / effective
    relative_totals = replicas @ values / values.sum()
    replicas /= np.maximum(relative_totals, 1e-12)[:, None]

    variances, directions = np.linalg.eigh(np.cov(replicas, rowvar=False))
    variances, directions = variances[::-1], directions[:, ::-1]
    needed = 1 + np.searchsorted(np.cumsum(variances), settings.variance * variances.sum())
    count = min(int(needed), int((variances > SMALLEST_VARIANCE).sum()), settings.max_modes)
    modes = np.zeros((count, len(filled)))
    modes[:, filled] = (directions[:, :count] * np.sqrt(variances[:count])).T
    # An eigenvector's sign is arbitrary, so its largest entry is made positive.
    largest = modes[np.arange(count), np.abs(modes).argmax(axis=1)]
    return modes * np.sign(largest)[:, None]


@dataclass(frozen=True)
class FitSample:
    """A sample of the workspace: a background, or one term of the signal."""

    name: str
    process: str
    """The name of the sample in the configuration."""
    term: Term

    def sums(self, channel: Templates) -> BinSums:
        """Return the sample's nominal template."""
        return channel.sums(self.process, self.term.template)


@dataclass(frozen=True)
class Effect:
    """What one constrained parameter does to one sample in one channel."""

    entry: str
    """The name of the parameter's systematic in the fit model."""
    kind: Kind
    group: Group
    suffix: str = ""
    """The end of the parameter's name, since `unfolding` and `bootstrap` each have several."""
    sides: Sequence[Array] = ()
    """The template one standard deviation up and down; a normalisation has none."""


def _shape_effects(name: str, sample: FitSample, channel: Templates) -> Iterator[Effect]:
    """Yield the effects of the shape systematic `name`, with their up and down templates."""
    config, template, nominal = channel.config, sample.term.template, sample.sums(channel)

    def relative(change: Array) -> tuple[Array, Array]:
        return nominal.values * (1 + change), nominal.values * (1 - change)

    if variation := config.variations.get(name):
        if sides := cleaned_sides(channel, sample.process, template, name):
            group = variation.group or variation.default_group
            yield Effect(name, "variation", group, sides=sides)
    elif name == UNFOLDING and channel.observable == "i3":
        sides = relative(channel.unfolding_residual(sample.process))
        yield Effect(name, "unfolding", "detector", f"_{sample.process}", sides)
    elif name == BOOTSTRAP:
        # Modes are named by the template, so that a subtracted copy moves with its original.
        shown = template if isinstance(template, str) else "separable"
        for index, mode in enumerate(bootstrap_modes(nominal, config.bootstrap)):
            suffix = f"_{sample.process}_{shown}_{channel.region}_{index}"
            yield Effect(name, "bootstrap", MC_STATISTICS, suffix, relative(mode))


def _writable(effect: Effect, sample: FitSample, channel: Templates, strict: bool) -> Effect | None:
    """Return the effect in a form that cabinetry can express; None for a negligible one.

    cabinetry makes a log-normal factor of the change of the total, which must be positive. Unless
    `strict`, a side that would take all of a sample away leaves almost nothing of it.
    """
    nominal = sample.sums(channel).values
    if all(side.sum() * nominal.sum() > 0 for side in effect.sides):
        return effect
    if not strict and nominal.sum():
        left = ALMOST_NOTHING * nominal
        return replace(
            effect, sides=[x if x.sum() * left.sum() > 0 else left for x in effect.sides]
        )
    poisson_error = np.sqrt(np.abs(channel.total()))
    if strict and (np.abs(np.array(effect.sides) - nominal) > NEGLIGIBLE * poisson_error).any():
        raise HwwbellError(
            f"region '{channel.region}', sample '{sample.name}': the variation "
            f"'{effect.entry}' takes the total yield to zero or changes its sign; "
            "simulate more events"
        )
    return None


def _covers(entry: Entry, process: str, region: str) -> bool:
    """Tell whether an entry's `Samples` include `process` and its `Regions` include `region`."""
    in_region = region in names_in(entry, "Regions", [region])
    return in_region and process in names_in(entry, "Samples", [process])


def applies(systematic: Entry, process: str, channel: Templates) -> bool:
    """Tell whether a systematic of the fit model acts on the sample `process` in a channel."""
    variation = channel.config.variations.get(systematic["Name"])
    is_varied = process in ((variation and variation.samples) or [process])
    return is_varied and _covers(systematic, process, channel.region)


def effects(
    systematic: Entry, sample: FitSample, channel: Templates, *, strict: bool = True
) -> list[Effect]:
    """Return what each nuisance parameter of `systematic` does to `sample` in a channel.

    Most systematics are one parameter, and `bootstrap` is one for each of its modes. A variation
    that takes a sample's total to zero or below is an error if `strict`, as for a test. Otherwise
    the sample is kept, so that a plot can be drawn.
    """
    if not applies(systematic, sample.process, channel):
        return []
    name, process = systematic["Name"], sample.process
    if is_flat(systematic) and "Samples" in systematic:
        return [Effect(name, "normalisation", "rates")]
    if is_flat(systematic):  # it is then one of the simulation, as the luminosity is
        is_from_data = any(dataset.data for dataset in channel.config.samples[process].datasets)
        return [] if is_from_data else [Effect(name, "normalisation", "detector")]
    found = _shape_effects(name, sample, channel)
    if "Smoothing" in systematic and _covers(systematic["Smoothing"], process, channel.region):
        nominal = sample.sums(channel).values
        found = (replace(x, sides=[smoothed_side(y, nominal) for y in x.sides]) for x in found)
    return list(filter(None, (_writable(effect, sample, channel, strict) for effect in found)))
