"""Complete a fit model for one hypothesis, and have cabinetry build its pyhf workspace."""

from dataclasses import replace

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.fit_model import (
    Entry,
    FitModel,
    is_signal_rate,
    names_in,
    parameter_of,
    unused_name,
)
from hwwbell.analysis.fit.hypotheses import (
    MINUS_ONE,
    NULL_TERM,
    POI,
    STANDARD_MODEL,
    STANDARD_TERM,
    SUBTRACTED_TERM,
    Hypothesis,
    Term,
)
from hwwbell.analysis.fit.large_bins import scaling
from hwwbell.analysis.fit.systematics import MC_STATISTICS, Effect, FitSample, effects
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stats.fitter import STARTS
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

TEMPLATE_FOLDER = "histograms"
"""The templates' folder, relative to `cabinetry.yaml`, so that a copy of a fit uses its own."""
INJECTED = "injected_pseudo_data"
"""The name of an injection test's data sample, and of its measurement."""
SIDES = ("Up", "Down")
SMALLEST_YIELD = 0.1
"""Within alpha's bounds, every bin keeps this share of its nominal yield."""
MODE_BOUNDS = [-100, 100]
"""MINUIT measures each parameter in units of its range. With pyhf's +-5, the many bootstrap modes
dominate its test of whether its covariance has settled, and fits of a ranking stop short."""


def sample_name(config: Config, signal: str, term: str) -> str:
    """Return the name in the workspace of one term of a signal."""
    return unused_name(f"{signal}_{term}", config.samples)


def names_of(config: Config, process: str) -> list[str]:
    """Return the samples of a test's workspace that add up to a signal or a background."""
    terms = (STANDARD_TERM, NULL_TERM, SUBTRACTED_TERM) if process in config.signals else ()
    return [sample_name(config, process, term) for term in terms] or [process]


def signal_samples(config: Config, hypothesis: Hypothesis) -> list[FitSample]:
    """Return the workspace's samples of the signal: one for each signal process and term."""
    return [
        FitSample(sample_name(config, signal, term.name), signal, term)
        for signal in config.signals
        for term in hypothesis.terms
    ]


