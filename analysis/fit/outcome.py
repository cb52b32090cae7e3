"""Summarise one test: its significances, the luminosities that it needs, and what limits it."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from hwwbell.analysis.config import Test
from hwwbell.analysis.fit.hypotheses import ENTANGLED, SeparableState
from hwwbell.analysis.fit.likelihood import Fit, as_written
from hwwbell.analysis.fit.observed import observed_result
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.records.tests import (
    ChannelYields,
    ClosestState,
    EffectiveEvents,
    Limitation,
    LuminosityScan,
    TestResult,
)
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import expected_significance, null_fit
from hwwbell.physics.arrays import Array
from hwwbell.physics.separable_states import MassGrid

KEPT = 0.9
"""A cause limits a test if it leaves less than this share of Z."""
SHOWS = {
    "separable": "entanglement, given Jz = 0",
    "dephased": "coherence, if the populations are the Standard Model's",
    "longitudinal": "that the one separable state |0,0> is wrong",
    "product": "correlation, which may be classical",
}
"""The conclusion that rejecting each null allows."""
MIN_LUMINOSITY, MAX_LUMINOSITY = 1e-3, 1e6
"""The range, per fb, in which the luminosities for 3 and 5 sigma are looked for."""
SCAN = (10, 20, 40, 80, 139, 200, 300, 450, 700, 1000, 1500, 2000, 3000)


def _too_few_bins(channel: Templates) -> Limitation | None:
    """Return the sample that keeps the score from having all its bins, if there is one.

    A bin is split only while each part keeps enough effective events of the signal and of the
    background. So the number of bins grows about as the scarcer of the two does.
    """
    config, bins = channel.config, len(channel.edges) - 1
    if channel.observable != "score" or bins >= config.score.max_bins or config.score.frozen:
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
    """Return the sample whose MC statistics lower Z most, and how many more events are needed.

    MC statistics add 1 / expected_z^2 - 1 / projected_z^2 to the variance of alpha.
    A bin enters the test with the weight data / expectation - 1 of the null's best fit, so a
    sample's share of that variance in a bin is weight^2 x the sample's variance there.
    """
    config, model = fit.config, fit.model
    data = model.asimov()
    under_null = model.expected(null_fit(model, data).checked().parameters)[0]
    weight = data.counts[0] / under_null - 1
    of_samples = [[x.sums(name).variances for x in fit.channels] for name in config.predicted]
    variances = weight**2 * np.block(of_samples)  # (sample, bin)
    shares = dict(zip(config.predicted, (variances / variances.sum()).tolist(), strict=True))
    worst = config.predicted[variances.sum(axis=1).argmax()]
    factor, share = (projected_z**2 / expected_z**2 - 1) / (1 / KEPT**2 - 1), sum(shares[worst])
    return Limitation(sample=worst, cause="mc_statistics", factor=factor, share=share, bins=shares)


def _limitations(fit: Fit, projected_z: float, expected_z: float) -> list[Limitation]:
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


def fit_folder(key: str) -> str:
    """Return where a fit's files are, within the output folder."""
    return f"fits/{key}"


def _channel_yields(fit: Fit, channel: Templates, null_name: str) -> ChannelYields:
    config = fit.config
    standard, null = channel.signal(), channel.signal(fit.hypothesis.null)
    is_visible = config.unblind or not channel.is_signal_region
    data = [channel.sums(name).values for name in config.with_role("data") if is_visible]
    return ChannelYields(
        region=channel.region,
        observable=channel.observable,
        edges=channel.edges.tolist(),
        backgrounds={x: channel.sums(x).values.tolist() for x in config.with_role("background")},
        entangled=standard.values.tolist(),
        null=null.values.tolist(),
        mc_error=np.sqrt(channel.background().variances + standard.variances).tolist(),
        effective_events={
            name: EffectiveEvents(
                total=sums.total().effective_events()[0], bins=sums.effective_events().tolist()
            )
            for name, sums in {ENTANGLED: standard, null_name: null}.items()
        },
        workspace_scale=fit.written.built.scalings[channel.region][0].tolist(),
        data=data[0].tolist() if data else None,
    )


