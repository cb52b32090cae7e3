"""The paper's cDDPM with one setting changed at a time (appendix D of the paper)."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Plot, Rows, Table
from hwwbell.analysis.studies.columns import rows_of
from hwwbell.analysis.studies.process_tags import closures, tagged_i3
from hwwbell.analysis.studies.recipe import direct_fit, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.optimisation import TrainedNetwork, save_pairs
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.settings import NetworkSettings, Optimiser, Reconstruction
from hwwbell.models.store import Card
from hwwbell.models.training_events import TrainingEvents
from hwwbell.processors.scheduling.gpus import on_gpus

__all__ = ["ablations", "caveat", "changes", "judged_events", "sweep"]

Keys = Mapping[str, str | float]
"""Keys of `NetworkSettings`, `Optimiser` and `Reconstruction`, and the training's `events`."""
Judge = Callable[[Config, TrainingEvents, Reconstruction, Path], Mapping[str, object]]
"""Makes a table's columns from events, the way to sample them, and a folder with a network."""


def changes(**values: Sequence[str | float]) -> list[Keys]:
    """One change for each of the values. Several keys change together."""
    return list(rows_of(values))


PAPER: Keys = {"preset": "paper_v3", "events": 60_000}
BRIEF: Keys = {"batch_size": 512, "learning_rate": 3e-3, "anneal": True}
SMALL: Keys = {**PAPER, **BRIEF, "width": 64, "depth": 3, "rounds": 6, "steps_per_round": 500}
TINY: Keys = {**SMALL, "width": 16, "depth": 2, "steps": 20, "rounds": 1, "steps_per_round": 40}
PAPER_AXES: dict[str, list[Keys]] = {
    "variant": changes(preset=["paper_v1", "paper_v2"]),
    "encoding": changes(encoding=["relative"], signal_examples=[0]),
    "size": [{"width": w, "depth": d} for w in (128, 256, 512, 1024) for d in (2, 3, 4, 6)],
    "schedule": changes(schedule=["cosine"]),
    "steps": changes(steps=[100, 500, 2000]),
    "warm start": changes(warm_start=[0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7]),
    "samples": changes(samples=[2, 5, 10, 20, 50]),
    "events": changes(events=[15_000, 30_000, 120_000]),
    "learning rate": changes(learning_rate=[1e-4, 1e-3]),
    "dropout": changes(dropout=[0.0, 0.05, 0.2]),
}
SMALL_AXES = PAPER_AXES | {
    "size": changes(width=[32, 128, 64, 64], depth=[3, 3, 2, 5]),
    "warm start": changes(warm_start=[0.1, 0.3, 0.7]),
    "samples": changes(samples=[4]),
    "events": changes(events=[2000, 15_000]),
    "learning rate": changes(learning_rate=[3e-4, 1e-2]),
    "dropout": changes(dropout=[0.0, 0.2]),
}
TINY_AXES = {name: axis[:1] for name, axis in SMALL_AXES.items()} | {"steps": changes(steps=[10])}


def _among(case: Keys, fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in case.items() if key in fields}


@dataclass(frozen=True)
class Network:
    """What has to be trained for a case. Cases that differ only in their sampling share one."""

    settings: NetworkSettings
    events: int
    """The most of each process to train on."""

    @classmethod
    def of(cls, case: Keys) -> "Network":
        """The part of a case that is not about sampling."""
        keys = _among(case, NetworkSettings.model_fields)
        keys["optimiser"] = _among(case, Optimiser.model_fields)
        return cls(NetworkSettings.model_validate(keys), int(case["events"]))


def _sampling(case: Keys) -> Reconstruction:
    keys = _among(case, Reconstruction.model_fields)
    return Reconstruction.model_validate({"precision": "fastest", **keys})


