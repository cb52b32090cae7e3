"""The one training loop, with weighted examples, early stopping, checkpoints and resume."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.models import store
from hwwbell.models.networks import (
    NeuralNetwork,
    best_device,
    built,
    private_random,
    resolve_precision,
)
from hwwbell.models.settings import Optimiser
from hwwbell.models.store import Tensors
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, uniform

VALIDATION_SHARE = 0.1
VALIDATION_DRAWS = 32_768
MIN_EXAMPLES = 50


@dataclass(frozen=True)
class Examples:
    """Weighted training examples, each with the id of the event that it comes from."""

    event_id: Array
    inputs: Array
    targets: Array
    weight: Array

    def __getitem__(self, keep: Array) -> "Examples":
        return Examples(*(column[keep] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        """Return the examples of all `parts` as one set."""
        return cls(*map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True)))

    def usable(self, trained_on: int) -> "Examples":
        """Return the examples of one fold that have finite targets and a weight other than zero."""
        known = np.isfinite(self.targets).all(axis=1)
        return self[(fold(self.event_id) == trained_on) & (self.weight != 0) & known]

    def drawn(self, count: int, random: np.random.Generator) -> Array:
        """Return the row numbers of `count` examples, drawn in proportion to |weight|."""
        total = np.cumsum(np.abs(self.weight))
        # Evenly spaced draws cover the weights with less noise than independent ones.
        points = (np.arange(count) + random.random()) * (total[-1] / count)
        return random.permutation(np.minimum(np.searchsorted(total, points), len(total) - 1))

    def draws(self, count: int, random: np.random.Generator) -> list[torch.Tensor]:
        """Draw `count` examples, and return their inputs, targets and signs as tensors."""
        index = self.drawn(count, random)
        parts = self.inputs[index], self.targets[index], np.sign(self.weight[index])
        return [torch.as_tensor(part, dtype=torch.float32, device=best_device()) for part in parts]


@dataclass(frozen=True)
class TrainedNetwork:
    """A network's tensors, and its training and validation loss in each round."""

    tensors: Tensors
    losses: list[list[float]]
    student: "TrainedNetwork | None" = None
    """The network that this one was distilled into, if there is one."""


@dataclass(frozen=True)
class TrainingJob:
    """The training of one network on some examples."""

    name: str
    build: partial[Any]
    examples: Examples
    optimiser: Optimiser
    seed: int
    start: Tensors | None = field(default=None, kw_only=True)
    """The tensors that the training starts from, in place of random ones."""

    def per_fold(self) -> list[Self]:
        """Return the jobs `NAME.0` and `NAME.1`, each of which has the examples of its own fold."""
        name, examples, seed = self.name, self.examples, self.seed
        return [
            replace(self, name=f"{name}.{i}", examples=examples.usable(i), seed=seed + i)
            for i in (0, 1)
        ]

    @property
    def rounds(self) -> int:
        """The largest number of rounds that `run` can report."""
        return self.optimiser.rounds

    @private_random()
    def run(
        self, checkpoint: Path | None = None, report: Callable[[int], None] = lambda _: None
    ) -> TrainedNetwork:
        """Train the network, and call `report` with the number of finished rounds after each.

        The training continues from the file `checkpoint` if this very job wrote it.
        """
        if len(self.examples.weight) < MIN_EXAMPLES:
            raise HwwbellError(f"too few events with truth to train '{self.name}' on")
        settings, examples, device = self.optimiser, self.examples, best_device()
        held_out = uniform(examples.event_id, Stream.VALIDATION)[:, 0] < VALIDATION_SHARE
        training, random = examples[~held_out], np.random.default_rng(self.seed)
        torch.manual_seed(self.seed)
        network = self.build().to(device)
        if self.start:
            network.load_state_dict(self.start)
        network.fit_units(*training.draws(VALIDATION_DRAWS, random)[:2])
        validation = examples[held_out].draws(VALIDATION_DRAWS, random)
        adam = torch.optim.AdamW(
            network.parameters(), weight_decay=settings.weight_decay, fused=True
        )

        arrays = map(np.ascontiguousarray, (examples.inputs, examples.targets, examples.weight))
        content = [hashlib.sha256(array.data).hexdigest() for array in arrays]
        identity = digest(content, settings, self.seed, self.build.args)
        losses, best = _resume(checkpoint, identity, network, adam)

        def mean_loss(inputs: torch.Tensor, targets: torch.Tensor, sign: torch.Tensor) -> Any:
            return (sign * network.loss(network.inputs(inputs), network.targets(targets))).mean()

        fast = resolve_precision("fastest", device) == torch.bfloat16
        for done in range(len(losses), settings.rounds):
            if settings.patience and losses and done - _best(losses) > settings.patience:
                break
            random = np.random.default_rng([self.seed, done])
            torch.manual_seed(random.integers(2**62))
            drawn = training.draws(settings.steps_per_round * settings.batch_size, random)
            batches = zip(*(part.split(settings.batch_size) for part in drawn), strict=True)
            network.train()
            running = torch.zeros((), device=device)
            for step, batch in enumerate(batches, start=done * settings.steps_per_round):
                adam.param_groups[0]["lr"] = _learning_rate(settings, step)
                with torch.autocast(device.type, torch.bfloat16, enabled=fast):
                    loss = mean_loss(*batch)
                adam.zero_grad()
                loss.backward()
                adam.step()
                running += loss.detach()

            torch.manual_seed(self.seed)  # the same validation noise in every round
            network.eval()
            with torch.no_grad():
                validation_loss = mean_loss(*validation).item()
            losses.append([running.item() / settings.steps_per_round, validation_loss])
            if not np.isfinite(losses[-1]).all():
                raise HwwbellError(f"the training of '{self.name}' diverged; lower 'learning_rate'")
            if not settings.patience or _best(losses) == done:
                best = {name: x.detach().cpu().clone() for name, x in network.state_dict().items()}
            if checkpoint:
                moments = {f"adam{i}": state for i, state in adam.state_dict()["state"].items()}
                tensors = _prefixed({"now": network.state_dict(), "best": best} | moments)
                store.save(checkpoint, tensors, {"identity": identity, "losses": losses})
            report(len(losses))
        return TrainedNetwork(best, losses)


