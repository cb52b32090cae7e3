"""The dilepton preselection, and cuts on named features."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.features import ELECTRON, FEATURES, MUON, SIGNED, Dileptons, Formulas, with_own
from hwwbell.settings import Positive, Settings, suggestion

MARGIN = 0.9
Channel = Literal["emu", "ee", "mumu"]
CHANNELS = {"emu": (ELECTRON, MUON), "ee": (ELECTRON, ELECTRON), "mumu": (MUON, MUON)}
MAX_ALTERNATIVES = 20


def _ordered(window: tuple[float, float]) -> tuple[float, float]:
    if not window[0] < window[1]:
        raise ValueError("the lower edge must be below the upper edge")
    return window


def _known(name: str) -> str:
    if name not in FEATURES:
        raise ValueError(f"unknown feature; {suggestion(name, FEATURES)}")
    return name


Window = Annotated[tuple[float, float], pydantic.AfterValidator(_ordered)]
Feature = Annotated[str, pydantic.AfterValidator(_known)]
Cuts = dict[Feature, Window]
"""Built-in features and the windows, low <= value < high, that they must all lie in."""
Windows = dict[str, Window]
OR = "or"
_Alternative = Annotated[Windows, pydantic.Field(min_length=1)]
_Or = Annotated[tuple[_Alternative, ...], pydantic.Field(min_length=1, max_length=MAX_ALTERNATIVES)]
_WINDOWS = pydantic.TypeAdapter(Windows)
_ALTERNATIVES = pydantic.TypeAdapter(dict[str, _Or])


def _by_their_keys(cuts: Any) -> Any:
    """Check each cut as what its key says it is, so that a message speaks of that form alone."""
    if not isinstance(cuts, dict):
        return cuts
    checked: dict[str, Cut] = {}
    for name, cut in cuts.items():
        checked |= (_ALTERNATIVES if name == OR else _WINDOWS).validate_python({name: cut})
    if any(OR in windows for windows in checked.get(OR, ())):
        raise ValueError("an 'or' cannot hold another")
    return checked


if TYPE_CHECKING:
    Cut = Any  # its key tells which of the two it is
else:
    Cut = tuple[float, float] | tuple[dict[str, tuple[float, float]], ...]
RegionCuts = Annotated[dict[str, Cut], pydantic.BeforeValidator(_by_their_keys)]
"""Windows on built-in or own features. Of the sets of windows under `or`, one must hold."""
AnyCuts = Mapping[str, Cut]
"""Cuts of either kind: `Cuts` or `RegionCuts`."""


def features_in(cuts: AnyCuts) -> list[str]:
    """Return the names of the features that `cuts` ask about."""
    alternatives = [name for windows in cuts.get(OR, ()) for name in windows]
    return [name for name in (*cuts, *alternatives) if name != OR]


def built_in_part(cuts: AnyCuts) -> dict[str, Cut]:
    """Return the `cuts` that need none of the user's own features, which more events pass."""
    return {name: cut for name, cut in cuts.items() if {*features_in({name: cut})} <= {*FEATURES}}


def described(name: str, cut: Cut) -> str:
    """Return one cut as text, such as `60 ≤ mt < 130`."""
    if name == OR:
        each = [" and ".join(described(*window) for window in windows.items()) for windows in cut]
        return "(" + ") or (".join(each) + ")"
    low, high = cut
    is_implied = low == 0 and name in FEATURES and name not in SIGNED
    lower = f"{low:g} ≤ " if np.isfinite(low) and not is_implied else ""
    return lower + name + (f" < {high:g}" if np.isfinite(high) else "")


def _passes_one(events: Dileptons, name: str, cut: Cut) -> Array:
    if name == OR:
        return np.any([passes(events, windows) for windows in cut], axis=0)
    values, (low, high) = events.value(name), cut
    return values >= low if high == np.inf else (values >= low) & (values < high)


def cut_steps(events: Dileptons, cuts: AnyCuts) -> Columns:
    """Return the mask of the events left after each cut in turn, by a description of the cut."""
    steps, left = {}, np.ones(len(events), bool)
    for name, cut in cuts.items():
        left = left & _passes_one(events, name, cut)
        steps[described(name, cut)] = left
    return steps


def passes(events: Dileptons, cuts: AnyCuts) -> Array:
    """Return the mask of the events that pass all `cuts`."""
    masks = (_passes_one(events, name, cut) for name, cut in cuts.items())
    return functools.reduce(np.logical_and, masks, np.ones(len(events), bool))


def _can_all_hold(*sets: AnyCuts) -> bool:
    """Return whether each feature's windows in all the `sets` have a value in common."""
    windows = [(name, *cut) for cuts in sets for name, cut in cuts.items() if name != OR]
    return all(low < high for a, low, _ in windows for b, _, high in windows if a == b)


def overlap(first: AnyCuts, second: AnyCuts) -> bool:
    """Return whether an event might pass both sets of cuts, as no feature's windows lie apart.

    Nothing is assumed of how two features are related, so a doubt counts as an overlap.
    """
    alternatives = itertools.product(first.get(OR, [{}]), second.get(OR, [{}]))
    return any(_can_all_hold(first, second, *chosen) for chosen in alternatives)


@dataclass(frozen=True)
class Preselected:
    """The outcome of the preselection: which events pass it, and their lepton pairs."""

    steps: Columns
    """The mask of the events left after each requirement."""
    mask: Array
    events: Dileptons


