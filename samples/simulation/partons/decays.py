"""Decays that Pythia cannot be forced to make quickly: polarised taus, and converted photons."""

import math
import random
from typing import Any

from .particles import ELECTRON, INCOMING, MUON, PHOTON, TAU, W_BOSON, outgoing

MASSES = {ELECTRON: 0.000511, MUON: 0.10566}
TAU_TO_LEPTON = 0.176
"""The branching ratio to one flavour: the mean of 0.1782 and 0.1739."""
HEAVIEST_PHOTON = 10.0  # GeV
SMALLEST_RADIATION = 0.008
"""The least squared mass of a muon and its photon, over the W boson's. That is about 7 GeV."""
CONVERSION_MASS, CONVERSION_COS_THETA = 0.05, 0.98
"""A photon converts to a pair of this mass in GeV, of which one has 99% of the energy."""
DECAY_PRODUCT = 23  # Pythia's status code


def _two_body(
    parent: Any, masses: tuple[float, float], cos_theta: float, axis: Any, dice: random.Random
) -> tuple[Any, Any]:
    """Decay the momentum `parent`. In its rest frame, the first daughter is at theta to `axis`."""
    mass, vector = parent.mCalc(), type(parent)
    energy = (mass**2 + masses[0] ** 2 - masses[1] ** 2) / (2 * mass)
    first = vector(0, 0, math.sqrt(max(energy**2 - masses[0] ** 2, 0)), energy)
    first.rot(math.acos(cos_theta), dice.uniform(0, 2 * math.pi))
    first.rot(axis.theta(), axis.phi())
    first.bst(parent)
    return first, parent - first


def _attach(record: Any, parent: int, daughters: dict[int, Any]) -> None:
    """Make the momenta `daughters`, by PDG id, the decay products of the particle at `parent`."""
    record[parent].statusNeg()
    for pdg, momentum in daughters.items():
        mass = MASSES.get(abs(pdg), 0.0)
        record.append(pdg, DECAY_PRODUCT, parent, 0, 0, 0, 0, 0, momentum, mass)


def _decay_tau(record: Any, place: int, flavour: int, dice: random.Random) -> None:
    """Decay a W boson's tau to a lepton of this `flavour` and two neutrinos.

    By V-A, in the tau's rest frame the lepton's own neutrino has the distribution
    x^2 (1 - x) (1 + cos theta), where x = 2 E / m, and theta is its angle to the neutrino that
    the W made with the tau. The other two daughters are isotropic in their own rest frame.
    """
    tau, parent = record[place].p(), record[record[place].mother1()].p()
    spin_axis = parent - tau
    spin_axis.bstback(tau)
    lepton_mass, rest_mass = MASSES[flavour], 0.0
    while rest_mass <= lepton_mass:
        rest_mass = tau.mCalc() * math.sqrt(1 - dice.betavariate(3, 2))
    cos_theta = 2 * math.sqrt(dice.random()) - 1
    neutrino, rest = _two_body(tau, (0.0, rest_mass), cos_theta, spin_axis, dice)
    lepton, tau_neutrino = _two_body(rest, (lepton_mass, 0.0), dice.uniform(-1, 1), rest, dice)
    sign = 1 if record[place].id() > 0 else -1
    daughters = {-(flavour + 1): neutrino, flavour: lepton, TAU + 1: tau_neutrino}
    _attach(record, place, {sign * pdg: momentum for pdg, momentum in daughters.items()})


def decay_taus(record: Any, positive: int, negative: int, dice: random.Random) -> bool:
    """Decay each tau to the flavour given for its charge, and say whether the event counts.

    Pythia made as many taus as direct leptons. Events without a tau belong to another dataset, and
    those with two must pay the branching ratio once more than those with one.
    """
    taus = [particle.index() for particle in outgoing(record) if particle.idAbs() == TAU]
    if not taus or (len(taus) == 2 and dice.random() > TAU_TO_LEPTON):
        return False
    for place in taus:
        _decay_tau(record, place, negative if record[place].id() > 0 else positive, dice)
    return True


