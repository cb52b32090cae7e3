"""Truth-level numbers: intervals that cover, and cuts that are seen."""

import numpy as np
import pytest
from decay_densities import components, decay_density, momentum
from scipy import stats

from hwwbell.physics import frames, states, wigner
from hwwbell.physics.entanglement import Tomography, estimate_state, measures
from hwwbell.physics.missing_decays import _turned, find_cuts

PLUS_MINUS, LONGITUDINAL, MINUS_PLUS = (np.diag(np.eye(9)[place]) for place in states.JZ_ZERO)
SM = states.mean_sm_state()
ALONG_N = np.array([1, 0, 1]) / np.sqrt(2)  # no Higgs boson's state: it singles out the beam
STATES = {
    "linear": np.kron(np.outer(ALONG_N, ALONG_N), np.outer(ALONG_N, ALONG_N)),
    "longitudinal": LONGITUDINAL,
    "plus, minus": PLUS_MINUS,
    "minus, plus": MINUS_PLUS,
    "dephased": np.diag(np.diag(SM)),
    "unpolarised": np.eye(9) / 9,
    "barely entangled": 0.1 * SM + 0.9 * LONGITUDINAL,
    "standard model": SM,
}


def two_bodies(parent, first_mass, second_mass, random):
    mass, axis = parent.mass, random.normal(size=(len(parent), 3))
    energy = (mass**2 + first_mass**2 - second_mass**2) / (2 * mass)
    axis *= (np.sqrt(energy**2 - first_mass**2) / np.linalg.norm(axis, axis=1))[:, None]
    first = momentum(np.column_stack([energy, axis])).boost_p4(parent)
    return first, parent - first


def decays(rho, tries, seed, higgs_pt=30.0):
    """The momenta of unweighted decays in the state `rho`, and their angles."""
    random = np.random.default_rng(seed)
    pt, rapidity = random.exponential(higgs_pt, tries), random.normal(0, 1.3, tries)
    transverse_mass = np.hypot(125, pt)
    energy, pz = transverse_mass * np.cosh(rapidity), transverse_mass * np.sinh(rapidity)
    higgs = momentum(np.column_stack([energy, pt, 0 * pt, pz]))
    heavy, light, probability = states.mass_spectrum()
    drawn = random.choice(len(heavy), tries, p=probability)
    bosons = two_bodies(higgs, *random.permuted([heavy[drawn], light[drawn]], axis=0), random)
    four = [lepton for boson in bosons for lepton in two_bodies(boson, 0, 0, random)]
    decay = frames.helicity_decay(*(components(each).T for each in four))
    density = decay_density(rho, decay)
    kept = random.uniform(0, density.max(), tries) < density
    momenta = np.stack([components(lepton) for lepton in four], axis=1)
    return momenta.reshape(-1, 2, 2, 4)[kept], decay[kept]


def lacking(momenta, decay, keep=slice(None), weight=None, **stated):
    weight = np.ones(len(momenta)) if weight is None else weight
    return find_cuts(momenta[keep], decay[keep], weight[keep], stated)


@pytest.mark.parametrize("events", [1000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", STATES)
def test_intervals_cover(name, events):
    """Estimates are means of many events, so they are drawn from their normal distribution."""
    rho, samples = STATES[name], 80
    _, decay = decays(rho, 8000, seed=1)
    found = estimate_state([(decay, np.ones(len(decay.mass)))])
    covariance = found.covariance * found.events / events
    estimates = np.random.default_rng(2).multivariate_normal(
        wigner.coefficients(rho).ravel(), covariance, samples, method="eigh"
    )
    results = [Tomography(events, x.reshape(9, 9), covariance).measures() for x in estimates]
    for measure in ("negativity", "concurrence_bound"):
        value, error = np.array([result[measure] for result in results]).T
        distance = np.abs(value - measures(rho)[measure]) - 1e-9
        for sigmas, coverage in ((1, 0.683), (2, 0.954)):
            # True coverage falls below this count less than once in 100,000 trials.
            assert np.sum(distance <= sigmas * error) >= stats.binom.ppf(1e-5, samples, coverage)
        if name == "standard model" and events > 1000:  # and is no wider than it need be
            spread = value.std() / np.sqrt(stats.chi2.ppf(1e-5, samples - 1) / samples)
            assert error.mean() < 1.1 * spread


@pytest.mark.parametrize("name", STATES)
def test_no_state_is_taken_for_a_cut(name):
    for seed, higgs_pt in enumerate((0.0, 30.0, 400.0)):
        assert lacking(*decays(STATES[name], 12_000, seed, higgs_pt)) == []


@pytest.fixture(scope="module")
def uncut():
    momenta, decay = decays(SM, 50_000, seed=3)
    return momenta, decay, [momentum(momenta[:, charge, 0]) for charge in (0, 1)]


CUTS = {  # what is lost: the variable, and the range of it that is kept
    "a lepton below {low:.3g} GeV": (lambda a, b: np.minimum(a.pt, b.pt), 5, np.inf),
    "a lepton beyond |η| = {high:.3g}": (lambda a, b: np.maximum(abs(a.eta), abs(b.eta)), 0, 3),
    "both leptons below {low:.3g} GeV": (lambda a, b: np.maximum(a.pt, b.pt), 25, np.inf),
    "leptons closer than ΔR = {low:.2g}": (lambda a, b: a.deltaR(b), 0.4, np.inf),
    "leptons further apart than Δφ = {high:.3g}": (lambda a, b: abs(a.deltaphi(b)), 0, 1.8),
    "a dilepton mass below {low:.3g} GeV": (lambda a, b: (a + b).mass, 12, np.inf),
    "a dilepton mass above {high:.3g} GeV": (lambda a, b: (a + b).mass, 0, 55),
}


@pytest.mark.parametrize("lost", CUTS)
def test_cuts_are_found_with_their_thresholds(uncut, lost):
    momenta, decay, leptons = uncut
    variable, low, high = CUTS[lost]
    values = variable(*leptons)
    keep = (low < values) & (values < high)
    # A sample shows its cut only through the last event that it kept.
    assert lost.format(low=values[keep].min(), high=values[keep].max()) in lacking(
        momenta, decay, keep
    )


def test_thinning_is_a_cut_only_without_its_weights(uncut):
    momenta, decay, (plus, minus) = uncut
    is_soft = np.minimum(plus.pt, minus.pt) < 10
    keep = ~is_soft | (np.arange(len(momenta)) % 3 == 0)
    assert lacking(momenta, decay, keep, weight=np.where(is_soft, 3.0, 1.0)) == []
    assert lacking(momenta, decay, keep)


def test_a_run_cards_cut_counts_only_if_the_events_obey_it(uncut):
    momenta, decay, (plus, minus) = uncut
    # Twelve rotated copies fail the cut: enough to confirm a stated one, too few to find it alone.
    copy_pt = np.linalg.norm(_turned(momenta)[:, :, 0, 1:3], axis=-1).min(axis=1)
    obeys = np.minimum(plus.pt, minus.pt) > 10
    failing, passing = (np.flatnonzero(obeys & x) for x in (copy_pt < 10, copy_pt > 10))
    few = np.r_[failing[:12], passing[:68]]
    assert lacking(momenta, decay, few) == []
    assert lacking(momenta, decay, few, ptl=10) == ["a lepton below 10 GeV"]
    assert lacking(momenta, decay, ptl=10, etal=30) == []
