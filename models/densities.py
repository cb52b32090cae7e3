"""The networks behind the learned score: detector-level density ratios of every ingredient.

A classifier gives each background's density over the signal's. A regression of the truth-level spin
weights on the detector-level features gives, by the squared loss, each spin component's density
over the signal's. Here the signal is a reference state, a mix of the hypotheses, which bounds the
targets. Neither network depends on yields or on a null: `score` combines them for those.
"""

from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.folds import cross_predict, load_pair
from hwwbell.models.networks import Classifier, NeuralNetwork, Regressor
from hwwbell.models.score import SIDEBANDS, quantise
from hwwbell.models.score_features import score_features
from hwwbell.physics.arrays import Array, side_by_side
from hwwbell.physics.features import Dileptons

__all__ = ["builders", "density_ratios"]


def builders(card: store.Card) -> dict[str, partial[Any]]:
    """Return what builds the untrained regression, `spin`, and classifier, `process`, of a card."""
    spin, process = (itemgetter("width", "depth")(card["settings"][x]) for x in ("spin", "process"))
    inputs = len(card["features"])
    return {
        "spin": partial(Regressor, inputs, card["spin_targets"], *spin),
        "process": partial(Classifier, inputs, len(card["processes"]), *process),
    }


@store.loaded_once
def _load(path: Path) -> list[list[NeuralNetwork]]:
    """Return the pair of regressions and the pair of classifiers in a model file."""
    named = builders(store.card_of(path))
    return [load_pair(path, name, build, "float32") for name, build in named.items()]


def density_ratios(events: Dileptons, event_id: Array, path: Path) -> Array:
    """Return each event's ratios, as `score.py` lists them, in 16-bit integers: (event, ratio).

    A background's logit is log(p_background / p_signal), with both densities normalised to one.
    """
    card = store.card_of(path)
    columns = score_features(events)
    if not columns.keys() >= set(card["features"]):
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    inputs = side_by_side(columns[name] for name in card["features"])
    spin, logits = (cross_predict(pair, inputs, event_id) for pair in _load(path))
    # A model of release 0.1.0 was trained on equal shares, and does not list them.
    logits = logits - np.array(card.get("log_shares", 0), np.float32)
    sidebands = side_by_side(columns[name] for name in SIDEBANDS) - 1
    return quantise(spin, sidebands, logits[:, 1:] - logits[:, :1])