def draw_pair(dice: random.Random) -> tuple[int, float, float]:
    """Draw the flavour, mass and decay cos(theta) of a lepton pair from a nearly real photon.

    The chance is (alpha / 4 pi) beta (2 - beta^2 sin^2 theta) dm / m dcos(theta), where beta is
    the leptons' speed in the pair's frame. Up to 10 GeV it adds up to 0.0198.
    """
    log_masses = math.log(2 * MASSES[ELECTRON]), math.log(HEAVIEST_PHOTON)
    while True:
        flavour, mass = dice.choice([ELECTRON, MUON]), math.exp(dice.uniform(*log_masses))
        cos_theta = dice.uniform(-1, 1)
        beta = math.sqrt(max(1 - (2 * MASSES[flavour] / mass) ** 2, 0))
        if 2 * dice.random() < beta * (2 - beta**2 * (1 - cos_theta**2)):
            return flavour, mass, cos_theta


def convert_photon(record: Any, dice: random.Random) -> None:
    """Turn the hard process's photon into a virtual one that gives two leptons."""
    photons = [particle for particle in outgoing(record) if particle.id() == PHOTON]
    if len(photons) != 1:
        raise SystemExit("'photon_to_leptons' needs a hard process with one photon")
    (photon,), (flavour, mass, cos_theta) = photons, draw_pair(dice)

    # The photon keeps its momentum, and the colliding partons bring the energy for its mass.
    extra_energy = math.hypot(photon.e(), mass) - photon.e()
    photon.e(photon.e() + extra_energy)
    photon.m(mass)
    for place in INCOMING:
        record[place].rescale4(1 + extra_energy / (2 * record[place].e()))

    masses = MASSES[flavour], MASSES[flavour]
    lepton, antilepton = _two_body(photon.p(), masses, cos_theta, photon.p(), dice)
    _attach(record, photon.index(), {flavour: lepton, -flavour: antilepton})


def draw_radiation(dice: random.Random) -> tuple[float, float]:
    """Draw the squared masses a of muon and photon, and b of neutrino and photon, over the W's.

    Relative to the plain decay, the chance of W -> muon + neutrino + photon is

        (alpha / 2 pi) ((1 - a)^2 + (1 - b)^2) b / (a (a + b)^2) da db.

    Above `SMALLEST_RADIATION` it adds up to 0.01304.
    """
    while True:
        # Drawn with the density 1 / (a (a + b) ln(1 / a)), whose ratio to the chance is bounded.
        a = SMALLEST_RADIATION ** dice.random()
        b = a ** dice.random() - a
        ratio = ((1 - a) ** 2 + (1 - b) ** 2) * b / (a + b) * math.log(a, SMALLEST_RADIATION)
        if 2 * dice.random() < ratio:
            return a, b


def radiate_electron(record: Any, dice: random.Random) -> None:
    """Let a W boson's muon radiate a photon that converts, and passes for one electron.

    The muon or the neutrino keeps its direction in the W's frame, each with a chance in proportion
    to its squared energy. That gives the exact angles, as for a gluon in e+e- -> quarks.
    """
    made = {particle.idAbs(): particle for particle in outgoing(record)}
    if made.keys() != {W_BOSON, MUON, MUON + 1}:
        raise SystemExit("'radiated_electron' needs one W boson that decays to a muon")
    boson, muon, neutrino = made[W_BOSON], made[MUON], made[MUON + 1]
    a, b = draw_radiation(dice)
    keeps_neutrino = dice.random() * ((1 - a) ** 2 + (1 - b) ** 2) < (1 - a) ** 2
    kept, other = (neutrino, muon) if keeps_neutrino else (muon, neutrino)
    with_other, with_kept = (a, b) if keeps_neutrino else (b, a)

    direction = kept.p()
    direction.bstback(boson.p())
    lightest_pair = other.m() + CONVERSION_MASS
    pair_mass = max(boson.m() * math.sqrt(with_other), 2 * lightest_pair)
    recoil, pair = _two_body(boson.p(), (kept.m(), pair_mass), 1.0, direction, dice)
    kept.p(recoil)
    recoil.bstback(pair)
    cos_theta = 1 - 2 * with_kept / (1 - with_other)
    photon, rest = _two_body(pair, (CONVERSION_MASS, other.m()), cos_theta, recoil, dice)
    other.p(rest)

    masses = MASSES[ELECTRON], MASSES[ELECTRON]
    seen, lost = _two_body(photon, masses, CONVERSION_COS_THETA, photon, dice)
    opposite = -ELECTRON if muon.id() > 0 else ELECTRON
    _attach(record, boson.index(), {opposite: seen, -opposite: lost})
