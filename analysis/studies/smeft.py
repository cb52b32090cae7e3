"""Observables for anomalous HWW couplings (appendix H of the paper), and what they can see."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.studies.coupling_limits import coupling_limits
from hwwbell.analysis.studies.recipe import in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.folds import cross_predict
from hwwbell.models.networks import Regressor
from hwwbell.models.optimisation import Examples, trained_pair
from hwwbell.models.reconstruction import network_inputs, reconstruct_angles
from hwwbell.models.settings import Optimiser
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import correlation, mean_and_error
from hwwbell.physics.couplings import COUPLINGS, amplitudes, coupling_weights, decay_amplitudes
from hwwbell.physics.event_random import half
from hwwbell.physics.frames import Decay, direction
from hwwbell.physics.orientation import standard_orientation
from hwwbell.physics.states import HIGGS_MASS, mass_spectrum
from hwwbell.samples import record
from hwwbell.samples.patterns import open_files

__all__ = ["against_pythia", "smeft"]

EDGES = {
    "o_cp": np.linspace(-9, 9, 19),
    "o_odd": np.linspace(-9, 9, 19),
    "o_hw": np.r_[-2:1.3:0.25],
}
PYTHIA = {
    "Standard Model": ("hww_sm_truth", (1, 0, 0)),
    "CP-odd": ("hww_cp_odd_truth", (0, 0, 1)),
    "mixed, b = 1": ("hww_cp_mixed_truth", (1, 0, 1)),
}
"""Each bundled sample, and its Standard Model, a and b terms. Pythia's etaParity is 2 b."""
COPIES = 10


def _values(decay: Decay) -> Columns:
    return {name: function(decay.plus, decay.minus) for name, function in ANGULAR.items()}


def _true_decay(name: str) -> Decay:
    (source,) = open_files(f"bundled:{name}")
    return record.true_decay(source.read(0, source.events))


def against_pythia() -> Rows:
    """Mean observables of Pythia's own decays, and of isotropic ones that are reweighted.

    Pythia keeps the Standard Model's W masses whatever the couplings, so here the weights are
    normalised at each pair of masses.
    """
    rows, random = [], np.random.default_rng(0)
    for name, (dataset, terms) in PYTHIA.items():
        own = _true_decay(dataset)
        masses = [np.tile(x, COPIES) for x in (own.mass_plus, own.mass_minus, own.mass)]
        cosines, turns = random.uniform(-1, 1, (2, 2, len(masses[0])))
        isotropic = Decay(*direction(cosines, np.pi * turns), *masses)
        norm = np.linalg.norm(np.tensordot(terms, amplitudes(*masses), 1), axis=1)
        weight, values = np.abs(terms @ decay_amplitudes(isotropic) / norm) ** 2, _values(isotropic)
        for key, theirs in _values(own).items():
            pythia, error = mean_and_error(theirs, np.ones(len(theirs)))
            ours, our_error = mean_and_error(values[key], weight)
            rows.append(
                {"decays": name, "observable": key, "pythia": pythia, "pythia_error": error}
                | {"reweighted": ours, "reweighted_error": our_error}
                | {"pull": (ours - pythia) / np.hypot(error, our_error)}
            )
    return rows


def _masses() -> Table:
    heavy, light, probability = mass_spectrum(400)
    states = amplitudes(heavy, light, HIGGS_MASS)
    cases = {"Standard Model": (1, 0, 0), "a = 0.5": (1, 0.5, 0), "a = −0.5": (1, -0.5, 0)}
    cases |= {"b = 1": (1, 0, 1), "CP-odd": (0, 0, 1)}
    rates = {x: (np.abs(np.tensordot(c, states, 1)) ** 2).sum(axis=1) for x, c in cases.items()}
    weights = {name: probability * x / rates["Standard Model"] for name, x in rates.items()}
    edges = np.r_[5:51:5, 65]
    rows = spectra(edges, {name: (light, weight) for name, weight in weights.items()})
    rows = [{key: x for key, x in row.items() if not key.endswith("_error")} for row in rows]
    decay = _true_decay(PYTHIA["Standard Model"][0])
    lighter = np.minimum(decay.mass_plus, decay.mass_minus)
    pythia = spectra(edges, {"Pythia's Standard Model": (lighter, np.ones(len(lighter)))})
    changes = ", ".join(f"{x.sum():.2f} at {name}" for name, x in list(weights.items())[1:4])
    names = (*cases, "Pythia's Standard Model")
    return Table(
        "masses",
        f"The W* mass at leading order. The decay rate over the Standard Model's is {changes}.",
        [ours | theirs for ours, theirs in zip(rows, pythia, strict=True)],
        Plot("mass", names, "Density [1/GeV]", "W* mass [GeV]", kind="spectra"),
    )


def _interference(data: TrainingEvents) -> Array:
    """The derivative of each event's weight by each coupling: (events, 2)."""
    weights = coupling_weights(data.decay, data.weight)
    return weights[:, 0::3] - weights[:, 1::3]


