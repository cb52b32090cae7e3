"""The networks behind the learned score: detector-level density ratios of every ingredient.

A classifier gives each background's density over the signal's. A regression of the truth-level spin
weights on the detector-level features gives, by the squared loss, each spin component's density
over the signal's. Here the signal is a reference state, a mix of the hypotheses, which bounds the
targets. Neither network depends on yields or on a null: `score` combines them for those.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.folds import crossed, load_pair, predictions
from hwwbell.models.network_calls import Through, here
from hwwbell.models.networks import Classifier, Network, Regressor
from hwwbell.models.score import SIDEBANDS, quantise
from hwwbell.models.score_features import score_features
from hwwbell.physics.arrays import Array, side_by_side
from hwwbell.physics.features import Dileptons

__all__ = ["builders", "density_ratios"]


def builders(card: dict[str, Any]) -> dict[str, partial[Any]]:
    """What makes the untrained regression, `spin`, and classifier, `process`, of a model's card."""

    def shape(name: str) -> tuple[int, int]:
        return card["settings"][name]["width"], card["settings"][name]["depth"]

    inputs = len(card["features"])
    return {
        "spin": partial(Regressor, inputs, card["spin_targets"], *shape("spin")),
        "process": partial(Classifier, inputs, len(card["processes"]), *shape("process")),
    }


@store.loaded_once
def _load(path: Path) -> list[tuple[Network, ...]]:
    """For each fold, its regression and its classifier."""
    named = builders(store.card_of(path)).items()
    return list(zip(*(load_pair(path, x, build, "float32") for x, build in named), strict=True))


def _outputs(file: str, models: Path, event_id: Array, inputs: Array) -> Array:
    """Those of both networks side by side. This is a `Forward`."""
    pair = [partial(predictions, networks) for networks in _load(models / file)]
    return crossed(pair, event_id, inputs)


def density_ratios(
    events: Dileptons, event_id: Array, path: Path, through: Through = here
) -> Array:
    """What `score` works from: the spin ratios, then each background's log ratio, quantised."""
    card = store.card_of(path)
    columns = score_features(events)
    if not columns.keys() >= set(card["features"]):
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    inputs = side_by_side(columns[name] for name in card["features"])
    outputs = through(partial(_outputs, path.name), path.parent, event_id, inputs)
    spin, logits = np.split(outputs, [card["spin_targets"]], axis=1)
    # A model of release 0.1.0 was trained on equal shares, and does not list them.
    logits = logits - np.float32(card.get("log_shares", 0))
    sidebands = side_by_side(columns[name] for name in SIDEBANDS) - 1
    return quantise(spin, sidebands, logits[:, 1:] - logits[:, :1])
