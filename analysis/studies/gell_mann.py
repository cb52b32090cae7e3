"""Truth-level tomography, and what cuts and event mixing do to it (appendix C of the paper)."""

from collections.abc import Iterator

import awkward as ak
import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.stages.true_state import uncut_batches, uncut_signal
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import PAPER_SIGNAL_REGION
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.comparisons import mean_and_error
from hwwbell.physics.cuts import cut_steps
from hwwbell.physics.detector import Objects
from hwwbell.physics.entanglement import measures
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, decay_of, momentum
from hwwbell.physics.spin_weights import spin_components, template_weight
from hwwbell.physics.states import kappa, mass_spectrum, mean_sm_state, sm_state
from hwwbell.physics.wigner import coefficients, density_matrix, event_coefficients
from hwwbell.samples import record

__all__ = ["mixing", "tomography", "uncut_truth"]

ELEMENTS = [(i, j) for i in range(1, 9) for j in range(1, 9)]
REPLICAS_PER_TASK = 50


def uncut_truth(subject: Subject) -> tuple[Array, Array, str]:
    """The true momenta and Standard Model weights of the signal, and what to call those events."""
    config = subject.config
    signal = next(x for x in subject.selection.inputs.parts if x.sample == config.signal)
    sources, decays = uncut_signal(config, signal)
    limit = subject.sized(20_000, 100_000, 1_000_000)
    events = ak.concatenate([events for events, _ in uncut_batches(sources, limit)])
    if len(events) < 100:
        raise HwwbellError(f"{sources[0].path}: has under 100 events with truth")
    truth, weight = record.true_momenta(events), record.generator_weight(events)
    if decays:
        weight = weight * template_weight(spin_components(_decay(truth), decays), "entangled")
    return truth, weight, f"{len(weight):,} uncut events"


def _decay(truth: Array) -> Decay:
    return decay_of(truth[:, :, 0], truth[:, :, 1])


def _per_event(plus: Array, minus: Array) -> Array:
    """Each event's 64 coefficients, and its I3."""
    matrix = event_coefficients(plus, minus)[:, 1:, 1:].reshape(-1, len(ELEMENTS))
    return np.column_stack([matrix, event_i3(plus, minus)])


def _steps(config: Config, truth: Array) -> Columns:
    """The paper's cuts in turn, on the true leptons and neutrinos."""
    index, both = np.arange(len(truth)), truth[:, :, 0]
    harder = np.hypot(both[..., 1], both[..., 2]).argmax(axis=1)
    leptons = [momentum(both[index, which]) for which in (harder, 1 - harder)]
    first, second = (Objects(index, x.pt, x.eta, x.phi, index) for x in leptons)
    events = Dileptons(first, second, first[index[:0]], *truth[:, :, 1, 1:3].sum(axis=1).T)
    cuts = config.preselection
    central = (np.abs(first.eta) < cuts.max_abs_eta) & (np.abs(second.eta) < cuts.max_abs_eta)
    hard = central & (first.pt > cuts.leading_pt) & (second.pt > cuts.subleading_pt)
    region = {name: hard & x for name, x in cut_steps(events, PAPER_SIGNAL_REGION).items()}
    return {"no cuts": index >= 0, "lepton |η|": central, "lepton pT": hard} | region


def _replicas(values: Array, weights: Array, seed: int) -> Array:
    """The means under each row of `weights` in Poisson bootstraps: (replica, row, value)."""
    random = np.random.default_rng(seed)
    drawn = (weights * random.poisson(size=len(values)) for _ in range(REPLICAS_PER_TASK))
    return np.array([x @ values / x.sum(axis=1, keepdims=True) for x in drawn])


