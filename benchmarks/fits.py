"""A fit with its errors and the full ranking, on one core: hwwbell against cabinetry.

    python benchmarks/fits.py [--backend jax] [--peer-fits 2] [--generators .generators]
    python benchmarks/fits.py --scaling

The workspace has 300 parameters, 200 bins and an MC-statistics parameter for each bin. cabinetry's
ranking would take days, so `--peer-fits` of its fits are timed and the rest are extrapolated.
Its fastest backend is jax, which hwwbell does not depend on: install it beside. Times are CPU
seconds.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import hwwbell
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.fitter import fit
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.toys import Ensemble

BACKGROUNDS = 5
BINS_PER_CHANNEL = 20
FITS_PER_PARAMETER = 4


def systematics(random, name, nominal, count):
    """A sample's share of the systematics. All change its rate, and half of them its shape."""
    modifiers, position = [], np.linspace(-1, 1, len(nominal))
    for number in np.flatnonzero(random.random(count) < 0.3):
        size = random.normal(0, 0.015)
        rate = {"hi": 1 + size, "lo": 1 - size * random.uniform(0.7, 1.3)}
        modifiers.append({"name": f"syst{number}", "type": "normsys", "data": rate})
        if number % 2:
            tilt = nominal * np.polyval(random.normal(0, 0.015, 3), position)
            high, low = nominal + tilt, nominal - tilt * random.uniform(0.7, 1.3)
            shape = {"hi_data": high.tolist(), "lo_data": low.tolist()}
            modifiers.append({"name": f"syst{number}", "type": "histosys", "data": shape})
    return [*modifiers, {"name": f"{name}_rate", "type": "normfactor", "data": None}]


def large_workspace(parameters=300, bins=200):
    """A seeded workspace whose observations are fluctuated."""
    random, channels, observations = np.random.default_rng(0), [], []
    position = np.linspace(0, 1, BINS_PER_CHANNEL)
    for number in range(bins // BINS_PER_CHANNEL):
        templates = {"signal": random.uniform(2, 10) * np.exp(2 * position)}
        for background in range(BACKGROUNDS):
            falling = np.exp(-random.uniform(0, 4) * position)
            templates[f"background{background}"] = random.lognormal(5, 1) * falling
        samples = []
        for name, nominal in templates.items():
            errors = {"name": f"mc{number}", "type": "staterror", "data": (nominal * 0.05).tolist()}
            modifiers = systematics(random, name, nominal, parameters - len(templates))
            samples.append(
                {"name": name, "data": nominal.tolist(), "modifiers": [*modifiers, errors]}
            )
        channels.append({"name": f"region{number}", "samples": samples})
        counts = random.poisson(sum(templates.values()))
        observations.append({"name": f"region{number}", "data": counts.tolist()})
    measurement = {"name": "benchmark", "config": {"poi": "signal_rate", "parameters": []}}
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [measurement],
        "version": "1.0.0",
    }


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def fit_with_errors(workspace):
    model = read_model(workspace)
    best = BestFit(model, model.observed())
    return best, best.errors


def print_ratios(theirs, ours):
    for_fit, for_ranking = np.divide(theirs, ours)
    print(f"  hwwbell is faster by {for_fit:.1f}x in the fit, {for_ranking:.1f}x in the ranking")


def excess_deviance(best, point, held):
    """How much lower our fit gets than a peer's `point`, with the same parameter held there."""
    model, is_held = best.model, np.arange(len(point)) == held
    ours = fit(model, best.data, np.where(is_held, point, best.parameters), is_held).checked()
    theirs = model.deviance(model.expected(point[None]), point[None], best.data)
    return (theirs - ours.deviance)[0]


