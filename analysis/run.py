"""Run an analysis unless its results are up to date. Telling that needs no cluster."""

from pathlib import Path
from typing import TYPE_CHECKING

from hwwbell.analysis.config import CHUNK_SIZE, Config, as_config
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import list_inputs, try_first_files
from hwwbell.analysis.storage.output_folder import is_current, output_folder, staged
from hwwbell.files import code_version, digest
from hwwbell.samples.patterns import list_files, open_files
from hwwbell.samples.sources import fingerprint

if TYPE_CHECKING:
    from hwwbell.processors.cluster import Cluster

__all__ = ["run"]


def run(
    config: Config | Path | str,
    output: Path | str,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
    chunk_size: int = CHUNK_SIZE,
) -> Results:
    """Run the analysis into the folder `output`, and return its results.

    Work runs on `cluster` (a Dask client, a scheduler's address, or a YAML file that describes a
    batch queue), or else on a local cluster of `workers`. What an earlier run left in
    `output` is reused wherever its inputs, settings and models are unchanged.
    """
    config, output = as_config(config), Path(output)
    listed, named = list_inputs(config), list_files(config.tomography or ())
    uncut = [fingerprint(path, config.reading) for path in named]
    if not (output / "cache").exists():
        try_first_files(config, listed)
        open_files(named[:1], config.reading)
    fit_model, models = read_fit_model(config), check_models(config)

    with output_folder(output) as folder:
        files = [(dataset.files, dataset.skipped) for dataset in listed]
        key = digest(config, fit_model, models, files, uncut, chunk_size, folder, code_version())
        if not is_current(folder, key):
            from hwwbell.analysis.pipeline import analyse
            from hwwbell.processors.cluster import connect

            with (
                connect(cluster, workers, config.wait_for_gpus) as client,
                staged(folder, key) as stage,
            ):
                analyse(client, config, listed, fit_model, uncut, stage, chunk_size)
        return read_results(folder)