def _closure_and_z(
    config: Config, data: TrainingEvents, settings: Reconstruction, models: Path
) -> dict[str, object]:
    """The `Judge` of this study: closure with true tags, and the projected Z with one tag."""
    i3 = tagged_i3(data, settings, models)
    by_process = closures(data, i3.true_tags)
    row: dict[str, object] = {**by_process.pop(config.signal, {})}
    for name, found in by_process.items():
        row[f"{name}_bias"], row[f"{name}_rms"] = found["bias"], found["rms"]
    fit = direct_fit(config, data, i3.one_tag)
    if fit.channels[0].background().values.min() <= 0:  # as from a network that has collapsed
        return {**row, "z": None, "z_error": None}
    z, error = fit.projected_z()
    return {**row, "z": z, "z_error": error}


@dataclass(frozen=True)
class Half:
    """The network of one fold, with the name of its job and the card of the whole model."""

    name: str
    trained: TrainedNetwork
    card: Card


def _train(network: Network, training: TrainingEvents, fold: int) -> Half:
    jobs, card = reconstruction_jobs(training.at_most(network.events), network.settings, 0)
    return Half(jobs[fold].name, jobs[fold].run(), card)


def _judge(
    config: Config, halves: list[Half], cases: dict[str, Keys], judge: Judge, judged: TrainingEvents
) -> Rows:
    """A row for each of the `cases` that use the model of these `halves`."""
    with tempfile.TemporaryDirectory() as scratch:
        trained = {half.name: half.trained for half in halves}
        save_pairs(Path(scratch, MODEL_FILES["cddpm"]), trained, halves[0].card)
        return [
            {"change": name, **judge(config, judged, _sampling(case), Path(scratch))}
            for name, case in cases.items()
        ]


def judged_events(subject: Subject) -> TrainingEvents:
    """As many events of the signal region as the subject's size affords to sample."""
    most_judged = np.full(len(subject.events.processes), subject.sized(150, 600, 60_000))
    most_judged[0] = subject.sized(800, 7000, 60_000)  # of the signal
    return in_signal_region(subject.events).at_most(most_judged)


def sweep(subject: Subject, changed: list[Keys], judge: Judge) -> Rows:
    """A row for the baseline, the paper's v3 at the subject's size, and one for each change."""
    baseline = subject.sized(TINY, SMALL, PAPER)
    cases = {"baseline": baseline}
    for change in changed:
        name = ", ".join(f"{key} {value}" for key, value in change.items())
        cases[name] = {**baseline, **change}
    by_network: dict[Network, dict[str, Keys]] = defaultdict(dict)
    for name, case in cases.items():
        by_network[Network.of(case)][name] = case

    training, judged = subject.share(subject.events), subject.share(judged_events(subject))
    with on_gpus(subject.client):
        submit = partial(subject.client.submit, _train, pure=False)
        pairs = [[submit(network, training, fold) for fold in (0, 1)] for network in by_network]
        jobs = [
            (subject.config, pair, its_cases, judge, judged)
            for pair, its_cases in zip(pairs, by_network.values(), strict=True)
        ]
        results = subject.map(_judge, jobs, "ablations")
    row_of = {row["change"]: row for rows in results for row in rows}
    return [row_of[name] for name in cases]


def caveat(subject: Subject) -> str:
    """The last sentence of a description of networks that `sweep` trained."""
    unconverged = " At this size no network has converged, so the rows show which learns fastest."
    return "" if subject.size == "paper" else unconverged


def ablations(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    axes = subject.sized(TINY_AXES, SMALL_AXES, PAPER_AXES)
    rows = sweep(subject, [change for axis in axes.values() for change in axis], _closure_and_z)
    base = Network.of(subject.sized(TINY, SMALL, PAPER)).settings
    yield Table(
        "sweep",
        f"The paper's v3 at {base.width} × {base.depth} and {base.steps} steps, with one change "
        "each. Bias of the mean I3, KS and rms over nine bins are with true tags, and of the "
        "signal unless a background is named. Z is against the product state, with one tag for "
        "all." + caveat(subject),
        rows,
        Plot("change", ("bias",), "Bias of the signal's mean I₃"),
    )
    yield Table(
        "significance",
        "Z of each case in the paper's nine bins, with its normalisation priors. Few events are "
        "sampled, so each Z has a large error.",
        [{name: row[name] for name in ("change", "z", "z_error")} for row in rows],
        Plot("change", ("z",)),
    )
