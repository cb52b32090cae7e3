"""Find the four decay leptons in a generator's particle list.

A boson appears many times in such a list, most electrons are not from a W, and filtered lists have
stale mother indices. Stale or not, siblings share theirs, so a decay is found as the first charged
lepton that has its own neutrino as a sibling.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.frames import momentum
from hwwbell.samples.record import TRUTH_FIELDS

__all__ = ["Particles", "decay_truth"]

HEAVIEST_HADRON_DECAY = 5.0  # GeV: a lighter pair with no W as its mother is from a b or c hadron


@dataclass(frozen=True)
class Particles:
    """The particles of all events in flat arrays, in the generator's order."""

    counts: Array
    pdg: Array
    mother: Array
    """The index of the first mother within the event."""
    momenta: Array
    """E, px, py and pz in GeV, one row each."""


def _first(chosen: Array, event: Array, events: int) -> Array:
    """The first of the `chosen` indices in each event, or -1."""
    index = np.full(events, -1)
    index[event[chosen][::-1]] = chosen[::-1]
    return index


def decay_truth(particles: Particles, *, has_hadrons: bool = True) -> Columns:
    """The record's truth fields, but for the missing momentum.

    They are NaN unless both Ws decay straight to an electron or a muon, or there is no W decay at
    all and two taus do.
    """
    events, pdg = len(particles.counts), particles.pdg
    columns: Columns = {name: np.full(events, np.nan, np.float32) for name in TRUTH_FIELDS}
    if not len(pdg):
        return columns
    event = np.repeat(np.arange(events), particles.counts)
    start = (np.cumsum(particles.counts) - particles.counts)[event]
    neutrinos = np.flatnonzero(np.isin(np.abs(pdg), (12, 14, 16)))
    leptons = np.flatnonzero(np.isin(np.abs(pdg), (11, 13, 15)))

    def family(index: Array, kind: Array) -> Array:
        return (event[index] << 32) + (particles.mother[index].astype(np.int64) << 6) + kind

    keys = family(neutrinos, pdg[neutrinos])
    order = np.argsort(keys, kind="stable")
    keys, neutrinos = np.append(keys[order], 2**62), np.append(neutrinos[order], -1)

    def sibling(kind: Array) -> Array:
        wanted = family(leptons, kind)
        found = np.searchsorted(keys, wanted)
        return np.where(keys[found] == wanted, neutrinos[found], -1)

    sign, light = np.sign(pdg[leptons]), np.abs(pdg[leptons]) != 15
    partner, tau_neutrino = sibling(-pdg[leptons] - sign), sibling(16 * sign)
    from_tau = (partner >= 0) & light & (tau_neutrino >= 0)
    mother = particles.mother[leptons]
    known = (mother >= 0) & (mother < particles.counts[event[leptons]])
    below_w = known & (np.abs(pdg[np.where(known, start[leptons] + mother, 0)]) == 24)
    invisible = particles.momenta[:, partner] + from_tau * particles.momenta[:, tau_neutrino]
    heavy = momentum((particles.momenta[:, leptons] + invisible).T).mass > HEAVIEST_HADRON_DECAY
    from_w = (partner >= 0) & ~from_tau & (below_w | heavy | (not has_hadrons))
    has_w = np.bincount(event[leptons[from_w]], minlength=events) > 0
    decay = np.where(has_w[event[leptons]], from_w & light, from_tau)

    plus, minus = (
        _first(np.flatnonzero(decay & (sign == -charge)), event[leptons], events)
        for charge in (1, -1)
    )
    found = (plus >= 0) & (minus >= 0)
    total = np.zeros((4, found.sum()))
    for charge, index in (("plus", plus[found]), ("minus", minus[found])):
        pair = {"lepton": particles.momenta[:, leptons[index]], "neutrino": invisible[:, index]}
        for name, momenta in pair.items():
            vectors, total = momentum(momenta.T), total + momenta
            for part in ("pt", "eta", "phi"):
                columns[f"true_{name}_{charge}_{part}"][found] = getattr(vectors, part)
            massive = from_tau[index] & (name == "neutrino")
            columns[f"true_{name}_{charge}_mass"][found] = massive * np.maximum(vectors.mass, 0)
    columns["true_pt"][found] = np.hypot(total[1], total[2])

    top, antitop = (_first(np.flatnonzero(pdg == kind)[::-1], event, events) for kind in (6, -6))
    tops = (top >= 0) & (antitop >= 0)
    top_pts = [np.hypot(*particles.momenta[1:3, index[tops]]) for index in (top, antitop)]
    columns["true_pt"][tops] = np.sqrt(top_pts[0] * top_pts[1])
    return columns
