"""What the variations do to a test's templates, and what smoothing and pruning do to the test."""

from dataclasses import replace

import numpy as np

from hwwbell.analysis.config import Null
from hwwbell.analysis.fit.cleaning import planned_change
from hwwbell.analysis.fit.fit_model import Entry, is_flat, parameter_of
from hwwbell.analysis.fit.hypotheses import ENTANGLED, STANDARD_TERM
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.systematics import applies
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.workspaces import sample_name
from hwwbell.analysis.plot_settings import TemplateCleaning
from hwwbell.analysis.records.comparisons import Cleaning, VariedRegion, VariedSample
from hwwbell.analysis.stats.model import Model
from hwwbell.physics.arrays import Array


def _variation_entries(fit: Fit) -> dict[str, Entry]:
    """Return the fit model's entry for each variation."""
    shapes = [entry for entry in fit.fit_model["Systematics"] if not is_flat(entry)]
    return {entry["Name"]: entry for entry in shapes if entry["Name"] in fit.config.variations}


def _changed_samples(entry: Entry, channel: Templates) -> list[str]:
    """Return the samples with events in `channel` that a variation applies to."""
    predicted = channel.config.predicted
    return [x for x in predicted if applies(entry, x, channel) and channel.sums(x).values.any()]


def _fitted_ratios(fit: Fit, entry: Entry, region: str, sample: str) -> Array:
    """Return a sample's yields in the likelihood at +1 and -1, over those at 0: (side, bin)."""
    model, effects = fit.model, fit.built.effects
    named = (name for name, effect in effects.items() if effect.entry == entry["Name"])
    is_varied = np.array(model.names) == next(named, parameter_of(entry))
    points = np.where(is_varied & model.constrained, [[0], [1], [-1]], model.initial)

    is_signal = sample in fit.config.signals
    name = sample_name(fit.config, sample, STANDARD_TERM) if is_signal else sample
    nominal, *sides = model.sum_over([name], model.yields(points))[:, model.regions == region]
    return np.divide(sides, nominal, out=np.ones_like(sides), where=nominal != 0)


def _varied_region(fit: Fit, entry: Entry, channel: Templates) -> VariedRegion:
    samples = {}
    for sample in _changed_samples(entry, channel):
        nominal = channel.sums(sample)
        up, down = nominal.values * _fitted_ratios(fit, entry, channel.region, sample)
        raw_up, raw_down = channel.varied(sample, ENTANGLED, entry["Name"])
        samples[sample] = VariedSample(
            nominal=nominal.values.tolist(),
            mc_errors=np.sqrt(nominal.variances).tolist(),
            up=up.tolist(),
            down=down.tolist(),
            raw_up=raw_up.tolist(),
            raw_down=raw_down.tolist(),
        )
    return VariedRegion(
        region=channel.region,
        observable=channel.observable,
        edges=channel.edges.tolist(),
        samples=samples,
    )


def varied_templates(fit: Fit) -> dict[str, list[VariedRegion]]:
    """Return the templates of each variation that `plots.variations` asks for, in each region."""
    entries = _variation_entries(fit)
    return {
        name: [_varied_region(fit, entries[name], channel) for channel in fit.channels]
        for name in fit.config.plots.drawn(fit.config.variations)
    }


def cleaning_effect(fit: Fit, null: Null) -> Cleaning:
    """Return the templates that were smoothed or pruned, and the significances without that."""
    changes = [
        planned_change(channel, sample, name)
        for name, entry in _variation_entries(fit).items()
        for channel in fit.channels
        for sample in _changed_samples(entry, channel)
    ]
    config = fit.config.model_copy(update={"templates": TemplateCleaning()})
    raw = Fit.against(null, [replace(x, config=config) for x in fit.channels], fit.fit_model)
    return Cleaning(
        changes=[change for change in changes if change],
        raw_expected_z=raw.significance(),
        raw_projected_z=raw.significance(Model.projected),
    )
