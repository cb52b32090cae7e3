"""The first stage: count the cutflow, and keep the events that any variation could select."""

from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np
import pydantic

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.couplings import coupling_weights
from hwwbell.physics.cuts import AnyCuts, Preselected, Preselection, cut_steps, passes
from hwwbell.physics.frames import Decay
from hwwbell.physics.own_features import Formulas
from hwwbell.physics.pt_weights import PtWeights
from hwwbell.physics.spin_weights import Generated, spin_components, template_weight
from hwwbell.physics.variations import Survey
from hwwbell.processors.packed_rows import pack
from hwwbell.processors.regions import Region
from hwwbell.processors.scheduling.runner import Metadata, Processor, Writing, announced
from hwwbell.samples import record
from hwwbell.samples.extras import NO_EXTRAS, Extras
from hwwbell.samples.response import Response
from hwwbell.samples.reweighting import with_pt_weights
from hwwbell.samples.sources import Source

__all__ = ["PRESELECTION", "Count", "Select", "SelectContext", "Summary", "selected_metadata"]

PRESELECTION = ""
"""What a cutflow calls the preselection. No region can have this name."""


@dataclass(frozen=True)
class Count:
    """A sum of weights, with the sum of their squares."""

    events: float = 0.0
    variance: float = 0.0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.events + other.events, self.variance + other.variance)

    def scaled(self, factor: float) -> "Count":
        """The same with every weight multiplied by `factor`."""
        return Count(self.events * factor, self.variance * factor**2)

    @property
    def error(self) -> float:
        """The statistical error of `events`."""
        return self.variance**0.5


@dataclass(frozen=True)
class SelectContext:
    """What the selection must know about a batch of events."""

    decays: Generated | None = None
    """How the Ws decayed; None unless the events are the signal."""
    weights: tuple[str, ...] = ()
    """The columns that hold alternative weights."""
    extras: Extras = NO_EXTRAS
    """What else was read from the file."""
    pt_weights: PtWeights | None = None
    """The dataset's."""
    response: Response | None = None
    """What the detector does to simulated events, beyond what their files have."""
    blind: tuple[AnyCuts, ...] = ()
    """Events that pass any of these sets of cuts are dropped before anything is counted."""
    repeated: tuple[int, ...] = ()
    """The entries that another stream of data has too."""
    source: Source | None = None
    """What the file is. The table of its first chunk records that."""


class Summary(pydantic.BaseModel):
    """The metadata of a table of selected events, which also counts the events not kept."""

    rows: int
    """The events that were kept."""
    sum_of_weights: float
    """Of the generator's weights, before any cut."""
    without_truth: int
    """The signal's kept events that lack the four true leptons."""
    cutflow: dict[str, dict[str, Count]]
    """By region, or `PRESELECTION`, and step."""
    survey: Survey
    source: dict[str, Any] | None
    """In a file's first table, `Source.as_json`."""


def selected_metadata(url: str) -> Metadata:
    """The `Summary` of a stored table, which is checked as a whole."""
    record.read_table(url)
    return record.read_metadata(url)


def _step_sums(weight: Array, steps: Columns) -> dict[str, Count]:
    squares = weight**2
    return {
        step: Count(float(weight @ passed), float(squares @ passed))
        for step, passed in steps.items()
    }


def _weight_ratios(events: ak.Array, names: tuple[str, ...], entry: Array) -> Array:
    """Each alternative weight over the nominal one, or 0 where that is 0: (name, `entry`)."""
    nominal = record.flat(events["weight"])[entry]
    divisor = np.where(nominal == 0, np.inf, nominal)
    ratios = np.empty((len(names), len(entry)), np.float32)
    for row, name in enumerate(names):
        np.divide(record.flat(events[name]).take(entry), divisor, out=ratios[row])
    return ratios


def _truth_columns(decay: Decay, spin: Array | None) -> dict[str, Any]:
    """What is kept of the true decay. Only the signal has `spin` components."""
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