def _learning_rate(settings: Optimiser, step: int) -> float:
    """Return the learning rate at a step: it rises for 2% of all, and then falls as a cosine."""
    if not settings.anneal:
        return settings.learning_rate
    share_done = (step + 0.5) / (settings.rounds * settings.steps_per_round)
    rising, falling = 50 * share_done, (1 + math.cos(math.pi * share_done)) / 2
    return settings.learning_rate * min(rising, falling)


def _best(losses: list[list[float]]) -> int:
    """Return the index of the round with the lowest validation loss."""
    return int(np.argmin([validation for _, validation in losses]))


def _prefixed(groups: dict[str, Tensors]) -> Tensors:
    """Return the tensors of all `groups` in one table, each named `GROUP.NAME`."""
    return {f"{group}.{name}": x for group, own in groups.items() for name, x in own.items()}


def _resume(
    path: Path | None, identity: str, network: NeuralNetwork, adam: Any
) -> tuple[list[list[float]], Tensors]:
    """Load the job's checkpoint if there is one, and return its losses and its best tensors."""
    card: store.Card = {}
    with suppress(HwwbellError):  # the checkpoint is missing or damaged
        card = store.read_card(path) if path else {}
    if not path or card.get("identity") != identity:
        return [], {}
    network.load_state_dict(store.read_tensors(path, "now."))
    count = len(adam.param_groups[0]["params"])
    state = {index: store.read_tensors(path, f"adam{index}.") for index in range(count)}
    adam.load_state_dict(adam.state_dict() | {"state": state})
    return card["losses"], store.read_tensors(path, "best.")


def trained_pair(
    build: partial[Any], examples: Examples, optimiser: Optimiser, seed: int
) -> list[NeuralNetwork]:
    """Train a network on each fold in this process, and return both for `cross_predict`."""
    jobs = TrainingJob("network", build, examples, optimiser, seed).per_fold()
    return [built(build, job.run().tensors, job.name) for job in jobs]


def save_pairs(path: Path, trained: dict[str, TrainedNetwork], card: store.Card) -> None:
    """Write networks and their card into one model file, each under the name of its job.

    A network's student gets the name `student.NAME`.
    """
    every = trained | {f"student.{job}": x.student for job, x in trained.items() if x.student}
    tensors = _prefixed({job: network.tensors for job, network in every.items()})
    store.save(path, tensors, card | {"losses": {job: every[job].losses for job in every}})
