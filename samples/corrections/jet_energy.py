"""The jet energy correction and its uncertainty, as CMS's `jet_jerc.json.gz` has them."""

from dataclasses import replace
from typing import Literal

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.expressions import Expression, names_in
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.corrections.targets import Targets

__all__ = ["JetEnergy", "JetUncertainty"]


def _stored_shift(read: ReadEvents, nominal: ReadEvents) -> Array:
    """Return the factor by which other columns have changed the stored pT of each jet in `read`."""
    factor, (own, theirs) = np.ones(len(read.detector.jets.pt)), read.matched(nominal, "jet")
    stored_pt = read.stored["jet"]["pt"][read.detector.jets.origins]
    factor[own] = stored_pt[own] / nominal.detector.jets.pt[theirs]
    return factor


class JetEnergy(Correction):
    """Each jet's pT becomes raw pT x correction. The missing momentum loses what the jets gain."""

    kind: Literal["jet_energy"]
    raw_pt: Expression
    """A formula for the pT, in GeV, that the correction multiplies, and that `pt` means in its
    `inputs`. In NanoAOD it is `pt * (1 - Jet_rawFactor)`; for a factor on top, just `pt`."""
    events: Literal["simulation", "data"] = "simulation"
    """The events that it corrects. Data have corrections of their own, with the residuals."""
    where: Expression | None = None
    """A formula that says which jets it corrects, such as the runs of an era; all by default."""

    moves_momenta = True

    def corrects(self, is_data: bool) -> bool:
        """Say whether the correction applies to recorded events, or to simulated ones."""
        return is_data == (self.events == "data")

    def moved(self, read: ReadEvents, nominal: ReadEvents) -> ReadEvents:
        """Return the batch with corrected jets."""
        jets = Targets.of(read, "jet").where(self.where)
        raw_pt = jets.formula(self.raw_pt)
        follows_pt = {"pt", *read.file.layout.momentum_columns}
        ignores_pt = follows_pt.isdisjoint(name.lower() for name in names_in(self.raw_pt))
        if ignores_pt and read.batch is not nominal.batch:  # it would undo a stored shift
            raw_pt = raw_pt * _stored_shift(read, nominal)[jets.position]
        if not (raw_pt > 0).all():
            raise HwwbellError("the 'raw_pt' of a jet is not above 0")
        factor = self.looked_up(replace(jets, pt=raw_pt))
        if not (factor > 0).all():
            raise self.fault(f"is not above 0 for a jet of {read.file.path}, so it is no factor")

        pt = read.detector.jets.pt.copy()
        pt[jets.position] = raw_pt * factor
        return read.moved_to(read.detector.with_pt("jets", pt))


class JetUncertainty(Correction):
    """The relative uncertainty of each jet's pT. It acts only through a variation that names it."""

    kind: Literal["jet_uncertainty"]

    def jet_uncertainties(self, read: ReadEvents) -> Array:
        """Return each jet's uncertainty, which is 0 in the events that the selection drops."""
        jets, uncertainty = Targets.of(read, "jet"), np.zeros_like(read.detector.jets.pt)
        uncertainty[jets.position] = self.looked_up(jets)
        if (np.abs(uncertainty) >= 1).any():
            raise self.fault("is 1 or more for a jet, so it is no relative uncertainty")
        return uncertainty
