"""OmniFold on the signal alone, and with backgrounds in the data (appendix D of the paper).

OmniFold reweights a simulation until it looks like the data in the detector. Here the data are a
second simulation, so the reweighted truth can be compared with theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hwwbell.analysis.config import Sample
from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.studies.columns import rows_of
from hwwbell.analysis.studies.recipe import FULL_RANGE, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import omnifold as method
from hwwbell.models.inputs import standard_orientation
from hwwbell.models.settings import Optimiser
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import ks_between, ks_noise
from hwwbell.physics.event_random import half
from hwwbell.processors.scheduling.gpus import on_gpus
from hwwbell.samples.datasets import Dataset

__all__ = ["LEPTON_PT", "Unfolded", "omnifold", "unfold"]

BACKGROUND_OVER_SIGNAL = 6
LEPTON_PT, NEUTRINO_PT, HIGGS_PT = (
    f"{whose} pT [GeV]" for whose in ("Harder lepton's", "Its neutrino's", "Higgs boson's")
)
EDGES = {
    "I₃": FULL_RANGE,
    LEPTON_PT: np.r_[20:60:5, 60:101:20],
    NEUTRINO_PT: np.r_[0:70:10, 70:131:30],
    HIGGS_PT: np.r_[0:60:10, 60:100:20, 100:201:50],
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


def _harder_first(data: TrainingEvents) -> Array:
    """The true momenta, (event, parent, particle, component), with the harder lepton's W first."""
    keep = data.events.leading_is_positive()[:, None, None, None]
    return np.where(keep, data.truth, data.truth[:, ::-1])


def _measured(data: TrainingEvents) -> method.Weighted:
    """The paper's nine features, in the standard orientation: both leptons' momenta, and MET."""
    events, frame = data.events, standard_orientation(data.events)
    _, *leading = frame.momentum(events.leading)
    _, *subleading = frame.momentum(events.subleading)
    features = [*leading, *subleading, *frame.transverse(events.met_x, events.met_y), events.met]
    return method.Weighted(data.event_id, np.column_stack(features), data.weight)


def _generated(data: TrainingEvents) -> Array:
    """Its twelve at truth level: px, py and pz of the leptons and neutrinos."""
    frame = standard_orientation(data.events)
    _, px, py, pz = _harder_first(data).reshape(-1, 4, 4).T
    return np.concatenate([*frame.transverse(px, py), frame.flip_z * pz]).T


def _observables(data: TrainingEvents) -> Columns:
    """The true quantities that are compared, by the keys of `EDGES`."""
    truth = _harder_first(data)
    lepton, neutrino = truth[:, 0, 0], truth[:, 0, 1]
    momenta = {LEPTON_PT: lepton, NEUTRINO_PT: neutrino, HIGGS_PT: truth.sum(axis=(1, 2))}
    pts = {name: np.hypot(momentum[:, 1], momentum[:, 2]) for name, momentum in momenta.items()}
    return {"I₃": data.true_i3, **pts}


def _samples(
    subject: Subject, signal: TrainingEvents
) -> tuple[TrainingEvents, TrainingEvents, str]:
    """The simulation, independent pseudo-data that are modelled differently, and what those are."""
    config = subject.config
    if config.other_signal is None:
        simulation, other = (signal[half(signal.event_id) == index] for index in (0, 1))
        tilt = np.exp(np.minimum(_observables(other)[HIGGS_PT], 200) / 100)
        other = replace(other, generated_weight=other.generated_weight * tilt)
        return simulation, other, "half of the signal, with a harder Higgs pT"
    dataset = Dataset(
        files=config.other_signal, cross_section=1, sum_of_weights=1.0, detector=config.detectors[0]
    )  # rescaled
    samples = {config.signal: Sample(role="signal", decays="sm", datasets=(dataset,))}
    config = config.model_copy(update={"samples": samples, "variations": {}, "yields": None})
    other = in_signal_region(replace(subject, config=config).events)
    file_names = ", ".join(path.rpartition("/")[2] for path in dataset.files)
    return signal, other[other.has_truth()], file_names


def _mixed(signal: method.Weighted, backgrounds: method.Weighted) -> method.Weighted:
    """Both together, with the backgrounds at `BACKGROUND_OVER_SIGNAL`."""
    scale = BACKGROUND_OVER_SIGNAL * signal.weight.sum() / backgrounds.weight.sum()
    return method.Weighted(
        np.concatenate([signal.event_id, backgrounds.event_id]),
        np.concatenate([signal.features, backgrounds.features]),
        np.concatenate([signal.weight, scale * backgrounds.weight]),
    )


