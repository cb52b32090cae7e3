"""A fit with its errors and the full ranking, on one core: hwwbell against three other fitters.

    pip install jax rabbit-fit tf-keras
    python benchmarks/fits.py [--generators .generators] [--peers cabinetry roofit rabbit]
    python benchmarks/fits.py --scaling

The workspace has 300 parameters, 200 bins and an MC-statistics parameter for each bin. hwwbell
ranks them all. A peer's ranking is one of its refits, times four for each parameter that it ranks.
cabinetry needs many minutes for one fit of that model, so each is stopped after `--patience`
seconds. Its answers are compared on a smaller model.
Times are CPU seconds, and leave out reading the model and compiling it.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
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
POI, SMALL = "signal_rate", (100, 60)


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
    measurement = {"name": "benchmark", "config": {"poi": POI, "parameters": []}}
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


@dataclass
class Ours:
    """hwwbell's answers and times. `impact` is the systematic that moves the signal most."""

    workspace: dict
    best: BestFit
    impact: object
    fit_seconds: float
    ranking_seconds: float

    @classmethod
    def of(cls, workspace):
        model = read_model(workspace)
        best = BestFit(model, model.observed())
        _, fit_seconds = timed(lambda: best.errors)
        impacts, ranking_seconds = timed(best.ranking)
        if any(impact.failed for impact in impacts):
            sys.exit("a fit of the ranking failed")
        largest = next(impact for impact in impacts if impact.name.startswith("syst"))
        return cls(workspace, best, largest, fit_seconds, ranking_seconds)


@dataclass
class Theirs:
    """A peer's times, and its signal strength, error and post-fit impact, unless it was stopped."""

    name: str
    fit_seconds: float
    refit_seconds: float
    ranked: int
    answers: tuple | None


class OutOfPatience(BaseException):
    """Not an `Exception`, which a fitter may catch and pass over."""


def within(seconds, function, *arguments, **options):
    """As `timed`, but the result is None if so much CPU time does not suffice. 0 is no limit."""

    def stop(*_):
        raise OutOfPatience

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        return timed(function, *arguments, **options)
    except OutOfPatience:
        return None, seconds
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def with_cabinetry(ours, options):
    """The refit is the call that `cabinetry.fit.ranking` makes for a post-fit impact."""
    import cabinetry
    import pyhf

    pyhf.set_backend("jax")  # its fastest
    model, data = cabinetry.model_utils.model_and_data(ours.workspace)

    def compiled_fit(start, fixed):
        with suppress(pyhf.exceptions.FailedMinimization):
            pyhf.set_backend("jax", "scipy")
            pyhf.infer.mle.fit(data, model, start, fixed_params=fixed, maxiter=1)
        settings = {"init_pars": start, "fix_pars": fixed}
        return within(options.patience, cabinetry.fit.fit, model, data, **settings)

    start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
    free, fit_seconds = compiled_fit(start, fixed)
    held, own = model.config.par_names.index(ours.impact.name), ours.best.model.names
    moved_to = (ours.best.parameters + ours.best.errors)[own.index(ours.impact.name)]
    start[held], fixed[held] = float(moved_to), True
    moved, refit_seconds = compiled_fit(start, fixed)
    poi, answers = model.config.poi_index, None
    if free and moved:
        answers = free.bestfit[poi], free.uncertainty[poi], moved.bestfit[poi] - free.bestfit[poi]
    return Theirs("cabinetry on jax", fit_seconds, refit_seconds, len(own) - 1, answers)


def with_roofit(ours, options):
    with tempfile.TemporaryDirectory() as folder:
        hwwbell.export(ours.workspace, folder)
        line = [options.generators / "bin/python", Path(__file__).with_name("roofit.py"), folder]
        line += ["--codegen", f"alpha_{ours.impact.name}"]
        printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    found = json.loads(printed.splitlines()[-1])
    seconds = found["fit_seconds"], found["ranking_fit_seconds"]
    answers = found["value"], found["error"], found["impact"]
    return Theirs("RooFit, generated code", *seconds, len(ours.best.model.names) - 1, answers)


def with_rabbit(ours, options):
    """It solves the MC-statistics parameters inside its likelihood, and so cannot rank them."""
    from rabbit_peer import rabbit_fit

    found = rabbit_fit(ours.workspace, POI, ours.impact.name)
    answers = found.values[POI], found.errors[POI], found.impact
    seconds = found.fit_seconds, found.ranking_fit_seconds
    return Theirs("rabbit-fit", *seconds, len(found.values) - 1, answers)


@contextmanager
def printing_to_stderr():
    """Keep what the peers print out of the table, also from C++."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def shown(value, error, impact):
    return f"{value:.4f} ± {error:.4f}", f"{impact:+.5f}"


def compare(parameters, bins, peers, options):
    ours, size = Ours.of(large_workspace(parameters, bins)), f"{parameters}, {bins}"
    best, poi = ours.best, ours.best.model.poi
    answers = shown(best.parameters[poi], best.errors[poi], ours.impact.postfit_up)
    print_row(
        size, "hwwbell", f"{ours.fit_seconds:.2g} s", f"{ours.ranking_seconds:.1f} s", *answers
    )
    for peer in peers:
        with printing_to_stderr():
            theirs = peer(ours, options)
        ranking_seconds = theirs.refit_seconds * FITS_PER_PARAMETER * theirs.ranked
        over = "" if theirs.answers else "over "
        fit_cell = f"{theirs.fit_seconds:.2g} s, {theirs.fit_seconds / ours.fit_seconds:,.1f}×"
        ranking = f"{ranking_seconds:,.0f} s, {ranking_seconds / ours.ranking_seconds:,.0f}×"
        answers = shown(*theirs.answers) if theirs.answers else ("stopped", "stopped")
        print_row(size, theirs.name, over + fit_cell, over + ranking, *answers)


def scaling():
    print("| bins | time of a fit | memory |\n|---|---|---|")
    for bins in (200, 800, 3200):
        model, fits = read_model(large_workspace(bins=bins)), 5
        toys = Ensemble.of(model, model.initial).draw(model, fits, (0,))
        _, seconds = timed(fit, model, toys)
        tracemalloc.start()
        fit(model, toys).checked()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(f"{bins:,}", f"{1000 * seconds / fits:.0f} ms", f"{peak / 1e6:.0f} MB")


def main():
    peers = {"rabbit": with_rabbit, "roofit": with_roofit, "cabinetry": with_cabinetry}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", nargs="*", choices=peers, default=list(peers))
    parser.add_argument("--patience", type=float, default=30, help="seconds; 0 is no limit")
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

    found = {
        "rabbit": find_spec("rabbit"),
        "roofit": options.generators,
        "cabinetry": find_spec("jax"),
    }
    chosen = [peers[name] for name in options.peers if found[name]]
    print("| parameters, bins | fitter | fit and errors | ranking | signal strength | top impact |")
    print("|---|---|---|---|---|---|")
    compare(options.parameters, options.bins, chosen, options)
    if with_cabinetry in chosen:
        compare(*SMALL, [with_cabinetry], options)
    if missing := [name for name in options.peers if not found[name]]:
        print(f"\nNot installed, and so not timed: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
