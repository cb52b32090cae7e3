"""Expected intervals on the anomalous couplings a and b, from a run's own regions and fit model.

With one coupling c, the signal in each bin is SM + c (up - down) + c^2 pure. The interference is
written as the difference of two positive templates, `up` and `down`. pyhf cannot square a
parameter, so c and c^2 are two parameters, which a scan sets together.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from hwwbell.analysis.config import Config, Observable, Test
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE, SQUARE, coupling_hypothesis
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.templates import HALVES
from hwwbell.analysis.fit.workspaces import signal_samples
from hwwbell.analysis.records.study import Rows, Table, rows_of
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.fitter import covariance, fit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

BINS = CASES.coupling_bins | {"signed_dphi_ll": tuple(np.linspace(-np.pi, np.pi, 11))}
TRIED = {"even": ("o_hw", "mll"), "odd": ("o_cp", "o_odd", "signed_dphi_ll")}
"""The observables tried for each coupling: angular ones, and last a feature of the leptons."""
SYMBOLS = {"even": "a (CP-even)", "odd": "b (CP-odd)"}
SIZES = np.geomspace(0.01, 20, 67)
SCANNED = np.concatenate([-SIZES[::-1], SIZES])
"""The values of a coupling at which the likelihood is profiled."""
LARGEST_SHOWN, DEVIANCE_SHOWN = 3.0, 12
Z_95 = 1.96


def _profile(model: Model) -> Array:
    """Return -2 ln of the profile likelihood ratio at each of `SCANNED`, on Asimov data."""
    model.check_yields(model.initial)
    starts = np.array([model.at(**{POI: value, SQUARE: value**2}) for value in SCANNED])
    rate, data = model.names.index(SIGNAL_RATE), model.asimov(exposure=np.ones(len(SCANNED)))
    # Each fit starts at the rate that keeps the signal's yield.
    background = model.expected(model.at(**{SIGNAL_RATE: 0})[None]).sum()
    signal = model.expected(starts).sum(axis=1) - background
    starts[:, rate] = ((data.counts[0].sum() - background) / signal).clip(0, model.upper[rate])
    held = np.isin(model.names, (POI, SQUARE))
    return fit(model, data, starts, held).checked().deviance.clip(0)


def interval(values: Array, deviance: Array, z: float) -> tuple[float, float, bool]:
    """Return the lower and upper end of the allowed range around 0, and whether others exist.

    `deviance` is -2 ln of the profile likelihood ratio at each of the coupling's `values`. An end
    is where sqrt(deviance) first rises above `z`, by linear interpolation, or NaN if it never does.
    Further allowed ranges exist if it then falls below `z` again.
    """
    ends, further_ranges = [], False
    for side in (values < 0, values > 0):
        outwards = np.argsort(np.abs(values[side]))
        steps = np.append(0, values[side][outwards])
        sigmas = np.append(0, np.sqrt(deviance[side][outwards]))
        excluded = np.flatnonzero(sigmas > z)
        if not len(excluded):
            ends.append(np.nan)
            continue
        around = [excluded[0] - 1, excluded[0]]
        ends.append(float(np.interp(z, sigmas[around], steps[around])))
        further_ranges |= bool((sigmas[excluded[0] :] <= z).any())
    return ends[0], ends[1], further_ranges


def _linear_error(model: Model) -> float:
    """Return the coupling's error from the interference alone, without MC statistics."""
    model = model.projected().fixing(np.isin(model.names, SQUARE))
    (matrix,) = covariance(model, model.asimov(), model.initial[None])
    return float(matrix[model.poi, model.poi] ** 0.5)


def _noise_alone(prepared: Fit, coupling: str) -> Model:
    """Return a likelihood whose interference template holds nothing but MC statistical noise.

    The interference is up - down, and the signal's events are split into two halves. The new `up`
    is the mean of the first half's up and the second half's down, and the new `down` has the halves
    swapped. The true interference then cancels in their difference.
    """
    halves_of = {"up": HALVES, "down": HALVES[::-1]}
    signals = signal_samples(prepared.config, prepared.hypothesis)
    interfering = {signal.name: signal for signal in signals if signal.term.name in halves_of}
    channels = {channel.region: channel for channel in prepared.channels}

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if (signal := interfering.get(sample["name"])) is None:
            return [sample]
        first, second = (channels[region].part(half) for half in halves_of[signal.term.name])
        up = first.sums(signal.process, f"{coupling}_up")
        down = second.sums(signal.process, f"{coupling}_down")
        return [surgery.reshaped(sample, (up.values + down.values) / 2)]

    return prepared.read(surgery.with_samples(surgery.projected(prepared.workspace), change))


def _scan(
    case: tuple[str, Test], config: Config, fit_model: FitModel, histogram_file: bytes
) -> tuple[dict[str, object], Rows]:
    """Scan one coupling with one test. Return a row of intervals, and the rows of the curve."""
    coupling, test = case
    channels = read_channels(config, test.key, histogram_file)
    prepared = Fit.of(coupling_hypothesis(coupling), channels, fit_model)
    projected, expected = _profile(prepared.model.projected()), _profile(prepared.model)
    names = {"coupling": SYMBOLS[coupling], "observable": test.observable}
    row: dict[str, object] = {**names}
    row["low_68"], row["high_68"], _ = interval(SCANNED, projected, 1)
    row["low_95"], row["high_95"], row["further_ranges"] = interval(SCANNED, projected, Z_95)
    row["low_95_mc"], row["high_95_mc"], _ = interval(SCANNED, expected, Z_95)
    row["linear_error"] = _linear_error(prepared.model)
    row["noise_alone"] = _linear_error(_noise_alone(prepared, coupling))
    shown, deviance = abs(SCANNED) <= LARGEST_SHOWN, projected.copy()
    deviance[deviance > DEVIANCE_SHOWN] = np.nan
    return row, rows_of({"value": SCANNED[shown], "deviance": deviance[shown]}, **names)


def _with_each_observable(subject: Subject) -> Subject:
    """Return the subject without its data, and with one test for each observable of `BINS`.

    If the subject's own test uses the score, that test is kept too.
    """
    samples, own = subject.config.samples, subject.test
    tests = [Test(observable=name, against="dephased", regions=own.regions) for name in BINS]
    return subject.changed(
        samples={name: sample for name, sample in samples.items() if sample.role != "data"},
        unblind=False,
        tests=(*tests, own) if own.observable == "score" else tuple(tests),
        observables={name: Observable(bins=edges) for name, edges in BINS.items()},
        state=None,
        reconstruction=subject.sampling,
        equal_yields=False,
        min_effective_events=0,
    )


def coupling_limits(subject: Subject) -> Iterator[Table]:
    """Yield the intervals and likelihood scans of each coupling, with the other at zero."""
    changed, client = _with_each_observable(subject), subject.client
    config, selection = changed.config, changed.selection
    tables = histograms.reconstruct(client, config, selection, subject.cache, couplings=True)
    histogram_file = subject.share(histograms.fill(client, config, tables).histograms)
    pairs = product(TRIED, config.tests)
    cases = [(name, test) for name, test in pairs if test.observable in (*TRIED[name], "score")]
    scans = subject.map(_scan, cases, config, subject.fit_model, histogram_file, label="scan")
    yield Table("intervals", [row for row, _ in scans], {"luminosity": config.luminosity})
    yield Table("scan", [row for _, curve in scans for row in curve], {"deviance": DEVIANCE_SHOWN})
