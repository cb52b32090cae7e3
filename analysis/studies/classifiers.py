"""Boosted decision trees (BDTs) for the studies, and measures of what a cut on their score does.

To avoid overfitting, the trees are cross-fitted: the events are split into two folds, and each fold
is scored by trees that were trained on the other.
"""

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

SHAPE_EDGES = np.linspace(-5, 10, 13)
"""The bins in which the paper measures the distortion of I3."""


@dataclass(frozen=True)
class Scores:
    """The output of one cross-fitted BDT. A score is an event's probability to be signal."""

    unseen: Array
    """Each event's score from the trees that were trained on the other fold."""
    seen: Array
    """Each event's score from the trees that were trained on it, to check for overtraining."""
    gains: Array
    """Each feature's importance: its share of the gain that XGBoost reports for the splits."""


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
        """Train trees on the events in the mask `chosen`.

        The result is the score of every event, (event,), and each feature's share of the gain,
        (feature,).
        """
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
        """Train trees on each of the two folds, and score every event with both sets of trees."""
        in_fold_1 = fold(data.event_id) == 1
        scores_0, gains_0 = self.train(data, ~in_fold_1)
        scores_1, gains_1 = self.train(data, in_fold_1)
        return Scores(
            unseen=np.where(in_fold_1, scores_0, scores_1),
            seen=np.where(in_fold_1, scores_1, scores_0),
            gains=(gains_0 + gains_1) / 2,
        )

    def validated_auc(self, data: TrainingEvents) -> dict[str, float]:
        """Return the area under the ROC curve and its error, from three-fold cross-validation."""
        areas, splits = [], StratifiedKFold(3, shuffle=True, random_state=0)
        for _, held_out in splits.split(data.process, data.process):
            unseen = np.isin(np.arange(len(data)), held_out)
            scores, _ = self.train(data, ~unseen)
            areas.append(auc(data[unseen], scores[unseen], self.backgrounds))
        return {"auc": float(np.mean(areas)), "auc_error": float(sem(areas))}


def _roc(data: TrainingEvents, scores: Array, against: Sequence[int]) -> tuple[Array, Array]:
    """Return the ROC curve: the efficiencies of the backgrounds `against`, and of the signal."""
    chosen = np.isin(data.process, (0, *against))
    is_signal, weight = data.process[chosen] == 0, np.abs(data.weight[chosen])
    return roc_curve(is_signal, scores[chosen], sample_weight=weight)[:2]


def auc(data: TrainingEvents, scores: Array, against: Sequence[int]) -> float:
    """Return the area under the ROC curve of the signal against the processes in `against`.

    An event counts with the absolute value of its weight.
    """
    background, signal = _roc(data, scores, against)
    return float(np.trapezoid(signal, background))


def signal_kept_at(
    kept: Array | float, data: TrainingEvents, scores: Array, against: Sequence[int]
) -> Array:
    """Return the signal's efficiency where the backgrounds `against` have the efficiency `kept`."""
    return np.asarray(np.interp(kept, *_roc(data, scores, against)))[()]


def best_selection(scores: Array, data: TrainingEvents, max_ks: float) -> Array:
    """Return the mask of the events that pass the best cuts on `scores`, (event, classifier).

    The best cuts maximise S/sqrt(B), while they distort the signal's true I3 by a KS distance of at
    most `max_ks`. Each fold is cut with the values that were chosen on the other fold.
    """
    folds, kept = fold(data.event_id), np.zeros(len(data), bool)
    weight, is_signal, truth = data.weight, data.process == 0, data.true_i3
    for own in (folds == 0, folds == 1):
        cuts = working_point(scores[~own], weight[~own], is_signal[~own], truth[~own], max_ks)
        kept[own] = (scores[own] >= cuts).all(axis=1)
    return kept


def effect_of(data: TrainingEvents, kept: Array) -> dict[str, float]:
    """Return a table's columns on the selection whose mask is `kept`.

    The columns are the signal's efficiency, S/B, S/sqrt(B), the yield of each process, and two
    measures of how the selection distorts the signal's true I3. `ks` is the Kolmogorov-Smirnov
    distance between the distributions before and after, and `max_residual` is the largest |after /
    before - 1| among the bins of the normalised histograms.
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
