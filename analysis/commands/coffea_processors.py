"""Processors that users run themselves, under Coffea's `Runner` or `apply_to_fileset`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import dask
import hist
import numpy as np
from coffea.processor import ProcessorABC, accumulate

from hwwbell.analysis.commands.event_rows import NULLS, EventRows, differences_from_run
from hwwbell.analysis.commands.events import dask_awkward
from hwwbell.analysis.config import Config, as_config, load_config
from hwwbell.analysis.stages.blinding import blind_cuts, shown_regions
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.inputs import FROM_DELPHES
from hwwbell.analysis.stages.scores_file import read_scores
from hwwbell.errors import HwwbellError, naming
from hwwbell.models.score import BinnedScore
from hwwbell.physics.arrays import Array
from hwwbell.physics.labels import axis_label
from hwwbell.physics.own_features import columns_in
from hwwbell.processors.event_ids import KnownIds, ids_in_file
from hwwbell.processors.nano_events import EventColumns, as_file, needed_columns
from hwwbell.processors.select import Select, SelectContext
from hwwbell.samples.corrections.applying import Corrections, for_events
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.extras import Extras
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.identity import has_stored_ids
from hwwbell.samples.patterns import list_files

__all__ = ["EventProcessor", "HistogramProcessor"]

Metadata = Mapping[str, Any]
"""Coffea's: the fileset's own keys, the `dataset`, and under `Runner` the file and its entries."""
ADDED_AT_ONCE = 8
ENOUGH_FOR_TRUTH = 10
"""So many signal events that all lack truth are no accident."""


@dataclass(frozen=True)
class Analysed:
    """What becomes of one chunk of NanoEvents."""

    rows: ak.Array
    sum_of_weights: float
    is_data: bool
    has_stored_ids: bool


class NanoEventsProcessor(ProcessorABC):
    """What both processors share: the way from NanoEvents to a row for each preselected event."""

    def __init__(self, config: Config, scores: list[BinnedScore]) -> None:
        check_models(config, angles=True)
        self.config, self.scores = config, scores

    def _period(self, metadata: Metadata) -> str | None:
        period = str(metadata["period"]) if "period" in metadata else None
        known = list(self.config.periods)
        if period not in known and (period or known):
            raise HwwbellError(
                f"{metadata.get('dataset', 'events')}: the 'period' in its metadata is {period}, "
                f"and the configuration has {', '.join(known) or 'no periods'}"
            )
        return period

    def _reading(self, metadata: Metadata) -> Reading:
        return self.config.reading_of(self._period(metadata))

    def _corrections(self, metadata: Metadata, is_data: bool) -> dict[str, Correction]:
        config, dataset, period = self.config, metadata.get("dataset", ""), self._period(metadata)

        def of(sample: str) -> dict[str, Correction]:
            return for_events(config.corrections_of(sample, period), is_data)

        in_force, own = {name for sample in config.samples for name in of(sample)}, of(dataset)
        if dataset not in config.samples and own.keys() != in_force:
            raise HwwbellError(
                f"some corrections are for certain samples, and the dataset '{dataset}' is named "
                f"as none of {', '.join(config.samples)}"
            )
        return own

    def _analyse(self, events: ak.Array, metadata: Metadata, ids: KnownIds | None) -> Analysed:
        """Select and reconstruct events that are in memory, or that are read when asked for."""
        config, dataset = self.config, metadata.get("dataset", "events")
        name, decays = metadata.get("filename", dataset), metadata.get("decays")
        if decays not in (None, "sm", "isotropic"):
            raise HwwbellError(f"{dataset}: 'decays' is sm or isotropic")

        says_data = metadata.get("is_data") or dataset in config.with_role("data")
        with naming(name):
            file = as_file(EventColumns(events), name, self._reading(metadata))
            source = file.source()
            source.require_detector()
            is_data = bool(source.header.is_data or says_data)
            # Other formats have a detector response of their own.
            takes_response = source.header.format in FROM_DELPHES and not is_data
            response = config.detector if takes_response else None
            extras = Extras(
                columns_in(config.features),
                is_shifted=bool(response),
                corrections=Corrections(self._corrections(metadata, is_data)),
                preselection=config.preselection,
            )
            (converted,) = file.stream([(0, len(events))], extras=extras)

        context = SelectContext(
            decays=decays,
            response=response,
            blind=blind_cuts(config) if is_data else (),
        )
        select = Select(config.preselection, config.regions, config.features)
        table, summary = select.selected(converted, context)
        if summary.without_truth == summary.rows >= ENOUGH_FOR_TRUTH:
            raise HwwbellError(f"{name}: has 'decays', but no true leptons and neutrinos")

        if not has_stored_ids(source.header):
            table["event_id"] = (ids or self._ids_of_chunk(metadata)).of(table)
        rows = EventRows(config, str(config.models), self.scores)(table, 1.0, bool(decays))
        return Analysed(rows, summary.sum_of_weights, is_data, has_stored_ids(source.header))

    def _ids_of_chunk(self, metadata: Metadata) -> KnownIds:
        """Those of the file and entries that `Runner` names."""
        if "filename" not in metadata:
            return KnownIds.joined([])
        reading = self._reading(metadata).model_copy(update={"tree": metadata.get("treename")})
        entries = metadata["entrystart"], metadata["entrystop"]
        return ids_in_file(
            metadata["filename"], reading.shared(), self.config.preselection, entries
        )

    def _ids_of_sample(self, dataset: str | None) -> Any:
        """Lazy events name no file. These are the ids, delayed, of the files of the configuration's
        sample of the same name, or else of all of its samples."""
        config, parts = self.config, []
        for name in [dataset] if dataset in config.samples else config.samples:
            for own in config.samples[str(name)].datasets:
                settings = own.reading.over(config.reading_of(own.period)), config.preselection
                read = dask.delayed(ids_in_file, pure=True)
                parts += [read(path, *settings) for path in list_files(own.files)]
        return dask.delayed(KnownIds.joined, pure=True)(parts)

    def _analyse_lazily(self, events: Any) -> tuple[list[Any], Analysed]:
        """Each partition's delayed `Analysed`, and that of no events, which shows their form."""
        metadata = dict(events.layout.purelist_parameter("metadata") or {})
        empty = ak.Array(events.form.length_zero_array(highlevel=False))
        ids = KnownIds.joined([])
        of_none = self._analyse(empty, metadata, ids)
        with naming(metadata.get("dataset", "events")):
            corrections = self._corrections(metadata, of_none.is_data)
            further = [name for each in corrections.values() for name in each.variables()]
            further += columns_in(self.config.features)
            needed = needed_columns(empty, self._reading(metadata), further)
        # Dask then reads these branches and no others.
        columns = ak.zip({name: events[place] for name, place in needed.items()}, depth_limit=1)
        if not of_none.has_stored_ids:
            ids = self._ids_of_sample(metadata.get("dataset"))
        analyse = dask.delayed(self._analyse)
        return [analyse(part, metadata, ids) for part in columns.to_delayed()], of_none

    def _analyse_now(self, events: ak.Array) -> tuple[str, Analysed]:
        """The name of the events' dataset, and what becomes of them."""
        metadata = events.layout.purelist_parameter("metadata") or {}
        return metadata.get("dataset", "events"), self._analyse(events, metadata, None)

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator


