"""Reconstruct the helicity angles and I3 of files or arrays, without a configuration or a fit."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import awkward as ak
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction, out_of_range, refuse_if_many
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.frames import polar_angles
from hwwbell.processors.nano_events import EventColumns
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.formats.values import check_units
from hwwbell.samples.sources import Source, even_ranges

Span = tuple[Source | None, tuple[int, int], ak.Array | None]
"""Consecutive events: their file (None for an array), their entries, and the events once read."""

MAX_SPAN, MIN_SPAN = 50_000, 1000
"""The limits on the number of events in a span."""
DRAWS_PER_SPAN = {True: 500_000, False: 100_000}
"""The number of draws that make one task, by whether the sampler takes one step."""
DRAWS_PER_CLUSTER = {True: 20_000_000, False: 400_000}
"""The number of draws that repay a local cluster, by whether the sampler takes one step."""
EVENTS_PER_CLUSTER = 5_000_000
"""The number of events from which local workers beat threads, which cannot read side by side."""


@dataclass(frozen=True)
class AngleFinder:
    """The steps of `reconstruct`: apply the default preselection, and find the helicity angles."""

    settings: Reconstruction
    models: Path

    @cached_property
    def card(self) -> store.Card:
        """The description that is stored with the network; empty for the analytic method.

        A network that does not suit the `settings` is refused.
        """
        if self.settings.method == "analytic":
            return {}
        return store.card_of(check_reconstruction(self.settings, self.models))

    @property
    def takes_one_step(self) -> bool:
        """Whether each draw takes one pass through a network, and not many diffusion steps."""
        return self.settings.uses_student(self.card)

    def is_worth_a_cluster(self, events: int) -> bool:
        """Say whether there are enough `events` to repay the start-up time of local workers."""
        draws = events * self.settings.samples
        return draws >= DRAWS_PER_CLUSTER[self.takes_one_step] or events >= EVENTS_PER_CLUSTER

    def ranges(self, events: int) -> list[tuple[int, int]]:
        """Return the first and the end entry of each span of so many `events`; at least one."""
        size = DRAWS_PER_SPAN[self.takes_one_step] // self.settings.samples
        return even_ranges(events, min(max(size, MIN_SPAN), MAX_SPAN)) or [(0, 0)]

    def spans(self, source: Source, is_here: bool) -> Iterator[Span]:
        """Yield the spans of one file.

        If the work `is_here`, in this process, the spans come with their events, so that the file
        is opened only once. Otherwise each worker reads its own span. A text file can only be read
        from its start, so it is always read here, and its events are sent to the workers.
        """
        ranges = self.ranges(source.events)
        reads_now = source.is_sequential or (is_here and len(ranges) > 1)
        records = source.stream(ranges, skim=Preselection().could_pass) if reads_now else ()
        for entries, events in itertools.zip_longest(ranges, records):
            yield source, entries, events

    def angles(self, span: Span) -> Columns:
        """Return a row for each preselected event of a span. A fault names the span's file."""
        source, entries, events = span
        if source is None:  # a file's events are checked as they are read
            check_events(events, entries[0])
            return self._rows(events, entries[0])
        if events is None:
            (events,) = source.stream([entries], skim=Preselection().could_pass)
        try:
            return self._rows(events, entries[0])
        except BadFilesError:
            raise
        except HwwbellError as error:
            raise BadFilesError({source.path: str(error)}) from error

    def _rows(self, events: ak.Array, first: int) -> Columns:
        """Return the columns of the preselected `events`, which begin at the entry `first`.

        The angles and `i3` are those of the first draw. Several draws add `i3_mean` and `i3_std`.
        """
        from hwwbell.models.reconstruction import reconstruct_angles  # a driver needs no torch

        selected, settings = Preselection().apply(record.detector(events)), self.settings
        dileptons, kept = selected.events, selected.mask
        columns = {
            "entry": first + np.flatnonzero(kept),
            "event_id": record.flat(events["event_id"])[kept],
            "weight": record.flat(events["weight"])[kept],
            "signal_region": passes(dileptons, PAPER_SIGNAL_REGION),
        }
        if settings.method != "analytic":
            beyond = out_of_range(dileptons, self.card)
            columns["out_of_range"] = refuse_if_many(beyond, settings.method)
        angles = reconstruct_angles(dileptons, columns["event_id"], settings, self.models)
        for charge, unit in (("plus", angles.plus[0]), ("minus", angles.minus[0])):
            columns[f"cos_theta_{charge}"], columns[f"phi_{charge}"] = polar_angles(unit)
        i3, truth = angles.i3, record.true_decay(events)
        columns["i3"] = i3[0]
        if settings.samples > 1:
            columns["i3_mean"], columns["i3_std"] = i3.mean(axis=0), i3.std(axis=0, ddof=1)
        if angles.solved is not None:
            columns["solved"] = angles.solved
        return columns | {"i3_truth": event_i3(truth.plus, truth.minus)[kept]}


def _with_record_fields(events: ak.Array) -> ak.Array:
    """Copy the vectors in `leptons` and `met` of the `events` into the record's fields."""
    import vector  # it imports SymPy, which files do without

    leptons, met = vector.Array(events["leptons"]), vector.Array(events["met"])
    labels = [name for name in ("pdg", "pdgId") if name in leptons.fields]
    if not labels:
        raise HwwbellError("the leptons lack pdg or pdgId")
    fields = {
        "lepton_pt": leptons.rho,
        "lepton_eta": leptons.eta,
        "lepton_phi": leptons.phi,
        "lepton_pdg": leptons[labels[0]],
        "met_pt": met.rho,
        "met_phi": met.phi,
    }
    return ak.Array({name: events[name] for name in events.fields} | fields)


def as_record(events: ak.Array) -> ak.Array:
    """Convert a user's array to hwwbell's event record, without jets.

    The array has the record's `lepton_*` and `met_*` fields, or else vectors in `leptons` and
    `met`. Momenta must be in GeV, which is checked as it is for a file.
    """
    if {"leptons", "met"} <= set(events.fields):
        events = _with_record_fields(events)
    needed = [name for name in record.FIELDS if name.startswith(("lepton_", "met_"))]
    if missing := [name for name in needed if name not in events.fields]:
        raise HwwbellError(f"the events lack {', '.join(missing)}")
    per_event = {"event_id": np.arange(len(events)), "weight": np.ones(len(events))}
    for name in events.fields:
        if name in record.FIELDS and events[name].ndim == 1:
            per_event[name] = record.flat(events[name])
    leptons = {part: record.flat(events[f"lepton_{part}"]) for part in ("pt", "eta", "phi", "pdg")}
    leptons["event"] = np.repeat(np.arange(len(events)), ak.num(events["lepton_pt"]))
    assembled = record.assemble(leptons, record.no_jets(), per_event)
    (whole,) = EventColumns(assembled).batches([(0, len(assembled))])
    for name in ("lepton_pt", "met_pt"):
        check_units(whole, f"'{name}'", operator.itemgetter(name))
    return assembled
