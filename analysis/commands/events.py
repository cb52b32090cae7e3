"""The selected, reconstructed events as arrays, for users to cut and histogram as they like."""

import importlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import dask
import numpy as np
from coffea.processor import ProcessorABC

from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import NOMINAL, list_inputs
from hwwbell.analysis.stages.selection import blind_regions, select
from hwwbell.analysis.storage.output_folder import output_folder
from hwwbell.analysis.storage.work_folder import shared_models
from hwwbell.errors import HwwbellError
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.features import FEATURES
from hwwbell.physics.spin_weights import COMPONENTS, template_weight
from hwwbell.processors.cluster import Cluster, connect
from hwwbell.processors.file_parts import FilePart
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.regions import Region
from hwwbell.processors.runner import Chunk
from hwwbell.processors.select import Select
from hwwbell.processors.workers import on_gpus
from hwwbell.samples import record
from hwwbell.samples.sources import open_source

__all__ = ["EventProcessor", "events"]

EVERYTHING = "all events"
NULLS = ("dephased", "longitudinal", "product")


def _dask_awkward() -> Any:
    try:
        return importlib.import_module("dask_awkward")
    except ImportError as error:
        raise HwwbellError("lazy arrays need: pip install 'hwwbell[dask-awkward]'") from error


def _rows(config: Config, models: str, table: ak.Array, context: dict[str, Any]) -> ak.Array:
    """A row for each preselected event of a table that `Select` made."""
    everywhere = dict.fromkeys([*FEATURES, *ANGULAR], (EVERYTHING,))
    regions = config.regions | {EVERYTHING: Region()}
    processor = Reconstruct(config.preselection, regions, everywhere, config.reconstruction, models)
    seen = processor.observe(record.detector(table), record.flat(table["event_id"]), [])
    entry, bits = seen["entry"], seen["regions"]
    weight = record.flat(table["weight"])[entry] * context["scale"]
    columns = {"event_id": record.flat(table["event_id"])[entry], "weight": weight}
    if context["decays"]:
        spin = record.flat(table["spin"]).reshape(-1, len(COMPONENTS))[entry]
        columns["weight"] = weight * template_weight(spin, "entangled")
        columns |= {f"weight_{null}": weight * template_weight(spin, null) for null in NULLS}
    inside = {f"in_{name}": bits >> bit & 1 == 1 for bit, name in enumerate(config.regions)}
    columns |= inside | {name: seen[name] for name in everywhere}
    columns["true_i3"] = record.flat(table["true_i3"])[entry]
    hidden = np.any([bits < 0, *(inside[f"in_{name}"] for name in context["blind"])], axis=0)
    return ak.Array(record.rows(columns, ~hidden))


def _of_chunk(config: Config, models: str, chunk: Chunk) -> ak.Array:
    return _rows(config, models, record.read_table(chunk.url), chunk.context)


def events(
    config: Config | Path | str,
    output: Path | str,
    *,
    lazy: bool = False,
    cluster: Cluster = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Each sample's preselected events, with their features, regions, I3 and expected `weight`.

    The selection runs now, or is taken from `output`, because the weights need its sums. With
    `lazy` the arrays are dask-awkward's, and the reconstruction runs when they are computed.
    """
    config = as_config(config)
    listed, hashes = list_inputs(config), check_models(config, angles=True)
    dak = _dask_awkward() if lazy else None
    with output_folder(Path(output)) as folder, connect(cluster, workers) as client:
        selection = select(client, config, listed, folder / "cache")
        read = partial(_of_chunk, config, shared_models(config, folder / "cache", hashes))
        chunks = [
            x for x in map(selection.scaled, selection.chunks) if x.context["label"] == NOMINAL
        ]
        by_sample = {x: [c for c in chunks if c.context["sample"] == x] for x in config.samples}
        if dak:
            return {name: dak.from_map(read, own, label=name) for name, own in by_sample.items()}
        with on_gpus(client):
            parts = {name: client.map(read, own, pure=False) for name, own in by_sample.items()}
        return {name: ak.concatenate(client.gather(own)) for name, own in parts.items()}


def _partitions(lazy: Any) -> list[tuple[str, int, int]]:
    """The file and the entries of each partition of Coffea's events."""
    layers = list(lazy.dask.layers.values()) if dask.is_dask_collection(lazy) else []
    if len(layers) != 1 or not hasattr(layers[0], "inputs"):
        raise HwwbellError(
            "EventProcessor takes the events just as apply_to_fileset gives them; cut its result"
        )
    found = []
    for path, _, first, last, is_range in layers[0].inputs:
        if not is_range:  # a file that was not preprocessed: step `first` of `last`
            size = open_source(path).events
            first, last = size * first // last, size * (first + 1) // last
        found.append((path, int(first), int(last)))
    return found


@dataclass(frozen=True)
class EventProcessor(ProcessorABC):
    """Selection and reconstruction for Coffea's `apply_to_fileset`, with any schema.

    A signal dataset needs `decays` in its metadata, and recorded data `is_data` unless the files
    say so. The output has the rows of `events`, with the files' own weights, and `sum_of_weights`.
    """

    config: Config

    def process(self, events: Any) -> dict[str, Any]:
        """The lazy output of one dataset."""
        partitions, config = _partitions(events), self.config
        check_models(config, angles=True)
        is_data = open_source(partitions[0][0], config.reading).header.is_data
        context = {
            "decays": events.metadata.get("decays"),
            "blind": blind_regions(config, bool(is_data or events.metadata.get("is_data"))),
            "weights": (),
            "repeated": [],
            "scale": 1.0,
        }
        if context["decays"] not in (None, "sm", "isotropic"):
            raise HwwbellError(f"{events.metadata['dataset']}: 'decays' is sm or isotropic")
        form = self._partition(context, partitions[0][0], 0, 0)[0].layout.to_typetracer(True)
        parts = [dask.delayed(self._partition, nout=2)(context, *x) for x in partitions]
        return {
            "events": _dask_awkward().from_delayed([x[0] for x in parts], meta=ak.Array(form)),
            "sum_of_weights": dask.delayed(sum)([x[1] for x in parts]),
        }

    def _partition(
        self, context: dict[str, Any], path: str, start: int, stop: int
    ) -> tuple[ak.Array, float]:
        config, told = self.config, context | {"origin": path}
        file = FilePart(config.reading, config.preselection, told, "", 0, [0], (start, stop))
        ((read, told),) = file.batches()
        table, sums = Select(config.preselection, config.regions).selected(read, told)
        return _rows(config, str(config.models), table, told), sums["sum_of_weights"]

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator
