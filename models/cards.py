"""Check models against the settings and the events, from their cards and without torch."""

from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Array
from hwwbell.physics.features import Dileptons
from hwwbell.settings import suggestion

__all__ = [
    "MODEL_FILES",
    "check_reconstruction",
    "feature_ranges",
    "foreign_energy",
    "out_of_range",
    "refuse_if_many",
]

MODEL_FILES = {
    "cddpm": "cddpm.safetensors",
    "regression": "regression.safetensors",
    "score": "score.safetensors",
    "bdt": "bdt.json",
}
RANGE_FEATURES = ("leading_pt", "met", "mll")
RANGE_MARGIN = 2.0
MAX_OUT_OF_RANGE = 0.02


def check_reconstruction(settings: Reconstruction, models: Path) -> Path:
    """The file of the configured network, if it can do what is asked of it."""
    path = models / MODEL_FILES[settings.method]
    card = store.card_of(path)
    kind = card.get("settings", {}).get("kind")
    if kind not in {"cddpm": ("flow", "ancestral"), "regression": ("regression",)}[settings.method]:
        raise HwwbellError(f"{path}: is not a {settings.method} model")
    known = [name for name in card["tags"] if name]
    if settings.tag and settings.tag not in known:
        raise HwwbellError(
            f"{path}: knows no process '{settings.tag}'; {suggestion(settings.tag, known)}"
        )
    if not settings.tag and "" not in card["tags"]:
        raise HwwbellError(f"{path}: needs one process tag for all events, of {', '.join(known)}")
    return path


def feature_ranges(events: Dileptons) -> dict[str, float]:
    """The largest momenta in a training set."""
    return {name: float(getattr(events, name).max()) for name in RANGE_FEATURES}


def out_of_range(events: Dileptons, card: dict[str, Any]) -> Array:
    """The mask of the events that are far beyond anything that a model was trained on."""
    inside = [getattr(events, name) <= RANGE_MARGIN * top for name, top in card["ranges"].items()]
    return ~np.all(inside, axis=0)


def foreign_energy(card: dict[str, Any], energy: float | None) -> str | None:
    """A warning if a file's collision energy, in GeV, is not one that a model was trained at."""
    known = card.get("collision_energies")
    if not energy or not known or np.isclose(known, energy, rtol=0.01).any():
        return None
    return (
        f"Events at {energy / 1000:.3g} TeV meet a model that was trained at "
        f"{' and '.join(f'{x / 1000:.3g}' for x in known)} TeV; train it on these samples."
    )


def refuse_if_many(beyond: Array, model: str) -> Array:
    """The mask of `out_of_range`, unless it is too full to be the tail of the right spectrum."""
    if beyond.sum() > 2 + MAX_OUT_OF_RANGE * len(beyond):
        raise HwwbellError(
            f"{beyond.sum()} of {len(beyond)} events are far outside what the {model} model was "
            "trained on; check the units, or train it on these samples"
        )
    return beyond
