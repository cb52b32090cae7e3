"""The choices behind the paper's BDT (its appendix E), in its signal region."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.studies import classifiers
from hwwbell.analysis.studies.classifiers import Scores, Trees, effect_of, roc
from hwwbell.analysis.studies.recipe import FULL_RANGE, in_signal_region
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import NON_ANGULAR
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ks_between

__all__ = ["Trained", "architectures", "bdt", "extended_features", "quality"]

ANGULAR = ("leading_eta", "subleading_eta", "dphi_ll", "deta_ll", "dr_ll")
DIRECTIONS = (*ANGULAR, "leading_dphi_met", "subleading_dphi_met")
EXTENDED = ("leading_mt", "subleading_mt", "pt_asymmetry", "mll_over_mt", *ANGULAR[2:], "pt_total")
WEAK = {"max_depth": 6, "eta": 0.1, "min_child_weight": 1, "gamma": 0, "lambda": 1}
GRID = {
    "trees": [100, 200, 300, 400, 500],
    "max_depth": [3, 4, 5],
    "eta": [0.03, 0.05, 0.1],
    "min_child_weight": [5, 10, 15, 20],
    "gamma": [0.1, 0.3, 0.5, 1.0],
    "subsample": [0.7, 0.8],
    "lambda": [1.0, 3.0, 5.0],
}
CUTS = np.arange(0, 0.91, 0.05).round(2)
SPIKE = 0.95
COMBINED, TUNED, MULTICLASS = "single combined", "split, tuned features", "multiclass"


class Trained:
    """Every classifier of the study, cross-fitted."""

    def __init__(self, subject: Subject) -> None:
        settings = subject.config.training.bdt
        self.data = in_signal_region(subject.events).at_most(subject.sized(3000, 10**5, 10**7))
        self.max_ks, self.shared = settings.max_ks, subject.share(self.data)
        sizes = np.bincount(self.data.process, minlength=len(self.data.processes))
        self.backgrounds = {x: i for i, x in enumerate(self.data.processes) if i and sizes[i] >= 20}
        if not self.backgrounds:
            raise HwwbellError("the study needs background events in the paper's signal region")
        count = subject.sized(30, settings.trees, settings.trees)
        base = Trees(
            NON_ANGULAR, (*self.backgrounds.values(),), count, {"max_depth": settings.max_depth}
        )
        self.trees = {
            COMBINED: base,
            MULTICLASS: replace(base, multiclass=True),
            "with angles": replace(base, features=NON_ANGULAR + DIRECTIONS),
            "weakly regularised": replace(base, parameters=WEAK),
        }
        for name, index in self.backgrounds.items():
            self.trees[f"{name}, nine features"] = own = replace(base, backgrounds=(index,))
            self.trees[name] = replace(own, features=settings.features.get(name, NON_ANGULAR))
            self.trees[f"{name}, extended"] = replace(own, features=NON_ANGULAR + EXTENDED)
        found = subject.map(Trees.cross_fit, [(x, self.shared) for x in self.trees.values()], "bdt")
        self.scores: dict[str, Scores] = dict(zip(self.trees, found, strict=True))

    def columns(self, names: Any, suffix: str = "") -> Array:
        """The unseen scores of some classifiers, side by side."""
        return np.column_stack([self.scores[name + suffix].unseen for name in names])


def architectures(subject: Subject, trained: Trained) -> tuple[Rows, Array]:
    """The six designs at their best working points, and the events that the paper's keeps."""
    data, split = trained.data, trained.columns(trained.backgrounds, ", nine features")
    yields = np.bincount(data.process, data.weight)[list(trained.backgrounds.values())]
    designs = {
        COMBINED: trained.columns([COMBINED]),
        "split, one cut": split.min(axis=1, keepdims=True),
        "split, two largest backgrounds": split[:, np.argsort(-yields)[:2]],
        "split, a cut each": split,
        TUNED: trained.columns(trained.backgrounds),
        MULTICLASS: trained.columns([MULTICLASS]),
    }
    jobs = [(trained.shared, scores, trained.max_ks) for scores in designs.values()]
    kept = {"no BDT": np.ones(len(data), bool)}
    kept |= zip(designs, subject.map(classifiers.best_selection, jobs), strict=True)
    return [{"design": name, **effect_of(data, x)} for name, x in kept.items()], kept[TUNED]


