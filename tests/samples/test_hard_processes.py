"""The processes that hwwbell adds to Pythia's: Wt, polarised taus, virtual photons and fakes."""

import random

import awkward as ak
import numpy as np
import pytest
import vector
from scipy.integrate import dblquad

from hwwbell.samples import record
from hwwbell.samples.simulation.fakes import FakeLepton
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.partons import decays, single_top
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import hard_job
from hwwbell.samples.simulation.thinning import Thinning

SIGMAS = 4.5
"""A check fails by chance once in 150,000."""


def two_body(parent, masses, rng):
    mass, direction = parent.mass, rng.normal(size=3)
    energy = (mass**2 + masses[0] ** 2 - masses[1] ** 2) / (2 * mass)
    px, py, pz = direction * np.sqrt(energy**2 - masses[0] ** 2) / np.linalg.norm(direction)
    first = vector.obj(E=energy, px=px, py=py, pz=pz).boost_p4(parent)
    return first, parent - first


def array(momentum):
    return np.array([momentum.E, momentum.px, momentum.py, momentum.pz])


def top_and_boson(energy, top_mass, boson_mass, rng):
    collision = vector.obj(E=energy, px=0.0, py=0.0, pz=0.0)
    return *two_body(collision, (0, 0), rng), *two_body(collision, (top_mass, boson_mass), rng)


@pytest.mark.parametrize("seed", range(3))
def test_wt_production_is_gauge_invariant(seed):
    rng = np.random.default_rng(seed)
    bottom, gluon, top, _ = map(array, top_and_boson(400, 172.5, 80.4, rng))
    amplitude = single_top.production(bottom, gluon, top, single_top.slash(rng.normal(size=4)))
    on_shell = amplitude @ (single_top.slash(top) + 172.5 * np.eye(4)).T
    assert np.abs((single_top.METRIC * gluon) @ on_shell).max() < 1e-9 * np.abs(on_shell).max()


def test_a_light_w_is_made_like_the_scalar():
    """Goldstone equivalence: averaged over the decays, the ratio tends to (2/3) mt^2 / mW^2."""
    rng, boson_mass, ratios = np.random.default_rng(0), 1.0, []
    bottom, gluon, top, boson = top_and_boson(400, 172.5, boson_mass, rng)
    for _ in range(400):
        leptons = two_body(top, (0, 80), rng)[0], *two_body(boson, (0, 0), rng)
        ratios.append(single_top.matrix_element_ratio(*map(array, (bottom, gluon, top, *leptons))))
    ratios = np.array(ratios) * single_top.TYPICAL_RATIO / (2 / 3 * (172.5 / boson_mass) ** 2)
    assert ratios.mean() == pytest.approx(1, abs=SIGMAS * ratios.std() / 20)


def test_virtual_photons_give_electrons_and_muons_as_their_logarithms_say():
    dice = random.Random(0)
    flavours = np.array([decays.draw_pair(dice)[0] for _ in range(10_000)])
    electron, muon = (np.log(10 / mass) - 5 / 6 for mass in (0.000511, 0.10566))
    assert 2 / 137.036 / (3 * np.pi) * (electron + muon) == pytest.approx(0.0198, abs=1e-4)
    binomial_error = 0.0046
    assert np.mean(flavours == 13) == pytest.approx(
        muon / (electron + muon), abs=SIGMAS * binomial_error
    )


def test_radiated_photons_follow_their_matrix_element():
    def integral(function):
        def density(b, a):
            return function(a, b) * ((1 - a) ** 2 + (1 - b) ** 2) * b / (a * (a + b) ** 2)

        return dblquad(density, decays.SMALLEST_RADIATION, 1, 0, lambda a: 1 - a)[0]

    total, dice = integral(lambda a, b: 1), random.Random(0)
    branching_ratio = total / 137.036 / (2 * np.pi)
    assert read_recipes(BUNDLE)["wgamma"].cross_section / 20_509 == pytest.approx(
        branching_ratio, rel=1e-3
    )
    drawn = np.array([decays.draw_radiation(dice) for _ in range(10_000)])
    means = np.array([integral(lambda a, b: a), integral(lambda a, b: b)]) / total
    assert (np.abs(drawn.mean(axis=0) - means) < SIGMAS * drawn.std(axis=0) / 100).all()


def test_a_jet_becomes_the_lepton_that_completes_the_pair():
    size = 2000
    leptons = {"event": np.arange(size), "pdg": np.resize([11, -13], size).astype("i1")}
    leptons |= {name: np.full(size, x, "f4") for name, x in {"pt": 30, "eta": 0, "phi": 0}.items()}
    jets = {"event": np.repeat(np.arange(size), 3)}
    for name, values in {"pt": [100, 40, 20], "eta": [1, 3, -1], "phi": [1, 2, 3]}.items():
        jets[name] = np.tile(np.array(values, "f4"), size)
    jets |= dict.fromkeys(["btag", "flavour"], np.zeros(3 * size, "i1"))
    events = record.assemble(leptons, jets, {"event_id": np.arange(size), "weight": np.ones(size)})

    faked = FakeLepton(probability=1e-3).apply(events)
    assert faked.weight.tolist() == [2e-3] * size  # the forward jet cannot fake
    assert ak.sort(faked.lepton_pdg[:2]).tolist() == [[-13, 11], [-13, 11]]
    from_hard_jet = record.flat(faked.lepton_eta[:, 0]) == 1
    assert from_hard_jet.mean() == pytest.approx(0.5, abs=SIGMAS * 0.5 / size**0.5)
    assert faked.jet_pt[from_hard_jet].tolist() == [[40, 20]] * from_hard_jet.sum()
    fake_pt = faked.lepton_pt[from_hard_jet, 0]
    # None of 1,000 fakes lies in a given thirtieth of the range once in 5e14.
    assert 50 <= ak.min(fake_pt) < 51 and 79 < ak.max(fake_pt) <= 80
    assert (faked.lepton_pt.type, faked.lepton_pdg.type) == (
        events.lepton_pt.type,
        events.lepton_pdg.type,
    )


