"""The command `train`: draw a bounded sample of events, train each model on Dask, and store it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, get_worker
from rich.progress import Progress

from hwwbell.analysis.config import Config, load_config
from hwwbell.analysis.progress import console
from hwwbell.analysis.stages.channels import scored_fits
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select, try_first_files
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.storage.manifest import stranger
from hwwbell.analysis.storage.output_folder import output_folder
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.models.boosted_trees import train_bdt
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.densities import density_jobs
from hwwbell.models.optimisation import TrainedNetwork, TrainingJob, save_pairs
from hwwbell.models.reconstruction_training import reconstruction_jobs
from hwwbell.models.settings import Training
from hwwbell.models.store import Card, read_card, save
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.cuts import Cuts, built_in_part
from hwwbell.processors.scheduling.cluster import Cluster, connect
from hwwbell.processors.scheduling.gpus import on_gpus
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.settings import suggestion

TOPIC = "hwwbell-training"
RESPONSES = 4
LOSS_COLUMNS = ("network", "round", "training", "validation")


def _run_job(job: TrainingJob, checkpoint: Path) -> TrainedNetwork:
    """Train one network on a worker, and report each finished round to the progress bars."""
    return job.run(checkpoint, lambda done: get_worker().log_event(TOPIC, [checkpoint.stem, done]))


@contextmanager
def _progress_bars(client: Client, jobs: dict[str, TrainingJob]) -> Iterator[None]:
    """Show a bar for each of the `jobs`, which the workers move on after every round."""
    with Progress(console=console) as bars:
        tasks = {name: bars.add_task(name, total=jobs[name].rounds) for name in jobs}

        def advance(event: tuple[float, tuple[str, int]]) -> None:
            _, (name, rounds_done) = event
            if name in tasks:
                bars.update(tasks[name], completed=rounds_done)

        client.subscribe_topic(TOPIC, advance)
        yield
        client.unsubscribe_topic(TOPIC)
        for name, job in jobs.items():  # one that stopped early is finished too
            bars.update(tasks[name], completed=job.rounds)


def _losses_file(model: Path) -> Path:
    """Return the path of the CSV file with the loss curves of the `model` file."""
    return model.with_name(f"{model.stem}_losses.csv")


def _train_networks(client: Client, jobs: list[TrainingJob], card: Card, path: Path) -> None:
    """Run the training `jobs` of one model side by side, and write the model and its losses."""
    named = {f"{path.stem}.{job.name}": job for job in jobs}
    futures = {}
    with on_gpus(client), _progress_bars(client, named):
        for name, job in named.items():
            (on_worker,) = client.scatter([job], hash=False)
            checkpoint = path.parent / "cache" / f"{name}.checkpoint"
            futures[job.name] = client.submit(_run_job, on_worker, checkpoint, pure=False)
        trained = client.gather(futures)
    save_pairs(path, trained, card)
    losses = [
        dict(zip(LOSS_COLUMNS, (name, number, *both), strict=True))
        for name, rounds in read_card(path)["losses"].items()
        for number, both in enumerate(rounds, start=1)
    ]
    write_csv(_losses_file(path), losses)


def _train_trees(
    client: Client, data: TrainingEvents, settings: Training, card: Card, path: Path
) -> None:
    """Train a BDT on each of the two folds of the events, and write both to `path`."""
    (on_worker,) = client.scatter([data], hash=False)
    folds = [
        client.submit(train_bdt, on_worker, settings.bdt, fold, settings.seed) for fold in (0, 1)
    ]
    card = card | {"settings": settings.bdt.model_dump(), "training_events": data.summary()}
    save(path, {}, card | {"folds": client.gather(folds)})


def _score_regions(config: Config) -> list[Cuts]:
    """Return the cuts of the signal regions in which the score is fitted.

    If no fit uses the score, the result has the cuts of all signal regions.
    """
    scored = {name for fit in scored_fits(config) for name in fit.regions}
    regions = [config.regions[name] for name in sorted(scored or config.regions)]
    return [built_in_part(region.cuts) for region in regions if region.role == "signal"]


def _other_responses(client: Client, config: Config, cache: Path) -> Iterator[TrainingEvents]:
    """Yield the training events again with other seeds of their `detector` response.

    Seeing each event under several responses reduces overfitting.
    """
    if seeds := [detector.seed for detector in config.detectors if detector]:
        for seed in range(max(seeds) + 1, max(seeds) + RESPONSES):
            other = config.with_detectors(seed=seed)
            yield training_events(client, other, select(client, other, list_inputs(other), cache))


def _refuse_strangers(model: Path) -> None:
    """Fail if training would overwrite a model's file or loss curves that hwwbell did not write."""
    if os.path.lexists(model):
        try:
            read_card(model)
        except HwwbellError as error:
            raise stranger(model) from error
    losses, header = _losses_file(model), ",".join(LOSS_COLUMNS).encode()
    has_losses = model.name != MODEL_FILES["bdt"]
    if has_losses and losses.exists() and not losses.read_bytes().startswith(header):
        raise stranger(losses)


def train(
    config: Config | Path | str,
    output: Path | str,
    *,
    only: Sequence[str] = (),
    cluster: Cluster = None,
    workers: int | None = None,
) -> list[Path]:
    """Train the models on a configuration's samples, with the settings under its `training`.

    An interrupted training resumes. Earlier models in `output` are replaced, but a file of the same
    name that hwwbell did not write is an error.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.
        output: The folder to write to. Name it as `models` in a configuration to use them.
        only: Some of cddpm, regression, score and bdt; all by default.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers; one per core by default.

    Returns:
        The paths of the models.

    Examples:
        >>> brief = {"max_events": 5000, "bdt": {"trees": 5}}
        >>> config = hwwbell.load_config("paper", training=brief)
        >>> [path.name for path in hwwbell.train(config, "models", only=["bdt"])]
        ['bdt.json']
    """
    output, paths = Path(output), {}
    for name in [only] if isinstance(only, str) else only or MODEL_FILES:
        if name not in MODEL_FILES:
            raise HwwbellError(f"no model '{name}'; {suggestion(name, MODEL_FILES)}")
        paths[name] = output / MODEL_FILES[name]
        _refuse_strangers(paths[name])
    workers = check_placement(cluster, workers)
    config = config if isinstance(config, Config) else load_config(config, models=output)
    listed, settings = list_inputs(config), config.training
    try_first_files(config, listed)
    with (
        output_folder(output, unblinded=config.unblind) as folder,
        connect(cluster, workers, config.wait_for_gpus) as client,
    ):
        selection = select(client, config, listed, folder / "cache")
        data = training_events(client, config, selection)
        energies = {source.metadata.get("collision_energy") for source in selection.sources}
        detectors = [x and x.model_dump(exclude={"seed"}) for x in dict.fromkeys(config.detectors)]
        trained_for: Card = {
            "collision_energies": sorted(filter(None, energies)),
            "detectors": detectors,
        }
        for name in paths:
            path = folder / MODEL_FILES[name]
            if name == "bdt":
                _train_trees(client, data, settings, trained_for, path)
                continue
            if name == "score":
                regions = _score_regions(config)
                versions = [data, *_other_responses(client, config, folder / "cache")]
                jobs, card = density_jobs(versions, regions, settings.score, settings.seed)
            else:
                jobs, card = reconstruction_jobs(data, getattr(settings, name), settings.seed)
            _train_networks(client, jobs, card | trained_for, path)
    return list(paths.values())
