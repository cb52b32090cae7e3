"""Refuse events whose numbers cannot be right.

A check looks at one event alone, or at the first `PROBE` events of a file together. Its verdict
therefore does not depend on how the file is cut into chunks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples import record

__all__ = [
    "ETA",
    "FINITE",
    "PHI",
    "PROBE",
    "PT",
    "WEIGHT",
    "Rule",
    "check_events",
    "check_units",
    "is_placeholder",
]

PROBE = 200
"""The events that are read at once, to learn what a file holds and that it can be read."""
IMPOSSIBLE_PT = 7000.0  # GeV: more than an LHC beam carries. Single wrong tracks do exceed it.
SOFTEST_PT = 0.5  # GeV: no detector measures leptons, jets or missing momentum mostly below this
ROUNDING = 1e-4  # GeV: a missing momentum of zero comes out as less than this
ENOUGH_TO_JUDGE = 3
PLACEHOLDERS = (999, 9999, 99_999, 999_999)


def is_placeholder(values: Array) -> Array:
    """The mask of -999, 9999 and their like. 999 is left out, as it may be a rounded momentum."""
    found = np.abs(values) >= PLACEHOLDERS[0]
    if found.any():
        large = values[found]
        found[found] = np.isin(np.abs(large), PLACEHOLDERS) & (large != PLACEHOLDERS[0])
    return found


@dataclass(frozen=True)
class Rule:
    """What every value of one kind must satisfy."""

    holds: Callable[[Array], Array]
    expected: str

    def check(self, label: str, values: Array, entries: Callable[[], Array]) -> None:
        """Fail on the first of `values` that breaks the rule. `entries` gives their events."""
        valid = self.holds(values)
        if values.dtype.kind == "f":
            valid = valid & np.isfinite(values)
        if valid.all():
            return
        first = np.argmin(valid)
        value, entry = values[first], entries()[first]
        if not np.isfinite(value):
            raise HwwbellError(f"{label} is not finite in entry {entry}: it is {value} or empty")
        raise HwwbellError(f"{label} is {value:g} in entry {entry}, but {self.expected}")


FINITE = Rule(np.isfinite, "must be finite")
PT = Rule(
    lambda pt: (pt >= 0) & ~is_placeholder(pt),
    "a transverse momentum is neither negative nor a placeholder",
)
ETA = Rule(lambda eta: np.abs(eta) < 50, "no pseudorapidity is that large")
PHI = Rule(lambda phi: np.abs(phi) < 2.01 * np.pi, "an angle must be in radians, not in degrees")
WEIGHT = Rule(lambda weight: ~is_placeholder(np.minimum(weight, 0)), "that is a placeholder")
LEPTON_ID = Rule(
    lambda pdg: (np.abs(pdg) == 11) | (np.abs(pdg) == 13), "the PDG id must be ±11 or ±13"
)
TAG = Rule(lambda tag: (tag == 0) | (tag == 1), "a tag must be 0 or 1")
RULES = {"pt": PT, "eta": ETA, "phi": PHI, "pdg": LEPTON_ID, "btag": TAG, "weight": WEIGHT}
"""By the last word of a field of the record."""


def check_units(label: str, pt: Array, *, may_be_soft: bool = False) -> None:
    """Fail unless the momenta `pt` of a file's first events are typical of the LHC, in GeV."""
    pt = pt[pt > ROUNDING]
    if not len(pt):
        return
    median = np.median(pt)
    if median > IMPOSSIBLE_PT:
        raise HwwbellError(f"{label} has a median of {median:.0f} GeV: is it in MeV?")
    if median < SOFTEST_PT and len(pt) >= ENOUGH_TO_JUDGE and not may_be_soft:
        raise HwwbellError(
            f"{label} has a median of {median:.2g} GeV: is it in TeV, or in GeV but read as MeV?"
        )


def _check_field(values: ak.Array, name: str, rule: Rule, first_entry: int) -> None:
    numbers = record.flat(values)
    if name in record.TRUTH_FIELDS:  # 1 follows the rules of all of them
        numbers = np.where(np.isnan(numbers), 1, numbers)

    def entries() -> Array:
        counts = record.counts(values) if values.ndim > 1 else 1
        return np.repeat(first_entry + np.arange(len(values)), counts)

    rule.check(f"'{name}'", numbers, entries)


def _check_lepton_pairs(pt: ak.Array, first_entry: int) -> None:
    """One impossible lepton is a wrong track. Two show rows in MeV, wherever they start."""
    if record.flat(pt).max(initial=0) > IMPOSSIBLE_PT:
        twice = np.flatnonzero(ak.to_numpy(ak.sum(pt > IMPOSSIBLE_PT, axis=1)) >= 2)
        if len(twice):
            raise HwwbellError(
                f"'lepton_pt' is above {IMPOSSIBLE_PT:.0f} GeV twice in entry "
                f"{first_entry + twice[0]}: is it in MeV?"
            )


def check_events(
    events: ak.Array,
    first_entry: int,
    weights: Sequence[str] = (),
    *,
    has_met: bool = True,
    units: bool = True,
) -> None:
    """Fail on the first value of the record `events` that is impossible.

    `first_entry` is the place of the first event in its file, and `weights` are further fields.
    Truth may be NaN, and so may the missing momentum unless `has_met`. With `units`, events that
    start a file must be in GeV.
    """
    for name in record.FIELDS:
        if name.startswith("met_") and not has_met:
            continue
        values, rule = events[name], RULES.get(name.rpartition("_")[2], FINITE)
        if rule is PT and units and first_entry == 0:
            may_be_soft = name in ("true_met_pt", "true_pt")
            check_units(f"'{name}'", record.flat(values[:PROBE]), may_be_soft=may_be_soft)
        _check_field(values, name, rule, first_entry)
    for name in weights:
        _check_field(events[name], name, WEIGHT, first_entry)
    _check_lepton_pairs(events["lepton_pt"], first_entry)
