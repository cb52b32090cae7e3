"""The stability of the result: alpha in each period of data taking, and their agreement."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc

from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.observed import AT_BOUND
from hwwbell.analysis.records.study import Rows, Table, with_error
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.scores_file import SCORES, read_scores
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError


def disagreement(fits: Sequence[BestFit]) -> float:
    """Return the chi-squared of a common alpha, for fits of independent events.

    With the fitted values a and their covariance V, it is the minimum over the common value c of
    (a - c)^T V^-1 (a - c), which has one degree of freedom fewer than there are fits.

    The fits are correlated through the systematics that they share by name. A constraint of width
    sigma on the parameter theta moves a fit's alpha by s = cov(alpha, theta) / sigma, so two fits
    have the covariance sum(s1 s2). Free rates and MC statistics belong to one fit alone.
    """
    shifts = []
    for best in fits:
        model = best.model
        shift = best.covariance[model.poi] / model.width * ~model.mc_statistics
        shifts.append(dict(zip(model.names, shift, strict=True)))
    covariance = np.array([[sum(a[x] * b.get(x, 0) for x in a) for b in shifts] for a in shifts])
    np.fill_diagonal(covariance, [best.errors[best.model.poi] ** 2 for best in fits])
    # The differences between neighbours do not depend on the common value.
    contrasts = np.diff(np.eye(len(fits)), axis=0)
    differences = contrasts @ [best.parameters[best.model.poi] for best in fits]
    return float(differences @ np.linalg.solve(contrasts @ covariance @ contrasts.T, differences))


def _best_fit(fit: Fit) -> BestFit:
    """Return the fit of the workspace's data, which are Asimov data until they are unblinded."""
    return BestFit(fit.written.model, fit.written.model.observed())


def _fit_period(period: str, whole: Fit, test: str, histogram_file: bytes) -> BestFit:
    """Fit one period's histograms with the null of the `whole`, so that alpha means the same."""
    try:
        channels = read_channels(whole.config, test, histogram_file)
        best = _best_fit(Fit.of(whole.hypothesis, channels, whole.fit_model))
        best.fits.checked()
    except HwwbellError as error:
        raise HwwbellError(f"period '{period}': {error}") from error
    return best


def periods(subject: Subject) -> Iterator[Table]:
    """Tabulate alpha in each period and in all together, with the p-value of their agreement.

    Each period is fitted alone, with the run's score, bins and null hypothesis.
    """
    config, client, futures = subject.config, subject.client, {}
    if len(config.periods) < 2:
        raise HwwbellError("study 'periods': the configuration needs at least two 'periods'")
    scores = read_scores((subject.results.folder / SCORES).read_bytes())
    for name in config.periods:
        tables = [table for table in subject.tables if table.dataset.settings.period == name]
        file = subject.share(histograms.fill(client, config, tables, None, scores).histograms)
        futures[name] = client.submit(_fit_period, name, subject.fit, subject.test.key, file)
    fits = client.gather(futures)
    rows: Rows = []
    for period, best in [*fits.items(), (None, _best_fit(subject.fit))]:
        poi = best.model.poi
        alpha, bounds = best.parameters[poi], [best.model.lower[poi], best.model.upper[poi]]
        rows.append(
            {"period": period or "all periods", "luminosity": config.luminosity_of(period)}
            | {"fitted_to": "data" if config.unblind else "Asimov data"}
            | with_error("alpha", alpha, best.errors[poi])
            | {"at_bound": np.isclose(alpha, bounds, atol=AT_BOUND).any()}
        )
    chi2 = disagreement(list(fits.values()))
    rows[-1] |= {"chi2": chi2, "p_value": chdtrc(len(fits) - 1, chi2)}
    yield Table("alpha", rows, rows[-1] | {"freedom": len(fits) - 1})
