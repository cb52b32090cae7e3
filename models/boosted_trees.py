"""The paper's split XGBoost selection: one classifier and one cut against each background."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import xgboost

from hwwbell.errors import HwwbellError, naming
from hwwbell.models import store
from hwwbell.models.settings import KNOWN, NON_ANGULAR, PAPER_SIGNAL_REGION, BoostingSettings
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ks_distance
from hwwbell.physics.cuts import passes
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.features import Dileptons
from hwwbell.settings import suggestion

THRESHOLDS = np.round(np.arange(0, 0.95, 0.025), 3)
MAX_STEP = 0.21
MIN_BACKGROUND_KEPT = 0.05
HELD_OUT = 0.3
"""The share of a fold's events that is kept from the trees, and used to choose the cuts."""


class Classifier(TypedDict, total=False):
    """The trees against one background, as a model file stores them."""

    features: Sequence[str]
    booster: Any
    """XGBoost's own JSON in a file, and an `xgboost.Booster` once it is loaded."""
    cut: float
    """An event is kept if the trees' output is at least this value."""


Classifiers = dict[str, Classifier]
"""One fold's classifiers, by the name of the background."""


def working_point(
    scores: Array, weight: Array, is_signal: Array, i3: Array, max_ks: float
) -> Array:
    """Return the cuts that maximise S / sqrt(B) without distorting the signal's true I3.

    `scores` has the shape (event, classifier), and there is one cut for each classifier. The search
    starts from no cuts, and makes the best small change of one cut until none gains. The
    Kolmogorov-Smirnov distance between the signal's I3 before and after the cuts must stay below
    `max_ks`. At least 5% of the background must remain, because a smaller estimate would rest on a
    few events.
    """
    known = np.flatnonzero(is_signal & np.isfinite(i3))
    known = known[np.argsort(i3[known])]

    def merit(cuts: Array) -> float:
        kept = weight * (scores >= cuts).all(axis=1)
        signal, background = kept[is_signal].sum(), kept[~is_signal].sum()
        if signal <= 0 or background < MIN_BACKGROUND_KEPT * weight[~is_signal].sum():
            return -1.0
        distorted = ks_distance(i3[known], kept[known], weight[known]) >= max_ks
        return -1.0 if distorted else signal / np.sqrt(background)

    cuts = np.zeros(scores.shape[1])
    while True:
        neighbours = (
            np.where(np.arange(len(cuts)) == classifier, threshold, cuts)
            for classifier, cut in enumerate(cuts)
            for threshold in THRESHOLDS[np.abs(THRESHOLDS - cut) < MAX_STEP]
        )
        best = max(neighbours, key=merit)
        if merit(best) <= merit(cuts):
            return cuts
        cuts = best


def train_classifier(
    table: Array, label: Array, weight: Array, parameters: Mapping[str, object], trees: int
) -> xgboost.Booster:
    """Train boosted trees on `table`, (event, feature), with the same total weight for each class.

    `parameters` are XGBoost's, and replace the paper's of the same names.
    """
    # XGBoost takes no negative weights. They count with their sign in the working point.
    size, label = np.abs(weight), label.astype(int)
    totals = np.bincount(label, size)
    size = size * (len(size) / len(totals) / totals)[label]
    examples = xgboost.DMatrix(table, label, weight=size, nthread=1)
    return xgboost.train({**KNOWN["xgboost"], **parameters}, examples, trees)


def _check_names(settings: BoostingSettings, samples: Sequence[str], used: Sequence[str]) -> None:
    """Refuse a user's `features` or `yields` that would have no effect on the `used` samples."""
    default = BoostingSettings()
    for key in ("features", "yields"):
        given = getattr(settings, key)
        if given == getattr(default, key):
            continue
        if unknown := [name for name in given if name not in samples]:
            raise HwwbellError(
                f"training.bdt.{key}: no background '{unknown[0]}'; "
                f"{suggestion(unknown[0], samples)}"
            )
        if key == "yields" and given and (missing := [name for name in used if name not in given]):
            raise HwwbellError(f"training.bdt.yields: give all or none; '{missing[0]}' is missing")


def train_bdt(
    data: TrainingEvents, settings: BoostingSettings, trained_on: int, seed: int
) -> Classifiers:
    """Train one fold's classifiers and choose their cuts, in the paper's signal region."""
    chosen = passes(data.events, PAPER_SIGNAL_REGION) & (fold(data.event_id) == trained_on)
    events, process, weight = data.events[chosen], data.process[chosen], data.weight[chosen]
    is_signal = process == 0
    backgrounds = {
        name: process == index
        for index, name in enumerate(data.processes)
        if index > 0 and (process == index).any()
    }
    if not backgrounds or not is_signal.any():
        raise HwwbellError(
            "the BDT needs signal and background events in the paper's signal region"
        )
    _check_names(settings, data.processes[1:], list(backgrounds))

    held_out = uniform(data.event_id[chosen], Stream.VALIDATION)[:, 0] < HELD_OUT
    parameters = {"max_depth": settings.max_depth, "seed": seed + trained_on}
    classifiers, scores = Classifiers(), []
    for name, is_background in backgrounds.items():
        features = settings.features.get(name, NON_ANGULAR)
        table = events.table(features)
        seen = (is_signal | is_background) & ~held_out
        booster = train_classifier(
            table[seen], is_signal[seen], weight[seen], parameters, settings.trees
        )
        scores.append(booster.inplace_predict(table[held_out]))
        classifiers[name] = {"features": features, "booster": json.loads(booster.save_raw("json"))}

    if backgrounds.keys() <= settings.yields.keys():
        for name, is_background in backgrounds.items():
            weight[is_background] *= settings.yields[name] / weight[is_background].sum()
    true_i3 = data.true_i3[chosen][held_out]
    cuts = working_point(
        np.stack(scores, axis=1), weight[held_out], is_signal[held_out], true_i3, settings.max_ks
    )
    for classifier, cut in zip(classifiers.values(), cuts.tolist(), strict=True):
        classifier["cut"] = cut
    return classifiers


@store.loaded_once
def load_bdt(path: Path) -> list[Classifiers]:
    """Return the classifiers of both folds, with their trees as XGBoost boosters."""
    with naming(path):
        folds = store.read_card(path)["folds"]
        for classifiers in folds:
            for classifier in classifiers.values():
                trees = bytearray(json.dumps(classifier["booster"]).encode())
                classifier["booster"] = xgboost.Booster({"nthread": 1}, model_file=trees)
    return folds


def passes_bdt(events: Dileptons, event_id: Array, path: Path) -> Array:
    """Return the mask of the events that pass every cut of the other fold's classifiers."""
    passed, folds = np.ones(len(events), bool), fold(event_id)
    for trained_on, classifiers in enumerate(load_bdt(path)):
        for entry in classifiers.values():
            left = np.flatnonzero(passed & (folds != trained_on))
            if len(left):
                table = events.table(tuple(entry["features"]))[left]
                passed[left] = entry["booster"].inplace_predict(table) >= entry["cut"]
    return passed
