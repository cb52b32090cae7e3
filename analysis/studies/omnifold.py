"""OmniFold on the signal alone, and with backgrounds in the data (appendix D of the paper).

OmniFold unfolds by reweighting a simulation until it looks like the data at detector level. Here
the data are a second simulation, the *pseudo-data*, so the reweighted truth can be compared with
the truth of the pseudo-data.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from hwwbell.analysis.config import Sample
from hwwbell.analysis.records.study import Table, rows_of, spectra
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.recipe import FULL_RANGE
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

BACKGROUND_OVER_SIGNAL = 6
LEPTON_PT, NEUTRINO_PT, HIGGS_PT = CASES.omnifold_spectra
EDGES = {"I₃": FULL_RANGE} | {name: np.array(x) for name, x in CASES.omnifold_spectra.items()}
"""The bins of each true quantity that is compared, by the quantity's label."""


def _harder_first(data: TrainingEvents) -> Array:
    """Return the true four-momenta, with the harder lepton's W first: (event, W, particle, 4)."""
    keep = data.events.leading_is_positive()[:, None, None, None]
    return np.where(keep, data.truth, data.truth[:, ::-1])


def _measured(data: TrainingEvents) -> method.Weighted:
    """Return the events with the paper's nine measured features, in the standard orientation.

    The features are px, py and pz of both leptons, and MET's two components and size, in GeV.
    """
    events, frame = data.events, standard_orientation(data.events)
    _, *leading = frame.momentum(events.leading)
    _, *subleading = frame.momentum(events.subleading)
    features = [*leading, *subleading, *frame.transverse(events.met_x, events.met_y), events.met]
    return method.Weighted(data.event_id, np.column_stack(features), data.weight)


def _generated(data: TrainingEvents) -> Array:
    """Return the paper's twelve true features: px, py and pz of the leptons and neutrinos."""
    frame = standard_orientation(data.events)
    _, px, py, pz = _harder_first(data).reshape(-1, 4, 4).T
    return np.concatenate([*frame.transverse(px, py), frame.flip_z * pz]).T


def _observables(data: TrainingEvents) -> Columns:
    """Return the true I3 and three true transverse momenta in GeV, under the keys of `EDGES`."""
    truth = _harder_first(data)
    lepton, neutrino = truth[:, 0, 0], truth[:, 0, 1]
    momenta = {LEPTON_PT: lepton, NEUTRINO_PT: neutrino, HIGGS_PT: truth.sum(axis=(1, 2))}
    pts = {name: np.hypot(momentum[:, 1], momentum[:, 2]) for name, momentum in momenta.items()}
    return {"I₃": data.true_i3, **pts}


def _samples(subject: Subject) -> tuple[TrainingEvents, TrainingEvents, str]:
    """Return the simulation, independent pseudo-data of another model, and their description.

    The pseudo-data are the configuration's `other_signal`. Without that, they are half of the
    signal, reweighted by exp(min(pT, 200 GeV) / 100 GeV) in the Higgs boson's pT.
    """
    config, signal = subject.config, subject.region[subject.region.has_truth()]
    if config.other_signal is None:
        simulation, other = (signal[half(signal.event_id) == index] for index in (0, 1))
        tilt = np.exp(np.minimum(_observables(other)[HIGGS_PT], 200) / 100)
        other = replace(other, generated_weight=other.generated_weight * tilt)
        return simulation, other, "half of the signal, with a harder Higgs pT"
    dataset = Dataset(
        files=config.other_signal, cross_section=1, sum_of_weights=1.0, detector=config.detectors[0]
    )  # the normalisation does not matter, because only shapes are unfolded
    samples = {config.signal: Sample(role="signal", decays="sm", datasets=(dataset,))}
    other = subject.changed(samples=samples, variations={}, yields=None).region
    file_names = ", ".join(path.rpartition("/")[2] for path in dataset.files)
    return signal, other[other.has_truth()], file_names


def _mixed(signal: method.Weighted, backgrounds: method.Weighted) -> method.Weighted:
    """Join the signal with the backgrounds, at `BACKGROUND_OVER_SIGNAL` times its yield."""
    scale = BACKGROUND_OVER_SIGNAL * signal.weight.sum() / backgrounds.weight.sum()
    return method.Weighted(
        np.concatenate([signal.event_id, backgrounds.event_id]),
        np.concatenate([signal.features, backgrounds.features]),
        np.concatenate([signal.weight, scale * backgrounds.weight]),
    )


