"""Refuse events whose numbers cannot be right.

Each check looks at one event alone, so its verdict does not depend on how a file is cut into
chunks. The check of units, which needs several events, is in `formats/values.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples import record

PROBE = 200
"""The number of first events that are read to learn what a file holds, and that it can be read."""
IMPOSSIBLE_PT = 7000.0  # GeV: more than an LHC beam carries. Single wrong tracks do exceed it.
PLACEHOLDERS = (999, 9999, 99_999, 999_999)


def is_placeholder(values: Array) -> Array:
    """Return the mask of the placeholders, such as -999 or 9999. +999 may be a real momentum."""
    found = np.abs(values) >= PLACEHOLDERS[0]
    if found.any():
        large = values[found]
        found[found] = np.isin(np.abs(large), PLACEHOLDERS) & (large != PLACEHOLDERS[0])
    return found


@dataclass(frozen=True)
class Rule:
    """A test that every value of one kind must pass, and the words that say what is expected."""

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
TRUE_PT = Rule(lambda pt: pt < IMPOSSIBLE_PT, "no collision gives that many GeV: is it in MeV?")
WRONG_TRACKS = Rule(lambda count: count < 2, "only one can be a wrong track: are they in MeV?")
ETA = Rule(lambda eta: np.abs(eta) < 50, "no pseudorapidity is that large")
PHI = Rule(lambda phi: np.abs(phi) < 2.01 * np.pi, "an angle must be in radians, not in degrees")
WEIGHT = Rule(lambda weight: ~is_placeholder(np.minimum(weight, 0)), "that is a placeholder")
LEPTON_ID = Rule(
    lambda pdg: (np.abs(pdg) == 11) | (np.abs(pdg) == 13), "the PDG id must be ±11 or ±13"
)
TAG = Rule(lambda tag: (tag == 0) | (tag == 1), "a tag must be 0 or 1")
RULES = {"pt": PT, "eta": ETA, "phi": PHI, "pdg": LEPTON_ID, "btag": TAG, "weight": WEIGHT}
"""The rule for each field of the record, by the last word of the field's name."""


def _check_field(values: ak.Array, name: str, rule: Rule, first_entry: int) -> None:
    """Fail if one of the `values` of the record's field `name` breaks the `rule`."""

    def entries() -> Array:
        counts = record.counts(values) if values.ndim > 1 else 1
        return np.repeat(first_entry + np.arange(len(values)), counts)

    numbers = record.flat(values)
    if name in record.TRUTH_FIELDS:  # 1 follows the rules of all of them
        numbers = np.where(np.isnan(numbers), 1, numbers)
    rule.check(f"'{name}'", numbers, entries)
    if rule is PT and name in record.TRUTH_FIELDS:
        TRUE_PT.check(f"'{name}'", numbers, entries)


def check_events(events: ak.Array, first_entry: int, *, has_met: bool = True) -> None:
    """Fail on the first value of the record `events` that is impossible.

    `first_entry` is the place of the first event in its file. Truth may be NaN, and so may the
    missing momentum unless `has_met`.
    """
    for name in record.FIELDS:
        rule = RULES.get(name.rpartition("_")[2], FINITE)
        if has_met or not name.startswith("met_"):
            _check_field(events[name], name, rule, first_entry)
    if record.flat(events["lepton_pt"]).max(initial=0) > IMPOSSIBLE_PT:
        too_hard = ak.sum(events["lepton_pt"] > IMPOSSIBLE_PT, axis=1)
        _check_field(too_hard, "leptons above 7 TeV", WRONG_TRACKS, first_entry)
