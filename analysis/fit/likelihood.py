"""A fit: a hypothesis with its templates and its likelihood, and the variants of that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwwbell.analysis.config import Config, Null
from hwwbell.analysis.fit.closest_state import closest_state, signal_yields
from hwwbell.analysis.fit.fit_model import FitModel, has_free_signal_rate
from hwwbell.analysis.fit.hypotheses import (
    ENTANGLED,
    SUBTRACTED_TERM,
    Hypothesis,
    SeparableState,
    Template,
    null_hypothesis,
    strength_hypothesis,
)
from hwwbell.analysis.fit.projection import BinCovariance, Projection
from hwwbell.analysis.fit.systematics import MC_STATISTICS, Kind
from hwwbell.analysis.fit.templates import Histograms, Quarters, Templates
from hwwbell.analysis.fit.workspaces import BuiltWorkspace, signal_samples
from hwwbell.analysis.stages.channels import channel_names
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model, Workspace
from hwwbell.analysis.stats.significance import expected_significance
from hwwbell.analysis.storage.histogram_file import read_histograms
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.settings import suggestion

Variant = Callable[[Model], Model]
"""A change of a likelihood that keeps its parameters, such as `Model.projected`."""
MATTERS = 0.1
"""A bin matters once its signal is this share of its Poisson error."""


def as_written(model: Model) -> Model:
    """Return the model unchanged: the variant that data are tested with."""
    return model


def read_channels(config: Config, key: str, stored: Histograms) -> list[Templates]:
    """Return the templates of each region of the test, or the state measurement, named `key`."""
    names = channel_names(config, key)
    histograms = read_histograms(stored, names) if isinstance(stored, bytes) else stored
    return [Templates.of(config, name, histograms) for name in names]


def _check_statistics(channels: list[Templates], null: Template) -> None:
    """Refuse a hypothesis that rests on a few events where the signal matters."""
    config, names = channels[0].config, (ENTANGLED, null if isinstance(null, str) else "dephased")
    for channel in (x for x in channels if x.is_signal_region):
        largest = np.max([channel.signal(name).values for name in names], axis=0)
        matters = (largest > 0) & (largest >= MATTERS * np.sqrt(np.maximum(channel.total(), 0)))
        for name in names:
            effective = channel.signal(name).effective_events()
            for position in np.flatnonzero(matters & (effective < config.min_effective_events)):
                raise HwwbellError(
                    f"region '{channel.region}', bin {position}: the '{name}' template of "
                    f"'{config.signal}' has {effective[position]:.1f} effective events, under "
                    f"'min_effective_events'; use fewer bins, more events, or isotropic decays"
                )


@dataclass(frozen=True)
class Fit:
    """A hypothesis with its templates and the workspace made of them."""

    hypothesis: Hypothesis
    channels: list[Templates]
    fit_model: FitModel
    built: BuiltWorkspace
    workspace: Workspace
    """The pyhf workspace: that of `built`, or an altered copy of it."""
    model: Model
    """The likelihood of `workspace`. With other signal templates it keeps its MC errors."""

    @classmethod
    def of(cls, hypothesis: Hypothesis, channels: list[Templates], fit_model: FitModel) -> "Fit":
        """Build the fit of any hypothesis, with plain event counts."""
        _check_statistics(channels, hypothesis.null)
        built = BuiltWorkspace(hypothesis, channels, fit_model)
        return cls(hypothesis, channels, fit_model, built, built.workspace, built.model)

    @classmethod
    def against(cls, null: Null, channels: list[Templates], fit_model: FitModel) -> "Fit":
        """Build the test of the Standard Model against `null`, with alpha as a fraction."""
        if null != "separable":
            return cls.of(null_hypothesis(null), channels, fit_model)
        # The distance to a state needs the model's errors, which any null's workspace has.
        first = cls.of(null_hypothesis("dephased", free_rate=True), channels, fit_model)
        return cls.of(null_hypothesis(first.closest(), free_rate=True), channels, fit_model)

    @property
    def config(self) -> Config:
        """The configuration of the analysis."""
        return self.channels[0].config

    @property
    def is_witness(self) -> bool:
        """Whether the null is the closest separable state."""
        return isinstance(self.hypothesis.null, SeparableState)

    @property
    def is_altered(self) -> bool:
        """Whether the workspace has been changed since it was built."""
        return self.workspace is not self.built.workspace

    @cached_property
    def written(self) -> "Fit":
        """The fit in the form that other tools handle best, which goes into the output folder.

        A test whose signal has a free rate gets the `strength_hypothesis`, and the large bins of
        the score and of the control regions are scaled down.
        """
        hypothesis, channels, fit_model = self.hypothesis, self.channels, self.fit_model
        is_test = SUBTRACTED_TERM in [term.name for term in hypothesis.terms]
        if is_test and (self.is_witness or has_free_signal_rate(fit_model, self.config)):
            hypothesis = strength_hypothesis(hypothesis.null)
        if hypothesis is self.hypothesis and not any(x.may_be_scaled for x in channels):
            return self
        built = BuiltWorkspace(hypothesis, channels, fit_model, scaled=True)
        return Fit(hypothesis, channels, fit_model, built, built.workspace, built.model)

    @cached_property
    def unscaled(self) -> "Fit":
        """The `written` fit with plain event counts."""
        if all((scale == 1).all() for scale, _ in self.written.built.scalings.values()):
            return self.written
        return Fit.of(self.written.hypothesis, self.channels, self.fit_model)

    @cached_property
    def best(self) -> BestFit:
        """The fit of the `written` workspace to its data, which are Asimov data while blind."""
        return BestFit(self.written.model, self.written.model.observed())

    def read(self, workspace: Workspace) -> Model:
        """Return the likelihood of an altered copy of this fit's workspace."""
        return self.built.read(workspace)

    def parameters_of(self, kind: Kind) -> Array:
        """Return the mask of the parameters from one kind of systematic."""
        effects = self.built.effects
        return np.isin(self.model.names, [name for name in effects if effects[name].kind == kind])

    def groups(self) -> dict[str, Array]:
        """Return the mask of the nuisance parameters in each group."""
        model, effects = self.model, self.built.effects
        groups: dict[str, Array] = {MC_STATISTICS: model.mc_statistics}
        for group in ("detector", "theory", "rates"):
            groups[group] = np.isin(model.names, [x for x in effects if effects[x].group == group])
        groups["rates"] |= ~model.constrained & ~model.is_poi
        return groups

    def signal(self, template: Template = ENTANGLED) -> Array:
        """Return a signal template's yields in all bins of all regions."""
        return signal_yields(self.channels, template)

    def closest(self, variant: Variant = as_written, exposure: float = 1.0) -> SeparableState:
        """Return the closest separable state, at `exposure` times the luminosity."""
        covariance = BinCovariance(variant(self.model), self.channels, for_any_state=True)
        return closest_state(self.channels, covariance.whitening(exposure))

    def _with_signal(self, hypothesis: Hypothesis, channels: list[Templates]) -> "Fit":
        """Return the fit with other signal templates, which keep their relative uncertainties."""
        by_region = {channel.region: channel for channel in channels}
        signals = {sample.name: sample for sample in signal_samples(self.config, hypothesis)}

        def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
            if sample["name"] not in signals:
                return [sample]
            yields = signals[sample["name"]].sums(by_region[region]).values
            return [surgery.reshaped(sample, yields)]

        workspace = surgery.with_samples(self.workspace, change)
        # The widths of `staterror` are derived from the templates, and would change with them.
        model = replace(self.read(workspace), width=self.model.width, fixed=self.model.fixed)
        return Fit(hypothesis, channels, self.fit_model, self.built, workspace, model)

    def with_null(self, state: SeparableState) -> "Fit":
        """Return the test against another separable state."""
        return self._with_signal(null_hypothesis(state, free_rate=True), self.channels)

    def for_variant(self, variant: Variant = as_written, exposure: float = 1.0) -> "Fit":
        """Return the test whose closest state is found again, for a variant and a luminosity."""
        return self.with_null(self.closest(variant, exposure)) if self.is_witness else self

    def part(self, quarters: Quarters) -> "Fit":
        """Return the test that some quarters of the signal's events would give alone."""
        channels = [channel.part(quarters) for channel in self.channels]
        return self._with_signal(self.hypothesis, channels).for_variant()

    def altered(self, workspace: Workspace) -> "Fit":
        """Return the test with an altered copy of its `workspace`, and its null found again."""
        return replace(self, workspace=workspace, model=self.read(workspace)).for_variant()

    def likelihood(self, variant: Variant, exposure: float = 1.0) -> Model:
        """Return a variant of the likelihood, with the closest state found again for it."""
        return variant(self.for_variant(variant, exposure).model)

    def projection(self, variant: Variant = Model.projected) -> Projection:
        """Return the `Projection` that gives the Z of a variant at any luminosity."""
        return Projection(variant(self.model), self.channels, self.hypothesis.null)

    def significances(self, variant: Variant, exposures: Array) -> Array:
        """Return the expected Z at each luminosity, given relative to the workspace's.

        A variant without MC statistics stands for unlimited simulated events, so its Z is free of
        the bias of the templates' noise. The run's own Z is that of the written workspace.
        """
        projection = self.projection(variant)
        model = projection.model
        if variant is not as_written and not (model.mc_statistics & ~model.fixed).any():
            return projection.unbiased(exposures)[0]
        z = projection.as_simulated(exposures)
        if variant is as_written and not self.is_altered:
            z[exposures == 1] = self.significance()
        return z

    def significance(self, variant: Variant = as_written, exposure: float = 1.0) -> float:
        """Return the expected Z at one luminosity."""
        if variant is as_written and exposure == 1 and not self.is_altered:
            return float(expected_significance(self.written.model)[0])
        return float(self.significances(variant, np.array([exposure]))[0])

    def projected_z(self) -> tuple[float, float]:
        """Return the projected Z, and its error from the limited number of simulated events."""
        (z,), (error,) = self.projection().unbiased(np.ones(1)).tolist()
        return z, error


def with_injection(fit: Fit, *, is_headline: bool) -> Fit:
    """Return the test with the pseudo-data of the setting `inject` as its data.

    The pseudo-data are the expected events of each bin at the injected parameters, without
    fluctuations. The parameters have the names and the meaning of those in the test's
    `workspace.json`. The headline must have them all, and another test takes those that it has.
    """
    model, values = fit.unscaled.model, {}
    floating = [name for name, fixed in zip(model.names, model.fixed, strict=True) if not fixed]
    for name, value in fit.config.inject.items():
        if name in floating:
            low, high = (ends[model.names.index(name)] for ends in (model.lower, model.upper))
            if not low <= value <= high:
                raise HwwbellError(f"inject.{name}: is outside its bounds, {low:g} to {high:g}")
            values[name] = value
        elif is_headline:
            hint = suggestion(name, floating)
            raise HwwbellError(f"inject.{name}: the first test fits no such parameter; {hint}")
    model.check_yields(truth := model.at(**values))
    (counts,) = model.asimov(truth).counts
    channels = [replace(x, pseudo_data=counts[model.regions == x.region]) for x in fit.channels]
    return Fit.of(fit.hypothesis, channels, fit.fit_model)
