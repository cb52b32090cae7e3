"""Draw a bounded sample of the selected simulation, for training and for studies."""

import awkward as ak
import numpy as np
from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.analysis.stages.selection import Selection
from hwwbell.errors import HwwbellError
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.spin_weights import COMPONENTS
from hwwbell.processors.runner import Chunk
from hwwbell.samples import record

__all__ = ["training_events"]


def _drawn(chunk: Chunk, share: float) -> ak.Array:
    table = record.read_table(chunk.url, [*record.FIELDS, "spin"])
    drawn = uniform(record.flat(table["event_id"]), Stream.SUBSAMPLE)[:, 0] < share
    table = record.take(table, table.fields, drawn)
    return ak.with_field(table, table["weight"] * (chunk.context["scale"] / share), "weight")


def training_events(client: Client, config: Config, selection: Selection) -> TrainingEvents:
    """The preselected simulation, thinned by event id to at most about `max_events` per sample."""
    if config.samples[config.signal].nulls:
        raise HwwbellError("this needs a signal that can be reweighted, not one with 'nulls'")
    processes = (config.signal, *config.with_role("background"))
    chunks = [selection.scaled(chunk) for chunk in selection.chunks if chunk.rows]
    tables, spins, process = [], [], []
    for index, name in enumerate(processes):
        own = [c for c in chunks if (c.context["sample"], c.context["label"]) == (name, NOMINAL)]
        share = min(config.training.max_events / max(sum(chunk.rows for chunk in own), 1), 1)
        for table in client.gather(client.map(_drawn, own, share=share, pure=False)):
            unknown = np.tile(np.eye(len(COMPONENTS))[-1], (len(table), 1))
            spins.append(unknown if index else record.flat(table["spin"]).reshape(unknown.shape))
            tables.append(table[list(record.FIELDS)])
            process.append(np.full(len(table), index))
    if not tables:
        raise HwwbellError("no event passes the preselection")
    events = ak.concatenate(tables)
    selected = config.preselection.apply(record.detector(events))
    events = events[selected.mask]
    return TrainingEvents(
        processes=processes,
        preselection=config.preselection,
        process=np.concatenate(process)[selected.mask],
        events=selected.events,
        event_id=record.flat(events["event_id"]),
        generated_weight=record.flat(events["weight"]),
        spin=np.concatenate(spins)[selected.mask],
        decay=record.true_decay(events),
        truth=record.true_momenta(events),
    )
