"""How far the number of simulated events limits a test, and which sample needs more."""

import numpy as np

from hwwbell.analysis.fit.hypotheses import ENTANGLED
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.records.tests import Limitation
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance, null_fit

__all__ = ["limitations"]

KEPT = 0.9
"""A cause limits a test if it leaves less than this share of Z."""


def _too_few_bins(channel: Templates) -> Limitation | None:
    """The score's bins are split only while each keeps enough effective events of the signal and of
    the background. So the number of bins grows about as the scarcer of the two does."""
    config, bins = channel.config, len(channel.edges) - 1
    if channel.observable != "score" or bins >= config.score.max_bins:
        return None
    of_signal = min(
        np.median(channel.signal(name).effective_events()) for name in (ENTANGLED, "dephased")
    )
    sample = config.signal
    if np.median(channel.background().effective_events()) < of_signal:
        backgrounds = config.with_role("background")
        sample = max(backgrounds, key=lambda name: channel.sums(name).variances.sum())
    return Limitation(sample=sample, cause="bins", factor=config.score.max_bins / bins)


def _mc_statistics(fit: Fit, projected_z: float, expected_z: float) -> Limitation:
    """MC statistics add 1 / expected_z^2 - 1 / projected_z^2 to the variance of alpha.

    A bin enters the test with the weight data / expectation - 1 of the null's best fit, so a
    sample's share of that variance is the sum over bins of weight^2 x the sample's variance.
    """
    config, model = fit.config, fit.model
    data = model.asimov()
    under_null = model.expected(null_fit(model, data).checked().parameters)[0]
    weight = data.counts[0] / under_null - 1
    variances = {
        name: weight**2 @ np.concatenate([x.sums(name).variances for x in fit.channels])
        for name in config.predicted
    }
    worst = max(variances, key=variances.__getitem__)
    factor = (projected_z**2 / expected_z**2 - 1) / (1 / KEPT**2 - 1)
    share = variances[worst] / sum(variances.values())
    return Limitation(sample=worst, cause="mc_statistics", factor=factor, share=share)


def limitations(fit: Fit, projected_z: float, expected_z: float) -> list[Limitation]:
    """Return each way in which more simulated events would change the test."""
    found = list(filter(None, map(_too_few_bins, fit.channels)))
    with_noise = float(expected_significance(fit.likelihood(Model.projected))[0])
    if fit.is_witness and with_noise < KEPT * projected_z:
        # What the closest state gains from the noise falls as the square root of the events.
        factor = ((1 - with_noise / projected_z) / (1 - KEPT)) ** 2
        found.append(Limitation(sample=fit.config.signal, cause="closest_state", factor=factor))
    if 0 < expected_z < KEPT * with_noise:
        found.append(_mc_statistics(fit, with_noise, expected_z))
    return found
