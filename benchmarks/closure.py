"""The quality of a reconstruction, on events that it was not trained on.

    python benchmarks/closure.py [--model DIR] [--config CONFIG] [--method M]

Every event is reconstructed by the other fold's network. Errors are of per-event differences, which
keep the correlation between an event's true and reconstructed values.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import hwwbell
from hwwbell.analysis.inputs import open_inputs
from hwwbell.analysis.selection import select
from hwwbell.analysis.training import training_events
from hwwbell.models.boosted_trees import ks_distance
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import passes
from hwwbell.processors.cluster import local_client

BINNINGS = {
    "nine bins": [-10, -7, -5, -3.5, -2, 2, 3.5, 5, 7, 10],
    "full range": [-26, -15, -10, -7, -5, -3.5, -2, 2, 3.5, 5, 7, 10, 14, 18, 22, 26, 30],
}


def closure(truth, samples, weight):
    """One line: per-bin residuals, KS distance and bias, each beside its statistical noise."""
    line = []
    for name, edges in BINNINGS.items():
        true, found = (
            np.digitize(x, edges)[..., None] == np.arange(1, len(edges)) for x in (truth, samples)
        )
        change, total = found.mean(axis=0) - true, weight @ true
        residual, error = weight @ change / total, np.sqrt(weight**2 @ change**2) / total
        rms, noise = (np.sqrt(np.mean(x**2)) for x in (residual, error))
        p_value = stats.chi2.sf(np.sum((residual / error) ** 2), len(total))
        line.append(f"{name}: rms {rms:.1%} (noise {noise:.1%}, p {p_value:.2f})")
    both = np.concatenate([truth, samples.ravel()])
    weights = np.concatenate([weight, np.tile(weight, len(samples))])
    is_true = np.arange(len(both)) < len(truth)
    distance = ks_distance(both, weights * is_true, weights * ~is_true)
    line.append(f"KS {distance:.4f} (noise {0.83 * np.linalg.norm(weight) / weight.sum():.4f})")
    change, mean = samples.mean(axis=0) - truth, np.average(truth, weights=weight)
    bias, error = weight @ change / weight.sum(), np.linalg.norm(weight * change) / weight.sum()
    return "; ".join([*line, f"mean {mean:.2f}, bias {bias:+.2f} ± {error:.2f}"])


def posterior(truth, samples, weight):
    """The posterior mean's correlation with the truth, and how uniform the truth's rank is."""
    covariance = np.cov(truth, samples.mean(axis=0), aweights=np.abs(weight))
    line = f"correlation {covariance[0, 1] / np.sqrt(np.diag(covariance).prod()):.3f}"
    if len(samples) == 1:
        return line
    rank = (samples < truth).sum(axis=0) * 8 // (len(samples) + 1)
    share, variance = (np.bincount(rank, (weight / weight.sum()) ** n, 8) for n in (1, 2))
    p_value = stats.chi2.sf(np.sum((share - 1 / 8) ** 2 / variance), 7)
    worst = np.abs(8 * share - 1).max()
    return f"{line}; rank octiles within {worst:.1%} of uniform (p {p_value:.2f})"


def report(data, models, method="cddpm", **options):
    truth = event_i3(data.decay.plus, data.decay.minus)
    inside = passes(data.events, PAPER_SIGNAL_REGION) & np.isfinite(truth)
    groups = {name: inside & (data.process == i) for i, name in enumerate(data.processes)}
    for name, chosen in (
        (groups | {None: inside}).items() if method == "cddpm" else [*groups.items()][:1]
    ):
        sampling = {"tag": name, "samples": 31 if name == data.processes[0] else 7, **options}
        settings = Reconstruction(method=method, **(sampling if method == "cddpm" else {}))
        angles = reconstruct_angles(data.events[chosen], data.event_id[chosen], settings, models)
        arguments = truth[chosen], angles.i3, data.weight[chosen]
        print(f"{name or 'mixture, no tag'} ({chosen.sum():,} events)")
        print(f"  {closure(*arguments)}\n  {posterior(*arguments)}")
        if angles.solved is not None:
            print(f"  solved {np.average(angles.solved, weights=data.weight[chosen]):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=BUNDLED_MODELS)
    parser.add_argument("--config", default="default")
    parser.add_argument("--method", default="cddpm")
    parser.add_argument("--precision", default="float32")
    given = parser.parse_args()
    config = hwwbell.load_config(given.config)
    with local_client() as client, tempfile.TemporaryDirectory() as cache:
        events = training_events(config, select(client, config, open_inputs(config), Path(cache)))
    report(events, given.model, given.method, precision=given.precision)
