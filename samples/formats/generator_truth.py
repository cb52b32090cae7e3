"""Find the four decay leptons in a generator's particle list.

A boson appears many times in such a list, most electrons are not from a W, and filtered lists have
stale mother indices. Stale or not, siblings share theirs, so a decay is found as a charged lepton
that has its own neutrino as a sibling. Of an event's decays, as in WH and ttH, those of the Higgs
boson are known by their mothers or, failing that, by the mass of the four leptons.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.frames import invariant_mass, polar
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.samples.record import MOMENTUM, TRUTH_FIELDS

TOP, TAU, TAU_NEUTRINO, W = 6, 15, 16, 24
HIGGS_BOSONS = (25, 35, 36)
NONE = -1
"""The index of a particle that is not there."""
HEAVIEST_HADRON_DECAY = 5.0  # GeV: a lighter pair with no W as its mother is from a b or c hadron
MASS_WINDOW = (-10.0, 2.0)  # GeV around the Higgs boson's mass; radiation only lowers the leptons'
LONGEST_CHAIN = 100


@dataclass(frozen=True)
class Particles:
    """The particles of all events in flat arrays, in the generator's order."""

    counts: Array
    pdg: Array
    mother: Array
    """The index of the first mother within the event."""
    momenta: Callable[[Array], Array]
    """A function from particles' indices to their E, px, py and pz in GeV: (4, particle)."""

    @cached_property
    def starts(self) -> Array:
        """The index of each event's first particle."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def _events(self) -> Array:
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    def event(self, index: Array) -> Array:
        """Return the events of some particles."""
        return self._events[index].astype(np.int64)

    def mothers(self, index: Array) -> Array:
        """Return the mothers of some particles; NONE where the index points outside the event."""
        event, within = self.event(index), self.mother[index]
        is_listed = (within >= 0) & (within < self.counts[event])
        return np.where(is_listed, self.starts[event] + within, NONE)

    def kind(self, index: Array) -> Array:
        """Return the PDG ids of some particles without their signs; 0 for NONE."""
        return np.where(index == NONE, 0, np.abs(self.pdg[index]))

    def first(self, index: Array) -> Array:
        """Return for each event the first of the particles `index` that is in it, or NONE."""
        first = np.full(len(self.counts), NONE)
        first[self.event(index)[::-1]] = index[::-1]  # backwards, so that the first one stays
        return first


@dataclass(frozen=True)
class Decays:
    """Charged leptons with their neutrinos, in the generator's order."""

    lepton: Array
    event: Array
    from_tau: Array
    visible: Array
    """The lepton's E, px, py and pz: (4, decays)."""
    invisible: Array
    """The neutrino's E, px, py and pz, or the sum over a tau's two neutrinos: (4, decays)."""

    def __getitem__(self, index: Array) -> "Decays":
        return Decays(*(values[..., index] for values in vars(self).values()))


def _matches(left: Array, right: Array) -> tuple[Array, Array]:
    """Return all pairs of places i and j with left[i] == right[j], ordered by i and then by j."""
    order = np.argsort(right, kind="stable")
    ordered = np.append(right[order], np.iinfo(np.int64).max)
    first = np.searchsorted(ordered, left)
    matched = np.flatnonzero(ordered[first] == left)
    first = first[matched]
    counts = np.searchsorted(ordered, left[matched], "right") - first
    rank = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(matched, counts), order[np.repeat(first, counts) + rank]


