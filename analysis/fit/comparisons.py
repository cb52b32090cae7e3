"""Compare predictions with data, before and after a fit.

Besides the tests' fits there is that of the control regions alone, which needs no unblinding.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.observed import GOODNESS_TOYS
from hwwbell.analysis.fit.templates import Histograms, Templates, filled_channels
from hwwbell.analysis.fit.workspaces import names_of, standard_model
from hwwbell.analysis.records.comparisons import Comparison, ControlFit, Prediction
from hwwbell.analysis.stages.channels import control_regions, own_channel
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.fitter import STARTS
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.stats.toys import toy_goodness_of_fit
from hwwbell.physics.arrays import Array

LEAST_INFORMATION = 1e-3
"""A rate cannot be fitted if doubling it, with the other rates free, moves the bins by less than
so many Poisson errors."""
LEAST_EXPECTED = 1.0
"""In chi^2, a bin has at least the Poisson variance of so many events. Otherwise one stray event in
a bin that the simulation left empty would decide a plot's p-value."""
PLOT_TOYS = 5000
"""The number of toys behind the p-value of a plot."""


def p_value(data: Array, expected: Array, covariance: Array) -> float:
    """Return the chance of data that agree with a prediction as badly as `data`, or worse.

    The statistic is chi^2 = r^T (diag(expected) + covariance)^-1 r, with r = data - expected, all
    by bin. Its distribution comes from toys, since bins may have few events. A toy shifts the
    prediction by a Gaussian of that `covariance`, and then draws Poisson counts.
    """
    random = np.random.default_rng(0)
    means = random.multivariate_normal(expected, covariance, PLOT_TOYS, check_valid="ignore")
    residuals = np.vstack([data, random.poisson(means.clip(0))]) - expected
    weights = np.linalg.inv(np.diag(expected.clip(LEAST_EXPECTED)) + covariance)
    observed, *toys = np.sum(residuals @ weights * residuals, axis=1)
    return float(np.mean(np.greater_equal(toys, observed)))


def _prediction(values: Array, slopes: Array, covariance: Array, own: Array | float) -> Prediction:
    """Return the yields `values` with their errors, propagated linearly from the parameters'.

    `slopes` has their derivatives, as (parameter, bin), and `own` the variance of each bin that no
    parameter describes.
    """
    between_bins = slopes.T @ covariance @ slopes
    return Prediction(
        values=values.tolist(),
        errors=np.sqrt(np.diag(between_bins).clip(0) + own).tolist(),
        events=values.sum(),
        error=np.sqrt(between_bins.sum().clip(0) + np.sum(own)),
    )


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator != 0)


def compare(
    channel: Templates, model: Model, best: BestFit | None = None, *, asimov: bool = False
) -> Comparison:
    """Return the prediction of `model` for one region, beside the data if they may be seen.

    The prediction is that of the fit `best`, or else that before any fit. Without a sample of
    data, or with `asimov`, the nominal expectation stands in for the data.
    """
    config, bins = channel.config, model.regions == channel.region
    parameters, covariance = best.applied_to(model) if best else model.prior()
    (yields,), slopes = model.yields(parameters[None]), model.sample_slopes(parameters)
    total, total_slopes = yields.sum(axis=0)[bins], slopes.sum(axis=1)[:, bins]

    # All samples share one factor in each bin for their MC errors, whose variances v add up to V.
    # A sample has the share v / V of that factor's effect, and a variance v (1 - v / V) of its own.
    is_pooled = np.char.startswith(model.names, f"staterror_{channel.region}[")
    of_total = total_slopes[is_pooled]
    pooled = np.where(model.fixed, 0, model.width)[is_pooled] ** 2 @ of_total**2
    samples = {}
    for name in config.predicted:
        nominal, variances = channel.sums(name)
        values, own = (
            model.sum_over(names_of(config, name), x)[..., bins] for x in (yields, slopes)
        )
        variances = variances * np.where(nominal, _ratio(values, nominal), 1) ** 2
        variances *= own[is_pooled].any()
        share = _ratio(variances, pooled).clip(max=1)
        own[is_pooled] = share * of_total
        samples[name] = _prediction(values, own, covariance, variances * (1 - share))

    if channel.pseudo_data is not None:
        kind, data = "injected", channel.pseudo_data.tolist()
    elif asimov or not config.with_role("data"):
        kind, data = "asimov", model.asimov().counts[0, bins].tolist()
    elif channel.region in config.shown_regions:
        kind, data = "observed", channel.sums(config.with_role("data")[0]).values.tolist()
    else:
        kind, data = "blind", None
    is_predicted = kind == "observed" and not (best and channel.region in best.model.regions)
    between_bins = total_slopes.T @ covariance @ total_slopes
    return Comparison(
        region=channel.region,
        observable=channel.observable,
        edges=channel.edges.tolist(),
        samples=samples,
        total=_prediction(total, total_slopes, covariance, 0),
        data_kind=kind,
        data=data,
        p_value=p_value(np.array(data), total, between_bins) if is_predicted else None,
    )


