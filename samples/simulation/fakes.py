"""A parametric fake lepton: a jet that the detector mistakes for an electron or a muon.

Nothing here models why that happens. The rate and the share of the jet's momentum are settings,
to be taken from full simulation or from data.
"""

from typing import Annotated

import awkward as ak
import numpy as np
import pydantic

from hwwbell.physics.cuts import Window
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.samples import record
from hwwbell.samples.simulation.partons.particles import ELECTRON, MUON
from hwwbell.samples.simulation.thinning import TRACKER_ETA
from hwwbell.settings import Settings

SOFTEST_JET = 15.0  # GeV


class FakeLepton(Settings):
    """A jet that is mistaken for a lepton, and makes an opposite-charge eμ pair with a real one."""

    probability: Annotated[float, pydantic.Field(gt=0, le=1)]
    """The chance that a jet above 15 GeV within |eta| < 2.5 is mistaken for a lepton of the
    flavour and charge that complete the pair."""
    pt_share: Window = (0.5, 0.8)
    """The range in which the fake lepton's share of the jet's pT is drawn uniformly."""

    @pydantic.field_validator("pt_share")
    @classmethod
    def _is_a_share(cls, share: tuple[float, float]) -> tuple[float, float]:
        if share[0] < 0 or share[1] > 1:
            raise ValueError("must lie between 0 and 1")
        return share

    def apply(self, events: ak.Array) -> ak.Array:
        """Return the events that have a lepton and a jet to mistake, each with one jet mistaken.

        The jet is drawn at random, and the weight is multiplied by the chance that any of them
        fakes. The missing momentum stays: the rest of the jet is still in the calorimeter.
        """
        could_fake = (events["jet_pt"] > SOFTEST_JET) & (abs(events["jet_eta"]) < TRACKER_ETA)
        usable = ak.any(could_fake, axis=1) & (ak.num(events["lepton_pt"]) > 0)
        events, could_fake = events[usable], could_fake[usable]
        candidates = ak.local_index(could_fake)[could_fake]
        count = record.counts(candidates)

        which, share = uniform(record.flat(events["event_id"]), Stream.FAKE_LEPTON, 2).T
        chosen = candidates[np.arange(len(events)), (which * count).astype(int)]
        is_fake = ak.local_index(could_fake) == chosen
        fake = {part: events[f"jet_{part}"][is_fake] for part in ("pt", "eta", "phi")}
        fake["pt"] = fake["pt"] * np.interp(share, (0, 1), self.pt_share).astype(np.float32)
        real_pdg = events["lepton_pdg"][:, :1]
        fake["pdg"] = -np.sign(real_pdg) * (ELECTRON + MUON - abs(real_pdg))

        leptons = {x: ak.concatenate([events[f"lepton_{x}"], fake[x]], axis=1) for x in fake}
        by_pt = ak.argsort(leptons["pt"], ascending=False)
        fields = {name: events[name] for name in record.FIELDS}
        fields |= {name: fields[name][~is_fake] for name in fields if name.startswith("jet_")}
        fields |= {f"lepton_{part}": values[by_pt] for part, values in leptons.items()}
        fields["weight"] = fields["weight"] * count * self.probability
        return ak.to_packed(ak.Array(fields))