class EventProcessor(NanoEventsProcessor):
    """A Coffea processor that gives the rows of `hwwbell.events`, with the files' own weights.

    It takes NanoEvents of any schema, cut or not, and reads them as the configuration's `reading`
    says. In the fileset's `metadata`, a signal needs `decays` (`sm` or `isotropic`), and recorded
    data need `is_data: True` unless their format shows it. Data are blind as in a run. With
    `periods`, each dataset needs its `period` there too. Simulation gets its scale factors.

    The output of each dataset has the `events`, and the `sum_of_weights` of all that it was handed.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.

    Examples:
        >>> import awkward as ak
        >>> config = hwwbell.load_config(reconstruction={"method": "analytic"})
        >>> events = hwwbell.open_files("bundled:ww")[0].read(0, 100)
        >>> processor = hwwbell.EventProcessor(config)
        >>> output = processor.postprocess(processor.process(events[events.met_pt > 50]))
        >>> bool(ak.all(output["events"]["events"].met > 50))
        True
    """

    def __init__(self, config: Config | Path | str) -> None:
        super().__init__(as_config(config), [])

    def process(self, events: Any) -> dict[str, Any]:
        """The output for one chunk, under its dataset's name; or, if lazy, for one dataset."""
        if not dask.is_dask_collection(events):
            dataset, analysed = self._analyse_now(events)
            return {dataset: {"events": [analysed.rows], "sum_of_weights": analysed.sum_of_weights}}
        parts, of_none = self._analyse_lazily(events)
        form = ak.Array(of_none.rows.layout.to_typetracer(forget_length=True))
        return {
            "events": dask_awkward().from_delayed([part.rows for part in parts], meta=form),
            "sum_of_weights": dask.delayed(sum)([part.sum_of_weights for part in parts]),
        }

    def postprocess(self, accumulator: Any) -> Any:
        """Join the rows of each dataset's chunks, which `Runner` has collected in a list."""
        for output in accumulator.values():
            output["events"] = ak.concatenate(output["events"])
        return accumulator


