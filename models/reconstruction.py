"""Reconstruct helicity angles from the leptons and the missing momentum, by any method."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.ancestral_diffusion import AncestralDiffusion
from hwwbell.models.cards import check_reconstruction
from hwwbell.models.distilled_diffusion import DistilledDiffusion
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.flow_diffusion import FlowDiffusion
from hwwbell.models.folds import cross_sample, load_pair
from hwwbell.models.networks import NeuralNetwork, Regressor
from hwwbell.models.settings import NetworkSettings, Reconstruction
from hwwbell.physics.analytic_neutrinos import solve_neutrinos
from hwwbell.physics.arrays import Array, side_by_side
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import decay_of

__all__ = ["Angles", "build_network", "network_inputs", "reconstruct_angles", "student_builder"]


@dataclass(frozen=True)
class Angles:
    """The reconstructed direction of each lepton in its parent's rest frame: (sample, event, 3)."""

    plus: Array
    minus: Array
    solved: Array | None = None
    """For the analytic method, the mask of the events whose equation has a real solution."""

    @property
    def i3(self) -> Array:
        """The Bell quantity I3 of each reconstructed decay: (sample, event)."""
        return event_i3(self.plus, self.minus)


def build_network(settings: NetworkSettings, inputs: int, targets: int) -> NeuralNetwork:
    """Return an untrained reconstruction network with so many `inputs` and `targets`."""
    shape = inputs, targets, settings.width, settings.depth
    if settings.kind == "flow":
        return FlowDiffusion(*shape, settings.steps)
    if settings.kind == "ancestral":
        return AncestralDiffusion(*shape, settings.steps, settings.schedule, settings.dropout)
    return Regressor(*shape)


def network_inputs(columns: dict[str, Array], tags: Array) -> Array:
    """Return the features and the process tag as one matrix: (event, input).

    `tags` is one vector for all events, or has the shape (event, component).
    """
    events = len(next(iter(columns.values())))
    return side_by_side([*columns.values(), *np.broadcast_to(tags, (events, tags.shape[-1])).T])


def student_builder(card: store.Card) -> partial[Any]:
    """Return what builds the untrained student of the cDDPM with this card."""
    return partial(DistilledDiffusion, *card["shape"], **card["student"])  # type: ignore[arg-type]


@store.loaded_once
def _load(path: Path, precision: str, is_student: bool) -> list[NeuralNetwork]:
    """Return the pair of networks in a model file, or the pair of their students."""
    card = store.card_of(path)
    if is_student:
        return load_pair(path, "student.reconstruction", student_builder(card), precision)
    build = partial(build_network, NetworkSettings(**card["settings"]), *card["shape"])
    return load_pair(path, "reconstruction", build, precision)


def reconstruct_angles(
    events: Dileptons, event_id: Array, settings: Reconstruction, models: Path
) -> Angles:
    """Return the helicity angles that the configured method gives for each event.

    Every event passes through the same function of its leptons and missing momentum. The event id
    only picks the fold and the random numbers. `models` is the folder of the model files.
    """
    if settings.method == "analytic" or settings.warm_start:
        neutrinos, solved = solve_neutrinos(events)
        decay = decay_of(events.lepton_momenta(), neutrinos)
        if settings.method == "analytic":
            return Angles(decay.plus[None], decay.minus[None], solved)

    path = check_reconstruction(settings, models)
    card = store.card_of(path)
    encoding = ENCODINGS[card["settings"]["encoding"]]
    columns = encoding.features(events)
    if list(columns) != card["features"]:
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    inputs = network_inputs(columns, np.array(card["tags"][settings.tag or ""]))
    start = settings.warm_start
    warm = (encoding.encode(events, decay, neutrinos), start) if start else None
    pair = _load(path, settings.precision, settings.uses_student(card))
    targets = cross_sample(pair, inputs, event_id, settings.samples, warm)
    return Angles(*encoding.decode_samples(events, targets))
