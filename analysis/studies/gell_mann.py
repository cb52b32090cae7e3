"""Truth-level tomography, and what cuts and event mixing do to it (appendix C of the paper).

The W pair's density matrix is expanded in products of Gell-Mann matrices, with the coefficients
c_ij. Each is the mean over the events of a function of the two leptons' directions, and so is I3:
see `physics.wigner`. The arrays here hold these 64 *quantities* and then I3, on their last axis.
"""

from collections.abc import Iterator

import awkward as ak
import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Rows, Table, rows_of, spectra, with_error
from hwwbell.analysis.stages.true_state import uncut_batches, uncut_signal
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import PAPER_SIGNAL_REGION
from hwwbell.physics import states
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import mean_and_error
from hwwbell.physics.cuts import cut_steps
from hwwbell.physics.detector import Objects
from hwwbell.physics.entanglement import measures
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, polar
from hwwbell.physics.states import spin_components, template_weight
from hwwbell.physics.wigner import coefficients, density_matrix, event_coefficients
from hwwbell.samples import record

ELEMENTS = [(i, j) for i in range(1, 9) for j in range(1, 9)]
I3 = len(ELEMENTS)
"""The position of I3 among the quantities."""
INDICES = {"i": [i for i, _ in ELEMENTS], "j": [j for _, j in ELEMENTS]}
REPLICAS_PER_TASK = 50
MIN_EVENTS = 100


def _uncut_truth(subject: Subject) -> tuple[Array, Decay, Array]:
    """Return the uncut signal's true momenta, decay angles and Standard Model weights."""
    config = subject.config
    signal = next(part for part in subject.selection.inputs if part.sample == config.signal)
    sources, decays = uncut_signal(config, signal)
    limit = subject.sized(20_000, 100_000, 1_000_000)
    batches, _, weights = zip(*uncut_batches(sources, decays, limit), strict=True)
    events = ak.concatenate(batches)
    if len(events) < MIN_EVENTS:
        raise HwwbellError(f"{sources[0].path}: has under {MIN_EVENTS} events with truth")
    return record.true_momenta(events), record.true_decay(events), np.concatenate(weights)


def _per_event(plus: Array, minus: Array) -> Array:
    """Return each event's estimate of the quantities, (event, 65), from the leptons' directions."""
    matrix = event_coefficients(plus, minus)[:, 1:, 1:].reshape(-1, len(ELEMENTS))
    return np.column_stack([matrix, event_i3(plus, minus)])


def _predicted(expansion: Array) -> Array:
    """Return the quantities of a state from its 9 x 9 coefficients; index 0 is the unit matrix."""
    return np.append(expansion[1:, 1:], measures(density_matrix(expansion))["i3_xy"])


def _factorised(expansion: Array) -> Array:
    """Return the coefficients of the product of each W's own state, c_ij = 9 c_i0 c_0j."""
    return 9 * np.outer(expansion[:, 0], expansion[0])


def _as_measured(truth: Array) -> Dileptons:
    """Return the events as a perfect detector sees them, from the true four-momenta.

    The leptons are ordered by pT, there are no jets, and MET is the sum of the neutrinos' momenta.
    """
    event, leptons, neutrinos = np.arange(len(truth)), truth[:, :, 0], truth[:, :, 1]
    harder = np.hypot(leptons[..., 1], leptons[..., 2]).argmax(axis=1)
    by_pt = [polar(*leptons[event, which, 1:].T) for which in (harder, 1 - harder)]
    leading, subleading = (Objects(event, *lepton, event) for lepton in by_pt)
    no_jets = leading[event[:0]]
    _, met_x, met_y, _ = neutrinos.sum(axis=1).T
    return Dileptons(leading, subleading, no_jets, met_x, met_y)


def _steps(config: Config, truth: Array) -> Columns:
    """Return, for each of the paper's cuts, the mask of the events that pass all cuts up to it."""
    events, cuts = _as_measured(truth), config.preselection
    leading, subleading = events.leading, events.subleading
    central = np.maximum(np.abs(leading.eta), np.abs(subleading.eta)) < cuts.max_abs_eta
    hard = central & (leading.pt > cuts.leading_pt) & (subleading.pt > cuts.subleading_pt)
    steps = {"no cuts": np.ones(len(truth), bool), "lepton |η|": central, "lepton pT": hard}
    for name, passed in cut_steps(events, PAPER_SIGNAL_REGION).items():
        steps[name] = hard & passed
    return steps