class HistogramProcessor(NanoEventsProcessor):
    """A Coffea processor that histograms I3 and the learned score, as a run does.

    It takes NanoEvents of any schema, cut or not, and reads them as the configuration's `reading`
    says. In the fileset's `metadata`, a signal needs `decays` (`sm` or `isotropic`), and recorded
    data need `is_data: True` unless their format shows it. Until `unblind`, data fill only the
    control regions that overlap no tested signal region.

    The output of each dataset has:

    - `i3`: a histogram with the axes `hypothesis`, `region` and `i3`. The hypotheses are
      `entangled`, which is the Standard Model, `dephased`, `longitudinal` and `product`. Only a
      signal differs between them.
    - `score_TEST`: the same with the axis `score`, for each test of the score in the `run`.
    - `sum_of_weights`: of all the events that it was handed. The histograms have the files' own
      weights, so multiply them by cross section x luminosity / sum of weights before any cut.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.
        run: The folder of a finished run with the same preselection, regions and models, whose
            tuned scores and bins are used. Without it there are no histograms of the score.

    Examples:
        >>> config = hwwbell.load_config(reconstruction={"method": "analytic"})
        >>> events = hwwbell.open_files("bundled:ww")[0].read(0, 100)
        >>> output = hwwbell.HistogramProcessor(config).process(events)
        >>> output["events"]["i3"].axes.name
        ('hypothesis', 'region', 'i3')

        With your own files:

        >>> from coffea import nanoevents, processor
        >>> runner = processor.Runner(processor.FuturesExecutor(), schema=nanoevents.NanoAODSchema)
        >>> fileset = {"hww": {"files": {"hww.root": "Events"}, "metadata": {"decays": "sm"}}}
        >>> output = runner(fileset, hwwbell.HistogramProcessor(config, "out"))  # doctest: +SKIP
    """

    def __init__(self, config: Config | Path | str, run: Path | str | None = None) -> None:
        config = as_config(config)
        differences = differences_from_run(config, Path(run)) if run else []
        for key in ("preselection", "regions", "features", "models"):
            if key in differences:
                raise HwwbellError(f"{run}: its scores were tuned with other '{key}'")
        super().__init__(config, read_scores(Path(run)) if run else [])
        self.i3_binning = config.observables.get("i3") or load_config().observables["i3"]

    def process(self, events: Any) -> Any:
        """The output for one chunk, under its dataset's name; or, if lazy, for one dataset."""
        if not dask.is_dask_collection(events):
            dataset, analysed = self._analyse_now(events)
            return {dataset: self._histograms(analysed)}
        parts, of_none = self._analyse_lazily(events)
        outputs = [dask.delayed(self._histograms)(part) for part in parts]
        while len(outputs) > 1:
            starts = range(0, len(outputs), ADDED_AT_ONCE)
            outputs = [dask.delayed(accumulate)(outputs[i : i + ADDED_AT_ONCE]) for i in starts]
        return {key: outputs[0][key] for key in self._histograms(of_none)}

    def _histograms(self, analysed: Analysed) -> dict[str, Any]:
        edges, i3 = self.i3_binning.bins, analysed.rows["i3"].to_numpy()
        if self.i3_binning.outside == "edge":
            i3 = np.clip(i3, edges[0], (edges[-2] + edges[-1]) / 2, dtype=float)
        axis = hist.axis.Variable(edges, name="i3", label=axis_label("i3"))
        output: dict[str, Any] = {"i3": self._filled(analysed, list(self.config.regions), axis, i3)}

        for fit in dict.fromkeys(score.fit for score in self.scores):
            bins = {score.region: len(score.bins) for score in self.scores if score.fit == fit}
            label, values = axis_label("score"), analysed.rows[f"score_{fit}"].to_numpy()
            scores = hist.axis.Integer(0, max(bins.values()), name="score", label=label, flow=False)
            output[f"score_{fit}"] = self._filled(analysed, list(bins), scores, values)
        return output | {"sum_of_weights": analysed.sum_of_weights}

    def _filled(
        self, analysed: Analysed, regions: list[str], axis: Any, values: Array
    ) -> hist.Hist:
        """The histogram of `values`, which has one for each row, in each hypothesis and region."""
        rows, hypotheses = analysed.rows, ["entangled", *NULLS]
        histogram = hist.Hist(
            hist.axis.StrCategory(
                hypotheses, name="hypothesis", label="Spin state", overflow=False
            ),
            hist.axis.StrCategory(regions, name="region", label="Region", overflow=False),
            axis,
            storage=hist.storage.Weight(),
        )
        for region in regions:
            if analysed.is_data and region not in shown_regions(self.config):
                continue
            inside = rows[f"in_{region}"].to_numpy()
            for hypothesis in hypotheses:
                column = (
                    f"weight_{hypothesis}" if f"weight_{hypothesis}" in rows.fields else "weight"
                )
                weight = rows[column].to_numpy()[inside]
                histogram.fill(hypothesis, region, values[inside], weight=weight)
        return histogram
