"""Studies of how the nuisance parameters limit a test's expected significance Z."""

import numpy as np
from distributed import Future

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.fit_model import BOOTSTRAP
from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.fit.likelihood import Fit, as_written
from hwwbell.analysis.records.study import Rows, rows_by, rows_of
from hwwbell.analysis.stats.diagnostics import BestFit
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import null_fit
from hwwbell.analysis.studies.recipe import paper_priors, with_priors
from hwwbell.analysis.studies.subject import Subject, both_significances
from hwwbell.physics.arrays import Array

PRIOR_WIDTHS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


def _sources(fit: Fit) -> dict[str, Array]:
    """Return a mask of the fit's parameters for each kind of systematic that the fit has."""
    modes = fit.parameters_of("bootstrap")
    masks = {
        "normalisations": fit.parameters_of("normalisation"),
        "unfolding": fit.parameters_of("unfolding"),
        "shape variations": fit.parameters_of("variation"),
        "bootstrap modes": modes,
        "per-bin MC statistics": fit.model.mc_statistics & ~modes,
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def systematics(subject: Subject) -> Rows:
    """Return the expected Z with each kind of systematic alone, added in turn, and left out."""
    fit = subject.fit

    def z(floating: Array) -> float:
        held = fit.model.constrained & ~fit.model.fixed & ~floating
        # With nothing held, it is the test's own expected Z.
        return fit.significance((lambda model: model.fixing(held)) if held.any() else as_written)

    so_far = np.zeros(len(fit.model.names), bool)
    rows = {"statistics only": {"z_alone": z(so_far), "z_cumulative": z(so_far)}}
    for name, mask in _sources(fit).items():
        so_far = so_far | mask
        rows[name] = {"z_alone": z(mask), "z_cumulative": z(so_far), "z_without": z(~mask)}
    return rows_by("source", rows)


def ranking(subject: Subject) -> Rows:
    """Return the gain in Z when each parameter is known, beside the parameter's impact on alpha."""
    model = subject.fit.written.model
    impacts = BestFit(model, model.asimov()).ranking()
    return [impact.as_json() for impact in sorted(impacts, key=lambda x: -(x.z_gain or 0))]


def priors(subject: Subject) -> Rows:
    """Return the expected Z against the width of each background's normalisation prior.

    The other priors keep the paper's widths. In the rows `all together`, one factor scales all
    widths, and the column `prior` has that of the first background.
    """
    base = paper_priors(subject.config)
    cases = [(name, width, base | {name: width}) for name in base for width in PRIOR_WIDTHS]
    for factor in (0.5, 1, 1.5, 2) if base else ():
        scaled = {name: factor * width for name, width in base.items()}
        cases.append(("all together", next(iter(scaled.values())), scaled))
    return [
        {"scanned": name, "prior": shown, **both_significances(with_priors(subject.fit, widths))}
        for name, shown, widths in cases
    ]


def _z_at_each(model: Model, alphas: list[float]) -> list[float]:
    """Return the median Z, which is sqrt(q0) of the Asimov data, at each of the true `alphas`."""
    data = model.asimov(np.array([model.at(**{POI: value}) for value in alphas]))
    return np.sqrt(null_fit(model, data).checked().deviance.clip(0)).tolist()


def alpha(subject: Subject) -> Rows:
    """Return the expected Z against the true alpha, under three sets of normalisation priors.

    The sets are the configured one, the paper's scenario I, and its scenario II, in which every
    background is known to 1%.
    """
    base, alphas, rows = paper_priors(subject.config), np.linspace(0, 1, 11).round(1).tolist(), []
    fits = {
        "as configured": subject.fit,
        "scenario I": with_priors(subject.fit, base),
        "scenario II": with_priors(subject.fit, dict.fromkeys(base, 0.01)),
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


def _treated(subject: Subject, modes: Bootstrap | None, *, per_bin: bool = False) -> Future:
    """Start to build the test with the MC statistics of the signal alone, and return its future.

    With `modes`, the MC statistics enter as the principal components of bootstrap replicas of the
    templates. With `per_bin`, they enter as Barlow and Beeston's factor on each bin.
    """
    config, model = subject.config, subject.fit_model
    samples = [
        {"Name": name, "DisableStaterror": name not in config.signals or not per_bin}
        for name in config.samples
    ]
    entries = [entry for entry in model["Systematics"] if entry["Name"] != BOOTSTRAP]
    if modes:
        entries.append({"Name": BOOTSTRAP, "Type": "NormPlusShape", "Samples": config.signals})
    model = model | {"Samples": samples, "Systematics": entries}
    return subject.changed(bootstrap=modes or Bootstrap()).submit_fit(model, subject.histogram_file)


def _parameters_and_z(fit: Fit) -> dict[str, float]:
    """Return a fit's number of parameters for MC statistics, and its expected Z."""
    floating = fit.model.mc_statistics & ~fit.model.fixed
    return {"parameters": int(floating.sum()), "z": fit.significance()}


def bootstrap(subject: Subject) -> Rows:
    """Return the expected Z against the number of bootstrap replicas of the signal's templates."""
    fits = {n: _treated(subject, Bootstrap(replicas=n)) for n in (100, 250, 500, 1000, 2000, 5000)}
    return rows_by("replicas", subject.each(_parameters_and_z, fits))


def templates(subject: Subject) -> Rows:
    """Return the expected Z for each way to model the MC statistics of the signal's templates."""
    fits = {
        "per bin": _treated(subject, None, per_bin=True),
        "modes for 99% of the variance": _treated(subject, Bootstrap()),
        "leading mode": _treated(subject, Bootstrap(max_modes=1)),
        "three modes": _treated(subject, Bootstrap(max_modes=3)),
        "modes for 99.9%": _treated(subject, Bootstrap(variance=0.999)),
        "both, counted twice": _treated(subject, Bootstrap(), per_bin=True),
    }
    return rows_by("treatment", subject.each(_parameters_and_z, fits))
