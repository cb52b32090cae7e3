"""OmniFold on the signal alone, and with backgrounds in the data (appendix D of the paper)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.studies.recipe import FULL_RANGE, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import omnifold as method
from hwwbell.models.settings import Optimiser
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import ks_between, ks_noise
from hwwbell.physics.event_random import half
from hwwbell.physics.orientation import standard_orientation
from hwwbell.processors.workers import on_gpus
from hwwbell.samples.datasets import Dataset, Sample

__all__ = ["omnifold"]

BACKGROUND_OVER_SIGNAL = 6
EDGES = {
    "I₃": FULL_RANGE,
    "Harder lepton's pT [GeV]": np.r_[20:60:5, 60:101:20],
    "Its neutrino's pT [GeV]": np.r_[0:70:10, 70:131:30],
    "Higgs boson's pT [GeV]": np.r_[0:60:10, 60:100:20, 100:201:50],
}
BRIEF = Optimiser(rounds=30, steps_per_round=40, batch_size=512, anneal=False, patience=4)
PAPER = Optimiser(
    rounds=500,
    steps_per_round=200,
    batch_size=512,
    learning_rate=5e-5,
    anneal=False,
    weight_decay=0,
    patience=10,
)


def _signal(data: TrainingEvents) -> TrainingEvents:
    return data[data.has_truth()]


def _harder_first(data: TrainingEvents) -> Array:
    keep = data.events.leading_is_positive()[:, None, None, None]
    return np.where(keep, data.truth, data.truth[:, ::-1])


def _measured(data: TrainingEvents) -> method.Weighted:
    """The paper's nine features, in the standard orientation."""
    events, frame = data.events, standard_orientation(data.events)
    leptons = [part for x in (events.leading, events.subleading) for part in frame.momentum(x)[1:]]
    features = [*leptons, *frame.transverse(events.met_x, events.met_y), events.met]
    return method.Weighted(data.event_id, np.column_stack(features), data.weight)


def _generated(data: TrainingEvents) -> Array:
    """Its twelve at truth level: the momenta of the leptons and neutrinos."""
    frame = standard_orientation(data.events)
    _, x, y, z = _harder_first(data).reshape(-1, 4, 4).T
    return np.concatenate([*frame.transverse(x, y), frame.flip_z * z]).T


def _observables(data: TrainingEvents) -> Columns:
    truth = _harder_first(data)
    momenta = truth[:, 0, 0], truth[:, 0, 1], truth.sum(axis=(1, 2))
    return dict(zip(EDGES, [data.true_i3, *(np.hypot(*x.T[1:3]) for x in momenta)], strict=True))


def _samples(
    subject: Subject, signal: TrainingEvents
) -> tuple[TrainingEvents, TrainingEvents, str]:
    """The simulation, independent pseudo-data that are modelled differently, and what those are."""
    config = subject.config
    if config.other_signal is None:
        other = signal[half(signal.event_id) == 1]
        tilt = np.exp(np.minimum(list(_observables(other).values())[-1], 200) / 100)
        other = replace(other, generated_weight=other.generated_weight * tilt)
        return (
            signal[half(signal.event_id) == 0],
            other,
            "half of the signal, with a harder Higgs pT",
        )
    dataset = Dataset(files=config.other_signal, cross_section=1, sum_of_weights=1.0)  # rescaled
    samples = {config.signal: Sample(role="signal", decays="sm", datasets=(dataset,))}
    config = config.model_copy(update={"samples": samples, "variations": {}, "yields": None})
    selection = select(subject.client, config, list_inputs(config), subject.cache)
    other = _signal(in_signal_region(training_events(subject.client, config, selection)))
    return signal, other, ", ".join(x.rpartition("/")[2] for x in dataset.files)


def _unfold(
    simulation: TrainingEvents, data: method.Weighted, optimiser: Optimiser, steps: int, seed: int
) -> Array:
    given = _measured(simulation), _generated(simulation), data
    return np.array([simulation.weight, *method.omnifold(*given, optimiser, steps, seed)])


def _chi_squared(rows: Rows) -> float:
    pulls = [
        (x["a"] - x["b"]) ** 2 / (x["a_error"] ** 2 + x["b_error"] ** 2) for x in rows if x["a"]
    ]
    return sum(pulls) / (len(pulls) - 1)


def omnifold(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    data = in_signal_region(subject.events)
    simulation, other, about = _samples(subject, _signal(data))
    alone, backgrounds = _measured(other), _measured(data[data.process != 0])
    cases = {"signal_alone": alone}
    if len(backgrounds.weight):
        scale = BACKGROUND_OVER_SIGNAL * alone.weight.sum() / backgrounds.weight.sum()
        parts = vars(alone).values(), vars(replace(backgrounds, weight=scale * backgrounds.weight))
        joined = map(np.concatenate, zip(parts[0], parts[1].values(), strict=True))
        cases["with_backgrounds"] = method.Weighted(*joined)
    optimiser = subject.sized(BRIEF.model_copy(update={"rounds": 3}), BRIEF, PAPER)
    steps, seeds, shared = (
        subject.sized(2, 6, 10),
        subject.sized(1, 3, 10),
        subject.share(simulation),
    )
    jobs = [(shared, x, optimiser, steps, seed) for x in cases.values() for seed in range(seeds)]
    with on_gpus(subject.client):
        found = np.reshape(
            subject.map(_unfold, jobs, "omnifold"), (len(cases), seeds, steps + 1, -1)
        )
    weights, ours, goal = found.mean(axis=1), _observables(simulation), _observables(other)

    shapes, convergence = [], []
    for name, edges in EDGES.items():
        true = goal[name], other.weight
        curves = {"pseudo-data": true, "simulation": (ours[name], simulation.weight)}
        for case, history in zip(cases, weights, strict=True):
            curves[case] = ours[name], history[-1]
            for step, weight in enumerate(history):
                both = {"a": true, "b": (ours[name], weight)}
                convergence.append(
                    {"observable": name, "data": case.replace("_", " "), "iteration": step}
                    | {"ks": ks_between(*both.values())}
                    | {"chi2_per_bin": _chi_squared(spectra(edges, both))}
                )
        shapes += spectra(edges, curves, observable=name)
    noise = ks_noise(other.weight, simulation.weight)
    yield Table(
        "closure",
        f"Truth-level shapes before and after {steps} iterations, against the pseudo-data ({about}"
        f"). Backgrounds, {BACKGROUND_OVER_SIGNAL} times the signal, pull the result away.",
        shapes,
        Plot("", tuple(curves), "Density", panel="observable", kind="spectra"),
    )
    yield Table(
        "convergence",
        "The distance from the pseudo-data's true signal after each iteration. Statistical noise "
        f"alone leaves a KS distance of {noise:.3f}.",
        convergence,
        Plot("iteration", ("ks",), "KS distance", "Iteration", group="data", panel="observable"),
    )
