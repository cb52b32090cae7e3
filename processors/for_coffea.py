"""Processors that take NanoEvents, under Coffea's own `Runner` or `apply_to_fileset`.

Each hands its events to the `Select`, `Reconstruct` and `Histogram` that a run uses.
"""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import dask
import hist
import numpy as np
from coffea.processor import ProcessorABC, accumulate

from hwwbell.errors import HwwbellError, naming
from hwwbell.models.score import BinnedScore
from hwwbell.physics.arrays import Columns
from hwwbell.physics.labels import axis_label
from hwwbell.processors.event_rows import event_rows
from hwwbell.processors.histogram import Histogram, Summed
from hwwbell.processors.inputs import FROM_DELPHES, NULLS, Input
from hwwbell.processors.matching import NO_IDS, Catalogue, Metadata, ids_in_file, ids_of, joined_ids
from hwwbell.processors.nano_events import EventColumns
from hwwbell.processors.reconstruct import Reconstruct
from hwwbell.processors.select import Select
from hwwbell.processors.summary import check_summary
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.identity import has_stored_ids
from hwwbell.samples.sources import OpenFile
from hwwbell.samples.variations import NOMINAL

ADDED_AT_ONCE = 8
HYPOTHESES = ("entangled", *NULLS)
Output = dict[str, ak.Array | hist.Hist | float]


def dask_awkward() -> Any:
    """Return the package dask-awkward, which is an extra."""
    try:
        return importlib.import_module("dask_awkward")
    except ImportError as error:
        raise HwwbellError("lazy arrays need: pip install 'hwwbell[dask-awkward]'") from error


def _opened(table: EventColumns, name: str, dataset: Input) -> OpenFile:
    """Recognise the columns of NanoEvents. Coffea has chosen the tree already."""
    return OpenFile.of(name, table, dataset.reading.model_copy(update={"tree": None}))


def _with_ids(file: OpenFile, ids: Columns) -> OpenFile:
    """Return the file with a reader that gives each event the id that it has in a run."""

    def convert(batch: Batch) -> ak.Array:
        events = file.layout.convert(batch)
        return ak.with_field(events, ids_of(events, ids), "event_id")

    return replace(file, layout=replace(file.layout, convert=convert))


