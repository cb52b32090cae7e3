"""Schedule `hwwbell train`: draw a bounded sample, train each fold on Dask, write the models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import Client, get_worker
from rich.progress import Progress

from hwwbell.analysis.config import Config, load_config
from hwwbell.analysis.progress import console
from hwwbell.analysis.stages.inputs import list_inputs, try_first_files
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.stages.tuning import scored_fits
from hwwbell.analysis.storage.output_folder import output_folder
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.models.boosted_trees import save_bdt, train_bdt
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.densities import density_jobs
from hwwbell.models.optimisation import Job, Trained, save_pairs
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.physics.cuts import Cuts
from hwwbell.processors.cluster import Cluster, connect
from hwwbell.processors.workers import on_gpus
from hwwbell.settings import suggestion

__all__ = ["train"]

TOPIC = "hwwbell-training"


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
    return [
        config.regions[name].cuts for name in sorted(names) if config.regions[name].role == "signal"
    ]


def train(
    config: Config | Path | str,
    output: Path | str,
    *,
    only: Sequence[str] = (),
    cluster: Cluster = None,
    workers: int | None = None,
) -> list[Path]:
    """Train the models in `only`, or all, into the folder `output`. An interrupted run resumes."""
    for name in only:
        if name not in MODEL_FILES:
            raise HwwbellError(f"no model '{name}'; {suggestion(name, MODEL_FILES)}")
    output = Path(output)
    config = config if isinstance(config, Config) else load_config(config, models=output)
    listed, settings = list_inputs(config), config.training
    try_first_files(config, listed)
    with output_folder(output) as folder, connect(cluster, workers, config.wait_for_gpus) as client:
        selection = select(client, config, listed, folder / "cache")
        data = training_events(client, config, selection)
        energies = {x.metadata.get("collision_energy") for x in selection.inputs.sources}
        known = {"collision_energies": sorted(filter(None, energies))}
        for name in only or MODEL_FILES:
            path = folder / MODEL_FILES[name]
            if name == "bdt":
                shared = client.scatter([data], hash=False)[0]
                folds = [
                    client.submit(train_bdt, shared, settings.bdt, i, settings.seed) for i in (0, 1)
                ]
                card = {"settings": settings.bdt.model_dump(), "training_events": data.summary()}
                save_bdt(path, client.gather(folds), card)
                continue
            if name == "score":
                jobs, card = density_jobs(
                    data, _score_regions(config), settings.score, settings.seed
                )
            else:
                jobs, card = reconstruction_jobs(data, getattr(settings, name), settings.seed)
            with on_gpus(client):
                _train_networks(client, jobs, card | known, path)
    return [output / MODEL_FILES[name] for name in only or MODEL_FILES]
