"""Spread the fits of a run over Dask. A diagnostic that fails is named, and the run goes on."""

from collections.abc import Callable, Mapping
from typing import Any

from distributed import Client, Future, as_completed

from hwwbell.analysis.config import STATE, Config, Test
from hwwbell.analysis.fit import comparisons, headline
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.injection import with_injection
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.outcome import fit_folder, summarise
from hwwbell.analysis.fit.state import measure_state, state_fit
from hwwbell.analysis.fit.varied_templates import cleaning_effect
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import FitResults
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.records.validation import Validation
from hwwbell.analysis.stages.channels import plot_channels
from hwwbell.errors import HwwbellError
from hwwbell.processors.scheduling.workers import share

__all__ = ["fit_of_test", "run_fits"]


def fit_of_test(config: Config, test: Test, fit_model: FitModel, histogram_file: bytes) -> Fit:
    """Build one of the configuration's tests."""
    fit = Fit.against(test.against, read_channels(config, test.key, histogram_file), fit_model)
    if config.inject:
        fit = with_injection(fit, is_headline=test == config.tests[0])
    fit.written.model.check_yields(fit.written.model.initial)  # built here, once for all tasks
    return fit


def _files(key: str, fit: Fit) -> dict[str, bytes]:
    return {f"{fit_folder(key)}/{name}": x for name, x in fit.written.built.files().items()}


def _tried(function: Callable[..., object], *arguments: object) -> object:
    """Return the function's result, or the error that kept it from having one."""
    try:
        return function(*arguments)
    except HwwbellError as error:
        return error


def _succeeded(tried: Mapping[str, Any], failures: list[str], of: str = "") -> dict[str, Any]:
    """Return the fields that have a value, and add a line to `failures` for each other field."""
    errors = {field: x for field, x in tried.items() if isinstance(x, HwwbellError)}
    failures += [f"{field}{of}: {error}" for field, error in errors.items()]
    return {field: value for field, value in tried.items() if field not in errors}


def _described(fit: Fit, test: Test) -> tuple[TestResult, dict[str, object]]:
    """Return a test's result, and the fields of it that a run can do without."""
    try:
        result = summarise(fit, test)
    except HwwbellError as error:
        raise HwwbellError(f"test '{test.key}': {error}") from error
    parts = {"prefit": _tried(comparisons.prefit, fit), "postfit": _tried(comparisons.postfit, fit)}
    if fit.config.templates.is_on:
        parts["cleaning"] = _tried(cleaning_effect, fit, test.against)
    return result, parts


def run_fits(
    client: Client, config: Config, fit_model: FitModel, histogram_file: bytes
) -> tuple[FitResults, dict[str, bytes]]:
    """Return the results of all fits, and their files by their paths in the output folder."""
    futures: list[Future] = []

    def submit(function: Callable[..., Any], *arguments: Any) -> Future:
        """Submit a task. Tasks run in the order of their submission, as far as they can."""
        futures.append(client.submit(function, *arguments, pure=False, priority=-len(futures)))
        return futures[-1]

    histograms, channels = share(client, histogram_file), plot_channels(config)
    fits = {x.key: submit(fit_of_test, config, x, fit_model, histograms) for x in config.tests}
    extras = {
        field: submit(_tried, function, fits[config.tests[0].key])
        for field, function in headline.extras(config).items()
    }
    extras["control_fit"] = submit(_tried, comparisons.control_fit, config, fit_model, histograms)
    state = None
    if config.state:
        fits[STATE] = submit(state_fit, config, fit_model, histograms)
        state = submit(measure_state, fits[STATE])
    described = [submit(_described, fits[test.key], test) for test in config.tests]
    plots = {}
    for region in config.regions:
        names = [name for plot, name in channels.items() if plot.region == region]
        job = comparisons.data_mc, config, names, fit_model, histograms
        plots[f"data_mc of {region}"] = submit(_tried, *job)
    files = [submit(_files, key, fit) for key, fit in fits.items()]

    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()

    failures: list[str] = []
    found = _succeeded(client.gather(extras), failures)
    checks = {field: found.pop(field) for field in Validation.model_fields if field in found}
    controls = found.pop("control_fit", None)
    first, *others = (
        result.model_copy(update=_succeeded(parts, failures, f" of {result.name}"))
        for result, parts in client.gather(described)
    )
    first = first.model_copy(update=found)
    failed_impacts = [impact.name for impact in first.ranking if impact.failed]
    failures += [f"ranking: a fit with '{name}' held did not converge" for name in failed_impacts]
    data_mc = [x for region in _succeeded(client.gather(plots), failures).values() for x in region]
    results = FitResults(
        tests=[first, *others],
        validation=Validation(**checks),
        state=state and state.result(),
        data_mc=data_mc,
        control_fit=controls,
        failed_fits=failures,
    )
    return results, {name: x for part in client.gather(files) for name, x in part.items()}