def _history(
    case: tuple[method.Weighted, int], simulation: TrainingEvents, optimiser: Optimiser, steps: int
) -> Array:
    """Run OmniFold on one `case`, which is some pseudo-data and a seed.

    The result is the simulation's weights before and after each iteration: (steps + 1, event).
    """
    (data, seed), measured, generated = case, _measured(simulation), _generated(simulation)
    weights = method.omnifold(measured, generated, data, optimiser, steps, seed)
    return np.array([simulation.weight, *weights])


def _chi_squared(edges: Array, goal: tuple[Array, Array], found: tuple[Array, Array]) -> float:
    """Return chi^2 per degree of freedom between the normalised histograms of two samples."""
    terms = [
        (row["goal"] - row["found"]) ** 2 / (row["goal_error"] ** 2 + row["found_error"] ** 2)
        for row in spectra(edges, {"goal": goal, "found": found})
        if row["goal"]
    ]
    return sum(terms) / (len(terms) - 1)


class Unfolded:
    """A simulation that was reweighted to pseudo-data, without and with backgrounds in them.

    Attributes:
        simulation: The signal events that are reweighted.
        goal: The signal events of the pseudo-data, whose truth the unfolding should recover.
        weights: For `signal_alone` and `with_backgrounds`, the simulation's weights as (iteration,
            event). The first row has the weights before any iteration.
        noise: The KS distance that the two samples' statistical noise would leave.
    """

    def __init__(self, subject: Subject, iterations: int, seeds: int) -> None:
        """Run OmniFold in the paper's signal region, and average it over `seeds` trainings."""
        self.simulation, self.goal, self.source = _samples(subject)
        self.simulated, self.true = _observables(self.simulation), _observables(self.goal)
        self.noise = ks_noise(self.goal.weight, self.simulation.weight)
        cases = {"signal_alone": _measured(self.goal)}
        if len(backgrounds := subject.region[subject.region.process != 0]):
            cases["with_backgrounds"] = _mixed(cases["signal_alone"], _measured(backgrounds))
        optimiser = CASES.omnifold_optimisers[subject.size]
        jobs, shared = product(cases.values(), range(seeds)), subject.share(self.simulation)
        with on_gpus(subject.client):
            histories = subject.map(_history, jobs, shared, optimiser, iterations, label="omnifold")
        means = np.reshape(histories, (len(cases), seeds, iterations + 1, -1)).mean(axis=1)
        self.weights = dict(zip(cases, means, strict=True))

    def distances(self, observable: str, case: str, measure: Callable = ks_between) -> Array:
        """Return an observable's distance from the pseudo-data's truth at each iteration.

        `case` is a key of `weights`. The `measure` of the distance is Kolmogorov-Smirnov's by
        default.
        """
        goal, values = (self.true[observable], self.goal.weight), self.simulated[observable]
        return np.array([measure(goal, (values, weight)) for weight in self.weights[case]])

    def closure(self) -> Table:
        """Tabulate the true spectra of the pseudo-data, and of the simulation before and after."""
        rows = []
        for name, values in self.simulated.items():
            curves = {
                "pseudo-data": (self.true[name], self.goal.weight),
                "simulation": (values, self.simulation.weight),
                **{case: (values, history[-1]) for case, history in self.weights.items()},
            }
            rows += spectra(EDGES[name], curves, observable=name)
        facts = {"iterations": len(self.weights["signal_alone"]) - 1, "pseudo_data": self.source}
        return Table("closure", rows, {**facts, "background": BACKGROUND_OVER_SIGNAL})

    def convergence(self) -> Table:
        """Tabulate the KS distance and chi^2 from the pseudo-data's truth at each iteration."""
        rows = []
        for name, case in product(EDGES, self.weights):
            ks = self.distances(name, case)
            chi2 = self.distances(name, case, partial(_chi_squared, EDGES[name]))
            columns = {"iteration": range(len(ks)), "ks": ks, "chi2_per_bin": chi2}
            rows += rows_of(columns, observable=name, data=case.replace("_", " "))
        return Table("convergence", rows, {"noise": self.noise})


def omnifold(subject: Subject) -> list[Table]:
    """Return the tables of `study omnifold`: the closure, and the convergence."""
    unfolded = Unfolded(subject, iterations=subject.sized(2, 6, 10), seeds=subject.sized(1, 3, 10))
    return [unfolded.closure(), unfolded.convergence()]
