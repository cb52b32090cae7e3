"""The paper's cDDPM with one setting changed at a time (appendix D of the paper)."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.simulation_limits import noise_floor
from hwwbell.analysis.records.study import Plot, Rows, Table
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.recipe import NINE_BINS, direct_fit, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.optimisation import save_pairs
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.settings import NetworkSettings, Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import closure
from hwwbell.processors.workers import on_gpus

__all__ = ["UNCONVERGED", "ablations", "sweep", "tagged_i3"]

Settings = dict[str, Any]
SAMPLING = ("warm_start", "samples")
OPTIMISER = ("rounds", "steps_per_round", "batch_size", "learning_rate", "anneal")
PAPER: Settings = {"preset": "paper_v3", "events": 60_000}
SMALL = PAPER | {"width": 64, "depth": 3, "rounds": 6, "steps_per_round": 500}
SMALL |= {"batch_size": 512, "learning_rate": 3e-3, "anneal": True}
TINY = SMALL | {"width": 16, "depth": 2, "steps": 20, "rounds": 1, "steps_per_round": 40}
UNCONVERGED = "At this size no network has converged, so the rows show which learns fastest."
PAPER_AXES: dict[str, list[Any]] = {
    "preset": ["paper_v1", "paper_v2"],
    "encoding signal_examples": [("relative", 0)],
    "width depth": [(w, d) for w in (128, 256, 512, 1024) for d in (2, 3, 4, 6)],
    "schedule": ["cosine"],
    "steps": [100, 500, 2000],
    "warm_start": [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7],
    "samples": [2, 5, 10, 20, 50],
    "events": [15_000, 30_000, 120_000],
    "learning_rate": [1e-4, 1e-3],
    "dropout": [0.0, 0.05, 0.2],
}
SMALL_AXES: dict[str, list[Any]] = PAPER_AXES | {
    "width depth": [(32, 3), (128, 3), (64, 2), (64, 5)],
    "warm_start": [0.1, 0.3, 0.7],
    "samples": [4],
    "events": [2000, 15_000],
    "learning_rate": [3e-4, 1e-2],
    "dropout": [0.0, 0.2],
}
TINY_AXES = {name: values[:1] for name, values in SMALL_AXES.items()} | {"steps": [10]}


@dataclass(frozen=True)
class Network:
    """What has to be trained for a case."""

    settings: NetworkSettings
    events: int
    """The most of each process."""

    @classmethod
    def of(cls, case: Settings) -> "Network":
        """The part of a case that is not about sampling."""
        own = {k: x for k, x in case.items() if k not in (*SAMPLING, *OPTIMISER, "events")}
        own["optimiser"] = {name: case[name] for name in OPTIMISER if name in case}
        return cls(NetworkSettings(**own), case["events"])


def tagged_i3(data: TrainingEvents, settings: Reconstruction, models: Path) -> tuple[Array, Array]:
    """I3 with the signal's tag for all events, and with true tags, which data do not have."""
    known = store.read_card(models / MODEL_FILES["cddpm"])["tags"]

    def i3(chosen: Array, tag: str) -> Array:
        told = settings.model_copy(update={"tag": tag if tag in known else None})
        found = reconstruct_angles(data.events[chosen], data.event_id[chosen], told, models)
        return found.i3.mean(axis=0)

    for_all = i3(np.ones(len(data), bool), data.processes[0])
    tagged = for_all.copy()
    for index, name in enumerate(data.processes):
        if index and name in known:
            tagged[data.process == index] = i3(data.process == index, name)
    return for_all, tagged


def _judged(
    config: Config, data: TrainingEvents, settings: Reconstruction, models: Path
) -> Settings:
    for_all, tagged = tagged_i3(data, settings, models)
    fit, truth, row = direct_fit(config, data, for_all), data.true_i3, dict[str, Any]()
    for index, name in enumerate(data.processes):
        own = data.has_truth(index) & np.isfinite(tagged)
        if own.any():
            found = closure(truth[own], tagged[None, own], data.weight[own], NINE_BINS)
            row |= {f"{name}_{x}": found[x] for x in ("bias", "rms")} if index else found
    if fit.channels[0].background().values.min() <= 0:  # as from a network that has collapsed
        return row | {"z": None, "noise_floor": None}
    z = fit.significance(Model.projected)
    return row | {"z": z, "noise_floor": noise_floor(fit)}


def _trained_and_judged(
    config: Config,
    network: Network,
    samplings: list[Reconstruction],
    training: TrainingEvents,
    judged: TrainingEvents,
) -> Rows:
    jobs, card = reconstruction_jobs(training.at_most(network.events), network.settings, 0)
    with tempfile.TemporaryDirectory() as scratch:
        save_pairs(Path(scratch, MODEL_FILES["cddpm"]), {x.name: x.run() for x in jobs}, card)
        return [_judged(config, judged, sampling, Path(scratch)) for sampling in samplings]


def sweep(subject: Subject, axes: dict[str, list[Any]]) -> Rows:
    """The baseline, and a row for each value on each axis. An axis may name several settings."""
    baseline = subject.sized(TINY, SMALL, PAPER)
    cases = {"baseline": baseline}
    for axis, values in axes.items():
        for value in values:
            change = dict(zip(axis.split(), value if " " in axis else [value], strict=True))
            cases[", ".join(f"{name} {x}" for name, x in change.items())] = baseline | change
    groups = defaultdict(list)
    for name, case in cases.items():
        groups[Network.of(case)].append(name)

    def sampling(name: str) -> Reconstruction:
        chosen = {key: cases[name][key] for key in SAMPLING if key in cases[name]}
        return Reconstruction(precision="fastest", **chosen)

    most = np.full(len(subject.events.processes), subject.sized(150, 600, 60_000))
    most[0] = subject.sized(800, 7000, 60_000)
    data = (
        subject.share(subject.events),
        subject.share(in_signal_region(subject.events).at_most(most)),
    )
    jobs = [(subject.config, x, list(map(sampling, names)), *data) for x, names in groups.items()]
    with on_gpus(subject.client):
        results = subject.map(_trained_and_judged, jobs, "ablations")
    rows = {
        name: row
        for names, found in zip(groups.values(), results, strict=True)
        for name, row in zip(names, found, strict=True)
    }
    return [{"change": name, **rows[name]} for name in cases]


def ablations(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    rows = sweep(subject, subject.sized(TINY_AXES, SMALL_AXES, PAPER_AXES))
    base = Network.of(subject.sized(TINY, SMALL, PAPER)).settings
    caveat = "" if subject.size == "paper" else f" {UNCONVERGED}"
    yield Table(
        "sweep",
        f"The paper's v3 at {base.width} × {base.depth} and {base.steps} steps, with one change "
        "each. Bias of the mean I3, KS and rms over nine bins are with true tags, and of the "
        "signal unless a background is named. Z is against the product state, with one tag for "
        "all." + caveat,
        rows,
        Plot("change", ("bias",), "Bias of the signal's mean I₃"),
    )
    shown = ("change", "z", "noise_floor")
    yield Table(
        "significance",
        "Z of each case in the paper's nine bins, with its normalisation priors. Few events are "
        "sampled, so a Z near its noise floor is not established.",
        [{name: row[name] for name in shown} for row in rows],
        Plot("change", shown[1:]),
    )
