"""The analysis from event files to the report."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit import yields
from hwwbell.analysis.fit.all_fits import run_fits
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.page import report_files
from hwwbell.analysis.stages import histograms, true_state
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import Listed
from hwwbell.analysis.stages.provenance import provenance
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.storage.histogram_file import HISTOGRAMS
from hwwbell.analysis.storage.output_folder import write_files
from hwwbell.analysis.storage.small_cache import cached
from hwwbell.analysis.storage.work_folder import remove_unused
from hwwbell.files import FORMAT_VERSION, digest, write_json

__all__ = ["analyse", "publish"]

FIT_ONLY = {
    "fit_model",
    "bootstrap",
    "wait_for_gpus",
    "validation_toys",
    "min_effective_events",
    "tomography",
    "other_signal",
    "training",
}
"""Settings that no histogram depends on."""


@contextmanager
def _timed(stages: dict[str, Any], name: str) -> Iterator[dict[str, int]]:
    """Time the block, which may note its number of `events`."""
    start, noted = time.perf_counter(), dict[str, int]()
    yield noted
    seconds, events = time.perf_counter() - start, noted.get("events")
    stages[name] = {"seconds": seconds, "events_per_second": events and events / seconds}


def publish(client: Client, results: RunRecord, stage: Path) -> None:
    """Write `results.json` and the report."""
    write_json(stage / "results.json", results.as_json())
    write_files(stage, report_files(client, results))


def analyse(
    client: Client,
    config: Config,
    listed: list[Listed],
    fit_model: FitModel,
    uncut: list[str],
    stage: Path,
    chunk_size: int,
) -> None:
    """Run every stage, and write the results into `stage`, a folder in the output's cache.

    `uncut` has the fingerprints of the files for tomography.
    """
    cache, stages = stage.parent, dict[str, Any]()
    with _timed(stages, "select") as noted:
        selection = select(client, config, listed, cache, chunk_size)
        noted["events"] = sum(source.events for source in selection.inputs.sources)
    with _timed(stages, "reconstruct") as noted:
        tables = histograms.reconstruct(client, config, selection, cache)
        noted["events"] = sum(chunk.rows for chunk in selection.chunks)
    with _timed(stages, "histogram") as noted:
        scales = [(table.key, table.context) for table in tables]
        key = digest(scales, config.model_dump(exclude=FIT_ONLY))
        filled = cached(cache, "filled", key, lambda: histograms.fill(client, config, tables))
        noted["events"] = sum(table.rows for table in tables)

    def tomography() -> dict[str, bytes]:
        signal = next(part for part in selection.inputs.parts if part.sample == config.signal)
        return {"state.json": json.dumps(true_state.gell_mann(config, signal)).encode()}

    own = [x.key for x in selection.chunks if selection.part(x).sample == config.signal]
    state = cached(cache, "tomography", digest(uncut, own), tomography)["state.json"]
    stored = filled[HISTOGRAMS]
    with _timed(stages, "fit"):
        fitted, files = run_fits(client, config, fit_model, stored)
    results = RunRecord(
        format_version=FORMAT_VERSION,
        luminosity=config.luminosity,
        **dict(fitted),
        yields=yields.region_yields(config, stored),
        cutflow=selection.cutflow,
        closure=yields.closure(config, stored),
        tomography=json.loads(state),
        studies={},
        provenance=provenance(config, selection.inputs, check_models(config), stages),
    )
    write_files(stage, filled | files)
    publish(client, results, stage)
    remove_unused(config, cache, selection.used + [table.url for table in tables])
