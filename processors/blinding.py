"""Keep the data of the tested signal regions from leaving, by any sample.

Until `unblind`, the observed data lose those events as they are read. A data-driven background
never has them: they are the observation, and would otherwise be estimated from themselves.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import AnyCuts, Preselection, passes
from hwwbell.physics.features import Formulas
from hwwbell.processors.calibrate import calibrate
from hwwbell.processors.inputs import Input
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.identity import pair_hashes
from hwwbell.samples.sources import OpenFile

MARKS = 32
"""The number of hashes that are kept of each chunk. It does not tell how many events are blind."""
HOLDS_OBSERVED_EVENTS = (
    "gives a data-driven background the very events that the observed data have in a signal "
    "region; its 'reading' must exclude them in every channel, as an inverted identification does"
)


@dataclass(frozen=True)
class Blinding:
    """Decides which recorded events go no further."""

    preselection: Preselection
    features: Formulas
    signal_regions: tuple[AnyCuts, ...]
    """The cuts of each tested signal region. A region's BDT is not asked."""
    unblind: bool

    def _in_signal_regions(self, corrected: Corrected) -> tuple[Array, Array]:
        """Return the mask of the events in any signal region, and a hash of each event's pair."""
        events = corrected.events
        selected = self.preselection.apply(record.detector(events), self.features)
        inside = np.zeros(len(events), bool)
        for cuts in self.signal_regions:
            inside[selected.mask] |= passes(selected.events, cuts)
        return inside, pair_hashes(events)

    def hidden(self, corrected: Corrected, dataset: Input) -> tuple[Array, list[int]]:
        """Return the mask of the events to drop, and the chunk's marks.

        The marks are the smallest hashes of the lepton pairs. Outside the signal regions the
        observed data's are inverted, so a background shares a mark with them only if it has one of
        their signal region's events, even from a copy in another file.
        """
        read, hidden = corrected.uncorrected, np.zeros(len(corrected.as_stored), bool)
        if not dataset.is_data:
            return hidden, []
        inside, hashes = self._in_signal_regions(corrected)
        if dataset.role == "data":
            hidden, hashes = inside & (not self.unblind), np.where(inside, hashes, ~hashes)

        for observed in dataset.observed:  # read the same batch as the observed data are read
            file = OpenFile.of(read.file.path, read.file.table, observed.reading)
            as_observed = calibrate(file, read.batch, observed, self.preselection, self.features)
            is_observed, their_hashes = self._in_signal_regions(as_observed)
            if (is_observed & inside & (hashes == their_hashes)).any():
                raise HwwbellError(HOLDS_OBSERVED_EVENTS)
            hidden |= is_observed
        return hidden, np.sort(hashes[read.could_pass])[:MARKS].tolist()