def _means(values: Array, weights: Array) -> Array:
    """Return each quantity's mean after each cut: (cut, quantity). `weights` is (cut, event)."""
    return weights @ values / weights.sum(axis=1, keepdims=True)


def _replicas(seed: int, values: Array, weights: Array) -> Array:
    """Return `_means` for each of some bootstrap replicas: (replica, cut, quantity).

    In a replica, each event counts a number of times that is drawn from a Poisson of mean 1.
    """
    random = np.random.default_rng(seed)
    repeats = (random.poisson(size=len(values)) for _ in range(REPLICAS_PER_TASK))
    return np.array([_means(values, weights * times) for times in repeats])


def _under_cuts(subject: Subject, truth: Array, weight: Array, values: Array) -> Iterator[Table]:
    """Tabulate how each cut moves the quantities.

    The errors come from the bootstrap, because the events after successive cuts are correlated.
    """
    steps = _steps(subject.config, truth)
    weights = weight * np.array(list(steps.values()))
    means, seeds = _means(values, weights), range(subject.sized(1, 8, 20))
    replicas = np.concatenate(subject.map(_replicas, seeds, subject.share(values), weights))
    shifts, shift_errors = means - means[0], (replicas - replicas[:, :1]).std(axis=0, ddof=1)
    low, high = np.quantile(replicas[..., I3], [0.16, 0.84], axis=0)
    columns = {
        "cut": steps.keys(),
        "kept": weights.sum(axis=1) / weight.sum(),
        **with_error("i3", means[:, I3], (high - low) / 2),
        "band_low": low,
        "band_high": high,
        **with_error("shift", shifts[:, I3], shift_errors[:, I3]),
    }
    yield Table("i3_under_cuts", rows_of(columns), {"events": len(weight)})
    rows: Rows = []
    for name, shift, error in list(zip(steps, shifts, shift_errors, strict=True))[1:]:
        rows += rows_of(INDICES | with_error("shift", shift[:I3], error[:I3]), cut=name)
    yield Table("shifts", rows)
    c44 = values[:, ELEMENTS.index((4, 4))]
    curves = {"no_cuts": (c44, weights[0]), "all_cuts": (c44, weights[-1])}
    yield Table("c44", spectra(np.linspace(-6.25, 6.25, 26), curves))


def _mixing(decay: Decay, weight: Array, values: Array) -> Rows:
    """Return some quantities of the Standard Model, and of two product states made from it.

    Event mixing pairs each W+ with the W- of a random other event, which factorises the state that
    is averaged over the W masses. Reweighting factorises the state at each pair of W masses.
    """
    shown = [(1, 6), (4, 4), (3, 3), (3, 8), (8, 8)]
    positions, units = [*map(ELEMENTS.index, shown), I3], [1] * len(shown) + [10]

    def columns(name: str, values: Array, weight: Array, expansion: Array) -> Columns:
        whole = with_error(name, *mean_and_error(values, weight))
        whole[f"{name}_theory"] = _predicted(expansion)
        return {key: quantities[positions] / units for key, quantities in whole.items()}

    standard = coefficients(states.mean_sm_state())
    partner = np.random.default_rng(0).permutation(len(weight))
    mixed = _per_event(decay.plus, decay.minus[partner])
    to_product = template_weight(spin_components(decay, "sm"), "product")
    heavy, light, probability = states.mass_spectrum(24)
    at_masses = states.sm_state(states.kappa(heavy, light))
    product = np.tensordot(probability, [_factorised(coefficients(x)) for x in at_masses], 1)
    table = {"quantity": [*(f"c{i}{j}" for i, j in shown), "I3 / 10"]}
    return rows_of(
        table
        | columns("entangled", values, weight, standard)
        | columns("mixed", mixed, weight * weight[partner], _factorised(standard))
        | columns("reweighted", values, weight * to_product, product)
    )


def tomography(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study tomography`: the Gell-Mann matrix, cuts, and event mixing."""
    truth, decay, weight = _uncut_truth(subject)
    values = _per_event(decay.plus, decay.minus)
    mean, error = (quantities[:I3] for quantities in mean_and_error(values, weight))
    theory = _predicted(coefficients(states.mean_sm_state()))[:I3]
    pulls = (mean - theory) / error
    columns = {"measured": mean, "measured_error": error, "theory": theory, "pull": pulls}
    facts = {"events": len(weight), "rms": np.sqrt(np.mean(pulls**2))}
    yield Table("matrix", rows_of({**INDICES, **columns}), facts)
    yield from _under_cuts(subject, truth, weight, values)
    yield Table("mixing", _mixing(decay, weight, values))
