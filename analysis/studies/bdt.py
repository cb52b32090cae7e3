"""The choices behind the paper's BDT (its appendix E), in its signal region.

A *combined* classifier tells the signal from all backgrounds at once, and the *split* ones each
from one background. A cut on a score must not distort the signal's true I3, which is measured by
the Kolmogorov-Smirnov (KS) distance between its distributions before and after.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from hwwbell.analysis.records.study import Rows, Table, rows_by, rows_of, spectra
from hwwbell.analysis.studies import classifiers
from hwwbell.analysis.studies.cases import CASES
from hwwbell.analysis.studies.classifiers import TreeSettings, auc, effect_of, signal_kept_at
from hwwbell.analysis.studies.recipe import FULL_RANGE
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import NON_ANGULAR
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import ks_between

ANGULAR = ("leading_eta", "subleading_eta", "dphi_ll", "deta_ll", "dr_ll")
DIRECTIONS = (*ANGULAR, "leading_dphi_met", "subleading_dphi_met")
"""The seven angular features, which the paper leaves out because cuts on them bias I3."""
EXTENDED = ("leading_mt", "subleading_mt", "pt_asymmetry", "mll_over_mt", *ANGULAR[2:], "pt_total")
"""The further features that the paper tried."""
WEAK = {"max_depth": 6, "eta": 0.1, "min_child_weight": 1, "gamma": 0, "lambda": 1}
"""XGBoost's parameters for weakly regularised trees."""
CUTS = np.arange(0, 0.91, 0.05).round(2)
MIN_SIGNAL_KEPT = 0.03
MIN_BACKGROUND_EVENTS = 20
SPIKE = 0.95
UNIT_STEPS = np.linspace(0, 1, 41)
COMBINED, TUNED, MULTICLASS = "single combined", "split, tuned features", "multiclass"


class Trained:
    """The events of the study, with the settings and cross-fitted scores of each named BDT."""

    def __init__(self, subject: Subject, *, with_side_studies: bool = True) -> None:
        """Train all BDTs, or, without `with_side_studies`, only those that the paper quotes."""
        settings = subject.config.training.bdt
        self.data = subject.region.at_most(subject.sized(3000, 10**5, 10**7))
        self.max_ks, self.shared = settings.max_ks, subject.share(self.data)
        self.backgrounds = {
            name: index
            for index, name in enumerate(self.data.processes)
            if index and np.sum(self.data.process == index) >= MIN_BACKGROUND_EVENTS
        }
        if not self.backgrounds:
            raise HwwbellError("the study needs background events in the paper's signal region")

        count = subject.sized(30, settings.trees, settings.trees)
        against_all = tuple(self.backgrounds.values())
        combined = TreeSettings(NON_ANGULAR, against_all, count, {"max_depth": settings.max_depth})
        self.trees = {
            COMBINED: combined,
            MULTICLASS: replace(combined, multiclass=True),
            "with angles": replace(combined, features=NON_ANGULAR + DIRECTIONS),
        }
        if with_side_studies:
            self.trees["weakly regularised"] = replace(combined, parameters=WEAK)
        for name, index in self.backgrounds.items():
            self.trees[f"{name}, nine features"] = split = replace(combined, backgrounds=(index,))
            self.trees[name] = replace(split, features=settings.features.get(name, NON_ANGULAR))
            if with_side_studies:
                self.trees[f"{name}, extended"] = replace(split, features=NON_ANGULAR + EXTENDED)

        # Where a background's tuned features are the nine, two names share one classifier.
        distinct = {repr(trees): trees for trees in self.trees.values()}
        found = subject.each(TreeSettings.cross_fit, distinct, self.shared, label="bdt")
        self.scores = {name: found[repr(trees)] for name, trees in self.trees.items()}

    def columns(self, names: Iterable[str]) -> Array:
        """Return the cross-fitted scores of the BDTs so named: (event, classifier)."""
        return np.column_stack([self.scores[name].unseen for name in names])


