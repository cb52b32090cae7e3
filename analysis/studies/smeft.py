"""Observables for anomalous HWW couplings (appendix H of the paper), and what they can see.

The couplings a (CP-even) and b (CP-odd) are those of `states.amplitudes`. A small one changes each
event's weight in proportion to its *interference* with the Standard Model.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, product

import numpy as np

from hwwbell.analysis.records.study import Rows, Table, spectra, with_error
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.coupling_limits import TRIED, coupling_limits
from hwwbell.analysis.studies.sampling import angles_on_workers
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.inputs import standard_orientation
from hwwbell.models.networks import Regressor, cross_predict
from hwwbell.models.optimisation import Examples, trained_pair
from hwwbell.models.reconstruction import ENCODINGS, Angles, network_inputs
from hwwbell.models.settings import Optimiser
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics import states
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import correlation, mean_and_error
from hwwbell.physics.event_random import half
from hwwbell.physics.frames import Decay, direction
from hwwbell.physics.states import COUPLINGS, amplitudes, coupling_weights, decay_amplitudes
from hwwbell.samples import record
from hwwbell.samples.patterns import open_files

COPIES = 10
"""The number of isotropic decays that are drawn for each of Pythia's decays."""
QUANTILE_BINS = 20


def _observables(angles: Decay | Angles) -> Columns:
    """Return each observable of `ANGULAR`, from true or sampled lepton directions."""
    return {name: function(angles.plus, angles.minus) for name, function in ANGULAR.items()}


def _true_decay(dataset: str) -> Decay:
    """Return the true decay angles and W masses of all events of a bundled `dataset`."""
    (source,) = open_files(f"bundled:{dataset}")
    return record.true_decay(source.read(0, source.events))


def against_pythia() -> Rows:
    """Check the reweighting to anomalous couplings against Pythia's own decays.

    Each row has the mean of one observable in Pythia's decays, its mean in reweighted isotropic
    decays, and the pull between them. Pythia keeps the Standard Model's W masses whatever the
    couplings, so here the weights are normalised at each pair of masses.
    """
    rows, random = [], np.random.default_rng(0)
    for name, (dataset, terms) in CASES.pythia_decays.items():
        generated = _true_decay(dataset)
        masses = generated.mass_plus, generated.mass_minus, generated.mass
        copied = [np.tile(mass, COPIES) for mass in masses]
        cosines, half_turns = random.uniform(-1, 1, (2, 2, len(copied[0])))
        isotropic = Decay(*direction(cosines, np.pi * half_turns), *copied)
        norm = np.linalg.norm(np.tensordot(terms, amplitudes(*copied), 1), axis=1)
        weight = np.abs(terms @ decay_amplitudes(isotropic) / norm) ** 2
        reweighted = _observables(isotropic)
        for observable, values in _observables(generated).items():
            theirs = mean_and_error(values, np.ones(len(values)))
            ours = mean_and_error(reweighted[observable], weight)
            means = with_error("pythia", *theirs) | with_error("reweighted", *ours)
            pull = (ours[0] - theirs[0]) / np.hypot(theirs[1], ours[1])
            rows.append({"decays": name, "observable": observable, **means, "pull": pull})
    return rows


def _masses() -> Table:
    """Tabulate the spectrum of the lighter W's mass for several values of the couplings.

    At each pair of W masses, a coupling scales the rate by the ratio of the sums of |amplitude|^2.
    """
    heavy, light, probability = states.mass_spectrum(400)
    of_terms = amplitudes(heavy, light, states.HIGGS_MASS)

    def rate(terms: tuple[float, float, float]) -> Array:
        return (np.abs(np.tensordot(terms, of_terms, 1)) ** 2).sum(axis=1)

    standard = 1, 0, 0
    couplings = {"a = 0.5": (1, 0.5, 0), "a = −0.5": (1, -0.5, 0), "b = 1": (1, 0, 1)}
    cases = {"Standard Model": standard, **couplings, "CP-odd": (0, 0, 1)}
    weights = {name: probability * rate(terms) / rate(standard) for name, terms in cases.items()}
    curves = {name: (light, weight) for name, weight in weights.items()}
    decay = _true_decay("hww_sm_truth")
    lighter = np.minimum(decay.mass_plus, decay.mass_minus)
    curves["Pythia's Standard Model"] = lighter, np.ones(len(lighter))
    rows = spectra([*range(5, 51, 5), 65], curves)
    for row, name in product(rows, cases):
        del row[f"{name}_error"]  # an integral has no statistical error
    rates = ", ".join(f"{weights[name].sum():.2f} at {name}" for name in couplings)
    return Table("masses", rows, {"rates": rates})


def _templates(data: TrainingEvents) -> Array:
    """Return each event's weight in the templates up, down and pure: (event, coupling, 3)."""
    return coupling_weights(data.decay, data.weight).reshape(len(data), len(COUPLINGS), 3)


def _interference(data: TrainingEvents) -> Array:
    """Return the derivative of each event's weight by each coupling at zero: (event, coupling)."""
    up, down, _ = np.moveaxis(_templates(data), -1, 0)
    return up - down


def _weight_at(data: TrainingEvents, coupling: str, value: float) -> Array:
    """Return each event's weight at the value c of one coupling: SM + c (up - down) + c^2 pure."""
    return data.weight + _templates(data)[:, COUPLINGS.index(coupling)] @ [value, -value, value**2]