@dataclass(eq=False)
class FromNanoEvents(ProcessorABC):
    """Selects NanoEvents as a run selects their dataset. A subclass makes the `output` of them."""

    catalogue: Catalogue
    select: Select
    reconstruct: Reconstruct

    def output(self, table: ak.Array, dataset: Input) -> Output:
        """Return what a user gets for a `table` of selected events."""
        raise NotImplementedError

    def _dataset(self, table: EventColumns, metadata: Metadata) -> Input:
        """Return the dataset that the events belong to, with what their metadata says of them."""
        is_data = metadata.get("is_data") or None
        candidates = self.catalogue.candidates(metadata, is_data)
        header = _opened(table, "", candidates[0]).source().header
        if header.is_data is not None and not is_data and candidates[0].role != "data":
            candidates = self.catalogue.candidates(metadata, header.is_data)
        dataset = self.catalogue.only(candidates, metadata)

        if header.format not in FROM_DELPHES:  # it has a detector response of its own
            settings = dataset.settings.model_copy(update={"detector": None})
            dataset = replace(dataset, settings=settings)
        decays, role = metadata.get("decays"), dataset.role
        if decays not in (None, "sm", "isotropic"):
            raise HwwbellError("'decays' is sm or isotropic")
        if decays and dataset.is_data:
            raise HwwbellError("is data, and has 'decays' in its metadata")
        if role == "signal" and not (decays or dataset.decays):
            raise HwwbellError("is a signal, so its metadata needs 'decays': sm or isotropic")
        if decays and dataset.decays in (None, "sm", "isotropic"):
            dataset = replace(dataset, role="signal", decays=decays)
        return replace(dataset, scale=dataset.settings.scale)

    def _processed(
        self, table: EventColumns, metadata: Metadata, dataset: Input, ids: Columns | None
    ) -> Output:
        """Return the output for events that are in memory, or that are read when asked for."""
        name = metadata.get("filename", metadata.get("dataset", "events"))
        with naming(name):
            file = _opened(table, name, dataset)
            source = file.source()
            if not has_stored_ids(source.header):
                file = _with_ids(file, ids or self._ids_of_chunk(metadata, dataset))
            (batch,) = file.batches([(0, table.rows)])
            selected, summary = self.select.selected(file, source, batch, dataset)
            check_summary(dataset, summary, self.select.preselection)
        of_chunk = dataset.surveyed(summary.survey)
        if unknown := [
            x for x, own in of_chunk.measured.items() if own and x not in dataset.measured
        ]:
            raise HwwbellError(
                f"{name}: the variation '{unknown[0]}' needs a sum over all of its dataset; list "
                "that in the configuration, run it, and give the run's folder as 'run'"
            )
        of_chunk = replace(of_chunk, measured=of_chunk.measured | dataset.measured)
        return self.output(selected, of_chunk) | {"sum_of_weights": summary.sum_of_weights}

    def _ids_of_chunk(self, metadata: Metadata, dataset: Input) -> Columns:
        """Return the ids of the file and entries that `Runner` names."""
        if "filename" not in metadata:
            return NO_IDS
        reading = dataset.reading.model_copy(update={"tree": metadata.get("treename")})
        entries = metadata["entrystart"], metadata["entrystop"]
        return ids_in_file(
            metadata["filename"], reading.shared(), self.select.preselection, entries
        )

    def _ids_of_sample(self, sample: str) -> Any:
        """Return the delayed ids of a sample's files, or of all files. Lazy events name none."""
        read = dask.delayed(ids_in_file, pure=True)
        parts = [
            read(path, dataset.reading, self.select.preselection)
            for dataset in self.catalogue.listed
            for path in dataset.files
            if dataset.label == NOMINAL and sample in ("", dataset.sample)
        ]
        return dask.delayed(joined_ids, pure=True)(parts)

    def _of_partition(self, events: ak.Array, *arguments: Any) -> Output:
        return self._processed(EventColumns(events), *arguments)

    def _lazily(self, events: Any) -> tuple[list[Any], Output]:
        """Return each partition's delayed output, and that of no events, which shows their form."""
        metadata = dict(events.layout.purelist_parameter("metadata") or {})
        empty = EventColumns(ak.Array(events.form.length_zero_array(highlevel=False)))
        with naming(metadata.get("dataset", "events")):
            dataset, ids = self._dataset(empty, metadata), NO_IDS
            if dataset.settings.calibrate:
                raise HwwbellError(
                    "has 'calibrate', which needs Coffea's Runner, and no lazy events"
                )
        of_none = self._processed(empty, metadata, dataset, ids)
        if not has_stored_ids(_opened(empty, "", dataset).source().header):
            ids = self._ids_of_sample(dataset.sample)

        # Dask then reads the branches that were asked for, and no others.
        columns = ak.zip({x: events[place] for x, place in empty.needed().items()}, depth_limit=1)
        process = dask.delayed(self._of_partition)
        whole = dask.delayed(dataset, traverse=False)
        return [process(part, metadata, whole, ids) for part in columns.to_delayed()], of_none

    def _now(self, events: ak.Array) -> dict[str, Output]:
        """Return the output for one chunk, under its dataset's name."""
        metadata, table = events.layout.purelist_parameter("metadata") or {}, EventColumns(events)
        name = metadata.get("dataset", "events")
        with naming(metadata.get("filename", name)):
            dataset = self._dataset(table, metadata)
        return {name: self._processed(table, metadata, dataset, None)}

    def postprocess(self, accumulator: Any) -> Any:
        """Return the added outputs as they are."""
        return accumulator


