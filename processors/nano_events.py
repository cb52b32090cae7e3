"""Coffea's NanoEvents as named columns, which is what the readers of all formats take."""

from functools import cached_property

import awkward as ak
import numpy as np

from hwwbell.samples.formats.columns import InputTable

__all__ = ["EventColumns"]

ENERGY, FOUR_VECTOR = "Particle.E", ("Particle.Px", "Particle.Py", "Particle.Pz", "Particle.Mass")
"""DelphesSchema drops the true energy, which is then worked out from the others."""
ONLY_WITH_EVENTS = (
    *FOUR_VECTOR,
    *(f"GenPart_{part}" for part in ("pt", "eta", "phi", "genPartIdxMother")),
    *("channelNumber", "runNumber", "XSection", "xsec", "kfac", "filteff"),
)
"""The columns that a reader asks for only once it has seen an event."""


def _branches(form: ak.forms.Form) -> dict[str, tuple[str, ...]]:
    """Find each of the file's branches in the events, and return its place by its name.

    A schema groups `Muon_pt`, or Delphes' `Muon.PT`, as `events.Muon.pt`. BaseSchema does not.
    """
    collections = {name: form.content(name).fields for name in form.fields}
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
        self.branches = _branches(events[:0].layout.to_typetracer(True).to_packed().form)
        self.names = list(self.branches)
        if any(name.endswith("MissingET.MET") for name in self.names):
            self.tree_name = "Delphes"
        if ENERGY not in self.branches and all(name in self.branches for name in FOUR_VECTOR):
            self.names.append(ENERGY)

    @cached_property
    def rows(self) -> int:
        """The number of events."""
        return len(self.events)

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
        column = self.events[self.branches[name]][start:stop]
        column = ak.Array(ak.without_parameters(ak.to_packed(column)).layout)
        # Delphes stores even single numbers as lists, and its schema unwraps them.
        return ak.singletons(column) if self.tree_name and column.ndim == 1 else column
