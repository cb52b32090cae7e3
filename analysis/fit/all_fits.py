"""Spread the fits of a run over Dask."""

from collections.abc import Callable
from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis.config import STATE, Config, Test
from hwwbell.analysis.fit import comparisons, headline
from hwwbell.analysis.fit.control_fit import control_fit
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.outcome import fit_folder, summarise
from hwwbell.analysis.fit.state import measure_state, state_fit
from hwwbell.analysis.fit.varied_templates import cleaning_effect
from hwwbell.analysis.fit.workspaces import workspace_files
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import Fits
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.stages.channels import plot_channels
from hwwbell.processors.scheduling.workers import share

__all__ = ["fit_of_test", "run_fits"]


def fit_of_test(config: Config, test: Test, fit_model: FitModel, histogram_file: bytes) -> Fit:
    """Build one of the configuration's tests."""
    fit = Fit.against(test.against, read_channels(config, test.key, histogram_file), fit_model)
    fit.written.model.check_yields(fit.written.model.initial)  # built here, once for all tasks
    return fit


def _files(key: str, fit: Fit) -> dict[str, bytes]:
    files = workspace_files(fit.written.hypothesis, fit.channels, fit.fit_model)
    return {f"{fit_folder(key)}/{name}": content for name, content in files.items()}


def _described(fit: Fit, test: Test) -> tuple[TestResult, list[str]]:
    """A test's result with its yields, and a line for each part that is missing."""
    result = summarise(fit, test)
    attempts = [
        headline.tried("prefit", comparisons.prefit, fit),
        headline.tried("postfit", comparisons.postfit, fit),
    ]
    if fit.config.templates.is_on:
        attempts.append(headline.tried("cleaning", cleaning_effect, fit, test.against))
    parts = {done.field: done.value for done in attempts if not done.failure}
    failures = [f"{done.field} of {test.key}: {done.failure}" for done in attempts if done.failure]
    return result.model_copy(update=parts), failures


def _plots_by_region(config: Config) -> list[list[str]]:
    """The channels that are compared with data, in one list for each region."""
    channels = plot_channels(config)
    return [[channels[x] for x in channels if x.region == region] for region in config.regions]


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
    tests = [submit(_described, fits[test.key], test) for test in config.tests]
    controls = submit(headline.tried, "control_fit", control_fit, config, fit_model, histograms)
    plots = [
        submit(headline.tried, "data_mc", comparisons.data_mc, config, names, fit_model, histograms)
        for names in _plots_by_region(config)
    ]
    files = [submit(_files, key, fit) for key, fit in fits.items()]

    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()
    described = client.gather(tests)
    first_result, *others = (result for result, _ in described)
    first_result, validation, failures = headline.completed(first_result, client.gather(extras))
    failures += [line for _, lines in described for line in lines]
    failures += [f"{x.field}: {x.failure}" for x in client.gather([controls, *plots]) if x.failure]
    results = Fits(
        tests=[first_result, *others],
        validation=validation,
        state=state and state.result(),
        data_mc=[each for region in client.gather(plots) for each in region.value or ()],
        control_fit=controls.result().value,
        failed_fits=failures,
    )
    return results, {name: x for part in client.gather(files) for name, x in part.items()}
