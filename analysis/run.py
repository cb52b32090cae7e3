"""Run an analysis unless its results are up to date. Telling that needs no cluster."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hwwbell.analysis.config import CHUNK_SIZE, Config, as_config
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.stages.channels import check_models, fits_of, observable_of
from hwwbell.analysis.stages.inputs import list_inputs, try_first_files
from hwwbell.analysis.storage.output_folder import check_writable, is_current, output_folder, staged
from hwwbell.analysis.storage.recognition import FIGURES
from hwwbell.analysis.storage.work_folder import refuse_cached_inputs
from hwwbell.files import code_version, digest
from hwwbell.processors.placement import check_placement
from hwwbell.samples.patterns import list_files, open_files
from hwwbell.samples.sources import fingerprint
from hwwbell.settings import checked

if TYPE_CHECKING:
    from hwwbell.processors.cluster import Cluster

__all__ = ["run"]


def _planned_files(config: Config) -> Iterator[str]:
    """The paths in the output folder that can be told before the run."""
    yield from ("results.json", "report.html", "histograms.root", "scores.json")
    yield from (f"figures/{name}.pdf" for name in FIGURES)
    for fit in fits_of(config):
        yield from (f"fits/{fit.name}/cabinetry.yaml", f"fits/{fit.name}/workspace.json")
        for region in fit.regions:
            yield f"figures/{observable_of(config, fit.name, region)}_{region}.pdf"


def _refuse_losses(config: Config, output: Path, event_files: list[str]) -> None:
    """Fail if the run would overwrite or delete an input, or any file that is not hwwbell's."""
    inputs = [*event_files, str(config.fit_model)]
    check_writable(output, _planned_files(config), inputs, unblinded=config.unblind)
    refuse_cached_inputs(config, output.resolve() / "cache", event_files)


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
        config: A `Config`, a YAML file, or `default`, `paper` or `paper_yields`.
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
    listed, uncut_files = list_inputs(config), list_files(config.tomography or ())
    uncut = [fingerprint(path, config.reading) for path in uncut_files]
    if not (output / "cache").exists():
        try_first_files(config, listed)
        open_files(uncut_files[:1], config.reading.shared())
    fit_model, models = read_fit_model(config), check_models(config)

    files = [(dataset.files, dataset.skipped) for dataset in listed]
    key = digest(config, fit_model, models, files, uncut, chunk_size, code_version())
    if not is_current(output, key):
        event_files = [path for dataset in listed for path in dataset.files]
        _refuse_losses(config, output, event_files + uncut_files)
        from hwwbell.analysis.pipeline import analyse
        from hwwbell.processors.cluster import connect

        with (
            output_folder(output, unblinded=config.unblind) as folder,
            connect(cluster, workers, config.wait_for_gpus) as client,
            staged(folder, key, unblinded=config.unblind) as stage,
        ):
            analyse(client, config, listed, fit_model, uncut, stage, chunk_size)
    return read_results(output)