def _distributions(data: TrainingEvents, levels: dict[str, Columns]) -> Iterator[Table]:
    is_signal, terms = data.process == 0, coupling_weights(data.decay, data.weight)
    cases = {"signal": data.weight, "product state": data.weight_if("product")}
    cases["a = −0.5"] = data.weight + terms[:, :3] @ [-0.5, 0.5, 0.25]
    cases["b = 1"] = data.weight + terms[:, 3:] @ [1, -1, 1]
    cases = {name: weight * is_signal for name, weight in cases.items()}
    cases |= {"backgrounds": data.weight * ~is_signal} if not is_signal.all() else {}
    rows = []
    for level, values in levels.items():
        for name, edges in EDGES.items():
            known = {k: x for k, x in cases.items() if x[np.isfinite(values[name])].any()}
            curves = {case: (values[name], weight) for case, weight in known.items()}
            rows += spectra(edges, curves, observable=f"{level} O_{name[2:].upper()}")
    yield Table(
        "distributions",
        "The per-event observables in the paper's signal region. A CP-odd coupling makes the "
        "true O_ODD asymmetric, and leaves the paper's O_CP symmetric.",
        rows,
        Plot("", tuple(cases), "Density", panel="observable", kind="spectra"),
    )
    own, names = is_signal & np.isfinite(data.true_i3), list(ANGULAR)
    yield Table(
        "correlations",
        "The linear correlation of each pair of observables in the Standard Model signal.",
        [
            {"pair": f"{a}, {b}"}
            | {k: correlation(x[a][own], x[b][own], data.weight[own]) for k, x in levels.items()}
            for i, a in enumerate(names)
            for b in names[i + 1 :]
        ],
        Plot("pair", tuple(levels), "Correlation"),
    )


def _learned(training: TrainingEvents, data: TrainingEvents, examples: int, rounds: int) -> Array:
    """The best that a network makes of leptons and MET: the interference over the rate."""

    def given(events: TrainingEvents) -> tuple[Array, Array]:
        # These features cannot tell an event from its mirror image, whose b term is opposite.
        frame = standard_orientation(events.events)
        signs = np.ones((len(events), 3))
        signs[:, 2] = frame.flip_y * frame.flip_z
        return network_inputs(ENCODINGS["oriented"].features(events.events), np.zeros(0)), signs

    parts = []
    for copy in training.signal_copies(examples, 0):
        (inputs, signs), weight = given(copy), copy.generated_weight
        targets = signs * np.column_stack([copy.weight, _interference(copy)]) / weight[:, None]
        parts.append(Examples(copy.event_id, inputs, targets.astype(np.float32), weight))
    (inputs, signs), optimiser = given(data), Optimiser(rounds=rounds, steps_per_round=500)
    build = partial(Regressor, inputs.shape[1], 3, 64, 3)
    pair = trained_pair(build, Examples.joined(parts), optimiser, 0)
    found = signs * cross_predict(pair, inputs, data.event_id)
    return found[:, 1:] / np.maximum(found[:, :1], 0.05)


def _information(data: TrainingEvents, observables: dict[str, Columns]) -> Rows:
    """The share of the full decay's Fisher information that each observable keeps, in 20 bins."""
    weight, halves, rows = data.weight, half(data.event_id), []
    for coupling, slope in zip(COUPLINGS, _interference(data).T, strict=True):
        slope = slope - weight * slope.sum() / weight.sum()  # the rate is not used
        whole = np.sum(slope**2 / weight)
        for name, values in observables[coupling].items():
            cell = np.digitize(values, np.quantile(values, np.arange(1, 20) / 20))
            rate = np.bincount(cell, weight, 20).clip(1e-300)
            # The product of two independent halves has no square of the noise in it.
            first, second = (2 * np.bincount(cell, slope * (halves == i), 20) for i in (0, 1))
            variance = np.bincount(cell, slope**2, 20)
            spread = (first + second) ** 2 * variance + 4 * variance**2
            rows.append(
                {"coupling": f"CP-{coupling}", "observable": name}
                | {"share": np.sum(first * second / rate) / whole}
                | {"share_error": np.sqrt(np.sum(spread / rate**2)) / whole}
            )
    return rows


def smeft(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    config, data = subject.config, in_signal_region(subject.events)
    check_models(config, angles=True)
    own = data.has_truth() & (data.weight != 0)
    sizes = subject.sized((0, 1), (600_000, 12), (4_000_000, 80))
    given = subject.share(subject.events), subject.share(data[own])
    learning = subject.client.submit(_learned, *given, *sizes, pure=False)

    angles = reconstruct_angles(data.events, data.event_id, subject.sampling, config.models)
    samples = {name: function(angles.plus, angles.minus) for name, function in ANGULAR.items()}
    truth = _values(data.decay)
    yield from _distributions(
        data, {"true": truth, "sampled": {k: x[0] for k, x in samples.items()}}
    )
    yield Table(
        "pythia",
        "The reweighting against Pythia's own Standard Model, CP-odd and mixed decays, uncut.",
        against_pythia(),
        Plot("observable", ("pythia", "reweighted"), "Mean", panel="decays"),
    )
    yield _masses()

    tried = {"even": (("o_hw",), "mll"), "odd": (("o_cp", "o_odd"), "signed_dphi_ll")}
    observables = {
        coupling: {f"true {x}": truth[x][own] for x in names}
        | {f"reconstructed {x}": samples[x].mean(axis=0)[own] for x in names}
        | {feature: getattr(data.events, feature)[own], "network on leptons and MET": learned}
        for (coupling, (names, feature)), learned in zip(
            tried.items(), learning.result().T, strict=True
        )
    }
    yield Table(
        "information",
        "The share of the information on each coupling, of all that the true decay holds, that "
        "an observable keeps. It is of the interference's shape, for the signal in the paper's "
        "region. The CP-odd interference needs the two neutrinos apart, which nothing measures.",
        _information(data[own], observables),
        Plot("observable", ("share",), "Share of the Fisher information", panel="coupling"),
    )
    yield from coupling_limits(subject)
