"""The analytic reconstruction's I3, and its classical unfolding (appendix D of the paper).

A *migration* matrix counts the events in each measured bin (row) and true bin (column). With each
column scaled to a sum of one it is the *response*: the probability of measuring each bin.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from hwwbell.analysis.records.study import Rows, Table, spectra, with_error
from hwwbell.analysis.stats.unfolding import METHODS
from hwwbell.analysis.studies.sampling import angles_here, angles_on_workers
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.settings import Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import correlation, ks_distance

TRUE_EDGES, MEASURED_EDGES = np.linspace(-26, 30, 21), np.linspace(-26, 30, 41)
STATES = ("entangled", "product")
UNFOLDED_EVENTS = 165_000
"""The number of signal events that the paper unfolds."""


def analytic_i3(signal: TrainingEvents) -> tuple[Array, float]:
    """Return each event's I3 from the analytic neutrinos, and the share with a real solution."""
    angles = angles_here(signal, Reconstruction(method="analytic"), BUNDLED_MODELS)
    assert angles.solved is not None
    return angles.i3.mean(axis=0), float(np.average(angles.solved, weights=signal.weight))


def _learned_i3(subject: Subject, signal: TrainingEvents) -> Columns:
    """Return each event's I3 from the regression and the configured cDDPM, if they are trained."""
    config, methods = subject.config, [Reconstruction(method="regression")]
    if config.reconstruction.method == "cddpm":
        methods.append(config.reconstruction)
    trained = [x for x in methods if (config.models / MODEL_FILES[x.method]).exists()]
    return {x.method: angles_on_workers(subject, signal, x).i3.mean(axis=0) for x in trained}


def _migration(truth: Array, measured: Array, weight: Array) -> Array:
    """Return the migration matrix of weighted events: (measured bin, true bin)."""
    return np.histogram2d(measured, truth, (MEASURED_EDGES, TRUE_EDGES), weights=weight)[0].clip(0)


def discrimination(signal: TrainingEvents, measured: Columns) -> Rows:
    """Return the KS distance between the entangled and the product state, in each kind of I3.

    The kinds are the true I3 and each of the `measured` ones. For the last row, the true spectra of
    both states are folded through the entangled state's analytic response, as the paper does.
    """
    truth = signal.true_i3
    entangled, product = (signal.weight_if(state) for state in STATES)
    rows: Rows = []
    for name, i3 in {"truth": truth, **measured}.items():
        distance = ks_distance(i3, entangled, product)
        rows.append({"i3": name, "ks": distance, "correlation": correlation(i3, truth, entangled)})
    migration = _migration(truth, measured["analytic"], entangled)
    response = migration / np.maximum(migration.sum(axis=0), 1e-300)
    true = [np.histogram(truth, TRUE_EDGES, weights=weight)[0] for weight in (entangled, product)]
    distance = ks_distance(MEASURED_EDGES[:-1], *(response @ spectrum for spectrum in true))
    rows.append({"i3": "analytic, one response for both", "ks": distance})
    return [{**row, "share_of_truth": row["ks"] / rows[0]["ks"]} for row in rows]


def _unfold_toys(method: str, simulated: Array, actual: Array, toys: int) -> tuple[Array, Array]:
    """Unfold Poisson draws of the `actual` migration matrix with the `simulated` one.

    The result is the estimates and the errors that the method quotes, each as (toy, true bin).
    """
    prior, random = simulated.sum(axis=0), np.random.default_rng(0)
    draws = random.poisson(actual.sum(axis=1), (toys, len(actual))).astype(float)
    results = [METHODS[method](simulated / prior, prior, counts) for counts in draws]
    return np.array([x for x, _ in results]), np.sqrt([np.diag(matrix) for _, matrix in results])


def _quality(truth: Array, estimates: Array, errors: Array) -> dict[str, float]:
    """Return a method's relative bias and error, and its coverage, over all toys and bins.

    The coverage is the share of the `estimates` that are within one error of the `truth`.
    """
    bias, spread = estimates.mean(axis=0) - truth, estimates.std(axis=0, ddof=1)
    return {
        "median_bias": np.median(np.abs(bias / truth)),
        "median_error": np.median(errors / truth),
        "bias_squared_over_variance": (bias**2).sum() / (spread**2).sum(),
        "coverage": np.mean(np.abs(estimates - truth) < errors),
    }


def _methods(subject: Subject, signal: TrainingEvents, measured: Array) -> Iterator[Table]:
    """Tabulate how well each method unfolds toys of the entangled and of the product state.

    Both are unfolded with the entangled state's response and prior, as real data would be.
    """
    toys = subject.given_toys or subject.sized(20, 200, 2000)
    whole = [_migration(signal.true_i3, measured, signal.weight_if(state)) for state in STATES]
    filled = np.all([matrix.sum(axis=0) > 0 for matrix in whole], axis=0)
    entangled, product = (matrix[:, filled] * UNFOLDED_EVENTS / matrix.sum() for matrix in whole)
    rows, estimates = Rows(), {}
    for state, actual in zip(STATES, (entangled, product), strict=True):
        results = subject.map(_unfold_toys, METHODS, entangled, actual, toys)
        for method, (found, errors) in zip(METHODS, results, strict=True):
            quality = _quality(actual.sum(axis=0), found, errors)
            rows.append({"data": f"{state} data", "method": method, **quality})
            estimates[state, method] = found / actual.sum()
    yield Table("methods", rows, {"toys": toys, "events": UNFOLDED_EVENTS})

    regularised = [method for method in METHODS if method != "inversion"]
    rows = spectra(TRUE_EDGES, {"truth": (signal.true_i3, signal.weight_if("product"))})
    for method in regularised:
        shares = estimates["product", method]
        means, spreads = shares.mean(axis=0), shares.std(axis=0, ddof=1)
        for row, mean, spread in zip(compress(rows, filled), means, spreads, strict=True):
            row |= with_error(method, mean, spread)
    yield Table("spectrum", rows)


def _response(signal: TrainingEvents, analytic: Array, solved: float) -> Table:
    """Tabulate the response of the analytic I3. `solved` is the share with a real solution."""
    migration = _migration(signal.true_i3, analytic, signal.weight)
    filled = migration.sum(axis=0) > 0
    response = migration[:, filled] / migration[:, filled].sum(axis=0)
    pairs_of_true_bins = np.triu_indices(filled.sum(), 1)
    alike = np.corrcoef(response.T)[pairs_of_true_bins].mean()
    true, measured = ((edges[1:] + edges[:-1]) / 2 for edges in (TRUE_EDGES, MEASURED_EDGES))
    rows = [
        {"true_I₃": true[filled][column], "analytic_I₃": measured[row], "probability": value}
        for (row, column), value in np.ndenumerate(response)
    ]
    return Table("response", rows, {"solved": solved, "correlation": alike})


def unfolding(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study unfolding`: the response of I3, and five unfolding methods."""
    signal = subject.region[subject.region.has_truth()]
    analytic, solved = analytic_i3(signal)
    yield _response(signal, analytic, solved)
    measured = {"analytic": analytic, **_learned_i3(subject, signal)}
    yield Table("discrimination", discrimination(signal, measured))
    yield from _methods(subject, signal, analytic)