def _projected_curve(fit: Fit, scanned: Array) -> Array:
    """Return luminosities, their projected Z and its error, as (3, luminosity).

    The `scanned` luminosities are extended until the whole band runs from under 3 to over 5.
    """
    projection = fit.projection()

    def at(*luminosities: float) -> Array:
        exposures = np.array(luminosities) / fit.config.luminosity
        return np.vstack([luminosities, projection.unbiased(exposures)])

    curve = at(*scanned)
    while curve[1, 0] + curve[2, 0] >= 3 and curve[0, 0] > MIN_LUMINOSITY:
        curve = np.hstack([at(curve[0, 0] / 2), curve])
    while curve[1, -1] - curve[2, -1] < 5 and curve[0, -1] < MAX_LUMINOSITY:
        curve = np.hstack([curve, at(min(2 * curve[0, -1], MAX_LUMINOSITY))])
    return curve


def _crossing(curve: Array, target: float, errors: int = 0) -> float | None:
    """Return the luminosity at which Z plus so many `errors` first reaches `target`, if it does."""
    luminosities, z = curve[0], curve[1] + errors * curve[2]
    if z[0] >= target:
        return float(luminosities[0])
    excess = PchipInterpolator(np.log(luminosities), np.log(z.clip(1e-3) / target))
    roots = excess.roots(extrapolate=False)
    return float(np.exp(roots[0])) if len(roots) else None


def _describe_state(state: SeparableState, grid: MassGrid) -> ClosestState:
    """Return the probabilities of a state on `grid`, beside the Standard Model's."""
    standard = grid.standard_populations()
    amounts = state.rates * standard
    transverse, longitudinal = amounts / amounts.sum()
    return ClosestState(
        mass_edges=list(grid.light_edges),
        heavy_mass_edges=list(grid.heavy_edges),
        rate=amounts.sum(),
        margin=state.margin,
        transverse=transverse.tolist(),
        longitudinal=longitudinal.tolist(),
        standard_transverse=standard[0].tolist(),
        standard_longitudinal=standard[1].tolist(),
    )


def summarise(fit: Fit, test: Test) -> TestResult:
    """Return a test's significances, with the luminosities that it needs and its histograms."""
    config, null = fit.config, fit.hypothesis.null
    scanned = np.unique([*SCAN, config.luminosity]).astype(float)
    exposures, own = scanned / config.luminosity, list(scanned).index(config.luminosity)
    curve = _projected_curve(fit, scanned)
    _, projected, errors = curve[:, np.isin(curve[0], scanned)].tolist()
    scan = LuminosityScan(
        luminosity=scanned.tolist(),
        expected=fit.significances(as_written, exposures).tolist(),
        projected=projected,
        projected_error=errors,
        statistics_only=fit.significances(Model.statistics_only, exposures).tolist(),
    )
    result = TestResult(
        name=test.key,
        observable=test.observable,
        null=test.against,
        shows=SHOWS[test.against],
        regions=list(test.regions),
        expected_z=scan.expected[own],
        projected_z=projected[own],
        projected_z_error=errors[own],
        statistics_only_z=scan.statistics_only[own],
        luminosity_3sigma=_crossing(curve, 3),
        luminosity_3sigma_range=(_crossing(curve, 3, +1), _crossing(curve, 3, -1)),
        luminosity_5sigma=_crossing(curve, 5),
        luminosity_5sigma_range=(_crossing(curve, 5, +1), _crossing(curve, 5, -1)),
        limited_by=_limitations(fit, projected[own], scan.expected[own]),
        workspace=f"{fit_folder(test.key)}/workspace.json",
        cabinetry_config=f"{fit_folder(test.key)}/cabinetry.yaml",
        scan=scan,
        channels=[_channel_yields(fit, channel, test.against) for channel in fit.channels],
    )
    if isinstance(null, SeparableState):
        state = _describe_state(null, config.separable.grid.refined())
        result = result.model_copy(update={"closest_state": state})
    if fit.built.has_data:
        result = result.model_copy(update={"observed": observed_result(fit)})
    return result