def hard_events(generators, folder, name, **changes):
    """The job's counts, and each event's weight and rows of particles."""
    recipe = read_recipes(BUNDLE)[name].model_copy(update={"hard_thinning": (), **changes})
    job = hard_job(recipe, [1, 2, 3])
    counts = find_generators(generators).hard_process(job, recipe.hard_thinning, folder)
    blocks = (folder / "hard.lhe").read_text().split("<event>\n")[1:]
    lines = [block.partition("</event>")[0].splitlines() for block in blocks]
    return counts, [
        (float(first.split()[2]), np.array([row.split() for row in rest], float))
        for first, *rest in lines
    ]


PDG, STATUS, MOTHER, MOMENTUM = 0, 1, 2, slice(6, 10)


def dot(first, second):
    return first[MOMENTUM] @ (np.array([-1, -1, -1, 1]) * second[MOMENTUM])


def daughter(particles, place, kinds):
    return next(
        index
        for index, particle in enumerate(particles)
        if particle[MOTHER] == place + 1 and abs(particle[PDG]) in kinds
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wt_tau", "wgamma_star"])
def test_momentum_is_conserved(generators, tmp_path, name):
    for _, particles in hard_events(generators, tmp_path, name, shard_size=400)[1]:
        sign = np.where(particles[:, STATUS] == 2, 0, particles[:, STATUS])
        assert sign @ particles[:, MOMENTUM] == pytest.approx(np.zeros(4), abs=1e-5)
        assert 37 not in np.abs(particles[:, PDG])


@pytest.mark.slow
def test_a_left_handed_tau_gives_its_lepton_two_fifths_of_its_energy(generators, tmp_path):
    """It would be 0.35 without polarisation."""
    _, events = hard_events(generators, tmp_path, "ww_tau", shard_size=6000)
    shares = []
    for _, particles in events:
        for place in np.flatnonzero(np.abs(particles[:, PDG]) == 15):
            boson = particles[int(particles[place, MOTHER]) - 1]
            lepton = particles[daughter(particles, place, (11, 13))]
            shares.append(dot(lepton, boson) / dot(particles[place], boson))
    assert np.mean(shares) == pytest.approx(0.40, abs=SIGMAS * np.std(shares) / len(shares) ** 0.5)
    two_taus = 0.176 / (2 + 0.176)
    binomial_error = (two_taus * (1 - two_taus) / len(events)) ** 0.5
    assert len(shares) / len(events) - 1 == pytest.approx(two_taus, abs=SIGMAS * binomial_error)


@pytest.mark.slow
def test_the_top_in_wt_keeps_its_w_polarisation(generators, tmp_path):
    """The longitudinal share, the mean of 2 - 5 cos^2 theta, is mt^2 / (mt^2 + 2 mW^2)."""
    _, events = hard_events(generators, tmp_path, "wt", shard_size=8000)
    estimates = []
    for _, particles in events:
        (top,) = np.flatnonzero(np.abs(particles[:, PDG]) == 6)
        boson, quark = (
            daughter(particles, top, [24]),
            particles[daughter(particles, top, (1, 3, 5))],
        )
        lepton = particles[daughter(particles, boson, (11, 13))]
        estimates.append(2 - 5 * (2 * dot(lepton, quark) / dot(particles[boson], quark) - 1) ** 2)
    weight = np.array([weight for weight, _ in events])
    error = np.std(estimates) * np.linalg.norm(weight) / weight.sum()
    assert np.average(estimates, weights=weight) == pytest.approx(0.697, abs=SIGMAS * error)


def w_spectrum(events):
    """The sum of weights and its variance in bins of a W boson's pT."""
    weight, pt = np.transpose([(x, np.hypot(*particles[2, 6:8])) for x, particles in events])
    return [np.histogram(pt, [0, 35, 55, 90, np.inf], weights=weight**n)[0] for n in (1, 2)]


@pytest.mark.slow
def test_biased_and_thinned_hard_processes_match_an_unbiased_sample(generators, tmp_path):
    process = ("WeakDoubleBoson:ffbar2WW = on", "PhaseSpace:pTHatMin = 20")
    bias = ("PhaseSpace:bias2Selection = on", "PhaseSpace:bias2SelectionPow = 1")
    rules = (
        Thinning(one_in="min(1 + (mll / 80)**2, 6)"),
        Thinning(when={"mt": (0, 130)}, one_in=2),
    )
    _, events = hard_events(generators, tmp_path, "ww", shard_size=4000, pythia=process)
    plain, plain_variance = w_spectrum(events) / np.array([[4000], [4000**2]])

    for changes in (
        {"shard_size": 4000, "pythia": process + bias},
        {"shard_size": 14_000, "pythia": process, "hard_thinning": rules},
    ):
        counts, events = hard_events(generators, tmp_path, "ww", **changes)
        sums, variance = w_spectrum(events)
        assert counts.weight == pytest.approx(sums.sum())
        error = np.sqrt(plain_variance + variance / counts.represented**2)
        assert np.all(abs(sums / counts.represented - plain) < SIGMAS * error)
    assert counts.represented == 14_000 > 2 * counts.events