def _electron_first(leptons: Objects) -> Objects:
    """Return the leptons with an electron before a muon of the same pT.

    Rounded momenta can tie, and the leading lepton must not depend on a file's order then.
    """
    is_tied = (leptons.pt[1:] == leptons.pt[:-1]) & (leptons.event[1:] == leptons.event[:-1])
    tied = np.flatnonzero(is_tied)
    swapped = tied[np.abs(leptons.label[tied + 1]) < np.abs(leptons.label[tied])]
    if not len(swapped):
        return leptons
    order = np.arange(len(leptons.pt))
    order[swapped], order[swapped + 1] = swapped + 1, swapped
    return leptons[order]


class Preselection(Settings):
    """The selection of exactly two leptons, by default an oppositely charged electron and muon."""

    leading_pt: Positive = 22.0
    """The pT in GeV that the harder lepton must exceed."""
    subleading_pt: Positive = 15.0
    """The pT in GeV above which a lepton is counted. An event needs exactly two such leptons."""
    max_abs_eta: Positive = 2.5
    """The |eta| below which a lepton is counted."""
    channels: Annotated[tuple[Channel, ...], pydantic.Field(min_length=1)] = ("emu",)
    """The flavours that the lepton pair may have. A region selects one by `n_electrons`."""
    same_sign: bool = False
    """Also keep pairs of the same charge. Each region must then cut on `same_sign`."""
    loose_leptons: bool = False
    """Also keep pairs with leptons that pass only the loose identification of `reading`. Each
    region must then cut on `n_loose`."""

    @property
    def _pairs(self) -> set[tuple[int, int]]:
        """The PDG ids that the two leptons may have, in either order."""
        signs = [(1, -1), (-1, 1), *([(1, 1), (-1, -1)] if self.same_sign else [])]
        flavours = [CHANNELS[name] for name in self.channels]
        pairs = {(a * first, b * second) for a, b in signs for first, second in flavours}
        return pairs | {(second, first) for first, second in pairs}

    def _requirements(self, first: Objects, second: Objects) -> Columns:
        """Return each requirement's name and mask, over the events with exactly two leptons."""
        is_identified = ~(first.is_loose() | second.is_loose())
        masks = {"two leptons": is_identified | self.loose_leptons}
        if not self.same_sign:
            masks["opposite charge"] = (first.label > 0) != (second.label > 0)
        masks["leading lepton pT"] = first.pt > self.leading_pt
        is_pair = [(first.label == a) & (second.label == b) for a, b in self._pairs]
        flavours = "electron and muon" if self.channels == ("emu",) else " or ".join(self.channels)
        return masks | {flavours: np.any(is_pair, axis=0)}

    def apply(self, detector: Detector, features: Formulas | None = None) -> Preselected:
        """Select events and their lepton pairs, and work out the user's own `features`."""
        leptons = _electron_first(self._counted(detector.leptons))
        counts = leptons.count(len(detector))
        entry = np.flatnonzero(counts == 2)
        ends = np.cumsum(counts).take(entry)
        first, second = leptons[ends - 2], leptons[ends - 1]

        steps, left = {}, np.ones(len(entry), bool)
        for name, passed in self._requirements(first, second).items():
            left &= passed
            steps[name] = mask = np.zeros(len(detector), bool)
            mask[entry] = left
        if not left.all():
            first, second = first[left], second[left]
        met = detector.met_x.compress(mask), detector.met_y.compress(mask)
        events = Dileptons(first, second, detector.jets.of_events(mask), *met)
        if features:
            columns = {name: values[mask] for name, values in detector.columns.items()}
            events = with_own(events, features, columns)
        return Preselected(steps, mask, events)

    def loosened(self) -> "Preselection":
        """Return this preselection with 10% lower pT thresholds, for varied momentum scales."""
        thresholds = {"leading_pt": self.leading_pt, "subleading_pt": self.subleading_pt}
        return self.model_copy(update={name: MARGIN * pt for name, pt in thresholds.items()})

    def could_pass(self, leptons: Objects, events: int) -> Array:
        """Return the mask of the events that might pass with any momentum scale within 10%.

        Further leptons are no veto here, because they too can move across the threshold.
        """
        loose = self.loosened()
        leptons = loose._counted(leptons)

        def count(chosen: Array) -> Array:
            return np.bincount(leptons.event.compress(chosen), minlength=events)

        found = {pdg: count(leptons.label == pdg) for pdg in (ELECTRON, -ELECTRON, MUON, -MUON)}
        # Of two equal leptons, the event needs both.
        has_pair = [(found[a] > 0) & (found[b] > int(a == b)) for a, b in self._pairs if a <= b]
        return np.any(has_pair, axis=0) & (count(leptons.pt > loose.leading_pt) > 0)

    def has_two(self, leptons: Objects, events: int) -> Array:
        """Return the mask of the events with two leptons above the `loosened` threshold.

        This mask is looser than `could_pass`, and keeps every event that might enter the cutflow.
        """
        return self.loosened()._counted(leptons).count(events) >= 2

    def _counted(self, leptons: Objects) -> Objects:
        inside = (leptons.pt > self.subleading_pt) & (np.abs(leptons.eta) < self.max_abs_eta)
        return leptons if inside.all() else leptons[inside]