def compare_with_cabinetry(workspace, best, impacts, seconds, backend, peer_fits):
    import cabinetry
    import pyhf

    pyhf.set_backend(backend)
    model, data = cabinetry.model_utils.model_and_data(workspace)
    theirs, fit_seconds = timed(cabinetry.fit.fit, model, data)
    order = [best.model.names.index(name) for name in theirs.labels]
    distance = np.abs(theirs.bestfit - best.parameters[order]) / theirs.uncertainty
    error_ratio = np.abs(best.errors[order] / theirs.uncertainty - 1)
    print(f"cabinetry on {backend}: fit with errors {fit_seconds:.1f} s")
    print(f"  best fits within {distance.max():.4f} errors, errors within {error_ratio.max():.2%}")

    # These are the calls that `cabinetry.fit.ranking` makes for a parameter's post-fit impact.
    poi, times = model.config.poi_index, []
    for impact in impacts[:peer_fits]:
        index = theirs.labels.index(impact.name)
        start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
        start[index], fixed[index] = theirs.bestfit[index] + theirs.uncertainty[index], True
        moved, took = timed(cabinetry.fit.fit, model, data, init_pars=start, fix_pars=fixed)
        times.append(took)
        shift = moved.bestfit[poi] - theirs.bestfit[poi]
        print(f"  {impact.name}: impact {shift:+.5f}, ours {impact.postfit_up:+.5f}, {took:.1f} s")
        excess = excess_deviance(best, moved.bestfit[np.argsort(order)], order[index])
        print(f"    cabinetry's fit ends {excess:+.5f} above our minimum of -2 ln L")
    ranking_seconds = min(times) * FITS_PER_PARAMETER * len(impacts)
    print(f"  ranking {ranking_seconds:.0f} s, from the quickest of {peer_fits} fits")
    print_ratios((fit_seconds, ranking_seconds), seconds)


def compare_with_roofit(workspace, best, impacts, seconds, generators):
    with tempfile.TemporaryDirectory() as folder:
        hwwbell.export(workspace, folder)
        script = Path(__file__).with_name("roofit.py")
        line = [generators / "bin/python", script, folder, "--codegen", f"alpha_{impacts[0].name}"]
        printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    theirs = json.loads(printed.splitlines()[-1])
    ranking_seconds = theirs["ranking_fit_seconds"] * FITS_PER_PARAMETER * len(impacts)
    poi = best.model.poi
    print(f"RooFit's generated code: compiled in {theirs['compile_seconds']:.1f} s, not counted")
    print(f"  fit with errors {theirs['fit_seconds']:.1f} s, ranking {ranking_seconds:.0f} s")
    print(f"  {theirs['value']:.4f} ± {theirs['error']:.4f}, impact {theirs['impact']:+.5f}")
    print(
        f"  {best.parameters[poi]:.4f} ± {best.errors[poi]:.4f}, {impacts[0].postfit_up:+.5f} ours"
    )
    print_ratios((theirs["fit_seconds"], ranking_seconds), seconds)


def scaling():
    print("  bins  fits  ms per fit  peak MB")
    for bins, fits in ((200, 20), (200, 200), (800, 20), (3200, 20)):
        model = read_model(large_workspace(bins=bins))
        toys = Ensemble.of(model, model.initial).draw(model, fits, (0,))
        _, seconds = timed(fit, model, toys)
        tracemalloc.start()
        fit(model, toys).checked()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{bins:6} {fits:5} {1000 * seconds / fits:11.0f} {peak / 1e6:8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="jax", help="pyhf's, for cabinetry")
    parser.add_argument("--peer-fits", type=int, default=2, help="0 skips cabinetry")
    parser.add_argument("--generators", type=Path, help="an environment with ROOT, to time RooFit")
    parser.add_argument("--scaling", action="store_true", help="time and memory against size")
    parser.add_argument("--parameters", type=int, default=300)
    parser.add_argument("--bins", type=int, default=200, help=f"a multiple of {BINS_PER_CHANNEL}")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    if options.scaling:
        scaling()
        return

    workspace = large_workspace(options.parameters, options.bins)
    (best, _), fit_seconds = timed(fit_with_errors, workspace)
    impacts, ranking_seconds = timed(best.ranking)
    failed = sum(impact.failed for impact in impacts)
    print(f"hwwbell: reading and fit with errors {fit_seconds:.2f} s")
    print(f"  ranking of {len(impacts)} parameters {ranking_seconds:.1f} s, {failed} failed")
    systematic = [impact for impact in impacts if impact.name.startswith("syst")]
    impacts = systematic + [impact for impact in impacts if impact not in systematic]
    seconds = fit_seconds, ranking_seconds
    if options.peer_fits:
        compare_with_cabinetry(
            workspace, best, impacts, seconds, options.backend, options.peer_fits
        )
    if options.generators:
        compare_with_roofit(workspace, best, impacts, seconds, options.generators)


if __name__ == "__main__":
    main()