def quality(trained: Trained) -> Rows:
    """Each binary classifier's area under the curve, and how its training events differ."""
    data, rows = trained.data, []
    for name, trees in trained.trees.items():
        scores = trained.scores[name]
        background, signal, area = roc(data, scores.unseen, trees.backgrounds)
        row = {"classifier": name, "auc": area}
        row["auc_in_training"] = roc(data, scores.seen, trees.backgrounds)[2]
        for side, members in (("signal", [0]), ("background", trees.backgrounds)):
            own = np.isin(data.process, members)
            pair = [(x[own], data.weight[own]) for x in (scores.seen, scores.unseen)]
            row[f"overtraining_ks_{side}"] = ks_between(*pair)
        rows.append(row | {"signal_kept_at_1.5%": np.interp(0.015, background, signal)})
    return rows


def extended_features(data: TrainingEvents, against: int) -> Rows:
    """Each further feature's power against one background, and the bias of a cut at its median."""
    rows, is_signal = [], data.process == 0
    for name in EXTENDED:
        values, weight = getattr(data.events, name), np.abs(data.weight[is_signal])
        median = np.quantile(values[is_signal], 0.5, weights=weight, method="inverted_cdf")
        area = roc(data, values, [against])[2]
        distortion = effect_of(data, (values > median) == (area > 0.5))["ks"]
        rows.append({"feature": name, "auc": max(area, 1 - area), "ks": distortion})
    return rows


def _curves(trained: Trained) -> Iterator[Table]:
    data, points, rocs = trained.data, np.linspace(0, 1, 41), []
    for name, index in trained.backgrounds.items():
        split, single = (roc(data, trained.scores[x].unseen, [index])[:2] for x in (name, COMBINED))
        rocs += [
            {"against": name, "background_kept": x, "split": np.interp(x, *split)}
            | {"combined": np.interp(x, *single)}
            for x in points
        ]
    plot = Plot("background_kept", ("split", "combined"), "Signal kept", panel="against")
    yield Table("roc", "ROC curves of the split classifiers and the combined one.", rocs, plot)
    gains = [
        {"against": name, "feature": feature, "gain": gain}
        for name in trained.backgrounds
        for feature, gain in zip(
            trained.trees[name].features, trained.scores[name].gains, strict=True
        )
    ]
    plot = Plot("feature", ("gain",), "Share of the gain", panel="against")
    yield Table("importance", "The importance of each split classifier's features.", gains, plot)


def _scan(data: TrainingEvents, designs: dict[str, Array], shown: tuple[str, ...]) -> Rows:
    effects = {(name, c): effect_of(data, x >= c) for name, x in designs.items() for c in CUTS}
    return [
        {"quantity": quantity, "design": name, "cut": cut, "value": x[quantity]}
        for quantity in shown
        for (name, cut), x in effects.items()
        if x["signal_kept"] > 0.03
    ]


def _scans(trained: Trained, largest: str) -> Iterator[Table]:
    designs = {name: trained.scores[name].unseen for name in (COMBINED, MULTICLASS)}
    designs[TUNED] = trained.columns(trained.backgrounds).min(axis=1)
    shown = ("signal_kept", "s_over_b", "s_over_root_b", "ks", "max_residual", largest)
    plot = Plot("cut", ("value",), "", "Cut on the score", group="design", panel="quantity")
    about = "Yields and the distortion of the signal's true I3, against one cut on all scores."
    yield Table("working_points", about, _scan(trained.data, designs, shown), plot)
    designs = {name: trained.scores[name].unseen for name in (COMBINED, "with angles")}
    about = "The combined classifier without and with the seven angular features."
    yield Table("angular_bias", about, _scan(trained.data, designs, shown[2:5]), plot)


