"""The jet energy scale, its resolution and their uncertainties, as CMS's files have them.

The scale is corrected first, and the corrected jets are then smeared. type1_met.py carries both to
the missing momentum.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import awkward as ak
import numpy as np
from scipy.special import ndtri

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, skipped, stream_state, uniform_from
from hwwbell.physics.expressions import Expression
from hwwbell.samples import record
from hwwbell.samples.corrections.lookup import Correction, Lookup
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.corrections.targets import Targets

__all__ = ["JetCorrection", "JetEnergy", "JetResolution", "JetUncertainty", "Jets"]

FULL_CORRECTION, PILE_UP_OFFSET = "L1L2L3Res", "L1FastJet"
"""What CMS's names have for all levels of the correction together, and for the first alone."""


@dataclass(frozen=True)
class Jets:
    """The jets that are being calibrated, with one value for each in every array. pT is in GeV."""

    rows: Targets
    """The jets, with the pT that the corrections of the scale have given them so far."""
    event_id: Array
    is_soft: Array
    """The mask of NanoAOD's `CorrT1METJet`, which are stored only for the missing momentum."""
    offset_pt: Array
    """The pT after the correction for pile-up alone; NaN where that is not known."""
    smearing: Array
    """The factor by which the resolution changes the pT."""
    sides: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """By the name of the resolution, the pT one standard deviation up and down."""

    @property
    def pt(self) -> Array:
        """The corrected and smeared pT."""
        return self.rows.pt * self.smearing


class JetCorrection(Correction):
    """A step in the calibration of the jets."""

    moves_momenta = True

    def applied(self, name: str, jets: Jets) -> Jets:
        """Return the `jets` after this step, whose `name` the configuration gives."""
        return jets

    def rebuilds_met(self, read: ReadEvents) -> bool:
        """Say whether the MET is built anew from the raw MET, with this correction."""
        return False


class JetEnergy(JetCorrection):
    """Each jet's pT becomes raw pT x correction, and the missing momentum follows."""

    kind: Literal["jet_energy"]
    raw_pt: Expression
    """A formula for the pT, in GeV, that the correction multiplies, and that `pt` means in its
    `inputs`. In NanoAOD it is `pt * (1 - Jet_rawFactor)`; for a factor on top, just `pt`."""
    events: Literal["simulation", "data"] = "simulation"
    """The events that it corrects. Data have corrections of their own, with the residuals."""
    where: Expression | None = None
    """A formula that says which jets it corrects, such as the runs of an era; all by default."""
    from_raw_met: bool = True
    """With CMS's whole correction, build NanoAOD's MET anew from its raw MET. With false, the
    stored MET only loses what the stored jets gain, which misses the soft jets and the offset."""

    def rebuilds_met(self, read: ReadEvents) -> bool:
        """Say whether the MET is built anew, and fail if the file lacks the right MET for that."""
        met = read.file.layout.met_columns[0]
        if not (
            self.from_raw_met and FULL_CORRECTION in self.name and read.file.layout.has_type1_met
        ):
            return False
        if ("puppi" in self.name.lower()) != ("puppi" in met):
            raise HwwbellError(f"its '{met}' and the jets of '{self.name}' are not both PUPPI")
        if f"raw{met}" not in read.batch.table:
            raise HwwbellError(f"lacks the raw '{met}'; keep it, or write 'from_raw_met: false'")
        return True

    def corrects(self, is_data: bool) -> bool:
        """Say whether the correction applies to recorded events, or to simulated ones."""
        return is_data == (self.events == "data")

    def applied(self, name: str, jets: Jets) -> Jets:
        """Return the jets with their corrected pT, and that after the pile-up offset alone."""
        chosen = jets.rows.where(self.where)
        place = np.searchsorted(jets.rows.position, chosen.position)
        raw = replace(chosen, pt=chosen.formula(self.raw_pt))
        if not (raw.pt > 0).all():
            raise HwwbellError("the 'raw_pt' of a jet is not above 0")
        pt, offset_pt, factor = jets.rows.pt.copy(), jets.offset_pt.copy(), self.looked_up(raw)
        if not (factor > 0).all():
            raise self.fault(
                f"is not above 0 for a jet of {raw.read.file.path}, so it is no factor"
            )
        pt[place] = raw.pt * factor
        if self.rebuilds_met(raw.read):
            offset = self.sibling(self.name.replace(FULL_CORRECTION, PILE_UP_OFFSET))
            offset_pt[place] = raw.pt * offset.looked_up(raw)
        return replace(jets, rows=replace(jets.rows, pt=pt), offset_pt=offset_pt)


class JetResolution(JetCorrection):
    """Simulated jets are smeared to the resolution of data, by CMS's hybrid method.

    A jet within three times the resolution r of its generated jet has its distance from that jet
    multiplied by the scale factor s. Any other is multiplied by 1 + sqrt(s^2 - 1) r g, where g is a
    normal random number that follows from the event's id and the jet's place in the event.
    """

    kind: Literal["jet_resolution"]
    scale_factor: str
    """The entry of the file with the ratio of the resolutions in data and simulation. It gets those
    of the `inputs` that it takes. `name` is the entry with the relative resolution."""

    @property
    def lookups(self) -> list[Lookup]:
        """The resolution, and its scale factor for the nominal jets, upwards and downwards."""
        sides = ("nom", "up", "down")
        return [self, *(self.sibling(self.scale_factor, systematic=side) for side in sides)]

    def applied(self, name: str, jets: Jets) -> Jets:
        """Return the smeared jets. The soft ones are left as they are, as in Coffea."""
        from coffea.jetmet_tools.CorrectedJetsFactory import jer_smear

        if jets.sides:
            raise HwwbellError("its jets would be smeared twice")
        rows, batch = jets.rows, jets.rows.read.batch
        resolution, *factors = (each.looked_up(rows) for each in self.lookups)
        generated, index = batch["GenJet_pt"], rows.formula("Jet_genJetIdx").astype(int)
        counts = record.counts(generated)
        first = (np.cumsum(counts) - counts)[rows.event]
        is_matched = (index >= 0) & (index < counts[rows.event])  # soft ones are not all stored
        true_pt = np.append(record.flat(generated), 0)[np.where(is_matched, first + index, -1)]

        # Coffea's own factory draws random numbers that depend on the chunk.
        place = record.flat(ak.local_index(batch["Jet_pt"]))[rows.stored("row")]
        state = skipped(stream_state(jets.event_id, Stream.JET_SMEARING), place)
        normal = ndtri(uniform_from(state, 1, 0, np)[:, 0])
        given = (true_pt, rows.pt, rows.stored("eta"), resolution, normal, np.stack(factors, 1))
        nominal, up, down = (
            np.where(jets.is_soft, 1, jer_smear(*map(ak.Array, given), side, False).to_numpy())
            for side in range(len(factors))
        )
        return replace(jets, smearing=nominal, sides={name: (rows.pt * up, rows.pt * down)})


class JetUncertainty(JetCorrection):
    """The relative uncertainty of each jet's pT. It acts only through a variation that names it."""

    kind: Literal["jet_uncertainty"]

    acts_alone = moves_momenta = False

    def at(self, rows: Targets, pt: Array) -> Array:
        """Return the uncertainty of some jets at a `pt` in GeV."""
        uncertainty = self.looked_up(replace(rows, pt=pt))
        if (np.abs(uncertainty) >= 1).any():
            raise self.fault("is 1 or more for a jet, so it is no relative uncertainty")
        return uncertainty
