"""Spread the fits of a run over Dask."""

from collections.abc import Callable
from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis.config import STATE, Config, Test
from hwwbell.analysis.fit import headline
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.outcome import fit_folder, summarise
from hwwbell.analysis.fit.state import measure_state, state_fit
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import Fits
from hwwbell.processors.workers import share

__all__ = ["fit_of_test", "run_fits"]


def fit_of_test(config: Config, test: Test, fit_model: FitModel, histogram_file: bytes) -> Fit:
    """Build one of the configuration's tests."""
    fit = Fit.against(test.against, read_channels(config, test.key, histogram_file), fit_model)
    fit.written.model.check_yields(fit.written.model.initial)  # built here, once for all tasks
    return fit


def _files(key: str, fit: Fit) -> dict[str, bytes]:
    return {
        f"{fit_folder(key)}/{name}": content for name, content in fit.written.built.files.items()
    }


def run_fits(
    client: Client, config: Config, fit_model: FitModel, histogram_file: bytes
) -> tuple[Fits, dict[str, bytes]]:
    """The results of all fits, and their files by their paths in the output folder."""
    futures: list[Future] = []

    def submit(function: Callable[..., Any], *arguments: Any) -> Future:
        """Tasks run in the order in which they are submitted, as far as they can."""
        futures.append(client.submit(function, *arguments, pure=False, priority=-len(futures)))
        return futures[-1]

    histograms, first = share(client, histogram_file), config.tests[0]
    fits = {x.key: submit(fit_of_test, config, x, fit_model, histograms) for x in config.tests}
    extras = [
        submit(headline.attempt, field, fits[first.key])
        for field in headline.extras(first.against, config.validation_toys)
    ]
    state = None
    if config.state:
        fits[STATE] = submit(state_fit, config, fit_model, histograms)
        state = submit(measure_state, fits[STATE])
    tests = [submit(summarise, fits[test.key], test) for test in config.tests]
    files = [submit(_files, key, fit) for key, fit in fits.items()]

    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()
    first_result, *others = client.gather(tests)
    first_result, validation, failures = headline.completed(first_result, client.gather(extras))
    results = Fits(
        tests=[first_result, *others],
        validation=validation,
        state=state and state.result(),
        failed_fits=failures,
    )
    return results, {name: x for part in client.gather(files) for name, x in part.items()}
