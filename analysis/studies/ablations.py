"""Ablations of the paper's cDDPM: networks that differ from it in one setting (its appendix D).

A *case* is the baseline's settings with one change. Each case's network is trained, and is then
judged by how well its reconstructed I3 agrees with the true one.
"""

import tempfile
from collections import ChainMap, defaultdict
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

Judge = Callable[[Path, TrainingEvents, Reconstruction], Mapping[str, object]]
"""A function that makes a table's columns from a network's folder and the events to sample."""
VARIANTS = {"v1": "paper_v1", "v2": "paper_v2", "v3": "paper_v3"}
"""The preset of each of the three networks that the paper compares."""
TRAINED = BUNDLED_MODELS.with_name("trained_variants")
"""The folder of the `VARIANTS` at the default size, from `python benchmarks/train_variants.py`."""
SMALL = CASES.ablation_baselines["default"]
"""The settings of the small network that the ablations start from at their default size."""


def _among(case: Keys, fields: Mapping[str, object]) -> dict[str, object]:
    """Return the settings of a `case` that are among the `fields` of one class of settings."""
    return {key: value for key, value in case.items() if key in fields}


@dataclass(frozen=True)
class Network:
    """The settings of one training. Cases that differ only in their sampling share a network."""

    settings: NetworkSettings
    events: int
    """The most events of each process to train on."""

    @classmethod
    def of(cls, case: Keys) -> "Network":
        """Return the settings of a `case` that concern the training."""
        keys = _among(case, NetworkSettings.model_fields)
        keys["optimiser"] = _among(case, Optimiser.model_fields)
        return cls(NetworkSettings.model_validate(keys), int(case["events"]))


def _sampling(case: Keys) -> Reconstruction:
    """Return the settings of a `case` that concern the drawing of angles from its network."""
    keys = _among(case, Reconstruction.model_fields)
    return Reconstruction.model_validate({"precision": "fastest", **keys})


def _closure_and_z(
    config: Config, models: Path, data: TrainingEvents, settings: Reconstruction
) -> dict[str, object]:
    """Return a network's closure with true process tags, and its projected Z with one tag."""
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
    """Return a network's relative bias: (reconstructed - true) / |true| of the signal's mean I3."""
    signal = data[data.has_truth()]
    found = closures(signal, tagged_i3(signal, settings, models)[0])[data.processes[0]]
    return {"relative_bias": found["bias"] / abs(found["true_mean"])}


def _train_and_judge(
    cases: dict[str, Keys], training: TrainingEvents, judged: TrainingEvents, judge: Judge
) -> dict[str, Mapping[str, object]]:
    """Train the one network that all `cases` share, and return each case's columns."""
    (network,) = {Network.of(case) for case in cases.values()}
    jobs, card = reconstruction_jobs(training.at_most(network.events), network.settings, 0)
    with tempfile.TemporaryDirectory() as scratch:
        save_pairs(Path(scratch, MODEL_FILES["cddpm"]), {job.name: job.run() for job in jobs}, card)
        return {name: judge(Path(scratch), judged, _sampling(case)) for name, case in cases.items()}


def _judged(subject: Subject) -> Future:
    """Send the workers the signal-region events on which the networks are judged."""
    most_judged = np.full(len(subject.events.processes), subject.sized(150, 600, 60_000))
    most_judged[0] = subject.sized(800, 7000, 60_000)  # of the signal
    return subject.share(subject.region.at_most(most_judged))


def _sweep(subject: Subject, changes: Iterable[Keys], judge: Judge) -> Rows:
    """Return a row for the baseline at the subject's size, and one for each of the `changes`."""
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
    row_of = ChainMap(*results)
    return [{"change": name, **row_of[name]} for name in cases]


def variant_biases(subject: Subject, *, has_shipped_events: bool) -> dict[str, float]:
    """Return the relative bias of the signal's mean I3 in each of the paper's `VARIANTS`.

    Training the three networks takes longer than all the rest of `study paper`. So for the bundled
    events at the default size, the networks in the folder `TRAINED` are used.
    """
    if has_shipped_events and subject.size == "default":
        folders = [TRAINED / variant for variant in VARIANTS]
        rows = subject.map(_signal_bias, folders, _judged(subject), _sampling(SMALL), label="v1-v3")
    else:
        v3, v1, v2 = _sweep(subject, [{"preset": VARIANTS[x]} for x in ("v1", "v2")], _signal_bias)
        rows = [v1, v2, v3]
    return {variant: row["relative_bias"] for variant, row in zip(VARIANTS, rows, strict=True)}


def caveat(subject: Subject) -> str:
    """Return a caption's warning that the networks have not converged, if they are small."""
    unconverged = " At this size no network has converged, so the rows show which learns fastest."
    return "" if subject.size == "paper" else unconverged


def ablations(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study ablations`: each case's closure of I3, and its significance."""
    grids = CASES.ablations[subject.size]
    changes = [dict(zip(x, values, strict=True)) for x in grids for values in product(*x.values())]
    rows = _sweep(subject, changes, partial(_closure_and_z, subject.config))
    baseline = Network.of(CASES.ablation_baselines[subject.size]).settings
    yield Table("sweep", rows, {"network": baseline, "caveat": caveat(subject)})
    yield Table("significance", [{x: row[x] for x in ("change", "z", "z_error")} for row in rows])
