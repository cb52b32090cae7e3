"""The selected, reconstructed events as arrays, for users to cut and histogram as they like."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak

from hwwbell.analysis.commands.event_rows import EventRows, differences_from_run
from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.stages.blinding import is_whole
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import Listed, list_inputs
from hwwbell.analysis.stages.scores_file import SCORES, read_scores
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.storage.output_folder import output_folder
from hwwbell.analysis.storage.work_folder import shared_models
from hwwbell.errors import HwwbellError
from hwwbell.models.score import BinnedScore
from hwwbell.processors.labels import NOMINAL
from hwwbell.processors.rows import RowsContext
from hwwbell.processors.scheduling.cluster import Cluster, connect
from hwwbell.processors.scheduling.runner import Chunk
from hwwbell.samples import record
from hwwbell.settings import suggestion

__all__ = ["dask_awkward", "events"]

InputColumns = Sequence[str] | Mapping[str, Sequence[str]]
TUNING_DEPENDS_ON = {
    *("samples", "reading", "luminosity", "yields", "preselection", "regions"),
    *("tests", "state", "variations", "models", "score", "separable", "features", "detector"),
    *("periods", "corrections"),
}


def dask_awkward() -> Any:
    """That package, which is an extra."""
    try:
        return importlib.import_module("dask_awkward")
    except ImportError as error:
        raise HwwbellError("lazy arrays need: pip install 'hwwbell[dask-awkward]'") from error


def _own_scores(config: Config, folder: Path) -> list[BinnedScore]:
    """Those of the run in `folder`, if there is one and this configuration would tune the same."""
    if not all((folder / name).exists() for name in ("results.json", SCORES)):
        return []
    is_same = TUNING_DEPENDS_ON.isdisjoint(differences_from_run(config, folder))
    return read_scores(folder) if is_same else []


def _rows_of(rows: EventRows, chunk: Chunk[RowsContext]) -> ak.Array:
    config, context = rows.config, chunk.context
    array = rows(record.read_table(chunk.url), context.scale, context.is_signal)
    if context.sample in config.with_role("data"):
        array.attrs["blind_regions"] = [
            name for name, region in config.regions.items() if not is_whole(config, region.cuts)
        ]
    return array


def _with_columns(config: Config, listing: list[Listed], columns: InputColumns) -> list[Listed]:
    """The datasets, with the columns that each is to hand on."""
    by_sample = columns if isinstance(columns, Mapping) else dict.fromkeys(config.samples, columns)
    for name in by_sample.keys() - config.samples.keys():
        raise HwwbellError(f"columns: no sample is '{name}'; {suggestion(name, config.samples)}")

    def copying(listed: Listed) -> Listed:
        names = by_sample.get(listed.sample, ()) if listed.label == NOMINAL else ()
        copied = (names,) if isinstance(names, str) else tuple(names)
        return replace(listed, extras=replace(listed.extras, copied=copied))

    return [copying(listed) for listed in listing]


def events(
    config: Config | Path | str,
    output: Path | str,
    *,
    columns: InputColumns = (),
    lazy: bool = False,
    cluster: Cluster = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Each sample's preselected events, through the same selection and models as a run.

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
    dak = dask_awkward() if lazy else None
    with (
        output_folder(Path(output), unblinded=config.unblind) as folder,
        connect(cluster, workers) as client,
    ):
        selection = select(client, config, listed, folder / "cache")
        models = shared_models(config, folder / "cache", hashes)
        read = partial(_rows_of, EventRows(config, models, _own_scores(config, folder)))
        chunks = {name: selection.nominal(name) for name in config.samples}
        if not dak:
            parts = {name: client.map(read, own, pure=False) for name, own in chunks.items()}
            return {name: ak.concatenate(client.gather(own)) for name, own in parts.items()}
    # Outside the block, whose tasks are tied to this cluster's workers.
    return {name: dak.from_map(read, own, label=name) for name, own in chunks.items()}
