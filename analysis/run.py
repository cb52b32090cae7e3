"""A run: the stages from the event files to the report."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from hwwbell.analysis.config import CHUNK_SIZE, Config, as_config
from hwwbell.analysis.plan import Plan, make_plan
from hwwbell.analysis.records.run import RunRecord, StageTime
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.stages.provenance import provenance, stored_config
from hwwbell.analysis.storage.archives import Files
from hwwbell.analysis.storage.cache import key_of, remove_unused
from hwwbell.analysis.storage.manifest import own_files
from hwwbell.analysis.storage.output_folder import is_current, output_folder, staged, write_files
from hwwbell.files import FORMAT_VERSION
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.settings import checked

if TYPE_CHECKING:
    from distributed import Client

    from hwwbell.processors.scheduling.cluster import Cluster


def _compute(client: "Client", plan: Plan, cache: Path) -> tuple[RunRecord, Files]:
    """Go through the stages, and return the results with the files that hold no figures."""
    # These take seconds to import, which a run that has its numbers already is spared.
    from hwwbell.analysis.fit import all_fits, yields
    from hwwbell.analysis.fit.templates import Stored
    from hwwbell.analysis.stages import histograms, selection, true_state
    from hwwbell.analysis.stages.scores_file import SCORES, scores_file
    from hwwbell.analysis.storage.histogram_file import HISTOGRAMS

    config, stages, last_lap = plan.config, {}, time.perf_counter()

    def lap(stage: str, events: int | None = None) -> None:
        nonlocal last_lap
        seconds, last_lap = time.perf_counter() - last_lap, time.perf_counter()
        stages[stage] = StageTime(seconds=seconds, events_per_second=events and events / seconds)

    selected = selection.select(client, config, plan.datasets, cache, plan.chunk_size)
    lap("select", sum(source.events for source in selected.sources))

    tables = histograms.reconstruct(client, config, selected, cache)
    lap("reconstruct", sum(chunk.rows for chunk in selected.chunks))

    scores = histograms.tune_or_reuse(client, config, tables, cache)
    lap("tune")

    content, as_filled = histograms.fill_or_reuse(client, config, tables, scores, cache)
    filled = {name: Stored.of(histogram) for name, histogram in as_filled.items()}
    lap("histogram", sum(table.rows for table in tables))

    fits, workspaces = all_fits.run_fits(client, config, plan.fit_model, filled, cache)
    lap("fit")

    results = RunRecord(
        format_version=FORMAT_VERSION,
        luminosity=config.luminosity,
        **dict(fits),
        yields=yields.region_yields(config, filled),
        cutflow=selected.cutflow,
        closure=yields.closure(config, filled),
        tomography=true_state.measure_or_reuse(config, selected.inputs, plan.uncut_files, cache),
        studies={},
        provenance=provenance(config, selected.inputs, plan.model_hashes, stages),
    )
    remove_unused(config, cache, selected.used + [table.url for table in tables])
    return results, {HISTOGRAMS: content, SCORES: scores_file(scores, selected.inputs)} | workspaces


def _files(client: "Client", plan: Plan, config: Config, folder: Path) -> Files:
    """Return all results by their paths. Those in `folder` are reused if only the look differs."""
    from hwwbell.analysis.report.page import report_files

    if is_current(folder, plan.key):
        results = read_results(folder).record
        files = {name: (folder / name).read_bytes() for name in own_files(folder).files}
    else:
        results, files = _compute(client, plan, folder / "cache")
    described = results.provenance.model_copy(update={"configuration": stored_config(config)})
    results = results.model_copy(update={"provenance": described})
    return files | report_files(client, results, folder / "cache")


def run(
    config: Config | Path | str,
    output: Path | str,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
    chunk_size: int = CHUNK_SIZE,
) -> Results:
    """Run the analysis, from the event files to the significances and the report.

    What an earlier run left in `output` is reused wherever its inputs, settings and models are
    unchanged. After a change of a label, a colour or a style, only the report is drawn again.
    The earlier results are replaced as a whole, once the new ones are complete. A file
    that hwwbell did not write, or that was edited since, is never replaced: that is an error.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped one, such as `default`.
        output: The folder to write to.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers; one per core by default.
        chunk_size: The most events in one task. The results do not depend on it.

    Returns:
        The content of `results.json`, which also leads to the workspaces, histograms and figures.

    Examples:
        >>> results = hwwbell.run("paper", "out")
        >>> results.test()["name"]
        'i3_product'
        >>> results.workspace().channels
        ['signal']
    """
    config, output = as_config(config), Path(output)
    workers, chunk_size = check_placement(cluster, workers), checked("chunk_size", chunk_size, 1)
    plan = make_plan(config, output, chunk_size)
    key = plan.key + key_of(config)  # that of the numbers, and that of their look
    if not is_current(output, key):
        plan.refuse_losses(output)
        from hwwbell.processors.scheduling.cluster import connect

        with (
            output_folder(output, unblinded=config.unblind) as folder,
            connect(cluster, workers, config.wait_for_gpus) as client,
            staged(folder, key, unblinded=config.unblind) as stage,
        ):
            write_files(stage, _files(client, plan, config, folder))
    return read_results(output)
