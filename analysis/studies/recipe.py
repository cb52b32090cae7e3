"""The paper's signal region, yields and priors, applied to events in memory."""

from dataclasses import replace
from typing import Final, Literal

import numpy as np

from hwwbell.analysis.config import FIT_MODELS, Config, Null, Observable, load_config
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import ENTANGLED, POI, STANDARD_TERM, Hypothesis, Term
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import PAPER_SIGNAL_REGION, PAPER_YIELDS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes
from hwwbell.processors.histogram import Binned, fill_histogram
from hwwbell.processors.regions import Region
from hwwbell.processors.rows import Rows
from hwwbell.samples.variations import NOMINAL
from hwwbell.settings import read_yaml

__all__ = [
    "FULL_RANGE",
    "NINE_BINS",
    "NO_SIGNAL",
    "Against",
    "Window",
    "direct_fit",
    "in_signal_region",
    "paper_priors",
]

Against = Null | Literal["no signal"]
Window = Literal["nine bins", "full range"]
"""The bins of I3: the paper's, from -10 to 10, or the default analysis's, which lose no event."""
NINE_BINS = np.array(load_config("paper").observables["i3"].bins)
FULL_RANGE = np.array(load_config("default").observables["i3"].bins)
SCENARIO_I = {"ww": 0.20, "ttbar": 0.10, "ztautau": 0.15}
"""The paper's relative uncertainty of each background's normalisation."""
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
    simulated = np.bincount(data.process, data.weight, len(names))
    factors = [PAPER_YIELDS[name] for name in names] / np.where(simulated > 0, simulated, np.inf)
    return replace(data, generated_weight=data.generated_weight * factors[data.process])


def _fit_model(config: Config) -> FitModel:
    """The paper's, with the backgrounds' normalisations as its only systematics."""
    model = read_yaml(FIT_MODELS / "paper.yaml")
    alpha = {"Name": POI, "Samples": config.signal, "Nominal": 1, "Bounds": [-10, 10]}
    priors = [
        {
            "Name": f"{name}_normalisation",
            "Type": "Normalization",
            "Samples": name,
            "Up": {"Normalization": width},
            "Down": {"Normalization": -width},
        }
        for name, width in paper_priors(config).items()
    ]
    return {**model, "NormFactors": [alpha], "Systematics": priors}


def _as_rows(data: TrainingEvents, i3: Array, *, is_signal: bool) -> Rows:
    """One process's events as the histogram stage takes them, without any variation."""
    no_columns = np.zeros((len(data), 0))
    columns = {
        "value": i3,
        "event_id": data.event_id,
        "weight": data.generated_weight,
        "shift": np.zeros(len(data), int),
        "factors": no_columns,
        "spin": data.spin if is_signal else no_columns,
        "true_star_mass": np.minimum(data.decay.mass_plus, data.decay.mass_minus),
        "true_heavy_mass": np.maximum(data.decay.mass_plus, data.decay.mass_minus),
    }
    return Rows(columns, [NOMINAL], [])


def direct_fit(
    config: Config,
    data: TrainingEvents,
    i3: Array,
    null: Against = "product",
    window: Window = "nine bins",
) -> Fit:
    """A fit to the histogram of `i3`, one value per event of `data`, with no run behind it.

    Its only systematics are the paper's normalisation priors. As in the paper, the null has the
    Standard Model's yield, unless it is `separable`, whose rate is free. Against `NO_SIGNAL`, alpha
    is the signal's strength.
    """
    binning = Observable(bins=tuple(FULL_RANGE))
    if window == "nine bins":
        binning = Observable(bins=tuple(NINE_BINS), outside="rescale")
    settings = {
        "regions": {"signal": Region()},
        "observables": {"i3": binning},
        "unblind": False,
        "min_effective_events": 0,
        "equal_yields": null != "separable",
    }
    config = config.model_copy(update=settings)
    mass_grid = config.separable.grid.refined() if null == "separable" else None
    channel, histograms = Binned("signal", "value", binning.bins, mass_grid), {}
    for index, name in enumerate(data.processes):
        own = (data.process == index) & np.isfinite(i3)
        rows = _as_rows(data[own], i3[own], is_signal=index == 0)
        filled = fill_histogram(channel, rows, channel.cells(rows), rows.templates())
        histograms[f"signal-i3/{name}/{NOMINAL}"] = filled

    channels = [Templates.of(config, "signal-i3", histograms)]
    if null == NO_SIGNAL:
        signal = Term(STANDARD_TERM, ENTANGLED, (POI,))
        return Fit.of(Hypothesis((signal,), ENTANGLED, {POI: (0, 9)}), channels, _fit_model(config))
    return Fit.against(null, channels, _fit_model(config))