def _shapes(data: TrainingEvents, kept: Array) -> Table:
    cases = {
        f"signal, {x}": data.weight_if(x) * (data.process == 0) for x in ("entangled", "product")
    }
    cases |= {x: data.weight * (data.process == i) for i, x in enumerate(data.processes) if i}
    truth, rows = data.true_i3, []
    for name, weight in cases.items():
        if (weight * kept)[np.isfinite(truth)].sum() > 0:
            curves = {"before": (truth, weight), "after": (truth, weight * kept)}
            rows += spectra(FULL_RANGE, curves, sample=name)
    axes = "Density", "True I₃"
    plot = Plot("i3", ("before", "after"), *axes, panel="sample", kind="spectra")
    return Table("shapes", "True I3 before and after the paper's design of selection.", rows, plot)


def _grid_search(subject: Subject, trained: Trained) -> Table:
    count = subject.sized(2, 11, 0)
    cases: Rows = list(
        ParameterSampler(GRID, count, random_state=0) if count else ParameterGrid(GRID)
    )
    base = trained.trees[COMBINED]
    # The paper tunes on the backgrounds that it finds hard, which are all but top pairs.
    hard = (
        tuple(i for name, i in trained.backgrounds.items() if name != "ttbar") or base.backgrounds
    )
    trees = [replace(base, backgrounds=hard)]
    for case in cases:
        parameters = {name: x for name, x in case.items() if name != "trees"}
        trees.append(Trees(NON_ANGULAR, hard, case["trees"] // subject.sized(10, 1, 1), parameters))
    found = subject.map(classifiers.validated_auc, [(x, trained.shared) for x in trees], "grid")
    rows = [
        {"case": f"case {i}" if i else "as configured", "auc": area, "auc_error": error, **case}
        for i, (case, (area, error)) in enumerate(
            zip([dict[str, Any](), *cases], found, strict=True)
        )
    ]
    about = "The area under the ROC curve in three-fold cross-validation, on the paper's grid."
    return Table(
        "grid", about, sorted(rows, key=lambda x: -x["auc"]), Plot("case", ("auc",), "AUC")
    )


def _spike(trained: Trained) -> Iterator[Table]:
    own = trained.data.process == 0
    weight, mll = trained.data.weight[own], trained.data.events.mll[own]
    names = (COMBINED, "weakly regularised", *trained.backgrounds)
    curves = {name: (trained.scores[name].unseen[own], weight) for name in names}
    rows = []
    for name, (scores, _) in curves.items():
        sides = {"mll_above": weight * (scores > SPIKE), "mll_below": weight * (scores <= SPIKE)}
        means = {key: x @ mll / x.sum() if x.any() else None for key, x in sides.items()}
        rows.append(
            {"classifier": name, "share_above": sides["mll_above"].sum() / weight.sum()} | means
        )
    about = f"The signal with a score above {SPIKE}, and its mean mll in GeV beside the rest's."
    yield Table("spike", about, rows, Plot("classifier", ("share_above",), "Share of the signal"))
    plot = Plot("score", names[:2], "Density", "Score", kind="spectra")
    yield Table("scores", "The signal's scores.", spectra(np.linspace(0, 1, 41), curves), plot)


def bdt(subject: Subject) -> Iterator[Table]:
    """All tables of the study."""
    trained = Trained(subject)
    (rows, kept), data = architectures(subject, trained), trained.data
    largest = max(trained.backgrounds, key=lambda name: rows[0][name])
    yield Table(
        "architectures",
        f"The six designs, each at the cuts that maximise S/√B with KS under {trained.max_ks:g}. "
        "Trees and cuts come from the other fold.",
        rows,
        Plot("design", ("s_over_root_b",), "S/√B"),
    )
    yield Table(
        "quality",
        "The area under each classifier's ROC curve, on unseen events and on those it trained on.",
        quality(trained),
        Plot("classifier", ("auc", "auc_in_training"), "AUC"),
    )
    yield from _curves(trained)
    yield from _scans(trained, largest)
    yield _shapes(data, kept)
    yield Table(
        "extended",
        f"Further features: their AUC against {largest} alone, and the KS distance that a cut at "
        "the signal's median puts on its true I3.",
        extended_features(data, trained.backgrounds[largest]),
        Plot("feature", ("auc", "ks"), "AUC and KS distance"),
    )
    yield _grid_search(subject, trained)
    yield from _spike(trained)
