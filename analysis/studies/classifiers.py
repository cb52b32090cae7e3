"""Cross-fitted boosted trees, and what a cut on them does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import sem
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold

from hwwbell.models.boosted_trees import train_classifier, working_point
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ks_distance
from hwwbell.physics.event_random import fold

__all__ = ["Scores", "TreeSettings", "auc", "best_selection", "effect_of", "signal_kept_at"]

SHAPE_EDGES = np.linspace(-5, 10, 13)
"""The bins in which the paper measures the distortion of I3."""


@dataclass(frozen=True)
class Scores:
    """Each event's probability to be signal."""

    unseen: Array
    """The scores from the trees of the other fold."""
    seen: Array
    """The scores from the trees that trained on the event, for the overtraining check only."""
    gains: Array
    """Each feature's share of what the trees' splits gain."""


@dataclass(frozen=True)
class TreeSettings:
    """The settings of boosted trees that tell the signal from some backgrounds."""

    features: tuple[str, ...]
    backgrounds: tuple[int, ...]
    """The backgrounds' indices among the processes, where the signal has the index 0."""
    trees: int
    parameters: Mapping[str, object] = field(default_factory=dict)
    """The parameters that are passed to XGBoost."""
    multiclass: bool = False

    def train(self, data: TrainingEvents, chosen: Array) -> tuple[Array, Array]:
        """Train on the `chosen` events, and return all events' scores and the features' gains."""
        table, parameters = data.events.table(self.features), self.parameters
        classes = (0, *self.backgrounds)
        chosen = chosen & np.isin(data.process, classes)
        label = data.process[chosen] == 0
        if self.multiclass:
            label = np.searchsorted(classes, data.process[chosen])
            parameters = {**parameters, "objective": "multi:softprob", "num_class": len(classes)}
        weight = data.weight[chosen]
        booster = train_classifier(table[chosen], label, weight, parameters, self.trees)
        scores, by_name = booster.inplace_predict(table), booster.get_score(importance_type="gain")
        gains = np.array([by_name.get(f"f{i}", 0) for i in range(len(self.features))], float)
        return scores[:, 0] if self.multiclass else scores, gains / (gains.sum() or 1)

    def cross_fit(self, data: TrainingEvents) -> Scores:
        """Train on each of the two folds, and score all events with both."""
        in_fold_1 = fold(data.event_id) == 1
        scores_0, gains_0 = self.train(data, ~in_fold_1)
        scores_1, gains_1 = self.train(data, in_fold_1)
        return Scores(
            unseen=np.where(in_fold_1, scores_0, scores_1),
            seen=np.where(in_fold_1, scores_1, scores_0),
            gains=(gains_0 + gains_1) / 2,
        )

    def validated_auc(self, data: TrainingEvents) -> dict[str, float]:
        """Return the mean area under the ROC curve in three stratified folds, and its error."""
        areas, splits = [], StratifiedKFold(3, shuffle=True, random_state=0)
        for _, held_out in splits.split(data.process, data.process):
            unseen = np.isin(np.arange(len(data)), held_out)
            scores, _ = self.train(data, ~unseen)
            areas.append(auc(data[unseen], scores[unseen], self.backgrounds))
        return {"auc": float(np.mean(areas)), "auc_error": float(sem(areas))}


def _roc(data: TrainingEvents, scores: Array, against: Sequence[int]) -> tuple[Array, Array]:
    """Return the shares of some backgrounds and of the signal that pass each cut on `scores`."""
    chosen = np.isin(data.process, (0, *against))
    is_signal, weight = data.process[chosen] == 0, np.abs(data.weight[chosen])
    return roc_curve(is_signal, scores[chosen], sample_weight=weight)[:2]


def auc(data: TrainingEvents, scores: Array, against: Sequence[int]) -> float:
    """Return the area under the ROC curve `against` some backgrounds, with absolute weights."""
    background, signal = _roc(data, scores, against)
    return float(np.trapezoid(signal, background))


def signal_kept_at(
    kept: Array | float, data: TrainingEvents, scores: Array, against: Sequence[int]
) -> Array:
    """Return the signal's share at the cuts that leave the share `kept` of some backgrounds."""
    return np.asarray(np.interp(kept, *_roc(data, scores, against)))[()]


def best_selection(scores: Array, data: TrainingEvents, max_ks: float) -> Array:
    """Return the mask of the events that pass cuts on `scores` chosen on the other fold."""
    folds, kept = fold(data.event_id), np.zeros(len(data), bool)
    weight, is_signal, truth = data.weight, data.process == 0, data.true_i3
    for own in (folds == 0, folds == 1):
        cuts = working_point(scores[~own], weight[~own], is_signal[~own], truth[~own], max_ks)
        kept[own] = (scores[own] >= cuts).all(axis=1)
    return kept


def effect_of(data: TrainingEvents, kept: Array) -> dict[str, float]:
    """Return the yields after a selection and its distortion of the signal, as a table's columns.

    `ks` is the Kolmogorov-Smirnov distance between the true I3 before and after, and `max_residual`
    the largest |after / before - 1| among the bins of the normalised histograms.
    """
    weight, known = data.weight, data.has_truth()
    yields = np.bincount(data.process, weight * kept, len(data.processes))
    signal, background = yields[0], yields[1:].sum()
    truth, before, after = data.true_i3[known], weight[known], (weight * kept)[known]
    with np.errstate(invalid="ignore", divide="ignore"):
        shape_before, _ = np.histogram(truth, SHAPE_EDGES, weights=before / before.sum())
        shape_after, _ = np.histogram(truth, SHAPE_EDGES, weights=after / after.sum())
        return {
            "signal_kept": signal / weight[data.process == 0].sum(),
            "s_over_b": signal / background,
            "s_over_root_b": signal / np.sqrt(background),
            "ks": ks_distance(truth, before, after),
            "max_residual": np.abs(shape_after / shape_before - 1).max(),
            **dict(zip(data.processes, yields, strict=True)),
        }
