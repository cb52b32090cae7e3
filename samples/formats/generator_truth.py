"""Find the four decay leptons in a generator's particle list.

A boson appears many times in such a list, most electrons are not from a W, and filtered lists have
stale mother indices. Stale or not, siblings share theirs, so a decay is found as the first charged
lepton that has its own neutrino as a sibling.
"""

from collections.abc import Callable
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
    momenta: Callable[[Array], Array]
    """E, px, py and pz in GeV, one row each, of the particles at some indices."""


def _first(chosen: Array, event: Array, events: int) -> Array:
    """The first of the `chosen` indices in each event, or -1."""
    index = np.full(events, -1)
    index[event[chosen][::-1]] = chosen[::-1]
    return index


def decay_truth(
    particles: Particles, wanted: Array | None = None, *, has_hadrons: bool = True
) -> Columns:
    """The record's truth fields, but for the missing momentum, of all events or those `wanted`.

    They are NaN unless both Ws decay straight to an electron or a muon, or there is no W decay at
    all and two taus do.
    """
    events = len(particles.counts)
    columns: Columns = {name: np.full(events, np.nan, np.float32) for name in TRUTH_FIELDS}
    size = np.abs(particles.pdg)
    relevant = ((size >= 11) & (size <= 16)) | (size == 6)
    if wanted is not None:
        relevant &= np.repeat(wanted, particles.counts)
    # From here on, an index counts the leptons, neutrinos and top quarks alone.
    place, ends = np.flatnonzero(relevant), np.cumsum(particles.counts)
    if not len(place):
        return columns
    pdg, mothers, size = particles.pdg[place], particles.mother[place], size[place]
    event = np.repeat(np.arange(events), np.diff(np.searchsorted(place, ends), prepend=0))
    neutrinos = np.flatnonzero((size & 1 == 0) & (size != 6))
    leptons = np.flatnonzero(size & 1 == 1)

    def momenta(index: Array) -> Array:
        return particles.momenta(place[index])

    def family(index: Array, kind: Array) -> Array:
        return (event[index] << 32) + (mothers[index].astype(np.int64) << 6) + kind

    keys = family(neutrinos, pdg[neutrinos])
    order = np.argsort(keys, kind="stable")
    keys, neutrinos = np.append(keys[order], 2**62), np.append(neutrinos[order], -1)

    def sibling(kind: Array) -> Array:
        wanted = family(leptons, kind)
        found = np.searchsorted(keys, wanted)
        return np.where(keys[found] == wanted, neutrinos[found], -1)

    partner = sibling(-pdg[leptons] - np.sign(pdg[leptons]))
    leptons, partner = leptons[partner >= 0], partner[partner >= 0]
    sign, light = np.sign(pdg[leptons]), size[leptons] != 15
    tau_neutrino = sibling(16 * sign)
    from_tau = light & (tau_neutrino >= 0)
    mother, count = mothers[leptons], particles.counts[event[leptons]]
    known = (mother >= 0) & (mother < count)
    parent = particles.pdg[np.where(known, ends[event[leptons]] - count + mother, 0)]
    visible, invisible = momenta(leptons), momenta(partner)
    invisible[:, from_tau] += momenta(tau_neutrino[from_tau])
    heavy = momentum((visible + invisible).T).mass > HEAVIEST_HADRON_DECAY
    from_w = ~from_tau & ((known & (np.abs(parent) == 24)) | heavy | (not has_hadrons))
    has_w = np.bincount(event[leptons[from_w]], minlength=events) > 0
    decay = np.where(has_w[event[leptons]], from_w & light, from_tau)

    plus, minus = (
        _first(np.flatnonzero(decay & (sign == -charge)), event[leptons], events)
        for charge in (1, -1)
    )
    found = (plus >= 0) & (minus >= 0)
    total = np.zeros((4, found.sum()))
    for charge, index in (("plus", plus[found]), ("minus", minus[found])):
        pair = {"lepton": visible[:, index], "neutrino": invisible[:, index]}
        for name, parts in pair.items():
            vectors, total = momentum(parts.T), total + parts
            for part in ("pt", "eta", "phi"):
                columns[f"true_{name}_{charge}_{part}"][found] = getattr(vectors, part)
            massive = from_tau[index] & (name == "neutrino")
            columns[f"true_{name}_{charge}_mass"][found] = massive * np.maximum(vectors.mass, 0)
    columns["true_pt"][found] = np.hypot(total[1], total[2])

    top, antitop = (_first(np.flatnonzero(pdg == kind)[::-1], event, events) for kind in (6, -6))
    tops = (top >= 0) & (antitop >= 0)
    top_pts = [np.hypot(*momenta(index[tops])[1:3]) for index in (top, antitop)]
    columns["true_pt"][tops] = np.sqrt(top_pts[0] * top_pts[1])
    return columns
