"""The selected, reconstructed events as arrays, for users to cut and histogram as they like."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import awkward as ak

from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.histograms import reconstruct_step
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.provenance import differences_from_run
from hwwbell.analysis.stages.scores_file import SCORES, read_scores
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.storage.cache import shared_models
from hwwbell.analysis.storage.output_folder import output_folder
from hwwbell.errors import HwwbellError, naming
from hwwbell.models.score import BinnedScore
from hwwbell.processors.event_rows import event_rows
from hwwbell.processors.for_coffea import dask_awkward
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.scheduling.cluster import Cluster, connect
from hwwbell.samples import record
from hwwbell.samples.variations import NOMINAL
from hwwbell.settings import suggestion

InputColumns = Sequence[str] | Mapping[str, Sequence[str]]
TUNING_DEPENDS_ON = {
    *("samples", "reading", "luminosity", "yields", "preselection", "regions"),
    *("tests", "state", "variations", "models", "score", "separable", "features", "detector"),
    *("periods", "corrections", "calibrate"),
}
"""The settings that can change a tuned score."""


def _own_scores(config: Config, folder: Path) -> list[BinnedScore]:
    """Return the tuned scores of the run in `folder`, unless `config` would tune other ones."""
    has_run = all((folder / name).exists() for name in ("results.json", SCORES))
    if not has_run or TUNING_DEPENDS_ON.intersection(differences_from_run(config, folder)):
        return []
    with naming(folder / SCORES):
        return read_scores((folder / SCORES).read_bytes())


def _rows_of(
    step: Reconstruct, scores: list[BinnedScore], blind: list[str], chunk: Chunk
) -> ak.Array:
    """Reconstruct one chunk of selected events, and return a row for each preselected event."""
    rows = event_rows(step, scores, record.read_table(chunk.url), chunk.dataset)
    if chunk.dataset.role == "data":
        rows.attrs["blind_regions"] = blind
    return rows


def _with_columns(config: Config, inputs: list[Input], columns: InputColumns) -> list[Input]:
    """Return the datasets, each with the names of the input `columns` to copy to its rows."""
    by_sample = columns if isinstance(columns, Mapping) else dict.fromkeys(config.samples, columns)
    for name in by_sample.keys() - config.samples.keys():
        raise HwwbellError(f"columns: no sample is '{name}'; {suggestion(name, config.samples)}")

    def copying(dataset: Input) -> Input:
        names = by_sample.get(dataset.sample, ()) if dataset.label == NOMINAL else ()
        return replace(dataset, copied=(names,) if isinstance(names, str) else tuple(names))

    return [copying(dataset) for dataset in inputs]


def events(
    config: Config | Path | str,
    output: Path | str,
    *,
    columns: InputColumns = (),
    lazy: bool = False,
    cluster: Cluster = None,
    workers: int | None = None,
) -> dict[str, ak.Array]:
    """Return each sample's preselected events, through the same selection and models as a run.

    Until `unblind`, the data events in a tested signal region are left out. The data's
    `attrs["blind_regions"]` then lists every region that may have lost events that way.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.
        output: The folder in which the selected events are kept, or found from a run.
        columns: Columns of the input files to hand on: a list for all samples, or one by sample.
        lazy: Return dask-awkward's arrays. The selection still runs now, because the weights need
            its sums, and the reconstruction runs when the arrays are computed.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers; one per core by default.

    Returns:
        An awkward array for each sample, with these fields:

        - `weight`: expected events, with the signal in the Standard Model. The signal also has
          `weight_dephased`, `weight_longitudinal` and `weight_product`.
        - `in_REGION`: whether the event is in each region.
        - Every feature, your own too, and `i3`, `o_hw`, `o_cp` and `o_odd`.
        - `leptons` (the pair, with `pdg` and `charge`), `jets` (with `btag`) and `met_vector`:
          massless records of the `vector` library, in GeV, by falling pT.
        - `input`: a record of the `columns`, as the files have them.
        - `event_id`, and `true_i3`, which is NaN without truth.
        - `score_TEST`, if `output` holds a run of the same configuration: the event's bin, from 0,
          in that test's signal region, or -1 outside it.

    Examples:
        >>> signal = {"role": "signal", "datasets": [{"files": "bundled:hww_sm"}]}
        >>> config = hwwbell.load_config(
        ...     samples={"hww": signal}, variations={}, reconstruction={"method": "analytic"}
        ... )
        >>> higgs = hwwbell.events(config, "arrays", workers=1)["hww"]
        >>> round(float(sum(higgs.weight[higgs.in_wide])), -3)
        6000.0
    """
    config = as_config(config)
    listed = _with_columns(config, list_inputs(config), columns)
    hashes = check_models(config, angles=True)
    blind = [x for x, region in config.regions.items() if not config.keeps_all_data(region.cuts)]
    dak = dask_awkward() if lazy else None
    with (
        output_folder(Path(output), unblinded=config.unblind) as folder,
        connect(cluster, workers) as client,
    ):
        selection = select(client, config, listed, folder / "cache")
        step = reconstruct_step(config, {})
        step = replace(step, models=shared_models(config, folder / "cache", hashes))
        read = partial(_rows_of, step, _own_scores(config, folder), blind)
        chunks = {name: selection.nominal(name) for name in config.samples}
        if not dak:
            parts = {name: client.map(read, own, pure=False) for name, own in chunks.items()}
            return {name: ak.concatenate(client.gather(own)) for name, own in parts.items()}
    # Outside the block, whose tasks are tied to this cluster's workers.
    return {name: dak.from_map(read, own, label=name) for name, own in chunks.items()}