def _history(
    simulation: TrainingEvents, data: method.Weighted, optimiser: Optimiser, steps: int, seed: int
) -> Array:
    """The simulation's weights at the start and after each iteration: (iteration, event)."""
    measured, generated = _measured(simulation), _generated(simulation)
    weights = method.omnifold(measured, generated, data, optimiser, steps, seed)
    return np.array([simulation.weight, *weights])


def _chi_squared(edges: Array, goal: tuple[Array, Array], found: tuple[Array, Array]) -> float:
    """chi^2 per degree of freedom between the normalised histograms of two weighted samples."""
    terms = [
        (row["goal"] - row["found"]) ** 2 / (row["goal_error"] ** 2 + row["found_error"] ** 2)
        for row in spectra(edges, {"goal": goal, "found": found})
        if row["goal"]
    ]
    return sum(terms) / (len(terms) - 1)


@dataclass(frozen=True)
class Unfolded:
    """A simulation that was reweighted to pseudo-data, without and with backgrounds in them."""

    simulation: TrainingEvents
    goal: TrainingEvents
    """The pseudo-data's signal."""
    about_goal: str
    weights: Columns
    """For `signal_alone` and `with_backgrounds`: (iteration, event), the simulation's own first."""

    @property
    def noise(self) -> float:
        """The KS distance that the two samples' statistical noise would leave."""
        return ks_noise(self.goal.weight, self.simulation.weight)

    def distances(self, observable: str, case: str) -> Array:
        """The KS distance from the goal's truth at each iteration."""
        goal = _observables(self.goal)[observable], self.goal.weight
        values = _observables(self.simulation)[observable]
        return np.array([ks_between(goal, (values, weight)) for weight in self.weights[case]])

    def closure(self) -> Table:
        """The true spectra after the last iteration."""
        simulated, true, rows = _observables(self.simulation), _observables(self.goal), []
        for name, edges in EDGES.items():
            curves = {
                "pseudo-data": (true[name], self.goal.weight),
                "simulation": (simulated[name], self.simulation.weight),
                **{case: (simulated[name], history[-1]) for case, history in self.weights.items()},
            }
            rows += spectra(edges, curves, observable=name)
        iterations = len(self.weights["signal_alone"]) - 1
        return Table(
            "closure",
            f"Truth-level shapes before and after {iterations} iterations, against the pseudo-data "
            f"({self.about_goal}). Backgrounds, {BACKGROUND_OVER_SIGNAL} times the signal, pull "
            "the result away.",
            rows,
            Plot("", tuple(curves), "Density", panel="observable", kind="spectra"),
        )

    def convergence(self) -> Table:
        """Two distances from the goal's truth at each iteration."""
        simulated, true, rows = _observables(self.simulation), _observables(self.goal), Rows()
        for name, edges in EDGES.items():
            goal = true[name], self.goal.weight
            for case, history in self.weights.items():
                chi2 = [_chi_squared(edges, goal, (simulated[name], weight)) for weight in history]
                ks, iterations = self.distances(name, case), range(len(history))
                rows += rows_of(
                    {"iteration": iterations, "ks": ks, "chi2_per_bin": chi2},
                    observable=name,
                    data=case.replace("_", " "),
                )
        axes = "KS distance", "Iteration"
        return Table(
            "convergence",
            "The distance from the pseudo-data's true signal after each iteration. Statistical "
            f"noise alone leaves a KS distance of {self.noise:.3f}.",
            rows,
            Plot("iteration", ("ks",), *axes, group="data", panel="observable"),
        )


def unfold(subject: Subject, iterations: int, seeds: int) -> Unfolded:
    """Run OmniFold in the paper's signal region, and average its weights over `seeds` trainings."""
    data = in_signal_region(subject.events)
    simulation, goal, about_goal = _samples(subject, data[data.has_truth()])
    cases = {"signal_alone": _measured(goal)}
    if len(backgrounds := data[data.process != 0]):
        cases["with_backgrounds"] = _mixed(cases["signal_alone"], _measured(backgrounds))
    optimiser = subject.sized(BRIEF.model_copy(update={"rounds": 3}), BRIEF, PAPER)
    shared = subject.share(simulation)
    jobs = [
        (shared, pseudo_data, optimiser, iterations, seed)
        for pseudo_data in cases.values()
        for seed in range(seeds)
    ]
    with on_gpus(subject.client):
        histories = subject.map(_history, jobs, "omnifold")
    means = np.reshape(histories, (len(cases), seeds, iterations + 1, -1)).mean(axis=1)
    return Unfolded(simulation, goal, about_goal, dict(zip(cases, means, strict=True)))


def omnifold(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    unfolded = unfold(subject, iterations=subject.sized(2, 6, 10), seeds=subject.sized(1, 3, 10))
    yield unfolded.closure()
    yield unfolded.convergence()
