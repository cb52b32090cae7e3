"""The paper's signal region, yields and priors, applied to events in memory."""

from dataclasses import replace
from typing import Any, Final, Literal

import numpy as np

from hwwbell.analysis.config import FIT_MODELS, Config, Null, Observable, load_config
from hwwbell.analysis.fit.hypotheses import ENTANGLED, POI, STANDARD_TERM, Hypothesis, Term
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import PAPER_SIGNAL_REGION, PAPER_YIELDS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes
from hwwbell.processors.histogram import Binned, fill_histogram
from hwwbell.processors.regions import Region
from hwwbell.processors.rows import Rows
from hwwbell.settings import read_yaml

__all__ = ["FULL_RANGE", "NINE_BINS", "NO_SIGNAL", "direct_fit", "in_signal_region", "paper_priors"]

NINE_BINS = np.array(load_config("paper").observables["i3"].bins)
FULL_RANGE = np.array(load_config("default").observables["i3"].bins)
SCENARIO_I = {"ww": 0.20, "ttbar": 0.10, "ztautau": 0.15}
OTHER_PRIOR = 0.20
NO_SIGNAL: Final = "no signal"
MIN_EVENTS = 200


def paper_priors(config: Config) -> dict[str, float]:
    """The width of each background's normalisation prior."""
    return {name: SCENARIO_I.get(name, OTHER_PRIOR) for name in config.with_role("background")}


def in_signal_region(data: TrainingEvents) -> TrainingEvents:
    """The events in the paper's signal region; at its yields, if the backgrounds are its own."""
    data = data[passes(data.events, PAPER_SIGNAL_REGION)]
    signal = int(data.has_truth().sum())
    if signal < MIN_EVENTS:
        raise HwwbellError(
            f"the study needs {MIN_EVENTS} signal events with truth in the paper's signal region, "
            f"and there are {signal}"
        )
    names = ["hww", *data.processes[1:]]
    if not set(names) <= PAPER_YIELDS.keys():
        return data
    totals = np.bincount(data.process, data.weight, len(names))
    factors = [PAPER_YIELDS[name] for name in names] / np.where(totals > 0, totals, np.inf)
    return replace(data, generated_weight=data.generated_weight * factors[data.process])


def _fit_model(config: Config) -> dict[str, Any]:
    priors = [
        {"Name": f"{name}_normalisation", "Type": "Normalization", "Samples": name}
        | {"Up": {"Normalization": width}, "Down": {"Normalization": -width}}
        for name, width in paper_priors(config).items()
    ]
    factors = [{"Name": POI, "Samples": config.signal, "Nominal": 1, "Bounds": [-10, 10]}]
    return read_yaml(FIT_MODELS / "paper.yaml") | {"NormFactors": factors, "Systematics": priors}


def direct_fit(
    config: Config,
    data: TrainingEvents,
    i3: Array,
    null: Null | Literal["no signal"] = "product",
    window: Literal["nine bins", "full range"] = "nine bins",
) -> Fit:
    """A fit to each event's `i3` with normalisation priors only, against a null or `NO_SIGNAL`."""
    binning = Observable(bins=tuple(NINE_BINS), outside="rescale")
    binning = binning if window == "nine bins" else Observable(bins=tuple(FULL_RANGE))
    settings: dict[str, Any] = {
        "regions": {"signal": Region()},
        "observables": {"i3": binning},
        "unblind": False,
    }
    settings["min_effective_events"] = 0
    config = config.model_copy(update=settings | {"equal_yields": null != "separable"})
    grid = config.separable.grid.refined() if null == "separable" else None
    channel, histograms = Binned("signal", "value", binning.bins, grid), {}
    for index, name in enumerate(data.processes):
        own = (data.process == index) & np.isfinite(i3)
        columns = {
            "value": i3[own],
            "event_id": data.event_id[own],
            "weight": data.generated_weight[own],
            "shift": np.zeros(own.sum(), int),
            "factors": np.zeros((own.sum(), 0)),
            "spin": data.spin[own, : 0 if index else None],
            "true_star_mass": np.minimum(data.decay.mass_plus, data.decay.mass_minus)[own],
            "true_heavy_mass": np.maximum(data.decay.mass_plus, data.decay.mass_minus)[own],
        }
        rows = Rows(columns, [NOMINAL], [])
        filled = fill_histogram(channel, rows, channel.cells(rows), rows.templates())
        histograms[f"signal-i3/{name}/{NOMINAL}"] = filled

    channels = [Templates.of(config, "signal-i3", histograms)]
    if null == NO_SIGNAL:
        signal_strength = Hypothesis(
            (Term(STANDARD_TERM, ENTANGLED, (POI,)),), ENTANGLED, {POI: (0, 9)}
        )
        return Fit.of(signal_strength, channels, _fit_model(config))
    return Fit.against(null, channels, _fit_model(config))
