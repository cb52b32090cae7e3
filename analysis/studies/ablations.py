"""The paper's cDDPM with one setting changed at a time (appendix D of the paper)."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from distributed import Future

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Rows, Table, with_error
from hwwbell.analysis.studies.cases import CASES, Keys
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

Judge = Callable[[Path, TrainingEvents, Reconstruction], Mapping[str, object]]
"""A function that makes a table's columns from a network's folder and the events to sample."""
VARIANTS = {"v1": "paper_v1", "v2": "paper_v2", "v3": "paper_v3"}
TRAINED = BUNDLED_MODELS.with_name("trained_variants")
"""The folder of the `VARIANTS` at the default size, from `python benchmarks/train_variants.py`."""
SMALL = CASES.ablation_baselines["default"]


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


def _sweep(subject: Subject, changes: Iterable[Keys], judge: Judge) -> Rows:
    """Return a row for the paper's v3 at the subject's size, and one for each change to it."""
    baseline = CASES.ablation_baselines[subject.size]
    cases = {"baseline": baseline}
    for change in changes:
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
        v3, v1, v2 = _sweep(subject, [{"preset": VARIANTS[x]} for x in ("v1", "v2")], _signal_bias)
        rows = [v1, v2, v3]
    return {variant: row["relative_bias"] for variant, row in zip(VARIANTS, rows, strict=True)}


def caveat(subject: Subject) -> str:
    """Return the last sentence of a caption about networks that this module trained."""
    unconverged = " At this size no network has converged, so the rows show which learns fastest."
    return "" if subject.size == "paper" else unconverged


def ablations(subject: Subject) -> Iterator[Table]:
    """Yield all tables of the study of ablations."""
    grids = CASES.ablations[subject.size]
    changes = [dict(zip(x, values, strict=True)) for x in grids for values in product(*x.values())]
    rows = _sweep(subject, changes, partial(_closure_and_z, subject.config))
    baseline = Network.of(CASES.ablation_baselines[subject.size]).settings
    yield Table("sweep", rows, {"network": baseline, "caveat": caveat(subject)})
    yield Table("significance", [{x: row[x] for x in ("change", "z", "z_error")} for row in rows])
