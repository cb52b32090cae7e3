"""The analysis from event files to the report."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client

from hwwbell.analysis import histograms, summary
from hwwbell.analysis.config import Config
from hwwbell.analysis.fit_model import read_fit_model
from hwwbell.analysis.fitting import run_fits
from hwwbell.analysis.inference import Places
from hwwbell.analysis.inputs import open_inputs
from hwwbell.analysis.output import is_current, output_folder, staged
from hwwbell.analysis.report.page import write_report
from hwwbell.analysis.selection import CHUNK_SIZE, select
from hwwbell.files import code_version, digest, write_json
from hwwbell.processors.cluster import check_workers, connect
from hwwbell.processors.runner import Chunk
from hwwbell.samples.patterns import open_files

__all__ = ["publish", "run"]

FORMAT_VERSION = 1
LIBRARIES = ("hwwbell", "coffea", "cabinetry", "pyhf", "dask", "torch", "numpy", "awkward")
FIT_ONLY = {
    "fit_model",
    "bootstrap",
    "wait_for_gpus",
    "validation_toys",
    "calibration_toys",
    "min_effective_events",
    "tomography",
    "training",
}
"""Settings that no histogram depends on."""


@contextmanager
def _timed(stages: dict[str, Any], name: str, events: int | None = None) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    stages[name] = {"seconds": seconds, "events_per_second": events and events / seconds}


def _remove_unused(cache: Path, used: list[Path]) -> None:
    for path in {*cache.glob("*/*.parquet"), *cache.glob("*/.*.part")} - set(used):
        path.unlink()


def _fill_histograms(client: Client, config: Config, tables: list[Chunk], cache: Path) -> None:
    """Leave up-to-date histograms in `cache`."""
    key = digest([(x.key, x.context["scale"]) for x in tables], config.model_dump(exclude=FIT_ONLY))
    stamp = cache / "histograms.key"
    if not (stamp.exists() and stamp.read_text() == key):
        stamp.unlink(missing_ok=True)
        histograms.fill(client, config, tables, cache)
        stamp.write_text(key)


def publish(client: Client, results: dict[str, Any], stage: Path) -> None:
    """Write `results.json` and the report."""
    write_json(stage / "results.json", results)
    write_report(client, results, stage)


def run(
    config: Config,
    output: Path,
    *,
    cluster: Client | str | None = None,
    workers: int | None = None,
    chunk_size: int = CHUNK_SIZE,
) -> dict[str, Any]:
    """Run the analysis into the folder `output`, and return the content of `results.json`.

    Work runs on `cluster` (a Dask client, a scheduler's address, or a YAML file that describes a
    batch queue), or else on a local cluster of `workers`. What an earlier run left in
    `output` is reused wherever its inputs, settings and models are unchanged.
    """
    inputs, uncut = open_inputs(config), open_files(config.tomography or (), config.reading)
    fit_model, models = read_fit_model(config), histograms.check_models(config)
    files = [source.fingerprint() for source in (*inputs.sources, *uncut)]
    stages: dict[str, Any] = {}

    with output_folder(output) as folder, ExitStack() as stack:
        key = digest(
            config, fit_model, models, files, inputs.skipped, chunk_size, folder, code_version()
        )
        if is_current(folder, key):
            return json.loads((folder / "results.json").read_bytes())
        client, cache = stack.enter_context(connect(cluster, workers)), folder / "cache"
        check_workers(client, folder)
        stage = stack.enter_context(staged(folder, key))
        with _timed(stages, "select", sum(source.events for source in inputs.sources)):
            selection = select(client, config, inputs, cache, chunk_size)
        with _timed(stages, "reconstruct", sum(chunk.stop for chunk in selection.chunks)):
            tables = histograms.reconstruct(client, config, selection, cache)
        with _timed(stages, "histogram", sum(table.stop for table in tables)):
            _fill_histograms(client, config, tables, cache)
        signal = next(part for part in selection.inputs.parts if part.sample == config.signal)
        state = client.submit(summary.gell_mann, uncut, signal, pure=False)
        with _timed(stages, "fit"):
            fitted = run_fits(client, config, fit_model, Places(cache, stage, folder))
        results = {
            "format_version": FORMAT_VERSION,
            "luminosity": config.luminosity,
            **fitted,
            "yields": summary.region_yields(config, cache),
            "cutflow": selection.cutflow,
            "closure": summary.closure(config, cache),
            "tomography": state.result(),
            "studies": {},
            "provenance": {
                "versions": {name: version(name) for name in LIBRARIES},
                "configuration": json.loads(config.model_dump_json()),
                "models": models,
                "inputs": [
                    {"path": x.path, "format": x.header.format, "events": x.events}
                    for x in selection.inputs.sources
                ],
                "skipped_files": selection.inputs.skipped,
                "stages": stages,
            },
        }
        for name in ("histograms.root", "scores.json"):
            shutil.copyfile(cache / name, stage / name)
        publish(client, results, stage)
        _remove_unused(cache, selection.used + [table.path for table in tables])
    return results