def _decays(particles: Particles, leptons: Array, neutrinos: Array) -> Decays:
    """Pair every charged lepton with every sibling that is its neutrino."""

    def family(index: Array, pdg: Array) -> Array:
        """Return one number for an event, a mother and the PDG id of a neutrino."""
        mothers_per_event, ids_per_mother = 2**26, 2**6
        mother = particles.event(index) * mothers_per_event + particles.mother[index]
        return mother * ids_per_mother + pdg

    listed = family(neutrinos, particles.pdg[neutrinos])
    own_neutrino = -particles.pdg[leptons] - np.sign(particles.pdg[leptons])
    paired, partner = _matches(family(leptons, own_neutrino), listed)
    leptons, invisible = leptons[paired], particles.momenta(neutrinos[partner])

    # A lepton from a tau has a tau neutrino as a further sibling.
    tau_neutrino = TAU_NEUTRINO * np.sign(particles.pdg[leptons])
    of_tau, sibling = _matches(family(leptons, tau_neutrino), listed)
    of_tau, first = np.unique(of_tau, return_index=True)
    is_light = particles.kind(leptons[of_tau]) != TAU
    of_tau, sibling = of_tau[is_light], sibling[first][is_light]
    invisible[:, of_tau] += particles.momenta(neutrinos[sibling])
    from_tau = np.isin(np.arange(len(leptons)), of_tau)
    event = particles.event(leptons)
    return Decays(leptons, event, from_tau, particles.momenta(leptons), invisible)


def _is_from_higgs(particles: Particles, leptons: Array) -> Array:
    """Say whether each lepton descends from a Higgs boson through Ws and taus alone."""
    ancestor = particles.mothers(leptons)
    for _ in range(LONGEST_CHAIN):  # stale indices can form a loop
        climbing = np.isin(particles.kind(ancestor), (W, TAU))
        if not climbing.any():
            break
        ancestor[climbing] = particles.mothers(ancestor[climbing])
    return np.isin(particles.kind(ancestor), HIGGS_BOSONS)


def _is_from_w(particles: Particles, decays: Decays, has_hadrons: bool) -> Array:
    """Return the mask of the decays of W bosons, to any lepton."""
    has_w_mother = particles.kind(particles.mothers(decays.lepton)) == W
    is_heavy = invariant_mass(decays.visible + decays.invisible) > HEAVIEST_HADRON_DECAY
    return ~decays.from_tau & (has_w_mother | is_heavy | (not has_hadrons))


def _pt_with_taus(particles: Particles, of_ws: Decays) -> Array:
    """Return the pT of each event's two W decays if one gives a tau; NaN in all other events."""
    events, (_, px, py, _) = len(particles.counts), of_ws.visible + of_ws.invisible
    is_tau = particles.kind(of_ws.lepton) == TAU
    count, taus, px, py = (np.bincount(of_ws.event, x, events) for x in (None, is_tau, px, py))
    return np.where((count == 2) & (taus > 0), np.hypot(px, py), np.nan)


def _choose(
    particles: Particles, decays: Decays, higgs: Array, is_stale: Array
) -> tuple[Decays, Decays]:
    """Return the positive and the negative decay of each event that has a fitting pair.

    `higgs` is each event's Higgs boson or NONE, and `is_stale` says that its mothers are wrong.
    Where a Higgs boson is listed, only its own decays will do. Elsewhere any pair does, and one
    with the Higgs boson's mass is preferred to the first.
    """
    is_positive = particles.pdg[decays.lepton] < 0
    positive, negative = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    left, right = _matches(decays.event[positive], decays.event[negative])
    plus, minus = positive[left], negative[right]
    event, has_higgs = decays.event[plus], higgs[decays.event[plus]] != NONE

    higgs_mass = np.full(len(event), HIGGS_MASS)
    listed_mass = invariant_mass(particles.momenta(higgs[event[has_higgs]]))
    higgs_mass[has_higgs] = np.where(listed_mass > 1, listed_mass, HIGGS_MASS)  # NanoAOD gives 0
    parents = decays.visible + decays.invisible
    offset = invariant_mass(parents[:, plus] + parents[:, minus]) - higgs_mass
    has_the_mass = (offset > MASS_WINDOW[0]) & (offset < MASS_WINDOW[1])

    from_higgs = _is_from_higgs(particles, decays.lepton) & ~is_stale[decays.event]
    is_traced = from_higgs[plus] & from_higgs[minus]
    mothers_decide = np.isin(event, decays.event[from_higgs])
    fits = np.where(mothers_decide, is_traced, has_the_mass | ~has_higgs)

    # The sort is stable, so pairs outside the window stay in the generator's order.
    distance = np.where(has_the_mass, np.abs(offset), np.inf)
    by_preference = np.lexsort((distance, event))
    by_preference = by_preference[fits[by_preference]]
    best = by_preference[np.unique(event[by_preference], return_index=True)[1]]
    return decays[plus[best]], decays[minus[best]]


