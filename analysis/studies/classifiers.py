"""Cross-fitted boosted trees, and what a cut on them does."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold

from hwwbell.models.boosted_trees import train_classifier, working_point
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ks_distance
from hwwbell.physics.event_random import fold

__all__ = ["SHAPE_EDGES", "Scores", "Trees", "best_selection", "effect_of", "roc", "validated_auc"]

SHAPE_EDGES = np.linspace(-5, 10, 13)
"""The bins in which the paper measures the distortion of I3."""


@dataclass(frozen=True)
class Scores:
    """Each event's probability to be signal."""

    unseen: Array
    """From the trees of the other fold."""
    seen: Array
    """From the trees that trained on it, for the overtraining check only."""
    gains: Array


@dataclass(frozen=True)
class Trees:
    """A classifier of the signal against some backgrounds."""

    features: tuple[str, ...]
    backgrounds: tuple[int, ...]
    trees: int
    parameters: dict[str, Any] = field(default_factory=dict)
    multiclass: bool = False

    def train(self, data: TrainingEvents, chosen: Array) -> tuple[Array, Array]:
        """The scores of all events and the features' gains, from training on those `chosen`."""
        table, parameters = data.events.table(self.features), self.parameters
        chosen = chosen & np.isin(data.process, (0, *self.backgrounds))
        label = data.process[chosen] == 0
        if self.multiclass:
            label = np.searchsorted((0, *self.backgrounds), data.process[chosen])
            classes = 1 + len(self.backgrounds)
            parameters = parameters | {"objective": "multi:softprob", "num_class": classes}
        booster = train_classifier(
            table[chosen], label, data.weight[chosen], parameters, self.trees
        )
        scores, gains = booster.inplace_predict(table), booster.get_score(importance_type="gain")
        shares = np.array([gains.get(f"f{i}", 0) for i in range(len(self.features))], float)
        return scores[:, 0] if self.multiclass else scores, shares / max(shares.sum(), 1e-300)

    def cross_fit(self, data: TrainingEvents) -> Scores:
        """Train on each fold."""
        folds = fold(data.event_id)
        (first, gains), (second, others) = (self.train(data, folds == i) for i in (0, 1))
        unseen, seen = np.where(folds, first, second), np.where(folds, second, first)
        return Scores(unseen, seen, (gains + others) / 2)


def roc(data: TrainingEvents, scores: Array, against: Any) -> tuple[Array, Array, float]:
    """The background's and the signal's efficiency at every cut, and the area under that curve."""
    chosen = np.isin(data.process, (0, *against))
    weight = np.abs(data.weight[chosen])
    background, signal, _ = roc_curve(
        data.process[chosen] == 0, scores[chosen], sample_weight=weight
    )
    return background, signal, float(np.trapezoid(signal, background))


def validated_auc(trees: Trees, data: TrainingEvents) -> tuple[float, float]:
    """The mean area under the ROC curve in three stratified folds, and its error."""
    areas, splits = [], StratifiedKFold(3, shuffle=True, random_state=0)
    for _, held_out in splits.split(data.process, data.process):
        unseen = np.isin(np.arange(len(data)), held_out)
        areas.append(roc(data[unseen], trees.train(data, ~unseen)[0][unseen], trees.backgrounds)[2])
    return float(np.mean(areas)), float(np.std(areas, ddof=1) / 3**0.5)


def best_selection(data: TrainingEvents, scores: Array, max_ks: float) -> Array:
    """The events that pass cuts on the columns of `scores`, as chosen on the other fold."""
    folds, kept = fold(data.event_id), np.zeros(len(data), bool)
    weight, is_signal, truth = data.weight, data.process == 0, data.true_i3
    for own in (folds == 0, folds == 1):
        cuts = working_point(scores[~own], weight[~own], is_signal[~own], truth[~own], max_ks)
        kept[own] = (scores[own] >= cuts).all(axis=1)
    return kept


def effect_of(data: TrainingEvents, kept: Array) -> dict[str, float]:
    """The yields after a selection, and how it distorts the signal's true I3."""
    weight, truth = data.weight, data.true_i3
    yields = np.bincount(data.process, weight * kept, len(data.processes))
    known = (data.process == 0) & np.isfinite(truth)
    truth, before, after = truth[known], weight[known], (weight * kept)[known]
    with np.errstate(invalid="ignore", divide="ignore"):
        shapes = [np.histogram(truth, SHAPE_EDGES, weights=x / x.sum())[0] for x in (before, after)]
        return {
            "signal_kept": yields[0] / weight[data.process == 0].sum(),
            "s_over_b": yields[0] / yields[1:].sum(),
            "s_over_root_b": yields[0] / np.sqrt(yields[1:].sum()),
            "ks": ks_distance(truth, before, after),
            "max_residual": np.abs(shapes[1] / shapes[0] - 1).max(),
        } | dict(zip(data.processes, yields, strict=True))
