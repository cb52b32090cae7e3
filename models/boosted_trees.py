"""The paper's split XGBoost selection: one classifier and one cut against each background."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from hwwbell.errors import HwwbellError
from hwwbell.files import FORMAT_VERSION, atomic
from hwwbell.models import store
from hwwbell.models.settings import NON_ANGULAR, PAPER_SIGNAL_REGION, BoostingSettings
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ks_distance
from hwwbell.physics.cuts import passes
from hwwbell.physics.event_random import Stream, fold, uniform
from hwwbell.physics.features import Dileptons

__all__ = ["passes_bdt", "save_bdt", "train_bdt", "train_classifier", "working_point"]

PAPER_PARAMETERS = {
    "objective": "binary:logistic",
    "eta": 0.05,
    "min_child_weight": 10,
    "gamma": 0.3,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "lambda": 5.0,
    "nthread": 1,
}
THRESHOLDS = np.round(np.arange(0, 0.95, 0.025), 3)
MIN_BACKGROUND_KEPT = 0.05
HELD_OUT = 0.3
"""The share of a fold that the trees do not see, and that the cuts are chosen on."""


def working_point(
    scores: Array, weight: Array, is_signal: Array, i3: Array, max_ks: float
) -> Array:
    """The cuts that maximise S / sqrt(B) while the signal's true I3 moves by less than `max_ks`.

    Each cut is optimised in turn until none moves. Cuts that leave under 5% of the background are
    passed over, because its estimate there is a few events.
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
        steps = [
            np.where(np.arange(len(cuts)) == which, value, cuts)
            for which in range(len(cuts))
            for value in THRESHOLDS[np.abs(THRESHOLDS - cuts[which]) < 0.21]
        ]
        best = max(steps, key=merit)
        if merit(best) <= merit(cuts):
            return cuts
        cuts = best


def train_classifier(
    table: Array, label: Array, weight: Array, parameters: dict[str, Any], trees: int
) -> xgboost.Booster:
    """Trees for classes of equal total weight, with `parameters` over the paper's."""
    # XGBoost takes no negative weights. They count with their sign in the working point.
    size, label = np.abs(weight), label.astype(int)
    totals = np.bincount(label, size)
    size = size * (len(size) / len(totals) / totals)[label]
    examples = xgboost.DMatrix(table, label, weight=size, nthread=1)
    return xgboost.train(PAPER_PARAMETERS | parameters, examples, trees)


def train_bdt(
    data: TrainingEvents, settings: BoostingSettings, trained_on: int, seed: int
) -> dict[str, Any]:
    """The classifiers and cuts of one fold, from its events in the paper's signal region."""
    chosen = passes(data.events, PAPER_SIGNAL_REGION) & (fold(data.event_id) == trained_on)
    events, process, weight = data.events[chosen], data.process[chosen], data.weight[chosen]
    backgrounds = {name: i for i, name in enumerate(data.processes) if i and (process == i).any()}
    if not backgrounds or not (process == 0).any():
        raise HwwbellError(
            "the BDT needs signal and background events in the paper's signal region"
        )
    held_out = uniform(data.event_id[chosen], Stream.VALIDATION)[:, 0] < HELD_OUT
    stated = all(name in settings.yields for name in backgrounds)
    classifiers, scores = {}, []
    for name, index in backgrounds.items():
        features = settings.features.get(name, NON_ANGULAR)
        table, pair = events.table(features), np.isin(process, (0, index)) & ~held_out
        parameters = {"max_depth": settings.max_depth, "seed": seed + trained_on}
        label = process[pair] == 0
        booster = train_classifier(table[pair], label, weight[pair], parameters, settings.trees)
        scores.append(booster.inplace_predict(table))
        classifiers[name] = {"features": features, "booster": json.loads(booster.save_raw("json"))}
    for name, index in backgrounds.items() if stated else ():
        weight[process == index] *= settings.yields[name] / weight[process == index].sum()
    i3 = data.true_i3[chosen]
    outputs, weight, is_signal, i3 = (
        x[held_out] for x in (np.stack(scores, 1), weight, process == 0, i3)
    )
    cuts = working_point(outputs, weight, is_signal, i3, settings.max_ks)
    return {
        name: entry | {"cut": cut}
        for (name, entry), cut in zip(classifiers.items(), cuts.tolist(), strict=True)
    }


def save_bdt(path: Path, folds: list[dict[str, Any]], card: dict[str, Any]) -> None:
    """Write both folds, with XGBoost's own JSON for the trees."""
    content = {"format_version": FORMAT_VERSION, **card, "folds": folds}
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, separators=(",", ":")))


@store.loaded_once
def load_bdt(path: Path) -> list[dict[str, Any]]:
    """The classifiers of both folds."""
    try:
        folds = store.check_version(json.loads(path.read_bytes()), path)["folds"]
        for entry in (entry for classifiers in folds for entry in classifiers.values()):
            trees = bytearray(json.dumps(entry["booster"]).encode())
            entry["booster"] = xgboost.Booster({"nthread": 1}, model_file=trees)
    except (ValueError, KeyError) as error:
        raise HwwbellError(f"{path}: not a complete hwwbell model") from error
    return folds


def passes_bdt(events: Dileptons, event_id: Array, path: Path) -> Array:
    """The mask of the events that pass every cut of the other fold's classifiers."""
    passed, folds = np.ones(len(events), bool), fold(event_id)
    for trained_on, classifiers in enumerate(load_bdt(path)):
        for entry in classifiers.values():
            left = np.flatnonzero(passed & (folds != trained_on))
            if len(left):
                table = events.table(tuple(entry["features"]))[left]
                passed[left] = entry["booster"].inplace_predict(table) >= entry["cut"]
    return passed
