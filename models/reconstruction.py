"""Reconstruct helicity angles from the leptons and the missing momentum, by any method.

An `Encoding` says what a reconstruction network is given, and in what form it predicts the decay.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction
from hwwbell.models.diffusion import AncestralDiffusion, DistilledDiffusion, FlowDiffusion
from hwwbell.models.inputs import laboratory_features, oriented_features, standard_orientation
from hwwbell.models.networks import NeuralNetwork, Regressor, cross_sample, load_pair
from hwwbell.models.settings import NetworkSettings, Reconstruction
from hwwbell.physics.analytic_neutrinos import solve_neutrinos
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import Dileptons, side_by_side
from hwwbell.physics.frames import Decay, decay_of, direction, polar_angles

MAX_COSINE = 1 - 1e-5
DECODED_AT_ONCE = 50_000  # draws, whose arrays then fit the cache


def _oriented_with_charge(events: Dileptons) -> Columns:
    return oriented_features(events) | {"leading_is_positive": events.leading_is_positive()}


def _as_they_are(events: Dileptons, plus: Array, minus: Array) -> tuple[Array, Array]:
    return plus, minus


def _harder_first(events: Dileptons, plus: Array, minus: Array) -> tuple[Array, Array]:
    """Convert helicity directions to or from the standard orientation: each is (..., event, 3).

    In that orientation, k points along the harder lepton's W. The function is its own inverse.
    """
    frame, keep = standard_orientation(events), events.leading_is_positive()[:, None]
    plus, minus = frame.helicity(plus), frame.helicity(minus)
    turn = np.array([-1, 1, -1], np.float32)
    return np.where(keep, plus, turn * minus), np.where(keep, minus, turn * plus)


@dataclass(frozen=True)
class Encoding:
    """A choice of a reconstruction network's inputs and targets."""

    features: Callable[[Dileptons], Columns]
    tag: Literal["one_hot", "moments", "none"]
    """How the inputs name the event's process."""
    angles: Callable[[Dileptons, Array, Array], tuple[Array, Array]] | None
    """The frame of the six angular targets; None if the targets are the neutrinos' momenta."""
    signal_only: bool = False
    """Whether the network is trained on the signal alone."""
    relative: bool = False
    """Whether one azimuth is measured from the other. I3 depends on their difference alone."""

    def encode(self, events: Dileptons, decay: Decay, neutrinos: Array) -> Array:
        """Return the network's targets for a known decay: (event, target).

        The six angular targets are artanh(cos theta), sin phi and cos phi of each lepton. Without
        `angles`, the eight targets are the `neutrinos`' four-momenta in GeV.
        """
        if self.angles is None:
            return neutrinos.reshape(-1, 8).astype(np.float32)
        columns, origin = [], np.zeros(len(events))
        for unit in self.angles(events, decay.plus, decay.minus)[::-1]:
            cosine, phi = polar_angles(unit)
            height = np.arctanh(cosine.clip(-MAX_COSINE, MAX_COSINE))
            columns += [height, np.sin(phi - origin), np.cos(phi - origin)]
            origin = phi * self.relative
        return np.stack(columns, axis=1, dtype=np.float32)

    def decode(self, events: Dileptons, targets: Array) -> tuple[Array, Array]:
        """Return the helicity directions of the positive and the negative lepton, each (..., 3).

        `targets` has the shape (event, target) or (sample, event, target). The neutrinos' momenta
        are decoded for only one sample at a time.
        """
        if self.angles is None:
            decay = decay_of(events.lepton_momenta(), targets.reshape(-1, 2, 4))
            shape = *targets.shape[:-1], 3
            return decay.plus.reshape(shape), decay.minus.reshape(shape)
        columns = np.ascontiguousarray(np.moveaxis(targets, -1, 0))
        height, sine, cosine = columns[0::3], columns[1::3], columns[2::3]
        phi = np.arctan2(sine, cosine)
        if self.relative:
            phi[1] += phi[0]
        minus, plus = direction(np.tanh(height), phi)
        return self.angles(events, plus, minus)

    def decode_samples(self, events: Dileptons, targets: Array) -> tuple[Array, Array]:
        """Decode `targets`, (event, sample, target), into two arrays (sample, event, 3)."""
        together = max(DECODED_AT_ONCE // max(len(events), 1), 1) if self.angles else 1
        groups = np.split(targets.swapaxes(0, 1), range(together, targets.shape[1], together))
        plus, minus = zip(*(self.decode(events, group) for group in groups), strict=True)
        return np.concatenate(plus), np.concatenate(minus)


ENCODINGS = {
    "relative": Encoding(_oriented_with_charge, "one_hot", _harder_first, relative=True),
    "oriented": Encoding(_oriented_with_charge, "one_hot", _harder_first),
    "v3": Encoding(laboratory_features, "one_hot", _as_they_are),
    "v2": Encoding(laboratory_features, "moments", None),
    "v1": Encoding(laboratory_features, "moments", None, signal_only=True),
    "momenta": Encoding(laboratory_features, "none", None, signal_only=True),
}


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
