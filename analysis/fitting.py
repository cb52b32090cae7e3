"""Spread the fits of a run over Dask."""

from pathlib import Path
from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis import validation
from hwwbell.analysis.config import Config
from hwwbell.analysis.fit_model import FitModel
from hwwbell.analysis.hypotheses import state_hypothesis
from hwwbell.analysis.inference import diagnose, prepare, prepare_test, summarise
from hwwbell.analysis.progress import progress
from hwwbell.analysis.state import measure_state
from hwwbell.analysis.tuning import STATE

__all__ = ["run_fits"]


def _toys_of_state(fit: Any, mimic: tuple[validation.State, Any], index: int) -> dict[str, Any]:
    name, state = list(validation.separable_states(mimic[0]).items())[index]
    return validation.false_rejections(fit, name, state, index)


def run_fits(client: Client, config: Config, model: FitModel, folder: Path) -> dict[str, Any]:
    """The `tests`, `validation` and `state` of `results.json`."""
    futures: list[Future] = []

    def submit(function: Any, *arguments: Any) -> Future:
        futures.append(client.submit(function, *arguments, pure=False, priority=-len(futures)))
        return futures[-1]

    headline = submit(prepare_test, config, config.tests[0], model, folder)
    others = [submit(prepare_test, config, test, model, folder) for test in config.tests[1:]]
    state = None
    if config.state:
        hypothesis = state_hypothesis(len(config.separable.mass_edges) + 1)
        state = submit(measure_state, submit(prepare, config, STATE, hypothesis, model, folder))
    checks: dict[str, Any] = {
        "higgs_rate": submit(validation.higgs_rate, headline),
        "mismodelling": submit(validation.mismodelling, headline),
    }
    mimic = None
    if config.tests[0].against == "separable":
        mimic = submit(validation.best_mimic, headline)
        count = validation.STATES if config.validation_toys else 0
        checks["false_rejections"] = [
            submit(_toys_of_state, headline, mimic, i) for i in range(count)
        ]
    diagnostics = submit(diagnose, headline)
    tests = [
        submit(summarise, *pair) for pair in zip([headline, *others], config.tests, strict=True)
    ]

    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()
    results = client.gather({"tests": tests, "validation": checks, "state": state})
    results["tests"][0] |= diagnostics.result()
    if mimic is not None:
        results["validation"]["best_mimic"] = mimic.result()[1]
    return results
