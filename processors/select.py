"""The first processor: read a chunk, count its cutflow, and keep what a variation could select."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import awkward as ak
import numpy as np
import pydantic

from hwwbell.errors import in_setting
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import AnyCuts, Preselected, Preselection, cut_steps
from hwwbell.physics.decay_check import decay_sums
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import Formulas
from hwwbell.physics.frames import Decay
from hwwbell.physics.states import coupling_weights, spin_components, template_weight
from hwwbell.processors.blinding import Blinding
from hwwbell.processors.calibrate import calibrate
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.scheduling.runner import Processor
from hwwbell.processors.summary import PRESELECTION, Steps, Summary
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.formats.columns import Batch, Skim
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.identity import content_hashes
from hwwbell.samples.sources import PROBE, OpenFile, Source, has_truth, opened
from hwwbell.samples.variations.survey import Survey

MAX_VERSIONS = 2_000_000
"""The most events in a chunk, counting each once more for each shift. This bounds the memory."""
WEIGHTS_PER_SHIFT = 10
"""So many alternative weights need the memory of one shift."""
SUMMARY = pydantic.TypeAdapter(Summary)


def stored_summary(url: str) -> Summary:
    """Check a stored table of selected events as a whole, and return its summary."""
    record.read_table(url)
    return SUMMARY.validate_python(record.read_metadata(url))


def _with_true_pt(events: ak.Array, dataset: Input) -> ak.Array:
    """Apply the dataset's `true_pt` and `pt_weights`, both of which concern the process's pT."""
    true_pt = record.flat(events["true_pt"])
    if dataset.settings.true_pt == "measured":
        seen = record.detector(events)
        measured = np.hypot(*np.add(seen.leptons.vector_sum(len(seen)), [seen.met_x, seen.met_y]))
        events["true_pt"] = true_pt = np.where(np.isnan(true_pt), measured, true_pt)
    if pt_weights := dataset.settings.pt_weights:
        events["weight"] = record.flat(events["weight"]) * pt_weights.at(true_pt)
    return events


def _truth_columns(decay: Decay, spin: Array | None) -> dict[str, ak.Array | Array]:
    """Return what is kept of the true decay. Only the signal has `spin` components."""
    if spin is None:
        spin = couplings = np.zeros((len(decay.mass), 0))
    else:
        couplings = coupling_weights(decay, template_weight(spin, "entangled"))
    return {
        "spin": record.as_lists(spin.astype(np.float32)),
        "couplings": record.as_lists(couplings.astype(np.float32)),
        "true_i3": event_i3(decay.plus, decay.minus).astype(np.float32),
        "true_star_mass": np.minimum(decay.mass_plus, decay.mass_minus).astype(np.float32),
        "true_heavy_mass": np.maximum(decay.mass_plus, decay.mass_minus).astype(np.float32),
    }


def _scale_factors(corrected: Corrected, dataset: Input) -> Columns:
    """Return each event's value of each scale factor, under the words that a message uses."""
    if any(each.fake_flavour for each in dataset.corrections.values()):
        return {}
    factors = {f"'{key}'": own for key, own in corrected.factors.items()}
    if dataset.reading.scale_factors and not dataset.is_data and dataset.settings.scale > 0:
        events = corrected.as_stored
        is_unfilled = (record.flat(events["weight"]) == 0) & (record.generator_weight(events) != 0)
        factors["'reading: scale_factors'"] = 1.0 - is_unfilled  # their size is the user's choice
    return factors


