"""Detector-level features of dilepton events. Momenta and masses are in GeV, angles in radians.

Leptons are massless. A built-in feature is a property of `Dileptons`, and cuts and models refer to
it by name. A user's own feature is a formula over those, other own features and the files' columns.
"""

import graphlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects, delta_phi
from hwwbell.physics.expressions import evaluate, names_in

ELECTRON, MUON = 11, 13
JET_PT = 30.0
B_JET_PT = 20.0
JET_ETA = 4.5
B_JET_ETA = 2.5
SIGNED = ("leading_eta", "subleading_eta", "signed_dphi_ll")
"""The features that can be negative."""


def side_by_side(columns: Iterable[Array]) -> Array:
    """Return some columns as one matrix in float32: (row, column)."""
    return np.stack(list(columns), dtype=np.float32).T.copy()  # quicker than stacking on axis 1


@dataclass(frozen=True)
class Dileptons:
    """Events with one selected lepton pair each."""

    leading: Objects
    subleading: Objects
    all_jets: Objects
    met_x: Array
    met_y: Array
    own: Columns = field(default_factory=dict)
    """The values of the user's own features, by name."""

    def __len__(self) -> int:
        return len(self.met_x)

    def __getitem__(self, keep: Array) -> "Dileptons":
        index, jets = np.flatnonzero(keep), self.all_jets.of_events(keep)
        pair = self.leading[index], self.subleading[index]
        own = {name: values.take(index) for name, values in self.own.items()}
        return Dileptons(*pair, jets, self.met_x.take(index), self.met_y.take(index), own)

    def value(self, name: str) -> Array:
        """Return each event's value of one of `BUILT_IN`, or of a feature of the user's own."""
        if name in self.own:
            return self.own[name]
        return PARTS[name](self) if name in PARTS else getattr(self, name)

    def table(self, names: tuple[str, ...]) -> Array:
        """Return the named features side by side, in float32: (event, feature)."""
        return side_by_side(getattr(self, name) for name in names)

    def _is_jet_above(self, pt: float, eta: float) -> Array:
        return (self.all_jets.pt > pt) & (np.abs(self.all_jets.eta) < eta)

    def jets_above(self, pt: float) -> Objects:
        """Return the jets with a pT above `pt` GeV and an |eta| below 4.5."""
        return self.all_jets[self._is_jet_above(pt, JET_ETA)]

    def count_jets(self, pt: float, eta: float = JET_ETA, *, tagged: bool = False) -> Array:
        """Count each event's jets above `pt` GeV and within `eta`; if `tagged`, only b-tags."""
        counted = self._is_jet_above(pt, eta)
        if tagged:
            counted &= self.all_jets.label != 0
        return np.bincount(self.all_jets.event.compress(counted), minlength=len(self))

    def leading_is_positive(self) -> Array:
        """Return the mask of the events whose harder lepton has positive charge."""
        return self.leading.label < 0

    def lepton_momenta(self) -> Array:
        """Return E, px, py and pz of the positive and the negative lepton in GeV: (event, 2, 4)."""
        pt, eta, phi = (
            np.stack([getattr(self.leading, x), getattr(self.subleading, x)], axis=1, dtype=float)
            for x in ("pt", "eta", "phi")
        )
        by_pt = pt[..., None] * np.stack([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)], -1)
        return np.where(self.leading_is_positive()[:, None, None], by_pt, by_pt[:, ::-1])

    @property
    def leading_pt(self) -> Array:
        """The pT of the harder lepton, in GeV."""
        return self.leading.pt

    @property
    def subleading_pt(self) -> Array:
        """The pT of the softer lepton, in GeV."""
        return self.subleading.pt

    @property
    def pt_ratio(self) -> Array:
        """The softer lepton's pT over the harder lepton's."""
        return self.subleading.pt / self.leading.pt

    @cached_property
    def met(self) -> Array:
        """The missing transverse momentum (MET), in GeV."""
        return np.sqrt(self.met_x**2 + self.met_y**2)

    @cached_property
    def dphi_ll(self) -> Array:
        """The azimuthal angle between the two leptons, from 0 to pi."""
        return np.abs(delta_phi(self.leading.phi, self.subleading.phi))

    @cached_property
    def deta_ll(self) -> Array:
        """The absolute difference of the two leptons' pseudorapidities."""
        return np.abs(self.leading.eta - self.subleading.eta)

    @cached_property
    def mll(self) -> Array:
        """The mass of the lepton pair in GeV: sqrt(2 pT1 pT2 (cosh deta - cos dphi))."""
        opening = np.sinh(self.deta_ll / 2) ** 2 + np.sin(self.dphi_ll / 2) ** 2
        return 2 * np.sqrt(self.leading.pt * self.subleading.pt * opening)

    @cached_property
    def pair_xy(self) -> Array:
        """The px and py of the lepton pair in GeV: (2, event). This is not a feature."""
        a, b = self.leading, self.subleading
        return np.array([a.pt * part(a.phi) + b.pt * part(b.phi) for part in (np.cos, np.sin)])

    @cached_property
    def ptll(self) -> Array:
        """The pT of the lepton pair, in GeV."""
        x, y = self.pair_xy
        return np.sqrt(x**2 + y**2)

    @cached_property
    def pt_total(self) -> Array:
        """The pT of the lepton pair and the MET together, in GeV."""
        x, y = self.pair_xy
        return np.sqrt((x + self.met_x) ** 2 + (y + self.met_y) ** 2)

    @cached_property
    def mt(self) -> Array:
        """The transverse mass in GeV: sqrt((sqrt(mll^2 + ptll^2) + met)^2 - pt_total^2)."""
        energy = np.sqrt(self.mll**2 + self.ptll**2) + self.met
        return np.sqrt(np.maximum(energy**2 - self.pt_total**2, 0))

    @property
    def ht(self) -> Array:
        """The scalar sum of the two leptons' pT and the MET, in GeV."""
        return self.leading.pt + self.subleading.pt + self.met

    @property
    def centrality(self) -> Array:
        """The pT of the lepton pair over the scalar sum of the two leptons' pT."""
        return self.ptll / (self.leading.pt + self.subleading.pt)

    @property
    def pt_asymmetry(self) -> Array:
        """The asymmetry of the two leptons' pT: (pT1 - pT2) / (pT1 + pT2)."""
        return (1 - self.pt_ratio) / (1 + self.pt_ratio)

    @property
    def leading_eta(self) -> Array:
        """The pseudorapidity of the harder lepton."""
        return self.leading.eta

    @property
    def subleading_eta(self) -> Array:
        """The pseudorapidity of the softer lepton."""
        return self.subleading.eta

    @property
    def dr_ll(self) -> Array:
        """The distance between the two leptons: sqrt(deta_ll^2 + dphi_ll^2)."""
        return np.hypot(self.deta_ll, self.dphi_ll)

    @property
    def signed_dphi_ll(self) -> Array:
        """The azimuth of the lepton at larger pseudorapidity minus the other's, from -pi to pi."""
        turn = delta_phi(self.leading.phi, self.subleading.phi)
        return turn * np.sign(self.leading.eta - self.subleading.eta)

    @cached_property
    def leading_dphi_met(self) -> Array:
        """The azimuthal angle between the harder lepton and the MET, from 0 to pi."""
        return np.abs(delta_phi(self.leading.phi, np.arctan2(self.met_y, self.met_x)))

    @cached_property
    def subleading_dphi_met(self) -> Array:
        """The azimuthal angle between the softer lepton and the MET, from 0 to pi."""
        return np.abs(delta_phi(self.subleading.phi, np.arctan2(self.met_y, self.met_x)))

    @property
    def leading_mt(self) -> Array:
        """The transverse mass of the harder lepton and MET: sqrt(2 pT met (1 - cos dphi))."""
        return 2 * np.sqrt(self.leading.pt * self.met) * np.sin(self.leading_dphi_met / 2)

    @property
    def subleading_mt(self) -> Array:
        """The transverse mass of the softer lepton and MET: sqrt(2 pT met (1 - cos dphi))."""
        return 2 * np.sqrt(self.subleading.pt * self.met) * np.sin(self.subleading_dphi_met / 2)

    @property
    def mll_over_mt(self) -> Array:
        """The mass of the lepton pair over the transverse mass."""
        return self.mll / np.maximum(self.mt, 1e-6)

    @property
    def n_electrons(self) -> Array:
        """The number of electrons in the pair: 2 for ee, 1 for eμ and 0 for μμ."""
        return np.sum(np.abs([self.leading.label, self.subleading.label]) == ELECTRON, axis=0)

    @property
    def leading_is_electron(self) -> Array:
        """1 if the harder lepton is an electron, and else 0."""
        return (np.abs(self.leading.label) == ELECTRON).astype(int)

    @property
    def same_sign(self) -> Array:
        """1 if the two leptons have the same charge, and else 0."""
        return ((self.leading.label > 0) == (self.subleading.label > 0)).astype(int)

    @property
    def n_loose(self) -> Array:
        """The number of the pair's leptons that pass only the loose identification."""
        return self.leading.is_loose().astype(int) + self.subleading.is_loose()

    @cached_property
    def n_jets(self) -> Array:
        """The number of jets above 30 GeV within |eta| < 4.5."""
        return self.count_jets(JET_PT)

    @cached_property
    def n_central_jets(self) -> Array:
        """The number of jets above 30 GeV within |eta| < 2.5."""
        return self.count_jets(JET_PT, B_JET_ETA)

    @cached_property
    def dphi_ll_met(self) -> Array:
        """The azimuthal angle between the lepton pair and the MET, from 0 to pi."""
        x, y = self.pair_xy
        return np.abs(delta_phi(np.arctan2(y, x), np.arctan2(self.met_y, self.met_x)))

    @cached_property
    def n_btags(self) -> Array:
        """The number of b-tagged jets above 20 GeV within |eta| < 2.5."""
        return self.count_jets(B_JET_PT, B_JET_ETA, tagged=True)


