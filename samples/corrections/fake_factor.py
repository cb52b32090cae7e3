"""The fake-factor method: events with loose leptons stand for those with fake identified ones.

A fake factor F is the number of fake leptons that are identified over the number that are only
loose. Each event with loose leptons in its pair is weighted by

    -(-F1)(-F2)...,

so by F with one, and by -F1 F2 with two, which the events with one have counted twice.
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.corrections.read_events import FLAVOURS, ReadEvents, Targets
from hwwbell.settings import Name


class FakeFactor(Correction):
    """Turns a background into an estimate of fake leptons, from its events with loose leptons."""

    kind: Literal["fake_factor"]
    per: Literal["electron", "muon", "lepton"]
    """The loose leptons that it is for. Each needs exactly one fake factor."""
    samples: Annotated[tuple[Name, ...], pydantic.Field(min_length=1)]
    """The backgrounds that it makes estimates of: data, less the prompt leptons of simulation."""

    @property
    def fake_flavour(self) -> str:
        """The leptons that this is the fake factor of."""
        return self.per

    def corrects(self, is_data: bool) -> bool:
        """Say that a fake factor applies to data, and to the simulation subtracted from them."""
        return True

    def factors(
        self, read: ReadEvents, tally: Array, changes: CorrectionInputs | None = None
    ) -> Array:
        """Return each event's product of -F. `Corrected` adds the minus sign in front."""
        leptons = Targets.of(read, self.per).where("loose")
        return leptons.product_by_event(-self.looked_up(leptons, changes))


def as_identified(read: ReadEvents, flavours: list[str]) -> ReadEvents:
    """Let loose leptons pass for identified ones, given the `flavours` that have a fake factor.

    An event without a loose lepton in its pair loses all leptons, so the estimate never holds an
    event of a signal region's data.
    """
    leptons, loose = read.detector.leptons, read.pair[read.pair.is_loose()]
    if leptons.loose is None:
        raise HwwbellError(
            "is read without loose leptons, which a fake factor needs; set 'reading: "
            "loose_electrons' and 'loose_muons'"
        )
    for flavour in ("electron", "muon"):
        has_factor = flavour in flavours or "lepton" in flavours
        if not has_factor and np.isin(np.abs(loose.label), FLAVOURS[flavour]).any():
            raise HwwbellError(f"has loose {flavour}s, and no fake factor is 'per: {flavour}'")

    kept = leptons[(loose.count(len(read.detector)) > 0)[leptons.event]]
    identified = replace(kept, loose=np.zeros(len(kept.pt), bool))
    return read.moved_to(replace(read.detector, leptons=identified))
