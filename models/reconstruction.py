"""From leptons and missing momentum to helicity angles: every method behind one interface."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.ancestral_diffusion import AncestralDiffusion
from hwwbell.models.cards import check_reconstruction
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.flow_diffusion import FlowDiffusion
from hwwbell.models.folds import cross_predict, load_pair
from hwwbell.models.networks import Network, Regressor
from hwwbell.models.settings import NetworkSettings, Reconstruction
from hwwbell.physics.analytic_neutrinos import solve_neutrinos
from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import decay_of

__all__ = ["Angles", "build_network", "network_inputs", "reconstruct_angles"]


@dataclass(frozen=True)
class Angles:
    """Lepton directions in their parents' rest frames: (samples, events, 3)."""

    plus: Array
    minus: Array
    solved: Array | None = None
    """For the analytic method, whether its equation has a real solution."""

    @property
    def i3(self) -> Array:
        """I3 of each sample of each event."""
        return event_i3(self.plus, self.minus)


def build_network(settings: NetworkSettings, inputs: int, targets: int) -> Network:
    """An untrained network."""
    shape = inputs, targets, settings.width, settings.depth
    if settings.kind == "flow":
        return FlowDiffusion(*shape, settings.steps)
    if settings.kind == "ancestral":
        options: dict[str, Any] = {"schedule": settings.schedule, "dropout": settings.dropout}
        return AncestralDiffusion(*shape, settings.steps, **options)
    return Regressor(*shape)


def network_inputs(columns: dict[str, Array], tags: Array) -> Array:
    """Features and the process tag (one row for all, or one per event) as one matrix."""
    features = np.stack(list(columns.values()), axis=1, dtype=np.float32)
    tags = np.broadcast_to(tags, (len(features), tags.shape[-1]))
    return np.concatenate([features, tags], axis=1, dtype=np.float32)


@store.loaded_once
def _load(path: Path, precision: str) -> tuple[dict[str, Any], list[Network]]:
    card = store.read_card(path)
    build = functools.partial(build_network, NetworkSettings(**card["settings"]), *card["shape"])
    return card, load_pair(path, "reconstruction", build, precision)


def reconstruct_angles(
    events: Dileptons, event_id: Array, settings: Reconstruction, models: Path
) -> Angles:
    """Apply one and the same function of detector-level quantities to every event."""
    analytic = (
        solve_neutrinos(events) if settings.method == "analytic" or settings.warm_start else None
    )
    if analytic is not None:
        decay = decay_of(events.lepton_momenta(), analytic.neutrinos)
        if settings.method == "analytic":
            return Angles(decay.plus[None], decay.minus[None], analytic.solved)

    path = check_reconstruction(settings, models)
    card, pair = _load(path, settings.precision)
    encoding = ENCODINGS[card["settings"]["encoding"]]
    columns = encoding.features(events)
    if list(columns) != card["features"]:
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    inputs = network_inputs(columns, np.array(card["tags"][settings.tag or ""]))
    guess = None if analytic is None else encoding.encode(events, decay, analytic.neutrinos)
    samples = [
        encoding.decode(
            events,
            cross_predict(
                pair, inputs, event_id, sample=sample, guess=guess, start=settings.warm_start or 1.0
            ),
        )
        for sample in range(settings.samples)
    ]
    return Angles(*(np.stack(part) for part in zip(*samples, strict=True)))