def selections(subject: Subject, trained: Trained) -> Columns:
    """Return the mask of the events that each of the paper's six designs keeps at its best cuts.

    A design is a choice of classifiers and of how to cut on them. The entry `no BDT` keeps all.
    """
    data, backgrounds = trained.data, trained.backgrounds
    split = trained.columns(f"{name}, nine features" for name in backgrounds)
    yields = np.bincount(data.process, data.weight)[list(backgrounds.values())]
    largest_two = np.argsort(-yields)[:2]
    designs = {
        COMBINED: trained.columns([COMBINED]),
        "split, one cut": split.min(axis=1, keepdims=True),
        "split, two largest backgrounds": split[:, largest_two],
        "split, a cut each": split,
        TUNED: trained.columns(backgrounds),
        MULTICLASS: trained.columns([MULTICLASS]),
    }
    kept = subject.each(classifiers.best_selection, designs, trained.shared, trained.max_ks)
    return {"no BDT": np.ones(len(data), bool), **kept}


def architectures(data: TrainingEvents, kept_by: Columns) -> Rows:
    """Return a row for each design, with the yields and distortion that its selection leaves."""
    return [{"design": name, **effect_of(data, kept)} for name, kept in kept_by.items()]


def quality(trained: Trained) -> Rows:
    """Return a row for each BDT, with its area under the ROC curve and two signs of overtraining.

    The signs are the area on the BDT's own training events, and the KS distance between the scores
    of training events and those of other events.
    """
    data, weight, rows = trained.data, trained.data.weight, []
    for name, trees in trained.trees.items():
        scores = trained.scores[name]
        row = {"classifier": name, "auc": auc(data, scores.unseen, trees.backgrounds)}
        row["auc_in_training"] = auc(data, scores.seen, trees.backgrounds)
        for side, processes in (("signal", [0]), ("background", trees.backgrounds)):
            own = np.isin(data.process, processes)
            seen, unseen = (scores.seen[own], weight[own]), (scores.unseen[own], weight[own])
            row[f"overtraining_ks_{side}"] = ks_between(seen, unseen)
        row["signal_kept_at_1.5%"] = signal_kept_at(0.015, data, scores.unseen, trees.backgrounds)
        rows.append(row)
    return rows


def extended_features(data: TrainingEvents, against: int) -> Rows:
    """Return a row for each of the `EXTENDED` features.

    `auc` is the area under the ROC curve of the feature alone, against the process `against`. `ks`
    is the distortion of the signal's true I3 by a cut at the signal's median of the feature.
    """
    rows, is_signal = [], data.process == 0
    for name in EXTENDED:
        values, weight = getattr(data.events, name), np.abs(data.weight[is_signal])
        median = np.quantile(values[is_signal], 0.5, weights=weight, method="inverted_cdf")
        area = auc(data, values, [against])
        signal_like = values > median if area > 0.5 else values <= median
        distortion = effect_of(data, signal_like)["ks"]
        rows.append({"feature": name, "auc": max(area, 1 - area), "ks": distortion})
    return rows


def _split_classifiers(trained: Trained) -> Iterator[Table]:
    """Tabulate the ROC curves of the split and combined classifiers, and the features' gains."""
    curves, gains = [], []
    for name, index in trained.backgrounds.items():
        columns = {"background_kept": UNIT_STEPS}
        for column, classifier in (("split", name), ("combined", COMBINED)):
            scores = trained.scores[classifier].unseen
            columns[column] = signal_kept_at(UNIT_STEPS, trained.data, scores, [index])
        curves += rows_of(columns, against=name)
        features = trained.trees[name].features
        gains += rows_of({"feature": features, "gain": trained.scores[name].gains}, against=name)
    yield Table("roc", curves)
    yield Table("importance", gains)


def _scan(data: TrainingEvents, designs: Columns, quantities: tuple[str, ...]) -> Rows:
    """Return a row for each of the `quantities` of `effect_of`, each design and each of `CUTS`."""
    effects = {(x, cut): effect_of(data, designs[x] >= cut) for x in designs for cut in CUTS}
    return [
        {"quantity": quantity, "design": name, "cut": cut, "value": effect[quantity]}
        for quantity in quantities
        for (name, cut), effect in effects.items()
        if effect["signal_kept"] > MIN_SIGNAL_KEPT
    ]