@dataclass(eq=False)
class NanoEventsToRows(FromNanoEvents):
    """Gives a row for each preselected event."""

    def output(self, table: ak.Array, dataset: Input) -> Output:
        """Return the rows of the selected events."""
        return {"events": event_rows(self.reconstruct, (), table, dataset)}

    def process(self, events: Any) -> Any:
        """Return the output for one chunk under its dataset's name, or, if lazy, for a dataset."""
        if not dask.is_dask_collection(events):
            outputs = self._now(events)
            return {name: own | {"events": [own["events"]]} for name, own in outputs.items()}
        parts, of_none = self._lazily(events)
        form = ak.Array(ak.to_layout(of_none["events"]).to_typetracer(forget_length=True))
        return {
            "events": dask_awkward().from_delayed([part["events"] for part in parts], meta=form),
            "sum_of_weights": dask.delayed(sum)([part["sum_of_weights"] for part in parts]),
        }

    def postprocess(self, accumulator: Any) -> Any:
        """Join the rows of each dataset's chunks, which `Runner` has collected in a list."""
        for output in accumulator.values():
            output["events"] = ak.concatenate(output["events"])
        return accumulator


@dataclass(eq=False)
class NanoEventsToHistograms(FromNanoEvents):
    """Gives a histogram of each observable, by hypothesis and region."""

    histogram: Histogram
    """The step that fills a channel for each region of each of the `outputs`."""
    outputs: dict[str, list[str]]
    """The channels of each histogram, by its name in the output."""
    with_flow: Sequence[str]
    """The outputs whose events beyond the edges stay there, and do not join the outer bins."""
    variations: bool

    def process(self, events: Any) -> Any:
        """Return the output for one chunk under its dataset's name, or, if lazy, for a dataset."""
        if not dask.is_dask_collection(events):
            return self._now(events)
        outputs, of_none = self._lazily(events)
        while len(outputs) > 1:
            starts = range(0, len(outputs), ADDED_AT_ONCE)
            outputs = [dask.delayed(accumulate)(outputs[i : i + ADDED_AT_ONCE]) for i in starts]
        return {key: outputs[0][key] for key in of_none}

    def output(self, table: ak.Array, dataset: Input) -> Output:
        """Return each histogram of the selected events."""
        rows = self.reconstruct.table(table, dataset)
        filled = self.histogram.filled(rows, dataset)
        return {name: self._joined(name, filled, dataset) for name in self.outputs}

    def _axis(self, output: str) -> hist.axis.Integer | hist.axis.Variable:
        channels = [self.histogram.channels[name] for name in self.outputs[output]]
        scores: list[BinnedScore] = [each.score for each in channels if each.score]
        if not scores:
            return hist.axis.Variable(channels[0].edges, name=output, label=axis_label(output))
        bins = max(len(score.bins) for score in scores)
        return hist.axis.Integer(0, bins, name="score", label=axis_label("score"), flow=False)

    def _joined(self, output: str, filled: dict[str, Summed], dataset: Input) -> Any:
        """Put the channels of one output into a histogram with an axis for the regions."""
        channels, axis = self.outputs[output], self._axis(output)
        labels = [NOMINAL, *dataset.shift_labels, *dataset.weight_labels]
        sums = np.zeros((len(HYPOTHESES), len(channels), len(labels), axis.size + 2, 2))
        for region, name in enumerate(channels):
            if own := filled.get(name):
                templates = [
                    own.templates.index(x) if x in own.templates else 0 for x in HYPOTHESES
                ]
                by_hypothesis = np.moveaxis(own.sums[: len(labels), :, templates], 2, 0)
                sums[:, region, :, : by_hypothesis.shape[2]] = by_hypothesis
        if output not in self.with_flow:
            sums[..., [1, -2], :] += sums[..., [0, -1], :]
            sums[..., [0, -1], :] = 0

        def category(name: str, label: str, values: Sequence[str], grows: bool = False) -> Any:
            return hist.axis.StrCategory(
                values, name=name, label=label, growth=grows, overflow=False
            )

        regions = [self.histogram.channels[name].region for name in channels]
        histogram = hist.Hist(
            category("hypothesis", "Spin state", HYPOTHESES),
            category("region", "Region", regions),
            category("variation", "Variation", [dataset.label, *labels[1:]], grows=True),
            axis,
            storage=hist.storage.Weight(),
        )
        histogram.view(flow=True)[...] = sums if axis.traits.underflow else sums[..., 1:-1, :]
        return histogram if self.variations else histogram[{"variation": 0}]
