"""Schedule `hwwbell train`: draw a bounded sample, train each fold on Dask, write the models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from distributed import Client, get_worker
from rich.progress import Progress

from hwwbell.analysis.config import Config
from hwwbell.analysis.inputs import NOMINAL, open_inputs
from hwwbell.analysis.output import output_folder
from hwwbell.analysis.progress import console
from hwwbell.analysis.selection import Selection, select
from hwwbell.analysis.tuning import scored_fits
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.models.boosted_trees import save_bdt, train_bdt
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.densities import density_jobs
from hwwbell.models.optimisation import Job, Trained, save_pairs
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.cuts import Cuts
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.spin_weights import COMPONENTS
from hwwbell.processors.cluster import connect
from hwwbell.samples import record
from hwwbell.settings import suggestion

__all__ = ["train", "training_events"]

TOPIC = "hwwbell-training"


def training_events(config: Config, selection: Selection) -> TrainingEvents:
    """The preselected simulation, thinned by event id to at most about `max_events` per sample."""
    processes = (config.signal, *config.with_role("background"))
    chunks = [selection.scaled(chunk) for chunk in selection.chunks]
    tables, spins, process = [], [], []
    for index, name in enumerate(processes):
        own = [c for c in chunks if (c.context["sample"], c.context["label"]) == (name, NOMINAL)]
        share = min(config.training.max_events / max(sum(chunk.stop for chunk in own), 1), 1)
        for chunk in own:
            table = ak.from_parquet(chunk.path)
            table = table[uniform(record.flat(table["event_id"]), Stream.SUBSAMPLE)[:, 0] < share]
            table["weight"] = table["weight"] * (chunk.context["scale"] / share)
            unknown = np.tile(np.eye(len(COMPONENTS))[-1], (len(table), 1))
            spins.append(unknown if index else record.flat(table["spin"]).reshape(unknown.shape))
            tables.append(table[list(record.FIELDS)])
            process.append(np.full(len(table), index))
    if not tables:
        raise HwwbellError("no event passes the preselection")
    events = ak.concatenate(tables)
    selected = config.preselection.apply(record.detector(events))
    events = events[selected.mask]
    return TrainingEvents(
        processes=processes,
        preselection=config.preselection,
        process=np.concatenate(process)[selected.mask],
        events=selected.events,
        event_id=record.flat(events["event_id"]),
        generated_weight=record.flat(events["weight"]),
        spin=np.concatenate(spins)[selected.mask],
        decay=record.true_decay(events),
        truth=record.true_momenta(events),
    )


def _run_job(job: Job, checkpoint: Path) -> Trained:
    return job.run(checkpoint, lambda done: get_worker().log_event(TOPIC, [checkpoint.stem, done]))


def _train_networks(client: Client, jobs: list[Job], card: dict[str, Any], path: Path) -> None:
    """Run the jobs side by side, and write the model and its loss curves."""
    named = {f"{path.stem}.{job.name}": job for job in jobs}
    with Progress(console=console) as bars:
        tasks = {
            name: bars.add_task(name, total=job.optimiser.rounds) for name, job in named.items()
        }

        def advance(event: tuple[float, tuple[str, int]]) -> None:
            name, done = event[1]
            if name in tasks:
                bars.update(tasks[name], completed=done)

        client.subscribe_topic(TOPIC, advance)
        futures = {}
        for name, job in named.items():
            shared, checkpoint = (
                client.scatter([job], hash=False)[0],
                path.parent / "cache" / f"{name}.checkpoint",
            )
            futures[job.name] = client.submit(_run_job, shared, checkpoint, pure=False)
        trained = client.gather(futures)
        client.unsubscribe_topic(TOPIC)
        for name, job in named.items():  # one that stopped early is finished too
            bars.update(tasks[name], completed=job.optimiser.rounds)
    save_pairs(path, trained, card)
    losses = [
        {"network": name, "round": i + 1, "training": training, "validation": validation}
        for name in trained
        for i, (training, validation) in enumerate(trained[name].losses)
    ]
    write_csv(path.with_name(f"{path.stem}_losses.csv"), losses)


def _score_regions(config: Config) -> list[Cuts]:
    """The signal regions that histogram the score, or else all signal regions."""
    names = {
        name for _, regions in scored_fits(config).values() for name in regions
    } or config.regions
    return [config.regions[name].cuts for name in names if config.regions[name].role == "signal"]


def train(
    config: Config,
    output: Path,
    *,
    only: Sequence[str] = (),
    cluster: Client | str | None = None,
    workers: int | None = None,
) -> list[Path]:
    """Train the models in `only`, or all, into the folder `output`. An interrupted run resumes."""
    for name in only:
        if name not in MODEL_FILES:
            raise HwwbellError(f"no model '{name}'; {suggestion(name, MODEL_FILES)}")
    if config.samples[config.signal].nulls:
        raise HwwbellError("training needs a signal that can be reweighted, not one with 'nulls'")
    inputs, settings = open_inputs(config), config.training
    with output_folder(output) as folder, connect(cluster, workers) as client:
        data = training_events(config, select(client, config, inputs, folder / "cache"))
        for name in only or MODEL_FILES:
            path = folder / MODEL_FILES[name]
            if name == "bdt":
                shared = client.scatter([data], hash=False)[0]
                folds = [
                    client.submit(train_bdt, shared, settings.bdt, i, settings.seed) for i in (0, 1)
                ]
                card = {"settings": settings.bdt.model_dump(), "training_events": data.summary()}
                save_bdt(path, client.gather(folds), card)
            elif name == "score":
                regions = _score_regions(config)
                _train_networks(
                    client, *density_jobs(data, regions, settings.score, settings.seed), path
                )
            else:
                jobs = reconstruction_jobs(data, getattr(settings, name), settings.seed)
                _train_networks(client, *jobs, path)
    return [output / MODEL_FILES[name] for name in only or MODEL_FILES]
