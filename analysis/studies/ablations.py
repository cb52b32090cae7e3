"""The paper's cDDPM with one setting changed at a time (appendix D of the paper)."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Future

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Plot, Rows, Table, rows_of, with_error
from hwwbell.analysis.studies.recipe import direct_fit
from hwwbell.analysis.studies.sampling import closures, tagged_i3
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.optimisation import save_pairs
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.settings import NetworkSettings, Optimiser, Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.processors.scheduling.gpus import on_gpus

__all__ = ["TRAINED", "VARIANTS", "Network", "ablations", "caveat", "variant_biases"]

Keys = Mapping[str, str | float]
"""Keys of `NetworkSettings`, `Optimiser` and `Reconstruction`, and the training's `events`."""
Judge = Callable[[Path, TrainingEvents, Reconstruction], Mapping[str, object]]
"""A function that makes a table's columns from a network's folder and the events to sample."""


def changes(**values: Sequence[str | float]) -> Rows:
    """Return one change for each of the values. Several keys change together."""
    return rows_of(values)


VARIANTS = {"v1": "paper_v1", "v2": "paper_v2", "v3": "paper_v3"}
TRAINED = BUNDLED_MODELS.with_name("trained_variants")
"""The folder of the `VARIANTS` at the default size, from `python benchmarks/train_variants.py`."""
PAPER: Keys = {"preset": "paper_v3", "events": 60_000}
BRIEF: Keys = {"batch_size": 512, "learning_rate": 3e-3, "anneal": True}
SMALL: Keys = {**PAPER, **BRIEF, "width": 64, "depth": 3, "rounds": 6, "steps_per_round": 500}
TINY: Keys = {**SMALL, "width": 16, "depth": 2, "steps": 20, "rounds": 1, "steps_per_round": 40}
PAPER_AXES: dict[str, Rows] = {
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
    """The most events of each process to train on."""

    @classmethod
    def of(cls, case: Keys) -> "Network":
        """Return the part of a case that is not about sampling."""
        keys = _among(case, NetworkSettings.model_fields)
        keys["optimiser"] = _among(case, Optimiser.model_fields)
        return cls(NetworkSettings.model_validate(keys), int(case["events"]))


def _sampling(case: Keys) -> Reconstruction:
    keys = _among(case, Reconstruction.model_fields)
    return Reconstruction.model_validate({"precision": "fastest", **keys})


def _closure_and_z(
    config: Config, models: Path, data: TrainingEvents, settings: Reconstruction
) -> dict[str, object]:
    """Judge a network by its closure with true tags, and by the projected Z with one tag."""
    one_tag, true_tags = tagged_i3(data, settings, models)
    by_process = closures(data, true_tags)
    row: dict[str, object] = {**by_process.pop(config.signal, {})}
    for name, found in by_process.items():
        row[f"{name}_bias"], row[f"{name}_rms"] = found["bias"], found["rms"]
    fit = direct_fit(config, data, one_tag)
    if fit.channels[0].background().values.min() <= 0:  # as from a network that has collapsed
        return row | with_error("z", None, None)
    return row | with_error("z", *fit.projected_z())


def _signal_bias(models: Path, data: TrainingEvents, settings: Reconstruction) -> dict[str, float]:
    """Judge a network by the shift of the signal's mean I3, over its true mean."""
    signal = data[data.has_truth()]
    found = closures(signal, tagged_i3(signal, settings, models)[0])[data.processes[0]]
    return {"relative_bias": found["bias"] / abs(found["true_mean"])}


def _train_and_judge(
    cases: dict[str, Keys], training: TrainingEvents, judged: TrainingEvents, judge: Judge
) -> Rows:
    """Train the one network that some `cases` share, and return a row for each of them."""
    (network,) = {Network.of(case) for case in cases.values()}
    jobs, card = reconstruction_jobs(training.at_most(network.events), network.settings, 0)
    with tempfile.TemporaryDirectory() as scratch:
        save_pairs(Path(scratch, MODEL_FILES["cddpm"]), {job.name: job.run() for job in jobs}, card)
        return [
            {"change": name, **judge(Path(scratch), judged, _sampling(case))}
            for name, case in cases.items()
        ]


def _judged(subject: Subject) -> Future:
    """Send the workers as many events of the signal region as the size affords to sample."""
    most_judged = np.full(len(subject.events.processes), subject.sized(150, 600, 60_000))
    most_judged[0] = subject.sized(800, 7000, 60_000)  # of the signal
    return subject.share(subject.region.at_most(most_judged))


def _sweep(subject: Subject, changed: Rows, judge: Judge) -> Rows:
    """Return a row for the paper's v3 at the subject's size, and one for each change to it."""
    baseline = subject.sized(TINY, SMALL, PAPER)
    cases = {"baseline": baseline}
    for change in changed:
        name = ", ".join(f"{key} {value}" for key, value in change.items())
        cases[name] = {**baseline, **change}
    by_network: dict[Network, dict[str, Keys]] = defaultdict(dict)
    for name, case in cases.items():
        by_network[Network.of(case)][name] = case

    common = subject.share(subject.events), _judged(subject), judge
    with on_gpus(subject.client):
        results = subject.map(_train_and_judge, by_network.values(), *common, label="ablations")
    row_of = {row["change"]: row for rows in results for row in rows}
    return [row_of[name] for name in cases]


def variant_biases(subject: Subject, *, has_shipped_events: bool) -> dict[str, float]:
    """Return the relative bias of the signal's mean I3 in each of the paper's `VARIANTS`.

    Training them takes longer than all the rest of the study of the paper, so for the shipped
    events at the default size they come trained.
    """
    if has_shipped_events and subject.size == "default":
        folders = [TRAINED / variant for variant in VARIANTS]
        rows = subject.map(_signal_bias, folders, _judged(subject), _sampling(SMALL), label="v1-v3")
    else:
        v3, v1, v2 = _sweep(subject, PAPER_AXES["variant"], _signal_bias)
        rows = [v1, v2, v3]
    return {variant: row["relative_bias"] for variant, row in zip(VARIANTS, rows, strict=True)}


def caveat(subject: Subject) -> str:
    """Return the last sentence of a caption about networks that this module trained."""
    unconverged = " At this size no network has converged, so the rows show which learns fastest."
    return "" if subject.size == "paper" else unconverged


def ablations(subject: Subject) -> Iterator[Table]:
    """Yield all tables of the study of ablations."""
    axes = subject.sized(TINY_AXES, SMALL_AXES, PAPER_AXES)
    judge = partial(_closure_and_z, subject.config)
    rows = _sweep(subject, [change for axis in axes.values() for change in axis], judge)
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
