"""Compare hwwbell's simulation with ATLAS's open data, and with ATLAS's own full simulation.

`open_data_values.yaml` has ATLAS's numbers, and names their source.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc

from hwwbell.analysis.records.study import Rows, Table, rows_of, with_error
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes
from hwwbell.physics.labels import axis_label, symbol
from hwwbell.settings import Settings
from hwwbell.yaml_files import read_yaml

REGIONS = {"zero_jet": "No jet", "one_jet": "One jet"}
FLOATING = (("ww",), ("ttbar", "wt"))
"""The samples that share each of the two rates which are fitted to the data: WW and top."""


class Process(Settings):
    """One process of ATLAS's full simulation, and hwwbell's `samples` that stand for it.

    `events` has its yield in each region. `shapes` has the mean and the RMS of some features in
    GeV, by region and feature.
    """

    samples: tuple[str, ...]
    events: dict[str, float]
    shapes: dict[str, dict[str, tuple[float, float]]] = {}


class Spectrum(Settings):
    """A histogram of ATLAS's data in each region. The first and the last bin are open-ended."""

    inner_edges: tuple[float, ...]
    counts: dict[str, tuple[float, ...]]


class Atlas(Settings):
    """The content of open_data_values.yaml."""

    luminosity: float
    processes: dict[str, Process]
    data: dict[str, Spectrum]


ATLAS = Atlas(**read_yaml(Path(__file__).with_name("open_data_values.yaml")))


Samples = dict[str, TrainingEvents]
"""The simulated events of each sample."""


def _weights(samples: Samples, wanted: Collection[str]) -> Array:
    """Return the weight of every event of all `samples`, set to 0 outside the `wanted` samples."""
    return np.concatenate([x.weight * (name in wanted) for name, x in samples.items()])


def _values(samples: Samples, feature: str) -> Array:
    """Return a feature's value in every event of all `samples`, in the order of `_weights`."""
    return np.concatenate([x.events.value(feature) for x in samples.values()])


def _preselected(subject: Subject) -> Samples:
    """Return each sample's preselected events.

    `TrainingEvents` joins all signal samples into one process, so each of them is drawn on its own.
    """
    config, events = subject.config, subject.events
    samples = {name: events[events.process == i] for i, name in enumerate(events.processes)}
    for name in config.signals:
        alone = config.model_copy(update={"samples": {name: config.samples[name]}})
        samples[name] = training_events(subject.client, alone, subject.selection)
    return samples


def _yields(region: str, samples: Samples) -> Iterator[dict[str, object]]:
    """Yield a row that compares the yield of each process with ATLAS's, and one for the total.

    The total of all samples is compared with the number of events in the data.
    """
    counts = ATLAS.data["mt"].counts[region]
    total = Process(samples=tuple(samples), events={region: sum(counts)})
    for name, process in (ATLAS.processes | {"All, beside the data": total}).items():
        weight, theirs = _weights(samples, process.samples), process.events[region]
        row = {"region": REGIONS[region], "process": name, "ATLAS": theirs}
        ours = with_error("hwwbell", weight.sum(), np.linalg.norm(weight))
        yield row | ours | {"ratio": weight.sum() / theirs}


def _shapes(region: str, samples: Samples) -> Iterator[dict[str, object]]:
    """Yield a row for each mean and RMS of a feature that is known from ATLAS's simulation."""
    for name, process in ATLAS.processes.items():
        weight = _weights(samples, process.samples)
        for feature, (their_mean, their_rms) in process.shapes.get(region, {}).items():
            mean = np.average(_values(samples, feature), weights=weight)
            rms = np.sqrt(np.average((_values(samples, feature) - mean) ** 2, weights=weight))
            yield {
                "region": REGIONS[region],
                "quantity": f"{name}: {symbol(feature)}",
                "mean": mean,
                "rms": rms,
                "mean over ATLAS's": mean / their_mean,
                "RMS over ATLAS's": rms / their_rms,
            }


def fit_rates(counts: Array, fixed: Array, floating: Array, variance: Array) -> tuple[Array, float]:
    """Fit the rates of the `floating` templates to `counts`, and return them with the p-value.

    `floating` has the shape (template, bin). The fit keeps every rate at or above 0, and minimises

        chi^2 = sum over bins of (counts - fixed - rates @ floating)^2 / variance.
    """
    errors = np.sqrt(variance)
    design, remainder = (floating / errors).T, (counts - fixed) / errors
    rates, distance = nnls(design, remainder)
    return rates, float(chdtrc(len(counts) - len(rates), distance**2))


def _against_data(region: str, samples: Samples, feature: str) -> tuple[dict[str, object], Rows]:
    """Fit the WW and top rates to one histogram of the data.

    The result is one row with the rates and the p-value, and a row for each bin.
    """
    spectrum, weight = ATLAS.data[feature], _weights(samples, samples)
    counts = np.array(spectrum.counts[region])
    cell = np.digitize(_values(samples, feature), spectrum.inner_edges)

    def histogram(weights: Array) -> Array:
        return np.bincount(cell, weights, len(counts))

    floating = np.array([histogram(_weights(samples, names)) for names in FLOATING])
    fixed, mc_variance = histogram(weight) - floating.sum(axis=0), histogram(weight**2)
    rates, p_value = fit_rates(counts, fixed, floating, counts + mc_variance)
    title = f"{REGIONS[region]}: {axis_label(feature)}"
    edges = [f"{edge:g}" for edge in spectrum.inner_edges]
    columns = {
        "bin": [f"< {edges[0]}", *(f"from {edge}" for edge in edges)],
        **with_error("data", counts, np.sqrt(counts)),
        **with_error("hwwbell", fixed + rates @ floating, np.sqrt(mc_variance)),
    }
    summary = {"histogram": title, "p": p_value, "WW rate": rates[0], "top rate": rates[1]}
    return summary, rows_of(columns, histogram=title)


def open_data(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study open_data`: yields, shapes, and fits to ATLAS's data."""
    config = subject.config
    needed = {sample for process in ATLAS.processes.values() for sample in process.samples}
    has_all = needed <= config.samples.keys() and REGIONS.keys() <= config.regions.keys()
    if not has_all or config.luminosity != ATLAS.luminosity:
        raise HwwbellError(
            "the study needs the samples, regions and luminosity of the configuration 'open_data'"
        )
    regions, preselected = [], _preselected(subject)
    for name in REGIONS:
        cuts = config.regions[name].cuts
        regions.append((name, {key: x[passes(x.events, cuts)] for key, x in preselected.items()}))
    yield Table("yields", [row for region in regions for row in _yields(*region)])
    yield Table("shapes", [row for region in regions for row in _shapes(*region)])
    fits = [_against_data(*region, feature) for feature in ATLAS.data for region in regions]
    yield Table("fits", [summary for summary, _ in fits])
    yield Table("data", [row for _, bins in fits for row in bins])
