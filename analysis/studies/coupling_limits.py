"""Expected intervals on anomalous couplings, through the run's own regions and fit model."""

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
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

__all__ = ["TRIED", "coupling_limits", "interval"]

SYMMETRIC = (-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4)
BINS = {
    "o_hw": (-2, -1.1, -0.8, -0.5, -0.25, 0, 0.2, 0.4, 6),
    "mll": (10, 20, 30, 40, 50, 60, 75, 110),
    "o_cp": SYMMETRIC,
    "o_odd": SYMMETRIC,
    "signed_dphi_ll": tuple(np.linspace(-np.pi, np.pi, 11)),
}
TRIED = {"even": ("o_hw", "mll"), "odd": ("o_cp", "o_odd", "signed_dphi_ll")}
"""For each coupling, the angular observables and then one feature of the leptons."""
SYMBOLS = {"even": "a (CP-even)", "odd": "b (CP-odd)"}
SIZES = np.geomspace(0.01, 20, 67)
SCANNED = np.concatenate([-SIZES[::-1], SIZES])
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
    """Return the two ends of the allowed range around 0, and whether there are further ranges.

    An end is where sqrt(`deviance`) first crosses `z`, by linear interpolation, or NaN if open.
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
    """Return the coupling's projected error from the interference, with its square held at 0."""
    model = model.projected().fixing(np.isin(model.names, SQUARE))
    (matrix,) = covariance(model, model.asimov(), model.initial[None])
    return float(matrix[model.poi, model.poi] ** 0.5)


def _noise_alone(prepared: Fit, coupling: str) -> Model:
    """Return the model whose interference is half the difference of that in the events' halves.

    The interference is up - down. The new `up` is the mean of one half's up and the other's down,
    and the new `down` has the halves swapped, so the true interference cancels.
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
    """Scan one coupling with one test, and return its row of intervals and its curve's rows."""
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
    """Return the subject without data, with a test for each of `BINS`, and that of its score."""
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
    """Scan each coupling with the other at zero, for several observables."""
    changed, client = _with_each_observable(subject), subject.client
    config, selection = changed.config, changed.selection
    tables = histograms.reconstruct(client, config, selection, subject.cache, couplings=True)
    histogram_file = subject.share(histograms.fill(client, config, tables).histograms)
    pairs = product(TRIED, config.tests)
    cases = [(name, test) for name, test in pairs if test.observable in (*TRIED[name], "score")]
    scans = subject.map(_scan, cases, config, subject.fit_model, histogram_file, label="scan")
    yield Table("intervals", [row for row, _ in scans], {"luminosity": config.luminosity})
    yield Table("scan", [row for _, curve in scans for row in curve], {"deviance": DEVIANCE_SHOWN})
