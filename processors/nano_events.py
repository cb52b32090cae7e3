"""Coffea's NanoEvents as the named columns that all readers take, and a batch as NanoEvents."""

import warnings
from functools import reduce
from operator import getitem

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.columns import Batch, InputTable, Parquet, Root
from hwwbell.samples.sources import OpenFile

ENERGY, FOUR_VECTOR = "Particle.E", ("Particle.Px", "Particle.Py", "Particle.Pz", "Particle.Mass")
"""DelphesSchema drops the true energy, which is then worked out from the others."""
ONLY_WITH_EVENTS = (
    *FOUR_VECTOR,
    *(f"GenPart_{part}" for part in ("pt", "eta", "phi", "genPartIdxMother")),
    *("channelNumber", "runNumber", "XSection", "xsec", "kfac", "filteff"),
)
"""The columns that a reader asks for only once it has seen an event."""
FOR_METHODS = ("Electron_mass", "Muon_mass", "Jet_mass", "PV_x")
"""Coffea refuses a collection without these, so in a slimmed file it gets its columns only."""


def _branches(events: ak.contents.Content) -> dict[str, tuple[str, ...]]:
    """Find each of the file's branches in the events, and return its place by its name.

    A schema groups `Muon_pt`, or Delphes' `Muon.PT`, as `events.Muon.pt`. BaseSchema does not.
    """
    collections = {name: events[name].fields for name in events.fields}
    is_delphes = any("MissingET" in name and "MET" in collections[name] for name in collections)
    separator = "." if is_delphes else "_"
    branches: dict[str, tuple[str, ...]] = {}
    for name, members in collections.items():
        branches[name.rpartition("/")[2]] = (name,)
        branches |= {f"{name}{separator}{member}": (name, member) for member in members}
    return branches


class EventColumns(InputTable):
    """Events of any schema, cut or not. It notes the columns that are asked for."""

    def __init__(self, events: ak.Array) -> None:
        self.events, self.asked = events, set[str]()
        self.branches = _branches(events.layout)
        self.names, self.rows = list(self.branches), len(events)
        if any(name.endswith("MissingET.MET") for name in self.names):
            self.tree_name = "Delphes"
        if ENERGY not in self.branches and all(name in self.branches for name in FOUR_VECTOR):
            self.names.append(ENERGY)

    def __contains__(self, name: str) -> bool:
        self.asked.add(name.lower())
        return super().__contains__(name)

    def needed(self) -> dict[str, tuple[str, ...]]:
        """Return where in the events each branch is that has been asked for, or that would be."""
        asked = self.asked | {name.lower() for name in ONLY_WITH_EVENTS}
        return {name: place for name, place in self.branches.items() if name.lower() in asked}

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        if name not in self.branches:
            parts = [ak.values_astype(self._read(start, stop, x), float) for x in FOUR_VECTOR]
            return np.sqrt(sum(part**2 for part in parts))
        # The layout has none of the schema's classes, which check themselves at each step.
        layout = reduce(getitem, self.branches[name], self.events.layout)[start:stop]
        column = ak.without_parameters(layout.to_packed())
        # Delphes stores even single numbers as lists, and its schema unwraps them.
        return ak.singletons(column) if self.tree_name and column.ndim == 1 else column


def nano_events(file: OpenFile, batch: Batch, metadata: dict[str, object]) -> ak.Array:
    """Return a batch in Coffea's schema for its format. A column is read when it is first used."""
    from coffea import nanoevents

    table, schema = file.table, nanoevents.BaseSchema
    if isinstance(table, EventColumns):
        own = table.events.layout.purelist_parameter("metadata") or {}
        return ak.with_parameter(table.events[batch.start : batch.stop], "metadata", metadata | own)
    if table.tree_name == "Delphes":
        schema = nanoevents.DelphesSchema
    elif file.layout.has_type1_met:
        slimmed = [name.partition("_")[0] for name in FOR_METHODS if name not in table]
        mixins = {x: own for x, own in nanoevents.NanoAODSchema.mixins.items() if x not in slimmed}
        schema = type("Schema", (nanoevents.NanoAODSchema,), {"mixins": mixins})
    factory, options = nanoevents.NanoEventsFactory, {"schemaclass": schema, "metadata": metadata}
    options |= {"entry_start": batch.start, "entry_stop": batch.stop}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of other columns
        if isinstance(table, Root):
            return factory.from_root(table.file, treepath=table.tree_name, **options).events()
        if isinstance(table, Parquet):
            return factory.from_parquet(table.file, **options).events()
    raise HwwbellError("is neither ROOT nor Parquet, so 'calibrate' cannot get its NanoEvents")