def _under_cuts(subject: Subject, truth: Array, weight: Array, about: str) -> Iterator[Table]:
    decay, steps = _decay(truth), _steps(subject.config, truth)
    values, weights = _per_event(decay.plus, decay.minus), weight * np.array([*steps.values()])
    means, shared = weights @ values / weights.sum(axis=1, keepdims=True), subject.share(values)
    jobs = [(shared, weights, seed) for seed in range(subject.sized(1, 8, 20))]
    replicas = np.concatenate(subject.map(_replicas, jobs))
    shifts, errors = means - means[0], (replicas - replicas[:, :1]).std(axis=0, ddof=1)
    low, high = np.quantile(replicas[..., -1], [0.16, 0.84], axis=0)
    yield Table(
        "i3_under_cuts",
        f"I3 as each cut is added at truth level, with its 68% bootstrap band, from {about}. Cuts "
        "alone carry it far beyond what any state allows, so its mean is no Bell measurement.",
        [
            {"cut": name, "kept": weights[k].sum() / weight.sum(), "i3": means[k, -1]}
            | {"i3_error": (high[k] - low[k]) / 2, "band_low": low[k], "band_high": high[k]}
            | {"shift": shifts[k, -1], "shift_error": errors[k, -1]}
            for k, name in enumerate(steps)
        ],
        Plot("cut", ("i3",), "Mean I₃"),
    )
    yield Table(
        "shifts",
        "The shift of each coefficient from its uncut value as each cut is added, with its "
        "bootstrap error.",
        [
            {"cut": name, "i": i, "j": j, "shift": shifts[k, n], "shift_error": errors[k, n]}
            for k, name in list(enumerate(steps))[1:]
            for n, (i, j) in enumerate(ELEMENTS)
        ],
        Plot("j", ("shift",), "Shift of cᵢⱼ", group="i", panel="cut", kind="matrix"),
    )
    c44 = values[:, ELEMENTS.index((4, 4))]
    curves = {"no_cuts": (c44, weights[0]), "all_cuts": (c44, weights[-1])}
    yield Table(
        "c44",
        "The per-event c44 before and after the cuts.",
        spectra(np.linspace(-6.25, 6.25, 26), curves),
        Plot("c44", tuple(curves), "Density", "Per-event c₄₄", kind="spectra"),
    )


def _factorised(expansion: Array) -> Array:
    return 9 * np.outer(expansion[:, 0], expansion[0])


def _flat(expansion: Array) -> Array:
    return np.r_[expansion[1:, 1:].ravel(), measures(density_matrix(expansion))["i3_xy"]]


def mixing(truth: Array, weight: Array) -> Rows:
    """Some coefficients of the Standard Model, of mixed events, and of reweighted ones."""
    decay, (heavy, light, probability) = _decay(truth), mass_spectrum(24)
    partner = np.random.default_rng(0).permutation(len(weight))
    own = _per_event(decay.plus, decay.minus)
    to_product = template_weight(spin_components(decay, "sm"), "product")
    at_masses = [_factorised(coefficients(x)) for x in sm_state(kappa(heavy, light))]
    cases = {
        "entangled": (own, weight, coefficients(mean_sm_state())),
        "mixed": (
            _per_event(decay.plus, decay.minus[partner]),
            weight * weight[partner],
            _factorised(coefficients(mean_sm_state())),
        ),
        "reweighted": (own, weight * to_product, np.tensordot(probability, at_masses, 1)),
    }
    shown = {
        f"c{i}{j}": ELEMENTS.index((i, j)) for i, j in ((1, 6), (4, 4), (3, 3), (3, 8), (8, 8))
    }
    rows: Rows = [{"quantity": name} for name in (*shown, "I3 / 10")]
    for name, (values, weights, expansion) in cases.items():
        found = np.array([*mean_and_error(values, weights), _flat(expansion)])
        found[:, -1] /= 10
        for row, position in zip(rows, (*shown.values(), -1), strict=True):
            row |= zip((name, f"{name}_error", f"{name}_theory"), found[:, position], strict=True)
    return rows


def tomography(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    truth, weight, about = uncut_truth(subject)
    decay, theory = _decay(truth), _flat(coefficients(mean_sm_state()))
    mean, error = mean_and_error(_per_event(decay.plus, decay.minus), weight)
    pulls = ((mean - theory) / error)[:-1]
    yield Table(
        "matrix",
        f"The Gell-Mann matrix of {about} against leading order. The 64 pulls have an rms of "
        f"{np.sqrt(np.mean(pulls**2)):.2f}.",
        [
            {"i": i, "j": j, "measured": mean[n], "measured_error": error[n]}
            | {"theory": theory[n], "pull": pulls[n]}
            for n, (i, j) in enumerate(ELEMENTS)
        ],
        Plot("j", ("measured", "theory"), "cᵢⱼ", group="i", kind="matrix"),
    )
    yield from _under_cuts(subject, truth, weight, about)
    yield Table(
        "mixing",
        "Event mixing against reweighting to the product state. Both remove the coherences. Both "
        "leave c33, c38 and c88 non-zero, because each W is polarised.",
        mixing(truth, weight),
        Plot("quantity", ("entangled", "mixed", "reweighted"), "Mean"),
    )
