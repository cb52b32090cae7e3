"""Refuse events whose numbers cannot be right."""

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples import record

__all__ = ["check_events"]

MEASURED = [name for name in record.FIELDS if name not in record.TRUTH_FIELDS]
IMPOSSIBLE_PT = 7000.0  # GeV: more than an LHC beam carries
SOFTEST_PT = 1.5  # GeV: no detector identifies a softer lepton
ENOUGH = 20


def check_events(events: ak.Array, first_entry: int, weights: tuple[str, ...] = ()) -> None:
    """Fail on the first value that is not finite, and on momenta that are not in GeV."""
    for name in (*MEASURED, *weights):
        if not np.isfinite(record.flat(events[name])).all():
            bad = ~np.isfinite(events[name])
            entry = first_entry + ak.argmax(ak.any(bad, axis=1) if bad.ndim > 1 else bad)
            raise HwwbellError(f"'{name}' is not finite in entry {entry}")
    pt = record.flat(events["lepton_pt"])
    if len(pt) >= ENOUGH and pt.max() < SOFTEST_PT:
        raise HwwbellError(
            f"the hardest lepton has a pT of {pt.max():.2g}: TeV, where GeV is expected"
        )
    if np.count_nonzero(pt > IMPOSSIBLE_PT) > len(pt) / 2:
        raise HwwbellError(
            f"the median lepton pT is {np.median(pt):.0f}: MeV, where GeV is expected"
        )
