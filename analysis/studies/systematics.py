"""Studies of the nuisance parameters."""

from typing import Any

import numpy as np

from hwwbell.analysis.config import Bootstrap
from hwwbell.analysis.fit.fit_model import UNFOLDING, FitModel, names_in
from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.records.study import Rows
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.diagnostics import ranking
from hwwbell.analysis.stats.model import BOOTSTRAP, RATE, Model, read_model
from hwwbell.analysis.stats.significance import both_significances, expected_significance, null_fit
from hwwbell.analysis.studies.recipe import paper_priors
from hwwbell.analysis.studies.subject import Subject
from hwwbell.physics.arrays import Array

__all__ = [
    "alpha_scan",
    "bootstrap_size",
    "leave_one_out",
    "priors",
    "template_errors",
    "waterfall",
]


def _groups(subject: Subject) -> dict[str, Array]:
    """The masks of the constrained parameters of each kind."""
    model = subject.model
    flat = [
        x.get("ModifierName", x["Name"])
        for x in subject.fit_model["Systematics"]
        if x["Type"] == "Normalization"
    ]
    groups = {"normalisations": np.isin(model.names, flat)}
    for name, start in (
        ("unfolding", UNFOLDING),
        ("bootstrap modes", BOOTSTRAP),
        ("per-bin MC statistics", "staterror"),
    ):
        groups[name] = np.char.startswith(model.names, start)
    groups["shape variations"] = model.constrained & ~np.any([*groups.values()], axis=0)
    order = (
        "normalisations",
        "unfolding",
        "shape variations",
        "bootstrap modes",
        "per-bin MC statistics",
    )
    return {name: groups[name] for name in order if groups[name].any()}


def waterfall(subject: Subject) -> Rows:
    """Z with each kind of systematic alone, added in turn, and left out."""
    model, groups = subject.model, _groups(subject)

    def z(floating: Any) -> float:
        return float(expected_significance(model.fixing(model.constrained & ~floating))[0])

    none = np.zeros(len(model.names), bool)
    rows = [
        {
            "source": "statistics only",
            "z_alone": z(none),
            "z_cumulative": z(none),
            "z_without": None,
        }
    ]
    for (name, mask), so_far in zip(
        groups.items(), np.cumsum([*groups.values()], axis=0) > 0, strict=False
    ):
        rows.append(
            {"source": name, "z_alone": z(mask), "z_cumulative": z(so_far), "z_without": z(~mask)}
        )
    return rows


def leave_one_out(subject: Subject) -> Rows:
    """What Z gains when each parameter is known, beside cabinetry's impact on alpha."""
    model = subject.model
    rows = ranking(model, model.asimov(), skip=[x for x in model.names if x.startswith(RATE)])
    return sorted(rows, key=lambda row: -row["z_gain"])


def _with_priors(subject: Subject, widths: dict[str, float]) -> Model:
    """The model in which these priors replace each background's own rate or normalisation."""
    entries = [*subject.fit_model["NormFactors"], *subject.fit_model["Systematics"]]
    own = {
        (x.get("ModifierName", x["Name"]), *names_in(x, "Samples", ()))
        for x in entries
        if x.get("Type") != "NormPlusShape"
    }

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        name = sample["name"]
        if name not in widths:
            return [sample]
        sides = {"hi": 1 + widths[name], "lo": 1 - widths[name]}
        kept = [x for x in sample["modifiers"] if (x["name"], name) not in own]
        return [
            sample
            | {"modifiers": [*kept, {"name": f"{name} prior", "type": "normsys", "data": sides}]}
        ]

    return read_model(surgery.with_samples(subject.workspace, change))


def priors(subject: Subject) -> Rows:
    """Z against each background's normalisation prior, the others being at the paper's 20%, 10% and
    15%; and against a common factor on all, shown at the first background's prior."""
    base = paper_priors(subject.config)
    cases = [
        (name, x, base | {name: x}) for name in base for x in (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
    ]
    for factor in (0.5, 1, 1.5, 2) if base else ():
        scaled = {name: factor * width for name, width in base.items()}
        cases.append(("all together", next(iter(scaled.values())), scaled))
    found = subject.map(both_significances, [(_with_priors(subject, case[2]),) for case in cases])
    return [
        {"scanned": name, "prior": x, **z} for (name, x, _), z in zip(cases, found, strict=True)
    ]


def alpha_scan(subject: Subject) -> Rows:
    """Z against the true alpha: as configured, with the paper's priors (scenario I), and with every
    background known to 1% (scenario II)."""
    base, alphas, rows = paper_priors(subject.config), np.linspace(0, 1, 11).round(1).tolist(), []
    models = {
        "as configured": subject.model,
        "scenario I": _with_priors(subject, base),
        "scenario II": _with_priors(subject, dict.fromkeys(base, 0.01)),
    }
    for name, model in models.items():
        data = model.asimov(np.array([model.at(**{POI: alpha}) for alpha in alphas]))
        z = [
            np.sqrt(null_fit(x, data).checked().deviance.clip(0)).tolist()
            for x in (model.projected(), model)
        ]
        rows += [
            {"priors": name, "alpha": a, "projected_z": p, "expected_z": e}
            for a, p, e in zip(alphas, *z, strict=True)
        ]
    return rows


def _signal_errors(subject: Subject, *, modes: bool, per_bin: bool) -> FitModel:
    """The fit model with the signal's MC statistics so treated, and the backgrounds' left out."""
    config, model = subject.config, subject.fit_model
    samples = [
        {"Name": name, "DisableStaterror": name != config.signal or not per_bin}
        for name in config.samples
    ]
    systematics = [x for x in model["Systematics"] if x["Name"] != BOOTSTRAP]
    added = [{"Name": BOOTSTRAP, "Type": "NormPlusShape", "Samples": config.signal}] * modes
    return model | {"Samples": samples, "Systematics": systematics + added}


def _template_rows(
    subject: Subject, key: str, cases: dict[Any, tuple[Bootstrap, bool, bool]]
) -> Rows:
    models = subject.refitted(
        ({"bootstrap": settings}, _signal_errors(subject, modes=modes, per_bin=per_bin))
        for settings, modes, per_bin in cases.values()
    )
    found = subject.map(expected_significance, [(model,) for model in models])
    return [
        {key: name, "parameters": int((model.mc_statistics & ~model.fixed).sum()), "z": float(z[0])}
        for name, model, z in zip(cases, models, found, strict=True)
    ]


def bootstrap_size(subject: Subject) -> Rows:
    """Z against the number of bootstrap replicas, with the signal's MC statistics only."""
    sizes = 100, 250, 500, 1000, 2000, 5000
    return _template_rows(
        subject, "replicas", {n: (Bootstrap(replicas=n), True, False) for n in sizes}
    )


def template_errors(subject: Subject) -> Rows:
    """Bootstrap principal components against Barlow and Beeston's per-bin factors, with the
    signal's MC statistics only."""
    cases = {
        "per bin": (Bootstrap(), False, True),
        "modes for 99% of the variance": (Bootstrap(), True, False),
        "leading mode": (Bootstrap(max_modes=1), True, False),
        "three modes": (Bootstrap(max_modes=3), True, False),
        "modes for 99.9%": (Bootstrap(variance=0.999), True, False),
        "both, counted twice": (Bootstrap(), True, True),
    }
    return _template_rows(subject, "treatment", cases)
