"""Spread the fits of a run over Dask, and redo only those whose inputs have changed.

Each job is given only the settings and the histograms that concern it, and its key in the cache is
a hash of exactly those arguments. So a job cannot depend on anything that its key leaves out.
A diagnostic that fails is named in the results, and the run goes on.
"""

import json
import operator
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import pydantic
from distributed import Client, as_completed

from hwwbell.analysis.config import STATE, Config, Test
from hwwbell.analysis.fit import comparisons, headline
from hwwbell.analysis.fit.difference import difference
from hwwbell.analysis.fit.fit_files import compact_file, fit_files, with_templates
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.likelihood import Fit, read_channels, with_injection
from hwwbell.analysis.fit.outcome import summarise
from hwwbell.analysis.fit.state import measure_state, state_fit
from hwwbell.analysis.fit.templates import Histograms, Stored
from hwwbell.analysis.fit.varied_templates import cleaning_effect
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.validation import Validation
from hwwbell.analysis.stages.channels import channel_names, own_channel, plot_channels
from hwwbell.analysis.storage.archives import Files
from hwwbell.analysis.storage.cache import cached_each
from hwwbell.errors import HwwbellError
from hwwbell.processors.scheduling.workers import share

FIELDS = "fields.json"
"""The file in which a job returns its fields of the results, and the lines for its failures."""
Fields = dict[str, object]
"""Some fields of a record of the results, by their names."""
Step = Callable[..., Files]
"""A function of the settings, the fit model, the histograms and, for some, a subject to fit."""
Job = partial[Files]
"""A `Step` with all its arguments. Calling the job returns its files."""


def fit_of_test(config: Config, test: Test, fit_model: FitModel, histograms: Histograms) -> Fit:
    """Build one of the configuration's tests."""
    fit = Fit.against(test.against, read_channels(config, test.key, histograms), fit_model)
    if config.inject:
        fit = with_injection(fit, is_headline=test == config.tests[0])
    fit.written.model.check_yields(fit.written.model.initial)
    return fit


def _tried(function: Callable[..., object], *arguments: object) -> object:
    """Return the function's result, or the error that kept it from having one."""
    try:
        return function(*arguments)
    except HwwbellError as error:
        return error


def _stored(tried: Mapping[str, object], of: str = "") -> Files:
    """Return the file `FIELDS`: the fields that were computed, and a message for each that failed.

    `tried` has each field's value or its error. A message starts with the field's name and `of`.
    """
    errors = {field: x for field, x in tried.items() if isinstance(x, HwwbellError)}
    failures = [f"{field}{of}: {error}" for field, error in errors.items()]
    fields = {field: value for field, value in tried.items() if field not in errors}
    plain = pydantic.TypeAdapter(Fields).dump_python(fields, exclude_unset=True)
    return {FIELDS: json.dumps([plain, failures]).encode()}


def _test(config: Config, fit_model: FitModel, histograms: Histograms, test: Test) -> Files:
    """Return a test's result and the files of its folder."""
    fit = fit_of_test(config, test, fit_model, histograms)
    try:
        result: Fields = summarise(fit, test).model_dump(exclude_unset=True)
    except HwwbellError as error:
        raise HwwbellError(f"test '{test.key}': {error}") from error
    for part in (comparisons.prefit, comparisons.postfit, difference):
        result[part.__name__] = _tried(part, fit)
    if config.templates.is_on:
        result["cleaning"] = _tried(cleaning_effect, fit, test.against)
    compact = compact_file(test.key, fit.written.built)
    result["compact_workspace"] = next(iter(compact), None)
    return _stored(result, f" of {test.key}") | fit_files(test.key, fit.written.built) | compact


def _extras(config: Config, fit_model: FitModel, histograms: Histograms, names: list[str]) -> Files:
    """Return those diagnostics and checks of the headline that have the given `names`."""
    fit = fit_of_test(config, config.tests[0], fit_model, histograms)
    return _stored({name: _tried(headline.EXTRAS[name], fit) for name in names})


def _state(config: Config, fit_model: FitModel, histograms: Histograms) -> Files:
    """Return the measured state and the files of its folder."""
    fit = state_fit(config, fit_model, histograms)
    return _stored({"state": measure_state(fit)}) | fit_files(STATE, fit.written.built)


def _controls(config: Config, fit_model: FitModel, histograms: Histograms) -> Files:
    """Return the fit of the control regions."""
    return _stored({"control_fit": _tried(comparisons.control_fit, config, fit_model, histograms)})


