"""The analytic reconstruction's I3, and its classical unfolding (appendix D of the paper)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.stats.unfolding import METHODS
from hwwbell.analysis.studies.recipe import in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import correlation, ks_distance

__all__ = ["discrimination", "signal_i3", "unfolding"]

TRUE_EDGES, MEASURED_EDGES = np.linspace(-26, 30, 21), np.linspace(-26, 30, 41)
STATES = ("entangled", "product")


def signal_i3(subject: Subject) -> tuple[TrainingEvents, dict[str, Array], float]:
    """The signal in the paper's region, its I3 by each method at hand, and the share solved."""
    data, config = in_signal_region(subject.events), subject.config
    signal = data[data.has_truth()]
    methods = [Reconstruction(method="analytic"), Reconstruction(method="regression")]
    methods += [config.reconstruction] if config.reconstruction.method == "cddpm" else []
    found = {
        x.method: reconstruct_angles(signal.events, signal.event_id, x, config.models)
        for x in methods
        if x.method == "analytic" or Path(config.models, MODEL_FILES[x.method]).exists()
    }
    solved = float(np.average(found["analytic"].solved, weights=signal.weight))  # type: ignore[arg-type]
    return signal, {name: angles.i3.mean(axis=0) for name, angles in found.items()}, solved


def _migration(truth: Array, measured: Array, weight: Array) -> Array:
    return np.histogram2d(measured, truth, (MEASURED_EDGES, TRUE_EDGES), weights=weight)[0].clip(0)


def discrimination(signal: TrainingEvents, measured: dict[str, Array]) -> Rows:
    """The KS distance between the entangled and the product state in each kind of I3."""
    truth, weights = signal.true_i3, [signal.weight_if(state) for state in STATES]
    rows: Rows = [
        {
            "i3": name,
            "ks": ks_distance(x, *weights),
            "correlation": correlation(x, truth, weights[0]),
        }
        for name, x in ({"truth": truth} | measured).items()
    ]
    matrix = _migration(truth, measured["analytic"], weights[0])
    response = matrix / np.maximum(matrix.sum(axis=0), 1e-300)
    folded = [response @ np.histogram(truth, TRUE_EDGES, weights=x)[0] for x in weights]
    rows.append(
        {"i3": "analytic, one response for both", "ks": ks_distance(np.arange(40), *folded)}
    )
    return [row | {"share_of_truth": row["ks"] / rows[0]["ks"]} for row in rows]


def _toys(method: str, simulated: Array, actual: Array, toys: int) -> dict[str, Any]:
    """Unfold Poisson draws of one migration matrix with the response of another."""
    prior, truth, random = simulated.sum(axis=0), actual.sum(axis=0), np.random.default_rng(0)
    found = [
        METHODS[method](simulated / prior, prior, counts)
        for counts in random.poisson(actual.sum(axis=1), (toys, len(actual))).astype(float)
    ]
    estimates, errors = np.array([(x, np.sqrt(np.diag(matrix))) for x, matrix in found]).swapaxes(
        0, 1
    )
    bias, spread = estimates.mean(axis=0) - truth, estimates.std(axis=0, ddof=1)
    return {
        "median_bias": np.median(np.abs(bias / truth)),
        "median_error": np.median(errors / truth),
        "bias_squared_over_variance": (bias**2).sum() / (spread**2).sum(),
        "coverage": np.mean(np.abs(estimates - truth) < errors),
        "mean": estimates.mean(axis=0) / truth.sum(),
        "spread": spread / truth.sum(),
    }


def _methods(subject: Subject, signal: TrainingEvents, measured: Array) -> Iterator[Table]:
    matrices = {x: _migration(signal.true_i3, measured, signal.weight_if(x)) for x in STATES}
    filled = np.all([x.sum(axis=0) > 0 for x in matrices.values()], axis=0)
    events = 165_000  # as many as the paper unfolds
    toys = subject.given_toys or subject.sized(20, 200, 2000)
    matrices = {name: x[:, filled] * events / x.sum() for name, x in matrices.items()}
    cases = [(state, method) for state in STATES for method in METHODS]
    jobs = [(method, matrices["entangled"], matrices[state], toys) for state, method in cases]
    found = dict(zip(cases, subject.map(_toys, jobs), strict=True))
    rows = spectra(TRUE_EDGES, {"truth": (signal.true_i3, signal.weight_if("product"))})
    for (state, method), result in found.items():
        shape = result.pop("mean"), result.pop("spread")
        for position, value, spread in zip(np.flatnonzero(filled), *shape, strict=True):
            if state == "product" and method != "inversion":
                rows[position] |= {method: value, f"{method}_error": spread}
    yield Table(
        "methods",
        f"Bias and coverage of 68% intervals in {toys} toys of {events:,} signal events, unfolded "
        "with the Standard Model's response and prior. That is right only for the entangled state.",
        [{"data": f"{state} data", "method": method, **x} for (state, method), x in found.items()],
        Plot("method", ("coverage",), "Coverage (0.68 is nominal)", panel="data"),
    )
    yield Table(
        "spectrum",
        "The product state's I3, unfolded by the regularised methods: mean and spread of the toys.",
        rows,
        Plot("i3", ("truth", *list(METHODS)[:-1]), "Density", "I₃", kind="spectra"),
    )


def unfolding(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    signal, measured, solved = signal_i3(subject)
    matrix = _migration(signal.true_i3, measured["analytic"], signal.weight)
    filled = matrix.sum(axis=0) > 0
    response = matrix[:, filled] / matrix[:, filled].sum(axis=0)
    alike = np.corrcoef(response.T)[np.triu_indices(filled.sum(), 1)].mean()
    true, found = ((edges[1:] + edges[:-1]) / 2 for edges in (TRUE_EDGES, MEASURED_EDGES))
    yield Table(
        "response",
        f"The analytic I3 given the true one, for the signal in the paper's region. {solved:.0%} "
        f"of the events are solved, and the true bins' responses correlate at {alike:.2f}.",
        [
            {"true_I₃": true[filled][j], "analytic_I₃": found[i], "probability": value}
            for (i, j), value in np.ndenumerate(response)
        ],
        Plot("true_I₃", ("probability",), "Probability", group="analytic_I₃", kind="matrix"),
    )
    yield Table(
        "discrimination",
        "How far apart the entangled and the product state are in each kind of I3. Folding both "
        "through one response, as the paper does, ignores that the response depends on the state.",
        discrimination(signal, measured),
        Plot("i3", ("ks",), "KS distance"),
    )
    yield from _methods(subject, signal, measured["analytic"])