def data_mc(
    config: Config, names: list[str], fit_model: FitModel, histograms: Histograms
) -> list[Comparison]:
    """Compare the data with the Standard Model before any fit, in the channels with `names`."""
    channels = filled_channels(config, names, histograms).values()
    return [compare(x, standard_model([x], fit_model)) for x in channels]


def prefit(fit: Fit) -> list[Comparison]:
    """Compare the data with the prediction in each of a test's regions, before the fit."""
    return [compare(channel, fit.model) for channel in fit.channels]


def postfit(fit: Fit) -> list[Comparison]:
    """Compare the data in each of a test's regions with the best fit and with the null's fit.

    Until unblinding, both are fits of Asimov data.
    """
    # Data may take alpha to a bound, and then only the form that is quoted gives the quoted fit.
    model = fit.unscaled.model if fit.built.has_data else fit.model
    best = BestFit(model, model.observed())
    (null,) = model.expected(null_fit(model, model.observed()).checked().parameters)
    shown = [compare(x, model, best, asimov=not fit.built.has_data) for x in fit.channels]
    return [x.model_copy(update={"null": null[model.regions == x.region].tolist()}) for x in shown]


def _measurable(rates: Array, slopes: Array) -> Array:
    """Return the mask of the most `rates` that the bins can tell apart, the best measured first.

    A QR decomposition with pivoting takes, in turn, the rate that adds most to those before it.
    """
    candidates, chosen = np.flatnonzero(rates), np.zeros_like(rates)
    if len(candidates):
        triangle, order = qr(slopes[candidates].T, mode="r", pivoting=True)
        count = np.count_nonzero(np.abs(np.diag(triangle)) > LEAST_INFORMATION)
        chosen[candidates[order[:count]]] = True
    return chosen


def fit_controls(
    controls: list[Templates], validation: list[Templates], fit_model: FitModel
) -> ControlFit:
    """Fit the `controls`, to Asimov data if there are no others, and predict `validation`."""
    config, model = controls[0].config, standard_model(controls, fit_model)
    (counts,), data = model.asimov().counts, config.with_role("data")
    slopes = model.sum_over(config.with_role("background"), model.sample_slopes(model.initial))
    slopes /= np.sqrt(np.where(counts > 0, counts, np.inf))  # in Poisson errors
    rates = ~model.constrained & ~model.fixed
    of_backgrounds = rates & slopes.any(axis=1)
    fitted = _measurable(of_backgrounds, slopes)

    if data:
        counts = np.concatenate([channel.sums(data[0]).values for channel in controls])
        model = replace(model, starts=STARTS)
    model = replace(model.fixing(rates & ~fitted), observed_counts=counts)
    model.check_yields(model.initial, counts)
    best = BestFit(model, model.observed())

    freedom, goodness = len(counts) - int(fitted.sum()), None
    if data and freedom:
        goodness, _ = toy_goodness_of_fit(model, best.fits, GOODNESS_TOYS)
    return ControlFit(
        regions=[compare(channel, model, best) for channel in controls],
        validation=[compare(x, standard_model([x], fit_model), best) for x in validation],
        pulls=best.pulls(),
        held=[model.names[index] for index in np.flatnonzero(of_backgrounds & ~fitted)],
        degrees_of_freedom=freedom,
        deviance=max(best.fits.deviance[0], 0),
        goodness_of_fit=goodness,
    )


def control_fit(config: Config, fit_model: FitModel, histograms: Histograms) -> ControlFit | None:
    """Return the fit of the run's `control_regions`; None if it has none."""

    def templates(regions: list[str]) -> list[Templates]:
        names = [own_channel(config, region) for region in regions]
        return list(filled_channels(config, names, histograms).values())

    controls = templates(control_regions(config))
    validation = [name for name, region in config.regions.items() if region.role == "validation"]
    return fit_controls(controls, templates(validation), fit_model) if controls else None