def _plot(config: Config, fit_model: FitModel, histograms: Histograms, channel: str) -> Files:
    """Return the comparison of one channel with data."""
    found = _tried(comparisons.data_mc, config, [channel], fit_model, histograms)
    return _stored({"data_mc": found}, f" of {channel.partition('-')[0]}")


def _jobs(config: Config, fit_model: FitModel, histograms: Mapping[str, Stored]) -> dict[str, Job]:
    """Return the jobs of a run by their names, the slowest first."""

    def job(function: Step, channels: Collection[str], *subject: object, **kept: object) -> Job:
        """Return a job on some `channels`, without the settings of other plots and observables."""
        used = {channel.split("-")[1] for channel in channels}
        observables = {name: x for name, x in config.observables.items() if name in used}
        settings = config.model_copy(update={"plots": None, "observables": observables} | kept)
        own = {key: x for key, x in histograms.items() if key.partition("/")[0] in channels}
        return partial(function, settings, fit_model, own, *subject)

    def of_fit(function: Step, key: str, *subject: object, **kept: object) -> Job:
        """Return a job on the fit `key`, without the settings of the other fits."""
        # An injection is checked against the headline's parameters, so every test is told of it.
        known = {key, config.tests[0].key} if config.inject else {key}
        tests = tuple(test for test in config.tests if test.key in known)
        state = config.state if key == STATE else None
        return job(function, channel_names(config, key), *subject, tests=tests, state=state, **kept)

    jobs, extras = {}, headline.extras(config)
    drawn = type(config.plots)(variations=config.plots.variations)
    for names in (extras[:1], extras[1:]):
        jobs[f"extras {names[0]}"] = of_fit(_extras, config.tests[0].key, names, plots=drawn)
    if config.state:
        jobs[STATE] = of_fit(_state, STATE)
    jobs |= {f"test {test.key}": of_fit(_test, test.key, test) for test in config.tests}
    unfitted = [own_channel(config, x) for x, own in config.regions.items() if own.role != "signal"]
    jobs["control_fit"] = job(_controls, unfitted)
    for region in config.regions:
        plotted = [name for plot, name in plot_channels(config).items() if plot.region == region]
        jobs |= {f"plot {channel}": job(_plot, [channel], channel) for channel in plotted}
    return jobs


def _run_jobs(client: Client, jobs: list[Job]) -> list[Files]:
    """Run the jobs in their order, as far as possible, and fail as soon as one of them does."""
    futures = [
        client.submit(operator.call, share(client, job), pure=False, priority=-position)
        for position, job in enumerate(jobs)
    ]
    for future in progress(as_completed(futures, loop=client.loop), "fit", len(futures)):
        if future.status == "error":
            future.result()
    return client.gather(futures)


def run_fits(
    client: Client,
    config: Config,
    fit_model: FitModel,
    histograms: Mapping[str, Stored],
    cache: Path,
) -> tuple[Fields, Files]:
    """Run all fits, or take their results from `cache`.

    Returns:
        The fields of the `RunRecord` that come from fits, and the fits' files by their paths in the
        output folder.
    """
    jobs = _jobs(config, fit_model, histograms)
    inputs = {name: (job.func, job.args) for name, job in jobs.items()}
    done = cached_each(cache, "fits", inputs, lambda new: _run_jobs(client, [jobs[x] for x in new]))

    tests, extras, plots, failures = [], Fields(), [], []
    results = Fields(state=None, control_fit=None)
    for name, files in done.items():
        fields, own_failures = json.loads(files.pop(FIELDS))
        failures += own_failures
        if jobs[name].func is _test:
            tests.append(fields)
        elif jobs[name].func is _extras:
            extras |= fields
        else:
            plots += fields.pop("data_mc", [])
            results |= fields
    checks = {field: extras.pop(field) for field in Validation.model_fields if field in extras}
    tests[0] |= extras
    failed = [impact["name"] for impact in tests[0].get("ranking", ()) if impact["failed"]]
    failures += [f"ranking: a fit with '{name}' held did not converge" for name in failed]
    results |= {"tests": tests, "validation": checks, "data_mc": plots}
    results["failed_fits"] = list(dict.fromkeys(failures))
    files = {path: content for own in done.values() for path, content in own.items()}
    return results, with_templates(files, config.tests[0].key)
