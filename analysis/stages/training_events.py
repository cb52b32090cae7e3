"""Draw a bounded sample of the selected simulation, for training and for studies."""

import awkward as ak
import numpy as np
from distributed import Client

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.selection import Selection
from hwwbell.errors import HwwbellError
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.features import columns_in
from hwwbell.physics.states import COMPONENTS
from hwwbell.processors.inputs import Chunk
from hwwbell.samples import record


def _drawn(chunk: Chunk, share: float, own: list[str]) -> ak.Array:
    """Draw a `share` of a chunk's events, at the same yield. `own` names extra fields."""
    table = record.read_table(chunk.url, [*record.FIELDS, record.LOOSE, "spin", *own])
    drawn = uniform(record.flat(table["event_id"]), Stream.SUBSAMPLE)[:, 0] < share
    drawn &= ~record.has_loose_leptons(table)  # no model is trained on those
    table = record.take(table, table.fields, drawn)
    return ak.with_field(table, table["weight"] * (chunk.dataset.scale / share), "weight")


def _spin(table: ak.Array, is_signal: bool) -> Array:
    """Return the spin components, (event, component). A background has only `unknown`."""
    if is_signal:
        return record.as_matrix(table["spin"], len(COMPONENTS))
    return np.tile([float(name == "unknown") for name in COMPONENTS], (len(table), 1))


def training_events(client: Client, config: Config, selection: Selection) -> TrainingEvents:
    """Return the preselected simulation, thinned by event id to about `max_events` a sample."""
    if config.samples[config.signal].nulls:
        raise HwwbellError("this needs a signal that can be reweighted, not one with 'nulls'")
    processes = (config.signal, *config.with_role("background"))
    own = [record.MEASURED] if columns_in(config.features) else []
    tables, spins, process = [], [], []
    for name in config.predicted:
        is_signal = name in config.signals  # the networks take all signals as one process
        chunks = [chunk for chunk in selection.nominal(name) if chunk.rows]
        share = min(config.training.max_events / max(sum(chunk.rows for chunk in chunks), 1), 1)
        for table in client.gather(client.map(_drawn, chunks, share=share, own=own, pure=False)):
            spins.append(_spin(table, is_signal))
            tables.append(table[[*record.FIELDS, *own]])
            process.append(np.full(len(table), 0 if is_signal else processes.index(name)))
    if not tables:
        raise HwwbellError("no event passes the preselection")
    events = ak.concatenate(tables)
    preselection = config.preselection.model_copy(update={"same_sign": False})  # as of two Ws
    selected = preselection.apply(record.detector(events), config.features)
    events = events[selected.mask]
    return TrainingEvents(
        processes=processes,
        preselection=preselection,
        process=np.concatenate(process)[selected.mask],
        events=selected.events,
        event_id=record.flat(events["event_id"]),
        generated_weight=record.flat(events["weight"]),
        spin=np.concatenate(spins)[selected.mask],
        decay=record.true_decay(events),
        truth=record.true_momenta(events),
    )
