"""Expected intervals on anomalous couplings, through the run's own regions and fit model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hwwbell.analysis.config import Config, Observable, Test
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE, SQUARE, coupling_hypothesis
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.templates import HALVES
from hwwbell.analysis.fit.workspaces import sample_name
from hwwbell.analysis.records.study import Plot, Table
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.fitter import covariance, fit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

__all__ = ["coupling_limits", "interval", "profile"]

SYMMETRIC = (-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4)
BINS = {
    "o_hw": (-2, -1.1, -0.8, -0.5, -0.25, 0, 0.2, 0.4, 6),
    "mll": (10, 20, 30, 40, 50, 60, 75, 110),
    "o_cp": SYMMETRIC,
    "o_odd": SYMMETRIC,
    "signed_dphi_ll": tuple(np.linspace(-np.pi, np.pi, 11)),
}
TRIED = {"even": ("o_hw", "mll"), "odd": ("o_cp", "o_odd", "signed_dphi_ll")}
SYMBOLS = {"even": "a (CP-even)", "odd": "b (CP-odd)"}
GRID = np.geomspace(0.01, 20, 67)
SHOWN = 3.0


def profile(model: Model, values: Array) -> Array:
    """-2 ln of the profile likelihood ratio at each coupling, on Standard Model Asimov data."""
    model.check_yields(model.initial)
    starts = np.array([model.at(**{POI: x, SQUARE: x**2}) for x in values])
    rate, data = model.names.index(SIGNAL_RATE), model.asimov(exposure=np.ones(len(values)))
    # Each fit starts at the rate that keeps the signal's yield.
    background = model.expected(model.at(**{SIGNAL_RATE: 0})[None]).sum()
    signal = model.expected(starts).sum(axis=1) - background
    starts[:, rate] = ((data.counts[0].sum() - background) / signal).clip(0, model.upper[rate])
    return fit(model, data, starts, np.isin(model.names, (POI, SQUARE))).checked().deviance.clip(0)


def interval(values: Array, deviance: Array, z: float) -> tuple[float, float, bool]:
    """The ends of the allowed range around 0, NaN if open, and whether there are other ranges."""
    ends, others = [], False
    for side in (values < 0, values > 0):
        order = np.argsort(np.abs(values[side]))
        x, root = np.r_[0, values[side][order]], np.r_[0, np.sqrt(deviance[side][order])]
        first = int(np.argmax(root > z))
        ends.append(
            np.interp(z, root[first - 1 : first + 1], x[first - 1 : first + 1]) if first else np.nan
        )
        others |= bool(first and (root[first:] <= z).any())
    return float(ends[0]), float(ends[1]), others


def _linear_error(model: Model) -> float:
    model = model.projected().fixing(np.isin(model.names, SQUARE))
    return float(
        covariance(model, model.asimov(), model.initial[None])[0, model.poi, model.poi] ** 0.5
    )


def _noise_alone(prepared: Fit, coupling: str) -> Model:
    """The model whose interference is half the difference of that in two halves of the events."""
    orders = {sample_name(prepared.config, x): order for x, order in (("up", 1), ("down", -1))}
    channels = {channel.region: channel for channel in prepared.channels}

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if sample["name"] not in orders:
            return [sample]
        sides = zip(("up", "down"), HALVES[:: orders[sample["name"]]], strict=True)
        parts = [channels[region].part(half).signal(f"{coupling}_{x}").values for x, half in sides]
        return [surgery.reshaped(sample, np.mean(parts, axis=0))]

    return prepared.read(surgery.with_samples(surgery.projected(prepared.workspace), change))


def _scanned(
    config: Config, test: Test, fit_model: FitModel, stored: bytes, coupling: str
) -> tuple[dict[str, Any], Array]:
    prepared = Fit.of(
        coupling_hypothesis(coupling), read_channels(config, test.key, stored), fit_model
    )
    model, values = prepared.model, np.r_[-GRID[::-1], GRID]
    projected, expected = profile(model.projected(), values), profile(model, values)
    row: dict[str, Any] = {"coupling": SYMBOLS[coupling], "observable": test.observable}
    for name, curve, z in (
        ("68", projected, 1),
        ("95", projected, 1.96),
        ("95_mc", expected, 1.96),
    ):
        row[f"low_{name}"], row[f"high_{name}"], others = interval(values, curve, z)
        if name == "95":
            row["further_ranges"] = others
    row["linear_error"] = _linear_error(model)
    row["noise_alone"] = _linear_error(_noise_alone(prepared, coupling))
    return row, projected


def coupling_limits(subject: Subject) -> Iterator[Table]:
    """Scan each coupling with the other at zero, for several observables."""
    given, own = subject.config, subject.test
    observables = {name: Observable(bins=edges) for name, edges in BINS.items()}
    tests = {x: Test(observable=x, against="dephased", regions=own.regions) for x in BINS}
    tests |= {"score": own} if own.observable == "score" else {}
    settings = {
        "samples": {name: x for name, x in given.samples.items() if x.role != "data"},
        "unblind": False,
        "tests": tuple(tests.values()),
        "observables": observables,
        "state": None,
        "reconstruction": subject.sampling,
        "equal_yields": False,
        "min_effective_events": 0,
    }
    config = given.model_copy(update=settings)
    selection = replace(subject, config=config).selection
    tables = histograms.reconstruct(
        subject.client, config, selection, subject.cache, couplings=True
    )
    stored = subject.share(histograms.fill(subject.client, config, tables).histograms)
    jobs = [
        (config, tests[name], subject.fit_model, stored, coupling)
        for coupling, names in TRIED.items()
        for name in (*names, "score")
        if name in tests
    ]
    found = subject.map(_scanned, jobs, "scan")
    yield Table(
        "intervals",
        f"Expected intervals at {config.luminosity:g} fb⁻¹ on a = c_HW v²/Λ² and its CP-odd "
        "partner b, one at a time, from shapes: the signal's rate is free. They are projected, "
        "but for those marked mc, and empty where open. linear_error is from the interference "
        "alone, and means nothing unless it is well under noise_alone, which the templates' "
        "noise would give.",
        [row for row, _ in found],
        Plot(
            "observable",
            ("low_95", "high_95"),
            "95% interval; open where missing",
            panel="coupling",
        ),
    )
    yield Table(
        "scan",
        "The projected profile likelihood of each coupling, up to 12.",
        [
            {
                "coupling": row["coupling"],
                "observable": row["observable"],
                "value": x,
                "deviance": q if q <= 12 else None,
            }
            for row, curve in found
            for x, q in zip(np.r_[-GRID[::-1], GRID], curve, strict=True)
            if abs(x) <= SHOWN
        ],
        Plot("value", ("deviance",), "−2 Δ ln L", "Coupling", group="observable", panel="coupling"),
    )
