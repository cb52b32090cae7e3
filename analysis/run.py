"""A run: the stages from the event files to the report."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from hwwbell.analysis.config import CHUNK_SIZE, Config, as_config
from hwwbell.analysis.plan import Plan, make_plan
from hwwbell.analysis.records.run import RunRecord, StageTime
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.storage.cache import remove_unused
from hwwbell.analysis.storage.output_folder import is_current, output_folder, staged, write_files
from hwwbell.files import FORMAT_VERSION
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.settings import checked

if TYPE_CHECKING:
    from distributed import Client

    from hwwbell.processors.scheduling.cluster import Cluster

__all__ = ["run"]


def _run_stages(client: "Client", plan: Plan, cache: Path) -> dict[str, bytes]:
    """Go through the stages, and return the results' files by their paths in the output folder."""
    # These take seconds to import, which a run that is up to date is spared.
    from hwwbell.analysis.fit import all_fits, yields
    from hwwbell.analysis.report import page
    from hwwbell.analysis.stages import histograms, provenance, selection, true_state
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

    filled = histograms.fill_or_reuse(client, config, tables, scores, cache)
    lap("histogram", sum(table.rows for table in tables))

    fits, workspaces = all_fits.run_fits(client, config, plan.fit_model, filled)
    lap("fit")

    results = RunRecord(
        format_version=FORMAT_VERSION,
        luminosity=config.luminosity,
        **dict(fits),
        yields=yields.region_yields(config, filled),
        cutflow=selected.cutflow,
        closure=yields.closure(config, filled),
        tomography=true_state.measure_or_reuse(config, selected, plan.uncut_files, cache),
        studies={},
        provenance=provenance.provenance(config, selected.inputs, plan.model_hashes, stages),
    )
    report = page.report_files(client, results, cache)
    remove_unused(config, cache, selected.used + [table.url for table in tables])
    return {HISTOGRAMS: filled, SCORES: scores_file(scores, selected.inputs)} | workspaces | report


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
    unchanged. The earlier results are replaced as a whole, once the new ones are complete. A file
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
    if not is_current(output, plan.key):
        plan.refuse_losses(output)
        from hwwbell.processors.scheduling.cluster import connect

        with (
            output_folder(output, unblinded=config.unblind) as folder,
            connect(cluster, workers, config.wait_for_gpus) as client,
            staged(folder, plan.key, unblinded=config.unblind) as stage,
        ):
            write_files(stage, _run_stages(client, plan, folder / "cache"))
    return read_results(output)