def _scans(trained: Trained, largest_background: str) -> Iterator[Table]:
    """Tabulate the yields and the distortion of I3 against the cut on the score."""
    trade_off = ("s_over_root_b", "ks", "max_residual")
    designs = {name: trained.scores[name].unseen for name in (COMBINED, MULTICLASS)}
    designs[TUNED] = trained.columns(trained.backgrounds).min(axis=1)
    quantities = ("signal_kept", "s_over_b", *trade_off, largest_background)
    yield Table("working_points", _scan(trained.data, designs, quantities))
    designs = {name: trained.scores[name].unseen for name in (COMBINED, "with angles")}
    yield Table("angular_bias", _scan(trained.data, designs, trade_off))


def _shapes(data: TrainingEvents, kept: Array) -> Rows:
    """Return each sample's histogram of the true I3, before and after the selection `kept`."""
    is_signal = data.process == 0
    weights = {f"signal, {x}": data.weight_if(x) * is_signal for x in ("entangled", "product")}
    for index, name in enumerate(data.processes[1:], start=1):
        weights[name] = data.weight * (data.process == index)
    truth, rows = data.true_i3, []
    for name, weight in weights.items():
        if (weight * kept)[np.isfinite(truth)].sum() > 0:
            curves = {"before": (truth, weight), "after": (truth, weight * kept)}
            rows += spectra(FULL_RANGE, curves, sample=name)
    return rows


def _grid_search(subject: Subject, trained: Trained) -> Rows:
    """Compare the configured trees with points of the paper's grid of XGBoost parameters.

    At the paper's size every point is tried, and otherwise a few random ones.
    """
    points = ParameterGrid(CASES.bdt_grid)
    if subject.size != "paper":
        points = ParameterSampler(CASES.bdt_grid, subject.sized(2, 11, 0), random_state=0)
    # The paper tunes on the backgrounds that it finds hard, which are all but top pairs.
    configured = trained.trees[COMBINED]
    hard = tuple(index for name, index in trained.backgrounds.items() if name != "ttbar")
    configured = replace(configured, backgrounds=hard or configured.backgrounds)

    cases = {f"case {number}": point for number, point in enumerate(points, start=1)}
    trees = {"as configured": configured}
    for name, point in cases.items():
        parameters = {key: value for key, value in point.items() if key != "trees"}
        count = point["trees"] // subject.sized(10, 1, 1)
        trees[name] = replace(configured, trees=count, parameters=parameters)
    areas = subject.each(TreeSettings.validated_auc, trees, trained.shared, label="grid")
    rows = rows_by("case", {name: areas[name] | cases.get(name, {}) for name in trees})
    return sorted(rows, key=lambda row: -row["auc"])


def _spike(trained: Trained) -> Iterator[Table]:
    """Tabulate whether the signal's scores pile up near 1, as they do with weak regularisation."""
    is_signal = trained.data.process == 0
    weight, mll = trained.data.weight[is_signal], trained.data.events.mll[is_signal]

    def mean_mll(weight: Array) -> float | None:
        return weight @ mll / weight.sum() if weight.any() else None

    curves, rows = {}, []
    for name in (COMBINED, "weakly regularised", *trained.backgrounds):
        scores = trained.scores[name].unseen[is_signal]
        curves[name] = scores, weight
        above, below = weight * (scores > SPIKE), weight * (scores <= SPIKE)
        means = {"mll_above": mean_mll(above), "mll_below": mean_mll(below)}
        rows.append({"classifier": name, "share_above": above.sum() / weight.sum(), **means})
    yield Table("spike", rows, {"score": SPIKE})
    yield Table("scores", spectra(UNIT_STEPS, curves))


def bdt(subject: Subject) -> Iterator[Table]:
    """Yield the tables of `study bdt`, which repeats the paper's choices of a BDT."""
    trained = Trained(subject)
    data, kept_by = trained.data, selections(subject, trained)
    rows = architectures(data, kept_by)
    largest = max(trained.backgrounds, key=lambda name: rows[0][name])  # without a BDT
    yield Table("architectures", rows, {"max_ks": trained.max_ks})
    yield Table("quality", quality(trained))
    yield from _split_classifiers(trained)
    yield from _scans(trained, largest)
    yield Table("shapes", _shapes(data, kept_by[TUNED]))
    rows = extended_features(data, trained.backgrounds[largest])
    yield Table("extended", rows, {"background": largest})
    yield Table("grid", _grid_search(subject, trained))
    yield from _spike(trained)
