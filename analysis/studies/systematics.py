"""Studies of the nuisance parameters."""

from collections.abc import Iterable

import numpy as np

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.fit_model import BOOTSTRAP, FitModel, is_flat, names_in, parameter_of
from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.fit.likelihood import Fit, as_written
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.studies.columns import rows_of
from hwwbell.analysis.studies.recipe import paper_priors
from hwwbell.analysis.studies.subject import Subject, both_significances
from hwwbell.physics.arrays import Array

__all__ = [
    "alpha_scan",
    "bootstrap_size",
    "leave_one_out",
    "priors",
    "template_errors",
    "waterfall",
]

PRIOR_WIDTHS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


def _sources(fit: Fit) -> dict[str, Array]:
    """The masks of the constrained parameters of each kind that the fit has."""
    modes = fit.parameters_of("bootstrap")
    masks = {
        "normalisations": fit.parameters_of("normalisation"),
        "unfolding": fit.parameters_of("unfolding"),
        "shape variations": fit.parameters_of("variation"),
        "bootstrap modes": modes,
        "per-bin MC statistics": fit.model.mc_statistics & ~modes,
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def waterfall(subject: Subject) -> Rows:
    """Z with each kind of systematic alone, added in turn, and left out."""
    fit = subject.fit

    def z(floating: Array) -> float:
        held = fit.model.constrained & ~fit.model.fixed & ~floating
        # With nothing held, it is the test's own expected Z.
        return fit.significance((lambda model: model.fixing(held)) if held.any() else as_written)

    so_far = np.zeros(len(fit.model.names), bool)
    rows: Rows = [{"source": "statistics only", "z_alone": z(so_far), "z_cumulative": z(so_far)}]
    for name, mask in _sources(fit).items():
        so_far = so_far | mask
        rows.append(
            {"source": name, "z_alone": z(mask), "z_cumulative": z(so_far), "z_without": z(~mask)}
        )
    return rows


def leave_one_out(subject: Subject) -> Rows:
    """Return the gain in Z when each parameter is known, beside cabinetry's impact on alpha."""
    model = subject.fit.written.model
    impacts = BestFit(model, model.asimov()).ranking()
    return [impact.as_json() for impact in sorted(impacts, key=lambda x: -(x.z_gain or 0))]


def _with_priors(subject: Subject, widths: dict[str, float]) -> Fit:
    """The test in which these priors replace each background's own rate or normalisation."""
    model = subject.fit_model
    flat = [*model["NormFactors"], *filter(is_flat, model["Systematics"])]

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        name = sample["name"]
        if name not in widths:
            return [sample]
        own = [parameter_of(entry) for entry in flat if names_in(entry, "Samples") == [name]]
        kept = [modifier for modifier in sample["modifiers"] if modifier["name"] not in own]
        sides = {"hi": 1 + widths[name], "lo": 1 - widths[name]}
        prior = {"name": f"{name} prior", "type": "normsys", "data": sides}
        return [sample | {"modifiers": [*kept, prior]}]

    return subject.fit.altered(surgery.with_samples(subject.fit.workspace, change))


def priors(subject: Subject) -> Rows:
    """Z against each background's normalisation prior, the others being at the paper's 20%, 10% and
    15%; and against a common factor on all, shown at the first background's prior."""
    base = paper_priors(subject.config)
    cases = [(name, width, base | {name: width}) for name in base for width in PRIOR_WIDTHS]
    for factor in (0.5, 1, 1.5, 2) if base else ():
        scaled = {name: factor * width for name, width in base.items()}
        cases.append(("all together", next(iter(scaled.values())), scaled))
    return [
        {"scanned": name, "prior": shown, **both_significances(_with_priors(subject, widths))}
        for name, shown, widths in cases
    ]


def _z_at_each(model: Model, alphas: list[float]) -> list[float]:
    """The median Z if each of `alphas` is the truth."""
    data = model.asimov(np.array([model.at(**{POI: alpha}) for alpha in alphas]))
    return np.sqrt(null_fit(model, data).checked().deviance.clip(0)).tolist()


def alpha_scan(subject: Subject) -> Rows:
    """Z against the true alpha: as configured, with the paper's priors (scenario I), and with every
    background known to 1% (scenario II)."""
    base, alphas, rows = paper_priors(subject.config), np.linspace(0, 1, 11).round(1).tolist(), []
    fits = {
        "as configured": subject.fit,
        "scenario I": _with_priors(subject, base),
        "scenario II": _with_priors(subject, dict.fromkeys(base, 0.01)),
    }
    for name, fit in fits.items():
        # The test's own expected Z is that of the workspace that the run wrote.
        with_mc_statistics = fit.model if fit.is_altered else fit.written.model
        # The Asimov curve is scaled to the projected Z, which is free of the templates' noise.
        with_noise = np.array(_z_at_each(fit.likelihood(Model.projected), alphas))
        scale = fit.significance(Model.projected) / (with_noise[-1] or 1)
        columns = {
            "alpha": alphas,
            "projected_z": scale * with_noise,
            "expected_z": _z_at_each(with_mc_statistics, alphas),
        }
        rows += rows_of(columns, priors=name)
    return rows


Treatment = tuple[Bootstrap | None, bool]
"""How the signal's MC statistics enter the fit: as these principal components of bootstrap
replicas, and whether as Barlow and Beeston's factor on each bin."""


def _signal_errors(subject: Subject, modes: Bootstrap | None, per_bin: bool) -> FitModel:
    """The fit model with the signal's MC statistics so treated, and the backgrounds' left out."""
    config, model = subject.config, subject.fit_model
    samples = [
        {"Name": name, "DisableStaterror": name not in config.signals or not per_bin}
        for name in config.samples
    ]
    systematics = [entry for entry in model["Systematics"] if entry["Name"] != BOOTSTRAP]
    if modes:
        systematics.append({"Name": BOOTSTRAP, "Type": "NormPlusShape", "Samples": config.signals})
    return model | {"Samples": samples, "Systematics": systematics}


def _treated(subject: Subject, treatments: Iterable[Treatment]) -> dict[str, list[float]]:
    """Two columns of a table: each treatment's number of parameters, and its Z."""
    fits = subject.refitted(
        ({"bootstrap": modes or Bootstrap()}, _signal_errors(subject, modes, per_bin))
        for modes, per_bin in treatments
    )
    return {
        "parameters": [int((fit.model.mc_statistics & ~fit.model.fixed).sum()) for fit in fits],
        "z": [fit.significance() for fit in fits],
    }


def bootstrap_size(subject: Subject) -> Rows:
    """Z against the number of bootstrap replicas, with the signal's MC statistics only."""
    sizes = 100, 250, 500, 1000, 2000, 5000
    treatments = [(Bootstrap(replicas=size), False) for size in sizes]
    return rows_of({"replicas": sizes, **_treated(subject, treatments)})


def template_errors(subject: Subject) -> Rows:
    """Bootstrap principal components against Barlow and Beeston's per-bin factors, with the
    signal's MC statistics only."""
    treatments = {
        "per bin": (None, True),
        "modes for 99% of the variance": (Bootstrap(), False),
        "leading mode": (Bootstrap(max_modes=1), False),
        "three modes": (Bootstrap(max_modes=3), False),
        "modes for 99.9%": (Bootstrap(variance=0.999), False),
        "both, counted twice": (Bootstrap(), True),
    }
    return rows_of({"treatment": treatments.keys(), **_treated(subject, treatments.values())})
