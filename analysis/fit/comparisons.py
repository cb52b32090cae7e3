"""Compare predictions with data: any distribution before a fit, and a test's before and after."""

from collections.abc import Iterable

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.workspaces import process_of, standard_model
from hwwbell.analysis.records.comparisons import Comparison, Prediction
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.propagation import Estimate, yield_slopes
from hwwbell.analysis.storage.histogram_file import read_histograms
from hwwbell.physics.arrays import Array

__all__ = ["compare", "data_mc", "filled_channels", "postfit", "prefit"]


def filled_channels(config: Config, names: Iterable[str], histogram_file: bytes) -> list[Templates]:
    """The templates of the channels so named, but for those that no event reaches."""
    names = list(names)
    histograms = read_histograms(histogram_file, names) if names else {}
    filled = {key.partition("/")[0] for key in histograms}
    return [Templates.of(config, name, histograms) for name in names if name in filled]


def _prediction(values: Array, slopes: Array, estimate: Estimate, own: Array | float) -> Prediction:
    """Return the yields `values` with their errors.

    `slopes` has their derivatives, as (parameter, bin), and `own` the variance of each bin that no
    parameter describes.
    """
    of_sum = estimate.errors(slopes.sum(axis=1, keepdims=True))[0]
    return Prediction(
        values=values.tolist(),
        errors=np.sqrt(estimate.errors(slopes) ** 2 + own).tolist(),
        events=values.sum(),
        error=np.sqrt(of_sum**2 + np.sum(own)),
    )


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator != 0)


def compare(
    channel: Templates, model: Model, estimate: Estimate, *, asimov: bool = False
) -> Comparison:
    """Return the prediction of `model` for one region, beside the data if they may be seen.

    Without a sample of data, or with `asimov`, the nominal expectation stands in for them.
    """
    config = channel.config
    modelled = next(each for each in model.channels if each.name == channel.region)
    yields = modelled.yields(estimate.parameters[None])[0]
    slopes = yield_slopes(modelled, estimate.parameters)

    processes = np.array([process_of(config, name) for name in modelled.samples])
    # All samples share one factor in each bin for their MC errors, whose variances v add up to V.
    # A sample has the share v / V of that factor's effect, and a variance v (1 - v / V) of its own.
    is_pooled = np.char.startswith(model.names, f"staterror_{channel.region}[")
    of_total = slopes[is_pooled].sum(axis=1)
    pooled = np.where(model.fixed, 0, model.width)[is_pooled] ** 2 @ of_total**2
    samples = {}
    for name in config.predicted:
        nominal, variances = channel.sums(name)
        values, own = (
            yields[processes == name].sum(axis=0),
            slopes[:, processes == name].sum(axis=1),
        )
        variances = variances * np.where(nominal, _ratio(values, nominal), 1) ** 2
        variances *= own[is_pooled].any()
        share = _ratio(variances, pooled).clip(max=1)
        own[is_pooled] = share * of_total
        samples[name] = _prediction(values, own, estimate, variances * (1 - share))

    if asimov or not config.with_role("data"):
        kind, data = "asimov", modelled.yields(model.initial[None])[0].sum(axis=0).tolist()
    elif channel.region in config.shown_regions:
        kind, data = "observed", channel.sums(config.with_role("data")[0]).values.tolist()
    else:
        kind, data = "blind", None
    return Comparison(
        region=channel.region,
        observable=channel.observable,
        edges=channel.edges.tolist(),
        samples=samples,
        total=_prediction(yields.sum(axis=0), slopes.sum(axis=1), estimate, 0),
        data_kind=kind,
        data=data,
    )


def data_mc(
    config: Config, names: list[str], fit_model: FitModel, histogram_file: bytes
) -> list[Comparison]:
    """The Standard Model before any fit, in the channels so named."""
    comparisons = []
    for channel in filled_channels(config, names, histogram_file):
        model = standard_model([channel], fit_model)
        comparisons.append(compare(channel, model, Estimate.before_fit(model)))
    return comparisons


def prefit(fit: Fit) -> list[Comparison]:
    """A test's regions before the fit."""
    estimate = Estimate.before_fit(fit.model)
    return [compare(channel, fit.model, estimate) for channel in fit.channels]


def postfit(fit: Fit) -> list[Comparison]:
    """A test's regions after the fit, which is one of Asimov data until they are unblinded."""
    # Data may take alpha to a bound, and then only the form that is quoted gives the quoted fit.
    model = fit.unscaled.model if fit.config.unblind else fit.model
    estimate = Estimate.after(BestFit(model, model.observed()))
    return [compare(x, model, estimate, asimov=not fit.config.unblind) for x in fit.channels]
