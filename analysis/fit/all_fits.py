"""Spread the fits of a run over Dask."""

from operator import getitem
from pathlib import Path
from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis.config import STATE, Config
from hwwbell.analysis.fit import validation
from hwwbell.analysis.fit.calibration import calibrate_expected, calibrate_projected
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import Hypothesis, state_hypothesis
from hwwbell.analysis.fit.inference import diagnose, hypothesis_of, prepare, summarise
from hwwbell.analysis.fit.state import measure_state
from hwwbell.analysis.progress import progress
from hwwbell.processors.workers import share

__all__ = ["run_fits"]


def run_fits(
    client: Client, config: Config, model: FitModel, stored: bytes, folder: Path
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The `tests`, `validation` and `state` of `results.json`, and the files of the fits."""
    futures: list[Future] = []
    files, histograms = [], share(client, stored)

    def submit(function: Any, *arguments: Any) -> Future:
        futures.append(client.submit(function, *arguments, pure=False, priority=-len(futures)))
        return futures[-1]

    def prepared(key: str, hypothesis: Hypothesis) -> Future:
        both = submit(prepare, config, key, hypothesis, model, histograms, folder)
        files.append(submit(getitem, both, 1))
        return submit(getitem, both, 0)

    headline, *others = [prepared(test.key, hypothesis_of(config, test)) for test in config.tests]
    pairs = list(zip([headline, *others], config.tests, strict=True))
    calibrations = {
        index: (submit(calibrate_expected, fit), submit(calibrate_projected, fit))
        for index, (fit, test) in enumerate(pairs)
        if test.against == "separable"
    }
    state = None
    if config.state:
        hypothesis = state_hypothesis(len(config.separable.mass_edges) + 1)
        state = submit(measure_state, prepared(STATE, hypothesis))
    checks: dict[str, Any] = {
        "higgs_rate": submit(validation.higgs_rate, headline),
        "mismodelling": submit(validation.mismodelling, headline),
    }
    if config.tests[0].against == "separable":
        checks["best_mimic"] = submit(validation.best_mimic, headline)
        states = validation.STATES if config.validation_toys else ()
        checks["false_rejections"] = [
            submit(validation.false_rejections, headline, name, calibrations[0][0])
            for name in states
        ]
    diagnostics = submit(diagnose, headline)
    tests = [submit(summarise, *pair) for pair in pairs]

    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()
    results = client.gather({"tests": tests, "validation": checks, "state": state})
    results["tests"][0] |= diagnostics.result()
    for index, (expected, projected) in calibrations.items():
        test = results["tests"][index]
        test["calibrated"] = projected.result() | expected.result()
        if config.unblind:
            seen, calibrated = test["observed"], test["calibrated"].pop("observed_z")
            seen |= {"z_asymptotic": seen["z"], "z": seen["z"] and calibrated}
    return results, {name: x for part in client.gather(files) for name, x in part.items()}
