"""The analysis from event files to the report."""

import json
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
from hwwbell.analysis.inputs import CHUNK_SIZE, open_inputs, select
from hwwbell.analysis.output import output_folder
from hwwbell.analysis.report.page import write_report
from hwwbell.files import code_version, digest, write_json
from hwwbell.processors.cluster import local_client
from hwwbell.samples.datasets import open_files

__all__ = ["run"]

FORMAT_VERSION = 1
LIBRARIES = ("hwwbell", "coffea", "cabinetry", "pyhf", "dask", "torch", "numpy", "awkward")
FIT_ONLY = {"fit_model", "validation_toys", "min_effective_events", "tomography", "training"}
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


def _outputs(folder: Path) -> list[tuple[str, int]]:
    """Changes when one of a run's results is edited or removed."""
    patterns = ("results.json", "report.html", "histograms.root", "fits/*/*.*", "figures/*")
    return [
        (path.name, path.stat().st_mtime_ns) for x in patterns for path in sorted(folder.glob(x))
    ]


def run(
    config: Config,
    output: Path,
    *,
    client: Client | None = None,
    workers: int | None = None,
    chunk_size: int = CHUNK_SIZE,
) -> dict[str, Any]:
    """Run the analysis into the folder `output`, and return the content of `results.json`.

    Work runs on `client`, or else on a local cluster of `workers`. What an earlier run left in
    `output` is reused wherever its inputs, settings and models are unchanged.
    """
    parts, fit_model, models = (
        open_inputs(config),
        read_fit_model(config),
        histograms.check_models(config),
    )
    uncut = open_files(config.tomography or ())
    sources = [source for part in parts for source in part.dataset.sources]
    events = sum(source.events for source in sources)
    stages: dict[str, Any] = {}

    with output_folder(output) as folder, ExitStack() as stack:
        cache, finished = folder / "cache", folder / "cache" / "results.key"
        files = [source.fingerprint() for source in (*sources, *uncut)]
        whole = digest(config, fit_model, models, files, chunk_size, folder, code_version())
        if finished.exists() and finished.read_text() == digest(whole, _outputs(folder)):
            return json.loads((folder / "results.json").read_bytes())
        client = client or stack.enter_context(local_client(workers))
        with _timed(stages, "select", events):
            selection = select(client, config, parts, cache, chunk_size)
        with _timed(stages, "reconstruct", sum(chunk.stop for chunk in selection.chunks)):
            tables = histograms.reconstruct(client, config, selection, cache)
        key = digest(
            [(x.key, x.context["scale"]) for x in tables], config.model_dump(exclude=FIT_ONLY)
        )
        stamp = cache / "histograms.key"
        with _timed(stages, "histogram", sum(table.stop for table in tables)):
            if not (
                (folder / "histograms.root").exists()
                and stamp.exists()
                and stamp.read_text() == key
            ):
                stamp.unlink(missing_ok=True)
                histograms.fill(client, config, tables, folder)
                stamp.write_text(key)
        state = client.submit(
            summary.gell_mann,
            uncut,
            next(x for x in parts if x.sample == config.signal),
            pure=False,
        )
        with _timed(stages, "fit"):
            fitted = run_fits(client, config, fit_model, folder)
        results = {
            "format_version": FORMAT_VERSION,
            "luminosity": config.luminosity,
            **fitted,
            "yields": summary.region_yields(config, folder),
            "cutflow": selection.cutflow,
            "closure": summary.closure(config, folder),
            "tomography": state.result(),
            "provenance": {
                "versions": {name: version(name) for name in LIBRARIES},
                "configuration": json.loads(config.model_dump_json()),
                "models": models,
                "inputs": [{"path": str(x.path), "events": x.events} for x in sources],
                "stages": stages,
            },
        }
        write_json(folder / "results.json", results)
        write_report(client, results, folder)
        _remove_unused(cache, selection.used + [table.path for table in tables])
        finished.write_text(digest(whole, _outputs(folder)))
    return results