class BuiltWorkspace:
    """A pyhf workspace, with the cabinetry configuration and the templates that it is built from.

    Until unblinding, the workspace's data are its own expectation, or the channels' `pseudo_data`.

    Args:
        hypothesis: The terms that the signal consists of.
        channels: The templates of each region.
        model: The fit model, with the rates and the systematics.
        scaled: Whether the largest bins are scaled down, as `large_bins` describes.
    """

    def __init__(
        self,
        hypothesis: Hypothesis,
        channels: list[Templates],
        model: FitModel,
        scaled: bool = False,
    ) -> None:
        from hwwbell.analysis.fit.from_memory import FromMemory  # only workers need cabinetry

        self.hypothesis, self.channels, self.fit_model = hypothesis, channels, model
        self.config = config = channels[0].config
        self.is_injected = channels[0].pseudo_data is not None
        is_unblind = config.unblind and hypothesis is not STANDARD_MODEL
        self.has_data = is_unblind or self.is_injected
        stand_in = unused_name(INJECTED if self.is_injected else "asimov", config.samples)
        self.data = config.with_role("data")[0] if is_unblind else stand_in
        self.without_staterror = {x["Name"] for x in model["Samples"] if x.get("DisableStaterror")}
        self.own_bounds = hypothesis.parameters | {MINUS_ONE: (-2, 0)}
        self.reserved = {POI, *self.own_bounds, *(f"staterror_{x.region}" for x in channels)}
        self.given = {parameter_of(x) for x in (*model["NormFactors"], *model["Systematics"])}
        self.rates = [factor for factor in model["NormFactors"] if factor["Name"] != POI]
        if hypothesis.parameters:  # its own rates replace the signal's
            self.rates = [x for x in self.rates if not is_signal_rate(x, config)]

        self.samples = [
            *signal_samples(config, hypothesis),
            *(FitSample(name, name, Term(name, name)) for name in config.with_role("background")),
        ]
        self.scalings = {x.region: self._scaling(x, scaled) for x in channels}
        self.regions_of: dict[str, list[str]] = {}
        self.systematics: list[Entry] = []
        self.effects: dict[str, Effect] = {}
        """One of the effects of each constrained parameter, by its name. `staterror` has none."""
        self.templates: dict[str, Array] = {}
        """Yields and errors as (2, bin), by the stems of their files."""
        self.edges: dict[str, Array] = {}
        for channel in channels:
            self._add_channel(channel)

        self.configuration = self._configuration()
        builder = FromMemory(self.configuration, self.templates)
        self.workspace: Workspace = builder.build()
        self.model = self.read(self.workspace)
        if not self.has_data:
            # The templates' sum is not the expectation where a rate's `Nominal` is other than 1.
            (expected,) = self.model.asimov().counts
            for region in self.scalings:
                self.templates[f"{region}_{self.data}"][0] = expected[self.model.regions == region]
            self.workspace["observations"] = builder.observations()
            self.model = replace(self.model, observed_counts=expected)
        if self.is_injected:
            # A constraint left at its nominal centre would pull the fit off the injected value.
            centres = map(config.inject.get, self.model.names, self.model.centre)
            self.model = replace(self.model, observed_auxiliary=np.fromiter(centres, float))

    def with_observed_auxiliary(self) -> Workspace:
        """Return the workspace with `auxdata` for each constraint that an injection has moved."""
        model, (measurement,) = self.model, self.workspace["measurements"]
        (centres,), stems = model.observed().auxiliary, np.char.partition(model.names, "[")[:, 0]
        settings = {x["name"]: x for x in measurement["config"]["parameters"]}
        for name in stems[model.constrained & (centres != model.centre)].tolist():
            auxdata = centres[stems == name].tolist()
            settings[name] = settings.get(name, {"name": name}) | {"auxdata": auxdata}
        config = measurement["config"] | {"parameters": list(settings.values())}
        return self.workspace | {"measurements": [measurement | {"config": config}]}

    def read(self, workspace: Workspace) -> Model:
        """Return the likelihood of the workspace, or of an altered copy of it."""
        modes = [name for name, effect in self.effects.items() if effect.group == MC_STATISTICS]
        return replace(read_model(workspace, modes), starts=STARTS if self.has_data else 1)

    def _variances(self, channel: Templates, process: str) -> Array:
        """Return a process's MC variance in each bin, in events^2.

        A signal gets the larger of its variances under the two hypotheses.
        """
        null = channel.sums(process, self.hypothesis.null)
        return np.maximum(channel.sums(process).variances, null.variances)

    def _scaling(self, channel: Templates, scaled: bool) -> tuple[Array, Array]:
        """Return the factors on a channel's yields and on its relative MC errors, each (bin,)."""
        variances = {name: self._variances(channel, name) for name in self.config.predicted}
        covered = [x * (name not in self.without_staterror) for name, x in variances.items()]
        limit = self.config.score.max_bin_events if channel.may_be_scaled else None
        return scaling(channel.total(), np.sum(covered, axis=0), (scaled and limit) or np.inf)

    def _parameter(self, entry: Entry, suffix: str = "") -> str:
        """Return an entry's parameter, under a name that nothing else in the workspace has."""
        name = parameter_of(entry) + suffix
        if suffix or name in self.reserved:
            return unused_name(name, self.reserved | self.given)
        return name

    def _keep(self, channel: Templates, name: str, values: Array, error: Array | float = 0) -> None:
        """Add a template, under the name that cabinetry gives its file."""
        if (stem := f"{channel.region}_{name}") in self.templates:
            raise HwwbellError(
                f"two templates would both be named '{stem}'; rename a sample or region"
            )
        scale, error_scale = self.scalings[channel.region]
        self.templates[stem] = scale * np.array([values, error * error_scale])
        self.edges[stem] = channel.edges

    def _mc_errors(self, channel: Templates, samples: list[FitSample]) -> list[Array]:
        """Return each sample's errors, (bin,), such that `staterror` has the right relative size.

        pyhf's relative error is sqrt(sum of errors^2) / (sum of all templates), and that sum counts
        a signal once for each of its terms. So the signal's error is put on one term only, and all
        errors are multiplied by (sum of all templates) / (expected events).
        """
        errors, (counted, physical) = [], np.zeros((2, len(channel.edges) - 1))
        for sample in samples:
            values, variances = sample.sums(channel)
            is_signal = sample.process in self.config.signals
            is_copy = is_signal and sample.term.name != STANDARD_TERM
            if is_signal:
                variances = 0 * variances if is_copy else self._variances(channel, sample.process)
            errors.append(np.sqrt(variances))
            if sample.process not in self.without_staterror:
                counted += values
                physical += 0 if is_copy else values
        raised = np.divide(counted, physical, out=np.ones_like(counted), where=physical > 0)
        return [error * np.abs(raised) for error in errors]

    def _systematic_entry(self, given: Entry, effect: Effect, region: str) -> Entry:
        """Return cabinetry's entry for one parameter in one region, as yet without samples.

        cabinetry applies a systematic to all its samples in all its regions, where some are empty.
        So each region has its own entry, tied to the others by the parameter's name.
        """
        name, parameter = given["Name"] + effect.suffix, self._parameter(given, effect.suffix)
        self.effects[parameter] = effect
        entry = {key: value for key, value in given.items() if key != "Smoothing"}  # which is done
        entry |= {"Name": f"{name}_{region}", "ModifierName": parameter}
        if effect.sides:
            entry |= {side: {"VariationPath": f"{name}_{side.lower()}"} for side in SIDES}
        return entry | {"Regions": region, "Samples": []}

    def _add_channel(self, channel: Templates) -> None:
        """Add the data, and all templates of every sample that has events in `channel`."""
        present = [sample for sample in self.samples if sample.sums(channel).values.any()]
        is_test = self.hypothesis is not STANDARD_MODEL
        if not is_test and self.samples[0] not in present:
            present.insert(0, self.samples[0])  # a workspace needs a sample that has alpha
        entries: dict[str, Entry] = {}
        for sample, errors in zip(present, self._mc_errors(channel, present), strict=True):
            self.regions_of.setdefault(sample.name, []).append(channel.region)
            self._keep(channel, sample.name, sample.sums(channel).values, errors)
            for given in self.fit_model["Systematics"]:
                for effect in effects(given, sample, channel, strict=is_test):
                    entry = self._systematic_entry(given, effect, channel.region)
                    entries.setdefault(entry["Name"], entry)["Samples"].append(sample.name)
                    for side, values in zip(SIDES, effect.sides, strict=False):
                        self._keep(channel, f"{sample.name}_{entry['Name']}_{side}", values)
        self.systematics += entries.values()
        counts = channel.data() if self.has_data else channel.total().clip(0)
        self._keep(channel, self.data, counts)

    def _alpha_bounds(self, low: float, high: float) -> list[float]:
        """Return the given bounds, narrowed to where no bin's yield comes near zero."""
        for channel in self.channels:
            slope = channel.signal().values - channel.signal(self.hypothesis.null).values
            room = (1 - SMALLEST_YIELD) * channel.total()
            low = np.max(1 - room[slope > 0] / slope[slope > 0], initial=low)
            high = np.min(1 - room[slope < 0] / slope[slope < 0], initial=high)
        return [min(round(float(low), 2), 0), max(round(float(high), 2), 1)]

    def _norm_factors(self, samples: list[FitSample]) -> list[Entry]:
        """Return cabinetry's `NormFactors`: alpha, the hypothesis's own, and the fit model's."""
        poi = next(factor for factor in self.fit_model["NormFactors"] if factor["Name"] == POI)
        starts = dict.fromkeys(self.hypothesis.vanishing, 0) | {MINUS_ONE: -1}
        own_bounds = {POI: self._alpha_bounds(*poi["Bounds"])} | self.own_bounds
        factors = [
            {
                "Name": name,
                "Samples": [sample.name for sample in samples if name in sample.term.factors],
                "Nominal": starts.get(name, 1),
                "Bounds": list(bounds),
            }
            for name, bounds in own_bounds.items()
        ]
        for rate in self.rates:
            processes = names_in(rate, "Samples", self.config.samples)
            if is_signal_rate(rate, self.config):
                processes = self.config.signals
            names = [sample.name for sample in samples if sample.process in processes]
            factors.append(rate | {"Name": self._parameter(rate), "Samples": names})
        return [factor for factor in factors if factor["Samples"]]

    def _fixed(self) -> list[Entry]:
        """Return `General.Fixed` with the names of the parameters that each entry stands for."""
        entry_of = {name: effect.entry for name, effect in self.effects.items()}
        entry_of |= {self._parameter(rate): rate["Name"] for rate in self.rates}
        values = {x["Name"]: x["Value"] for x in self.fit_model["General"].get("Fixed", [])}
        fixed = [{"Name": name, "Value": values[x]} for name, x in entry_of.items() if x in values]
        return [{"Name": MINUS_ONE, "Value": -1}, *fixed]

    def _configuration(self) -> FitModel:
        """Return the complete cabinetry configuration."""
        samples = [sample for sample in self.samples if sample.name in self.regions_of]
        fixed = self._fixed()
        # cabinetry takes a parameter's settings from an entry of the same name, which those of
        # the systematics no longer are. Entries that apply to the data alone carry them.
        no_change = {side: {"Normalization": 0} for side in SIDES}
        carry_values = [
            {"Name": entry["Name"], "Type": "Normalization", "Samples": self.data, **no_change}
            for entry in fixed
            if entry["Name"] in self.effects
        ]
        carry_bounds = [
            {"Name": name, "Samples": self.data, "Bounds": MODE_BOUNDS}
            for name, effect in self.effects.items()
            if effect.kind == "bootstrap" and name not in [entry["Name"] for entry in fixed]
        ]
        sample_entries = [
            {
                "Name": sample.name,
                "Regions": self.regions_of[sample.name],
                "DisableStaterror": sample.process in self.without_staterror,
            }
            for sample in samples
        ]
        return {
            "General": self.fit_model["General"]
            | {"HistogramFolder": TEMPLATE_FOLDER, "Fixed": fixed}
            | ({"Measurement": INJECTED} if self.is_injected else {}),
            "Regions": [{"Name": x.region, "Variable": x.observable} for x in self.channels],
            "Samples": [*sample_entries, {"Name": self.data, "Data": True}],
            "NormFactors": self._norm_factors(samples) + carry_bounds,
            "Systematics": self.systematics + carry_values,
        }


def standard_model(channels: list[Templates], model: FitModel) -> Model:
    """Return the Standard Model's likelihood in any channels, with its expectation as data."""
    return BuiltWorkspace(STANDARD_MODEL, channels, model).model
