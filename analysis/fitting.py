"""Spread the fits of a run over Dask."""

from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis import validation
from hwwbell.analysis.calibration import calibrate_expected, calibrate_projected
from hwwbell.analysis.config import Config
from hwwbell.analysis.fit_model import FitModel
from hwwbell.analysis.hypotheses import state_hypothesis
from hwwbell.analysis.inference import Places, diagnose, prepare, prepare_test, summarise
from hwwbell.analysis.progress import progress
from hwwbell.analysis.state import measure_state
from hwwbell.analysis.tuning import STATE

__all__ = ["run_fits"]


def run_fits(client: Client, config: Config, model: FitModel, places: Places) -> dict[str, Any]:
    """The `tests`, `validation` and `state` of `results.json`."""
    futures: list[Future] = []

    def submit(function: Any, *arguments: Any) -> Future:
        futures.append(client.submit(function, *arguments, pure=False, priority=-len(futures)))
        return futures[-1]

    headline = submit(prepare_test, config, config.tests[0], model, places)
    others = [submit(prepare_test, config, test, model, places) for test in config.tests[1:]]
    pairs = list(zip([headline, *others], config.tests, strict=True))
    calibrations = {
        index: (submit(calibrate_expected, fit), submit(calibrate_projected, fit))
        for index, (fit, test) in enumerate(pairs)
        if test.against == "separable"
    }
    state = None
    if config.state:
        hypothesis = state_hypothesis(len(config.separable.mass_edges) + 1)
        state = submit(measure_state, submit(prepare, config, STATE, hypothesis, model, places))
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
    return results