def _fill(truth: Columns, charge: str, decays: Decays) -> None:
    """Write the lepton and the neutrino of the `decays` of one `charge` into `truth`."""
    for name, parts in (("lepton", decays.visible), ("neutrino", decays.invisible)):
        mass = invariant_mass(parts) * (decays.from_tau & (name == "neutrino"))  # two neutrinos
        for part, values in zip(MOMENTUM, (*polar(*parts[1:].astype(float)), mass), strict=True):
            truth[f"true_{name}_{charge}_{part}"][decays.event] = values


def decay_truth(
    particles: Particles, wanted: Array | None = None, *, has_hadrons: bool = True
) -> Columns:
    """Return the record's truth fields, except the true MET, for all events or those `wanted`.

    The true leptons are NaN unless two Ws decay directly to an electron or a muon, or the event has
    no W decay and two taus do. If the event has a Higgs boson, the decays must be that boson's. A W
    pair that decays through a tau gets only its `true_pt`.
    """
    truth = {name: np.full(len(particles.counts), np.nan, np.float32) for name in TRUTH_FIELDS}
    kind = np.abs(particles.pdg)
    is_relevant = (kind >= 11) & (kind <= TAU_NEUTRINO)
    for other in (TOP, *HIGGS_BOSONS):
        is_relevant |= kind == other
    if wanted is not None:
        is_relevant &= np.repeat(wanted, particles.counts)
    relevant = np.flatnonzero(is_relevant)
    if not len(relevant):
        return truth

    kind = kind[relevant]

    def those(*ids: int) -> Array:
        return relevant[np.logical_or.reduce([kind == pdg for pdg in ids])]

    decays = _decays(particles, those(11, 13, 15), those(12, 14, 16))
    from_w = _is_from_w(particles, decays, has_hadrons)
    truth["true_pt"][:] = _pt_with_taus(particles, decays[from_w])
    # The candidates are the Ws' decays to e or mu, or else the taus' if an event has no W decay.
    is_light = particles.kind(decays.lepton) != TAU
    has_w = np.isin(decays.event, decays.event[from_w])
    decays = decays[np.where(has_w, from_w & is_light, decays.from_tau)]
    # A filter moves particles forward and leaves their indices, which then point past themselves.
    place = decays.lepton - particles.starts[decays.event]
    is_stale = np.zeros(len(particles.counts), bool)
    is_stale[decays.event[particles.mother[decays.lepton] >= place]] = True
    plus, minus = _choose(particles, decays, particles.first(those(*HIGGS_BOSONS)), is_stale)
    _fill(truth, "plus", plus)
    _fill(truth, "minus", minus)
    _, px, py, _ = plus.visible.astype(float) + plus.invisible + minus.visible + minus.invisible
    truth["true_pt"][plus.event] = np.hypot(px, py)

    quarks = those(TOP)[::-1]  # the last copies, after all radiation
    top, antitop = (particles.first(quarks[particles.pdg[quarks] == pdg]) for pdg in (TOP, -TOP))
    has_both = (top != NONE) & (antitop != NONE)
    top_pt, antitop_pt = (np.hypot(*particles.momenta(x[has_both])[1:3]) for x in (top, antitop))
    truth["true_pt"][has_both] = np.sqrt(top_pt * antitop_pt)
    return truth