def _distributions(data: TrainingEvents, levels: dict[str, Columns]) -> Table:
    """Tabulate the spectra of the angular observables, at each of the `levels`: true or sampled."""
    is_signal = data.process == 0
    weights = {
        "signal": data.weight * is_signal,
        "product state": data.weight_if("product") * is_signal,
        "a = −0.5": _weight_at(data, "even", -0.5) * is_signal,
        "b = 1": _weight_at(data, "odd", 1) * is_signal,
    }
    if not is_signal.all():
        weights["backgrounds"] = data.weight * ~is_signal
    rows = []
    for level, (name, edges) in product(levels, CASES.coupling_spectra.items()):
        values = levels[level][name]
        known = np.isfinite(values)
        curves = {case: (values, weight) for case, weight in weights.items() if weight[known].any()}
        rows += spectra(edges, curves, observable=f"{level} {name.upper()}")
    return Table("distributions", rows)


def _correlations(data: TrainingEvents, levels: dict[str, Columns]) -> Table:
    """Tabulate the correlation of each pair of angular observables in the signal."""
    own, rows = data.has_truth(), Rows()
    for first, second in combinations(ANGULAR, 2):
        row: dict[str, object] = {"pair": f"{first}, {second}"}
        for level, values in levels.items():
            row[level] = correlation(values[first][own], values[second][own], data.weight[own])
        rows.append(row)
    return Table("correlations", rows)


def _inputs_and_signs(data: TrainingEvents) -> tuple[Array, Array]:
    """Return the network's inputs, and the sign of each of its three targets: (event, 3).

    The inputs are the same for an event and its mirror image, whose CP-odd interference is
    opposite. The sign of that target therefore says whether the event was mirrored.
    """
    frame, unchanged = standard_orientation(data.events), np.ones(len(data))
    signs = np.column_stack([unchanged, unchanged, frame.flip_y * frame.flip_z])
    return network_inputs(ENCODINGS["oriented"].features(data.events), np.zeros(0)), signs


def _learned(training: TrainingEvents, data: TrainingEvents, examples: int, rounds: int) -> Array:
    """Return the optimal observable of the leptons and MET for each coupling: (event, coupling).

    The optimal observable is the interference over the rate, each averaged over the neutrinos'
    unmeasured momenta. A network learns the rate and the two interferences by regression, on about
    `examples` new decays of the `training` events, and is then applied to `data`.
    """
    parts = []
    for copy in training.signal_copies(examples, 0):
        (inputs, signs), weight = _inputs_and_signs(copy), copy.generated_weight
        targets = signs * np.column_stack([copy.weight, _interference(copy)]) / weight[:, None]
        parts.append(Examples(copy.event_id, inputs, targets.astype(np.float32), weight))
    inputs, signs = _inputs_and_signs(data)
    build = partial(Regressor, inputs.shape[1], targets=3, width=64, depth=3)
    optimiser = Optimiser(rounds=rounds, steps_per_round=500)
    pair = trained_pair(build, Examples.joined(parts), optimiser, 0)
    rate, interference = np.hsplit(signs * cross_predict(pair, inputs, data.event_id), [1])
    return interference / np.maximum(rate, 0.05)


def _information(data: TrainingEvents, coupling: str, observables: Columns) -> Rows:
    """Return the share of the Fisher information on a coupling that each observable keeps.

    The Fisher information is the sum of slope^2 / rate, where the slope is the rate's derivative by
    the coupling. For the whole decay the sum is over events, and for an observable it is over bins
    with equal numbers of events.
    """
    weight, halves, rows = data.weight, half(data.event_id), []
    slope = _interference(data)[:, COUPLINGS.index(coupling)]
    slope = slope - weight * slope.sum() / weight.sum()  # the total rate is not used
    whole = np.sum(slope**2 / weight)
    for name, values in observables.items():
        edges = np.quantile(values, np.arange(1, QUANTILE_BINS) / QUANTILE_BINS)
        in_bins = partial(np.bincount, np.digitize(values, edges), minlength=QUANTILE_BINS)
        rate, variance = in_bins(weight).clip(1e-300), in_bins(slope**2)
        # The product of two independent halves has no square of the noise in it.
        first, second = (2 * in_bins(slope * (halves == index)) for index in (0, 1))
        product_variance = (first + second) ** 2 * variance + 4 * variance**2
        share = np.sum(first * second / rate) / whole
        error = np.sqrt(np.sum(product_variance / rate**2)) / whole
        names = {"coupling": f"CP-{coupling}", "observable": name}
        rows.append(names | with_error("share", share, error))
    return rows


def smeft(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study smeft`: observables for anomalous couplings, and their limits."""
    config, data = subject.config, subject.region
    check_models(config, angles=True)
    own = data.has_truth() & (data.weight != 0)
    signal = data[own]
    examples, rounds = subject.sized((0, 1), (600_000, 12), (4_000_000, 80))
    shared = subject.share(subject.events), subject.share(signal)
    learning = subject.client.submit(_learned, *shared, examples, rounds, pure=False)

    truth = _observables(data.decay)
    samples = _observables(angles_on_workers(subject, data, subject.sampling))
    levels = {"true": truth, "sampled": {name: draws[0] for name, draws in samples.items()}}
    yield _distributions(data, levels)
    yield _correlations(data, levels)
    yield Table("pythia", against_pythia())
    yield _masses()

    rows = []
    for coupling, learned in zip(COUPLINGS, learning.result().T, strict=True):
        *angular, feature = TRIED[coupling]
        observables = {
            **{f"true {name}": truth[name][own] for name in angular},
            **{f"reconstructed {name}": samples[name].mean(axis=0)[own] for name in angular},
            feature: getattr(signal.events, feature),
            "network on leptons and MET": learned,
        }
        rows += _information(signal, coupling, observables)
    yield Table("information", rows)
    yield from coupling_limits(subject)
