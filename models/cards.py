"""Check a model's card against the settings and the events. This does not import torch."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.settings import KNOWN, Reconstruction
from hwwbell.physics.arrays import Array
from hwwbell.physics.features import Dileptons
from hwwbell.samples.response import Response
from hwwbell.settings import suggestion

MODEL_FILES = {
    "cddpm": "cddpm.safetensors",
    "regression": "regression.safetensors",
    "score": "score.safetensors",
    "bdt": "bdt.json",
}
RANGE_MARGIN = 2.0
MAX_OUT_OF_RANGE = 0.02


def check_reconstruction(settings: Reconstruction, models: Path) -> Path:
    """Return the file of the configured network, or refuse a wrong kind of model or process tag."""
    path = models / MODEL_FILES[settings.method]
    card = store.card_of(path)
    kind = card["settings"].get("kind") if "settings" in card else None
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


def out_of_range(events: Dileptons, card: store.Card) -> Array:
    """Return the mask of the events with a momentum over twice the largest in the training."""
    inside = [getattr(events, name) <= RANGE_MARGIN * top for name, top in card["ranges"].items()]
    return ~np.all(inside, axis=0)


def foreign_energy(card: store.Card, energy: float | None) -> str | None:
    """Return a warning if a model was not trained at the collision `energy`, in GeV."""
    known = card.get("collision_energies")
    if not energy or not known or np.isclose(known, energy, rtol=0.01).any():
        return None
    return (
        f"Events at {energy / 1000:.3g} TeV meet a model that was trained at "
        f"{' and '.join(f'{x / 1000:.3g}' for x in known)} TeV; train it on these samples."
    )


def refuse_if_many(beyond: Array, model: str) -> Array:
    """Return the mask of `out_of_range`, unless it holds more than 2% of the events.

    So many events cannot be the tail of the spectrum that the model was trained on.
    """
    if beyond.sum() > 2 + MAX_OUT_OF_RANGE * len(beyond):
        raise HwwbellError(
            f"{beyond.sum()} of {len(beyond)} events are far outside what the {model} model was "
            "trained on; check the units, or train it on these samples"
        )
    return beyond


def trained_detectors(path: Path) -> list[Response | None] | None:
    """Return the detector responses of the samples that the model in `path` was trained on.

    A `None` in the list stands for events as their files hold them. The result itself is `None` for
    a model that does not say, as those that users trained with release 0.1 do not.
    """
    card = store.card_of(path)
    key, bundled = card.get("checksum", "")[:8], KNOWN["detectors"]
    stated = card.get("detectors", [bundled[key]] if key in bundled else None)
    return stated and [None if each is None else Response(**each) for each in stated]


def _described(detector: Response | None) -> str:
    """Name a detector response by its pile-up and by all else that is not the default."""
    if detector is None:
        return "no 'detector'"
    changes = detector.model_dump(exclude={"seed"}, exclude_defaults=True)
    return f"the 'detector' { {'pile_up': detector.pile_up} | changes }"


def require_detector(path: Path, detectors: Iterable[Response | None]) -> None:
    """Refuse the model in `path` if it was not trained for the simulated samples' `detectors`.

    A response's seed does not count. Samples without a response may stand beside those with one,
    because that is how fully simulated samples join the bundled ones.
    """
    trained, used = trained_detectors(path), set(detectors)
    if trained is None:
        return
    known = sorted({_described(each) for each in trained})
    if foreign := {_described(each) for each in used - {None} or used}.difference(known):
        raise HwwbellError(
            f"{path}: was trained on samples with {' and '.join(known)}, but these have "
            f"{min(foreign)}; run `hwwbell train` on them, or set "
            "'reconstruction: {allow_other_detector: true}' to use the model all the same"
        )
