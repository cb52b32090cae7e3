"""From leptons and missing momentum to helicity angles: every method behind one interface."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.ancestral_diffusion import AncestralDiffusion
from hwwbell.models.cards import MODEL_FILES, check_reconstruction
from hwwbell.models.distilled_diffusion import DistilledDiffusion
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.flow_diffusion import FlowDiffusion
from hwwbell.models.folds import cross_sample, load_pair
from hwwbell.models.network_calls import Through, here
from hwwbell.models.networks import Network, Regressor
from hwwbell.models.settings import NetworkSettings, Reconstruction
from hwwbell.physics.analytic_neutrinos import solve_neutrinos
from hwwbell.physics.arrays import Array, side_by_side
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
    events = len(next(iter(columns.values())))
    return side_by_side([*columns.values(), *np.broadcast_to(tags, (events, tags.shape[-1])).T])


@store.loaded_once
def _load(path: Path, precision: str, is_student: bool) -> list[Network]:
    card = store.card_of(path)
    if is_student:
        student = functools.partial(DistilledDiffusion, *card["shape"], **card["student"])
        return load_pair(path, "student.reconstruction", student, precision)
    build = functools.partial(build_network, NetworkSettings(**card["settings"]), *card["shape"])
    return load_pair(path, "reconstruction", build, precision)


def _network_outputs(
    settings: Reconstruction,
    models: Path,
    event_id: Array,
    inputs: Array,
    guess: Array | None = None,
) -> Array:
    """The part that needs the networks, as a `Forward`: (event, sample, target)."""
    path = models / MODEL_FILES[settings.method]
    pair = _load(path, settings.precision, settings.uses_student(store.card_of(path)))
    start = settings.warm_start or 1.0
    return cross_sample(pair, inputs, event_id, settings.samples, guess=guess, start=start)


def reconstruct_angles(
    events: Dileptons,
    event_id: Array,
    settings: Reconstruction,
    models: Path,
    through: Through = here,
) -> Angles:
    """Apply one and the same function of the leptons and the missing momentum to every event."""
    analytic = (
        solve_neutrinos(events) if settings.method == "analytic" or settings.warm_start else None
    )
    if analytic is not None:
        decay = decay_of(events.lepton_momenta(), analytic.neutrinos)
        if settings.method == "analytic":
            return Angles(decay.plus[None], decay.minus[None], analytic.solved)

    path = check_reconstruction(settings, models)
    card = store.card_of(path)
    encoding = ENCODINGS[card["settings"]["encoding"]]
    columns = encoding.features(events)
    if list(columns) != card["features"]:
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    arrays = [network_inputs(columns, np.array(card["tags"][settings.tag or ""]))]
    if analytic is not None:
        arrays.append(encoding.encode(events, decay, analytic.neutrinos))
    targets = through(functools.partial(_network_outputs, settings), models, event_id, *arrays)
    return Angles(*encoding.decode_samples(events, targets))