@dataclass(frozen=True)
class Select(Processor):
    """Writes a table of the events that are kept, with their spin weights and true W masses."""

    preselection: Preselection
    regions: Mapping[str, AnyCuts]
    features: Formulas
    blinding: Blinding
    chunk_size: int

    def size_for(self, dataset: Input) -> int:
        """Return the most events in a chunk of a dataset, which is less with many variations."""
        weights = len(dataset.weight_labels) // WEIGHTS_PER_SHIFT
        return min(self.chunk_size, MAX_VERSIONS // (1 + dataset.shifts + weights))

    def process(self, chunks: Sequence[Chunk]) -> dict[str, Summary]:
        """Select some chunks of one file, and return the summary of each table by its URL.

        Tables are written outside `_tables`, so that a full disk is not blamed on the event file.
        """
        summaries = {}
        for chunk, table, summary in self._tables(chunks):
            record.write_table(chunk.url, table, SUMMARY.dump_python(summary))
            summaries[chunk.url] = summary
        return summaries

    def _tables(self, chunks: Sequence[Chunk]) -> Iterator[tuple[Chunk, ak.Array, Summary]]:
        """Yield each of some chunks of one file, with its table and its summary.

        Chunks that the file does not have are passed over. Text is read to its end in one go.
        """
        first, dataset = chunks[0], chunks[0].dataset
        with opened(first.origin, dataset.reading) as file:
            source = file.source()
            ranges = source.ranges(self.size_for(dataset)) or [(0, 0)]
            if source.is_sequential and first.number == 0 and not first.repeated:
                chunks = [replace(first, number=number) for number in range(len(ranges))]
            chunks = [chunk for chunk in chunks if chunk.number < len(ranges)]

            batches = file.batches([ranges[chunk.number] for chunk in chunks], self.skim(dataset))
            for chunk, batch in zip(chunks, batches, strict=True):
                table, summary = self.selected(file, source, batch, dataset, chunk.repeated)
                yield chunk, table, replace(summary, source=None) if chunk.number else summary

    def skim(self, dataset: Input) -> Skim:
        """Return the rule for the events whose jets and truth are worth reading."""

        def of_signal(leptons: Objects, events: int) -> Array:
            """Keep the signal's two-lepton events, and its first ones.

            The cutflow needs their spin weights, and the first events tell if there is truth.
            """
            return self.preselection.has_two(leptons, events) | (np.arange(events) < PROBE)

        return of_signal if dataset.role == "signal" else self.preselection.could_pass

    def selected(
        self,
        file: OpenFile,
        source: Source,
        batch: Batch,
        dataset: Input,
        repeated: Sequence[int] = (),
    ) -> tuple[ak.Array, Summary]:
        """Return the table of the events of a `batch` that are kept, and the sums over all."""
        # Read and correct the events, and drop the data that are blind or counted elsewhere.
        source.require_detector()
        corrected = calibrate(file, batch, dataset, self.preselection, self.features)
        hidden, marks = self.blinding.hidden(corrected, dataset)
        hidden[list(repeated)] = True

        # Events with two leptons enter the cutflow, and those that might be preselected are kept.
        in_cutflow = ~hidden & self.preselection.has_two(corrected.candidates, len(hidden))
        extra = [name for name in record.EXTRA_FIELDS if name in corrected.events.fields]
        events = record.take(corrected.events, [*record.FIELDS, *extra], in_cutflow)
        events = _with_true_pt(events, dataset)
        candidates = corrected.candidates.of_events(in_cutflow)
        if response := dataset.settings.detector:
            events = response.apply(events)
            candidates = record.leptons(events)
        kept = self.preselection.could_pass(candidates, len(events))
        table = record.take(events, [*record.FIELDS, *extra], kept)
        entry = np.flatnonzero(in_cutflow)[kept]

        # The cutflow shows the signal in the Standard Model, so all of it needs spin weights.
        weight, decays = record.flat(events["weight"]).astype(float), dataset.decays
        if dataset.role == "signal" and (decays := decays or source.metadata.get("decays")):
            decay = record.true_decay(events)
            spin, angle_sums = spin_components(decay, decays), decay_sums(decay, weight).tolist()
            weight = weight * template_weight(spin, "entangled")
            truth = _truth_columns(decay[kept], spin[kept])
            without_truth = int(template_weight(spin[kept], "unknown").sum())
        else:
            truth, without_truth, angle_sums = _truth_columns(record.true_decay(table), None), 0, []

        # Beside each kept event goes what the variations cannot work out without the file.
        selected = self.preselection.apply(record.detector(events), self.features)
        varied, reweighted = self._varied(corrected, dataset, entry, (weight * selected.mask)[kept])
        factors = {
            name: own.take(entry[selected.mask[kept]])
            for name, own in _scale_factors(corrected, dataset).items()
        }
        survey = replace(
            Survey.of(table, source.header.has_jet_flavour, corrected.uncorrected),
            preselected=float(weight @ selected.mask),
            reweighted=reweighted,
            factors={x: [len(f), float(f.sum()), int((f == 0).sum())] for x, f in factors.items()},
        )
        summary = Summary(
            rows=len(table),
            sum_of_weights=float(record.generator_weight(corrected.as_stored)[~hidden].sum()),
            without_truth=without_truth,
            decay_sums=angle_sums,
            cutflow=self._cutflow(selected, weight),
            survey=survey,
            marks=marks,
            source=replace(source, reading=Reading(), has_truth=has_truth(corrected.as_stored)),
        )
        identity = {"entry": entry, "content": content_hashes(corrected.as_stored, entry, source)}
        return ak.Array({x: table[x] for x in table.fields} | truth | varied | identity), summary

    def _varied(
        self, corrected: Corrected, dataset: Input, entry: Array, weight: Array
    ) -> tuple[dict[str, ak.Array], dict[str, list[float]]]:
        """Return the variations' columns at the kept `entry`, and sums of `weight` x ratio."""
        stored = {}
        for name, variation in dataset.applied.items():
            with in_setting(f"variations.{name}"):
                stored[name] = variation.from_file(corrected)

        ratios = np.empty((sum(len(each.ratios) for each in stored.values()), len(entry)), "f4")
        rows, sums, objects = iter(ratios), {}, dict[str, ak.Array]()
        for name, each in stored.items():
            sums[name] = [float(weight @ own.take(entry, out=next(rows))) for own in each.ratios]
            objects |= zip(dataset.applied[name].shift_labels(name), each.objects, strict=False)

        columns = {"weight_ratios": record.packed(ratios.T)}
        if objects:
            is_all = len(entry) == len(corrected.as_stored)
            shifted = ak.Array(objects)
            columns[record.SHIFTED] = shifted if is_all else ak.to_packed(shifted[entry])
        return columns, {name: own for name, own in sums.items() if own}

    def _cutflow(self, selected: Preselected, weight: Array) -> Steps:
        def sums(weight: Array, steps: Columns) -> dict[str, tuple[float, float]]:
            squares = weight**2
            return {step: (float(weight @ x), float(squares @ x)) for step, x in steps.items()}

        passing = weight[selected.mask]
        return {PRESELECTION: sums(weight, selected.steps)} | {
            name: sums(passing, cut_steps(selected.events, cuts))
            for name, cuts in self.regions.items()
        }