FEATURES = {
    name: member.__doc__
    for name, member in vars(Dileptons).items()
    if isinstance(member, property | cached_property) and name != "pair_xy"
}
"""The description of each feature, by name."""


Formulas = Mapping[str, str]
"""The formula of each of the user's own features, by the feature's name."""


def _of_jet(rank: int, part: str) -> Callable[[Dileptons], Array]:
    """Return a function that gives the pT, eta or phi of each event's jet of this `rank`."""

    def values(events: Dileptons) -> Array:
        jet = events.jets_above(JET_PT).nth(rank, len(events))
        return np.where(jet.pt > 0, getattr(jet, part), np.nan)

    return values


PARTS: dict[str, Callable[[Dileptons], Array]] = {
    "leading_phi": lambda events: events.leading.phi,
    "subleading_phi": lambda events: events.subleading.phi,
    "leading_pdg": lambda events: events.leading.label,
    "subleading_pdg": lambda events: events.subleading.label,
    "leading_loose": lambda events: events.leading.is_loose(),
    "subleading_loose": lambda events: events.subleading.is_loose(),
    "n_jets_at_any_eta": lambda events: events.count_jets(JET_PT, np.inf),
    "n_hard_btags": lambda events: events.count_jets(JET_PT, B_JET_ETA, tagged=True),
    "met_pt": lambda events: events.met,
    "met_phi": lambda events: np.arctan2(events.met_y, events.met_x),
    **{
        f"{jet}_jet_{part}": _of_jet(rank, part)
        for rank, jet in enumerate(("leading", "subleading"))
        for part in ("pt", "eta", "phi")
    },
}
"""What formulas may use besides the features. A jet is one of `n_jets`, and NaN if it is absent."""
BUILT_IN = (*FEATURES, *PARTS)


def _features_used(name: str, formulas: Formulas) -> list[str]:
    """Return the own features in a feature's formula. Its own name there stands for a column."""
    return [used for used in names_in(formulas[name]) if used in formulas and used != name]


def in_order(formulas: Formulas) -> list[str]:
    """Return the features' names, each after those that it uses."""
    try:
        uses = {name: _features_used(name, formulas) for name in formulas}
        return list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"{' and '.join(error.args[1][1:])} need each other") from error


def columns_in(formulas: Formulas) -> dict[str, str]:
    """Return each column of the files that the formulas use, with a feature that uses it."""
    return {
        used: name
        for name, formula in formulas.items()
        for used in names_in(formula)
        if used not in BUILT_IN and used not in _features_used(name, formulas)
    }


def with_own(events: Dileptons, formulas: Formulas, columns: Columns) -> Dileptons:
    """Return the events with their own features worked out, given their `columns` of the files."""
    own: Columns = {}

    def value_of(name: str) -> Array:
        return events.value(name) if name in BUILT_IN else (columns | own)[name]

    for name in in_order(formulas):
        own[name] = evaluate(formulas[name], value_of, len(events))
    return replace(events, own=own)
