"""The quality of a reconstruction, on events that it was not trained on.

    hwwbell simulate benchmarks/closure_recipes.yaml -o extra --generators .generators
    python benchmarks/closure.py [--extra extra] [--model DIR] [--config CONFIG] [--method M]

Every event is reconstructed by the other fold's network. With `--extra`, the datasets in that
folder replace the configuration's samples of the same names. With `--new-decays N`, the signal
is also decayed anew until it has so many events, which lowers the noise without a generator.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events
from hwwbell.analysis.studies.recipe import FULL_RANGE, NINE_BINS
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.models.settings import PAPER_SIGNAL_REGION, Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.comparisons import closure, correlation
from hwwbell.physics.cuts import passes
from hwwbell.processors.scheduling.cluster import local_client


def shapes(truth, samples, weight):
    nine, full = (closure(truth, samples, weight, edges) for edges in (NINE_BINS, FULL_RANGE))
    return (
        f"rms {nine['rms']:.2%} (noise {nine['rms_noise']:.2%}) in nine bins, {full['rms']:.2%} "
        f"({full['rms_noise']:.2%}) over the full range; KS {nine['ks']:.4f} "
        f"({nine['ks_noise']:.4f}); bias {nine['bias']:+.3f} ± {nine['bias_error']:.3f} of "
        f"{nine['true_mean']:.2f}"
    )


def posterior(truth, samples, weight):
    """The posterior mean's correlation with the truth, and how uniform the truth's rank is."""
    mean = samples.mean(axis=0)
    found = correlation(truth, mean, weight)
    if len(samples) == 1:
        return f"correlation {found:.3f}"
    # The mean of n samples has the posterior mean's variance plus that of the sampling over n.
    spread = np.average((mean - np.average(mean, weights=weight)) ** 2, weights=weight)
    noise = np.average(samples.var(axis=0, ddof=1), weights=weight) / len(samples)
    rank = (samples < truth).sum(axis=0) * 8 // (len(samples) + 1)
    share, variance = (np.bincount(rank, (weight / weight.sum()) ** n, 8) for n in (1, 2))
    p_value = stats.chi2.sf(np.sum((share - 1 / 8) ** 2 / variance), 7)
    many = found / (1 - noise / spread) ** 0.5 if noise < 0.9 * spread else np.nan
    return (
        f"correlation {found:.3f} for {len(samples)} samples, {many:.3f} "
        f"± {(1 - found**2) * np.linalg.norm(weight) / weight.sum():.3f} for many; rank octiles "
        f"within {np.abs(8 * share - 1).max():.1%} of uniform (p {p_value:.2f})"
    )


def report(data, models, method="cddpm", **options):
    data = data[passes(data.events, PAPER_SIGNAL_REGION) & np.isfinite(data.true_i3)]
    groups = {name: data[data.process == i] for i, name in enumerate(data.processes)} | {None: data}
    for name, own in list(groups.items())[: None if method == "cddpm" else 1]:
        sampling = {"tag": name, "samples": 31 if name == data.processes[0] else 7, **options}
        settings = Reconstruction(method=method, **(sampling if method == "cddpm" else {}))
        angles = reconstruct_angles(own.events, own.event_id, settings, models)
        arguments = own.true_i3, angles.i3, own.weight
        print(f"{name or 'mixture, no tag'} ({len(own):,} events)")
        print(f"  {shapes(*arguments)}\n  {posterior(*arguments)}")
        if angles.solved is not None:
            print(f"  solved {np.average(angles.solved, weights=own.weight):.1%}")


def report_new_decays(data, models, total, **options):
    """Copies share their event's jets and measurement errors, which the noise given leaves out."""
    settings, parts = Reconstruction(tag=data.processes[0], samples=3, **options), []
    for copy in data.signal_copies(total, seed=1):  # the training takes seed 0 by default
        own = copy[passes(copy.events, PAPER_SIGNAL_REGION)]
        angles = reconstruct_angles(own.events, own.event_id, settings, models)
        parts.append((own.true_i3, angles.i3, own.weight))
    truth, samples, weight = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    print(f"{data.processes[0]}, with new decays ({len(truth):,} events)")
    print(f"  {shapes(truth, samples, weight)}")


def simulated(config, extra=None):
    samples = config.model_dump(exclude_unset=True)["samples"]
    for name, sample in samples.items():
        if extra and (extra / name).is_dir():
            sample["datasets"] = [{"files": str(extra / name / "*.parquet")}]
    config = hwwbell.load_config(
        "clean", samples=samples, models="bundled", detector=config.detectors[0]
    )
    with local_client() as client, tempfile.TemporaryDirectory() as cache:
        selection = select(client, config, list_inputs(config), Path(cache))
        return training_events(client, config, selection)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=BUNDLED_MODELS)
    parser.add_argument("--config", default="clean")
    parser.add_argument("--extra", type=Path)
    parser.add_argument("--method", default="cddpm")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--stepwise", action="store_true", help="the teacher, not its student")
    parser.add_argument("--new-decays", type=int, default=0)
    given = parser.parse_args()
    events = simulated(hwwbell.load_config(given.config), given.extra)
    options = {"precision": given.precision, "stepwise": given.stepwise}
    report(events, given.model, given.method, **options)
    if given.new_decays:
        report_new_decays(events, given.model, given.new_decays, **options)
