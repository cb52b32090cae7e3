"""The fit of the control regions alone, which needs no unblinding, and what it predicts."""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.comparisons import compare, filled_channels
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.observed import GOODNESS_TOYS
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.workspaces import standard_model
from hwwbell.analysis.records.comparisons import Comparison, ControlFit
from hwwbell.analysis.stages.channels import control_regions, own_channel
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.propagation import Estimate, yield_slopes
from hwwbell.analysis.stats.toys import toy_goodness_of_fit
from hwwbell.physics.arrays import Array

__all__ = ["control_fit", "fit_controls"]

LEAST_INFORMATION = 1e-3
"""A rate cannot be fitted if doubling it, with the other rates free, moves the bins by less than
so many Poisson errors."""


def _background_slopes(model: Model, backgrounds: list[str]) -> Array:
    """How the backgrounds follow each parameter, in Poisson errors: (parameters, bins)."""
    by_region = [
        yield_slopes(channel, model.initial)[:, np.isin(channel.samples, backgrounds)].sum(axis=1)
        for channel in model.channels
    ]
    expected = model.expected(model.initial[None])[0]
    return np.hstack(by_region) / np.sqrt(np.where(expected > 0, expected, np.inf))


def _measurable(rates: Array, slopes: Array) -> Array:
    """The mask of the most `rates` that the bins can tell apart, the best measured first.

    A QR decomposition with pivoting takes, in turn, the rate that adds most to those before it.
    """
    candidates, chosen = np.flatnonzero(rates), np.zeros_like(rates)
    if len(candidates):
        triangle, order = qr(slopes[candidates].T, mode="r", pivoting=True)
        count = np.count_nonzero(np.abs(np.diag(triangle)) > LEAST_INFORMATION)
        chosen[candidates[order[:count]]] = True
    return chosen


def _predicted(channel: Templates, fit_model: FitModel, best: BestFit) -> Comparison:
    model = standard_model([channel], fit_model)
    return compare(channel, model, Estimate.after(best, model))


def fit_controls(
    controls: list[Templates], validation: list[Templates], fit_model: FitModel
) -> ControlFit:
    """Fit the `controls`, to Asimov data if there are no others, and predict `validation`."""
    config, model = controls[0].config, standard_model(controls, fit_model)
    slopes = _background_slopes(model, config.with_role("background"))
    rates = ~model.constrained & ~model.fixed
    of_backgrounds = rates & slopes.any(axis=1)
    fitted = _measurable(of_backgrounds, slopes)

    counts, data = model.expected(model.initial[None])[0], config.with_role("data")
    if data:
        counts = np.concatenate([channel.sums(data[0]).values for channel in controls])
    model = replace(model.fixing(rates & ~fitted), observed_counts=counts)
    model.check_yields(model.initial, counts)
    best = BestFit(model, model.observed())

    freedom, p_value = len(counts) - int(fitted.sum()), None
    if data and freedom:
        p_value, _ = toy_goodness_of_fit(model, best.fits, GOODNESS_TOYS)
    return ControlFit(
        regions=[compare(channel, model, Estimate.after(best)) for channel in controls],
        validation=[_predicted(channel, fit_model, best) for channel in validation],
        pulls=best.pulls(),
        held=[model.names[index] for index in np.flatnonzero(of_backgrounds & ~fitted)],
        degrees_of_freedom=freedom,
        deviance=max(best.fits.deviance[0], 0),
        goodness_of_fit=p_value,
    )


def control_fit(config: Config, fit_model: FitModel, histogram_file: bytes) -> ControlFit | None:
    """The fit of the run's `control_regions`; None if it has none."""

    def templates(regions: list[str]) -> list[Templates]:
        return filled_channels(config, (own_channel(config, x) for x in regions), histogram_file)

    controls = templates(control_regions(config))
    validation = [name for name, region in config.regions.items() if region.role == "validation"]
    return fit_controls(controls, templates(validation), fit_model) if controls else None