@dataclass(frozen=True)
class Select(Processor):
    """Writes the record of the kept events, with their spin weights, true I3 and true W masses."""

    preselection: Preselection
    regions: dict[str, Region]
    features: Formulas = field(default_factory=dict)

    def process(self, batch: tuple[ak.Array, Writing[SelectContext]]) -> dict[str, Any]:
        """Select one chunk, and write its table."""
        events, job = batch
        table, summary = self.selected(events, job.context)
        metadata = summary.model_dump()
        record.write_table(job.url, table, metadata)
        return announced(job.url, metadata)

    def selected(self, events: ak.Array, context: SelectContext) -> tuple[ak.Array, Summary]:
        """The kept events, and the sums over all."""
        # Drop the data that are blind or counted elsewhere, and sum the weights of the rest.
        counted = ~self._is_blind(events, context.blind)
        counted[list(context.repeated)] = False
        sum_of_weights = record.generator_weight(events)[counted].sum()

        # Events with two leptons enter the cutflow; those that might be preselected are kept.
        in_cutflow = counted & self.preselection.has_two(record.leptons(events), len(events))
        extra = [x for x in record.EXTRA_FIELDS if x in events.fields and x != record.SHIFTED]
        fields = [*record.FIELDS, *extra]
        as_read, events = events, record.take(events, fields, in_cutflow)
        if context.pt_weights:
            events = with_pt_weights(events, context.pt_weights)
        if context.response:
            events = context.response.apply(events)
        detector = record.detector(events)
        kept = self.preselection.could_pass(detector.leptons, len(detector))
        table, entry = record.take(events, fields, kept), np.flatnonzero(in_cutflow)[kept]

        # The cutflow shows the signal in the Standard Model, so all of it needs spin weights.
        weight = record.flat(events["weight"]).astype(float)
        if context.decays:
            decay = record.true_decay(events)
            spin = spin_components(decay, context.decays)
            weight = weight * template_weight(spin, "entangled")
            truth = _truth_columns(decay[kept], spin[kept])
            without_truth = int(template_weight(spin[kept], "unknown").sum())
        else:
            truth, without_truth = _truth_columns(record.true_decay(table), None), 0

        selected = self.preselection.apply(detector, self.features)
        passing = weight[selected.mask]
        alternatives = (*context.weights, *context.extras.corrections.weight_fields)
        weight_ratios = _weight_ratios(as_read, alternatives, entry)
        reweighted = np.einsum("we,e->w", weight_ratios, np.where(selected.mask, weight, 0)[kept])
        survey = replace(
            Survey.of(record.simulated(table), record.flat(table["weight"])),
            preselected=float(passing.sum()),
            reweighted=dict(zip(alternatives, reweighted.tolist(), strict=True)),
        )
        summary = Summary(
            rows=len(table),
            sum_of_weights=sum_of_weights,
            without_truth=without_truth,
            cutflow=self._cutflow(selected, weight),
            survey=survey,
            source=context.source.as_json() if context.source else None,
        )
        columns = {name: table[name] for name in table.fields} | truth
        columns |= {"entry": entry, "weight_ratios": pack(weight_ratios.T)}
        if record.SHIFTED in as_read.fields:
            shifted = as_read[record.SHIFTED]
            is_all = len(entry) == len(shifted)
            columns[record.SHIFTED] = shifted if is_all else ak.to_packed(shifted[entry])
        return ak.Array(columns), summary

    def _is_blind(self, events: ak.Array, blind: tuple[AnyCuts, ...]) -> Array:
        """The mask of the events that are in any blind region."""
        is_blind = np.zeros(len(events), bool)
        if blind:
            selected = self.preselection.apply(record.detector(events), self.features)
            is_blind[selected.mask] = np.any([passes(selected.events, cuts) for cuts in blind], 0)
        return is_blind

    def _cutflow(self, selected: Preselected, weight: Array) -> dict[str, dict[str, Count]]:
        cutflow = {PRESELECTION: _step_sums(weight, selected.steps)}
        for name, region in self.regions.items():
            steps = cut_steps(selected.events, region.cuts)
            cutflow[name] = _step_sums(weight[selected.mask], steps)
        return cutflow
