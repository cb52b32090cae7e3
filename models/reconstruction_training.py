"""The training jobs and the card of a reconstruction network.

A cDDPM's job trains two networks. The *teacher* is the diffusion model, which needs a dozen calls
for a sample. The *student* then learns to give the same sample in one call, from *lessons*: events
and noise vectors, with the teacher's samples for them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hwwbell.models.diffusion import DistilledDiffusion
from hwwbell.models.networks import NeuralNetwork, best_device, built, resolve_precision
from hwwbell.models.optimisation import Examples, TrainedNetwork, TrainingJob
from hwwbell.models.reconstruction import (
    ENCODINGS,
    Encoding,
    build_network,
    network_inputs,
    student_builder,
)
from hwwbell.models.settings import PAPER_SIGNAL_REGION, NetworkSettings, Optimiser
from hwwbell.models.store import Card
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes

MAX_LESSONS, MIN_LESSONS = 600_000, 2500
REPEATS = 10
"""The times that the student sees each lesson. A lesson costs more to make than to learn from."""
FINER_STEPS = 2
"""The factor on the teacher's solver steps while it makes lessons, which makes them more exact."""
DRAWS_PER_LESSON = 4
LESSONS_PER_CALL = {"cpu": 256, "cuda": 16_384}
I3_SPREAD = 10.0
SOFT_LENGTH = 0.03
"""A floor on the length of a predicted (sine, cosine), which keeps the gradient finite."""


def _scaled_i3(teacher: NeuralNetwork, is_relative: bool, samples: Tensor) -> Tensor:
    """Return I3 / `I3_SPREAD`, (..., 1), in a form that torch can differentiate.

    `samples`, (..., 6), are angular targets in the `teacher`'s standard units. The standard
    orientation does not change I3, so it need not be undone.
    """
    height, sine, cosine = teacher.targets.restore(samples).unflatten(-1, (2, 3)).unbind(-1)
    across = (sine**2 + cosine**2 + SOFT_LENGTH**2).rsqrt() / height.cosh()
    first, second = torch.stack([across * cosine, across * sine, height.tanh()], -1).unbind(-2)
    if is_relative:  # the second azimuth is measured from the first
        along_z = first[..., 2]
        first = torch.stack([1 / height[..., 0].cosh(), torch.zeros_like(along_z), along_z], -1)
    return event_i3(first, second)[..., None] / I3_SPREAD  # type: ignore[arg-type, return-value]


@dataclass(frozen=True)
class DistillingJob(TrainingJob):
    """The training of a `FlowDiffusion` on one fold, and of its student on the same events."""

    student: partial[DistilledDiffusion]
    """The function that builds the untrained student."""
    encoding: Encoding
    tags: Array
    """The process tags that the teacher knows: (tag, the last columns of the inputs)."""

    @property
    def stages(self) -> dict[str, Optimiser]:
        """The optimisers of the student's two stages.

        While `imitating`, the student copies the teacher's samples. While `matching`, it also
        matches their distributions, with a loss that is too noisy to train a new network with.
        """
        first = Optimiser(
            rounds=math.ceil(self.optimiser.rounds / 2),
            steps_per_round=self.optimiser.steps_per_round,
            batch_size=math.ceil(self.optimiser.batch_size / DRAWS_PER_LESSON),
            learning_rate=min(1 / self.student.keywords["width"], 0.01),
            weight_decay=0.0,
        )
        gentle = {"rounds": math.ceil(first.rounds / 5), "learning_rate": first.learning_rate / 8}
        return {"imitating": first, "matching": first.model_copy(update=gentle)}

    @property
    def rounds(self) -> int:
        """The number of rounds of the teacher and of the student together."""
        return self.optimiser.rounds + sum(stage.rounds for stage in self.stages.values())

    def run(
        self, checkpoint: Path | None = None, report: Callable[[int], None] = lambda _: None
    ) -> TrainedNetwork:
        """Train the teacher and then its student. Each stage has a checkpoint of its own."""
        trained = super().run(checkpoint, report)
        teacher = built(self.build, trained.tensors, self.name)
        teacher.steps *= FINER_STEPS
        lessons, losses, tensors = self._lessons(teacher), list[list[float]](), None
        i3 = [partial(_scaled_i3, teacher, self.encoding.relative)] if self.encoding.angles else []
        for name, optimiser in self.stages.items():
            matched = [torch.nn.Identity(), *i3] if name == "matching" else []
            build, label = partial(self.student, matched=matched), f"student.{self.name}"
            job = TrainingJob(label, build, lessons, optimiser, self.seed, start=tensors)
            own = checkpoint.with_suffix(f".{name}{checkpoint.suffix}") if checkpoint else None
            stage = job.run(own, lambda done: report(self.optimiser.rounds + len(losses) + done))
            tensors = stage.tensors
            losses.extend(stage.losses)
        units = ("inputs.mean", "inputs.spread", "targets.mean", "targets.spread")
        tensors = stage.tensors | {name: trained.tensors[name].clone() for name in units}
        return replace(trained, student=TrainedNetwork(tensors, losses))

    @torch.no_grad()
    def _lessons(self, teacher: NeuralNetwork) -> Examples:
        """Return the student's examples: events, noise, and the teacher's samples for that noise.

        Events are drawn by weight. Half of them get a random process tag, because in use any event
        can have any tag. That also gives the tags of small backgrounds more events.
        """
        plan, device = self.stages["imitating"], best_device()
        seen = plan.rounds * plan.steps_per_round * plan.batch_size
        count = min(max(seen // REPEATS, MIN_LESSONS), MAX_LESSONS)
        random = np.random.default_rng(self.seed)
        events = self.examples[self.examples.drawn(count, random)]
        first_tag_column = events.inputs.shape[1] - self.tags.shape[1]
        events.inputs[: count // 2, first_tag_column:] = random.choice(self.tags, count // 2)
        shape = count, DRAWS_PER_LESSON, events.targets.shape[1]
        noise = torch.from_numpy(random.standard_normal(shape, np.float32)).to(device)
        given = teacher.inputs(torch.from_numpy(events.inputs).to(device))

        def answers(inputs: Tensor, start: Tensor) -> Tensor:
            repeated = inputs.repeat_interleave(DRAWS_PER_LESSON, dim=0)
            return teacher.predict(repeated, lambda _: start.flatten(0, 1)).view_as(start)

        teacher.use(resolve_precision("fastest", device))
        size = LESSONS_PER_CALL[device.type]
        samples = torch.cat(list(map(answers, given.split(size), noise.split(size))))
        targets = torch.stack([noise, samples], dim=1).cpu().numpy()
        return Examples(events.event_id, given.cpu().numpy(), targets, np.ones(count))


MOMENTS = 6
SIGNAL_EMPHASIS = 2.0
"""The total weight of the tagged signal over that of all other examples. The signal can have so
much without overfitting, because it is decayed anew."""


def _tags(data: TrainingEvents, kind: str) -> Array:
    """Return the input vector that names each process to the network: (process, component)."""
    count = len(data.processes)
    if kind != "moments":
        return np.eye(count)[:, : count if kind == "one_hot" else 0]
    # The paper's soft tag: the first six moments of the process's pT, here each as a root in GeV.
    orders, weight = np.arange(1, MOMENTS + 1), data.balanced(np.abs(data.weight))
    pt = data.events.leading_pt.astype(float)
    return np.stack([np.bincount(data.process, weight * pt**n) ** (1 / n) for n in orders], axis=1)


def _by_effective_size(examples: Examples, cell: Array) -> Examples:
    """Scale the weights so that each `cell` is drawn in proportion to its effective events.

    That keeps the network from overfitting a cell of few events. A cell is a function of the
    network's inputs, so the posterior stays as it is.
    """
    weight = examples.weight
    first, second = np.bincount(cell, np.abs(weight)), np.bincount(cell, weight**2)
    return replace(examples, weight=weight * (first / np.where(second > 0, second, np.inf))[cell])


def _examples(data: TrainingEvents, encoding: Encoding, tags: Array) -> Examples:
    """Return the events as examples with their Standard Model weights, or zero without truth."""
    targets = encoding.encode(data.events, data.decay, data.truth[:, :, 1])
    inputs = network_inputs(encoding.features(data.events), tags[data.process])
    used = np.isfinite(targets).all(axis=1) & ((data.process == 0) | (not encoding.signal_only))
    return Examples(data.event_id, inputs, targets, data.weight * used)


def _default_examples(
    data: TrainingEvents, encoding: Encoding, tags: Array, copies: int, seed: int
) -> Examples:
    """Return tagged new decays of the signal, the tagged backgrounds, and all events untagged.

    The untagged events are in the proportions of the data, so that without a tag the network gives
    the posterior summed over the processes.
    """
    inside = passes(data.events, PAPER_SIGNAL_REGION)
    tagged = _by_effective_size(_examples(data, encoding, tags), 2 * data.process + inside)
    untagged = _by_effective_size(_examples(data, encoding, 0 * tags), inside.astype(int))
    others = Examples.joined([tagged[data.process != 0], untagged])
    signal = Examples.joined(
        [_examples(x, encoding, tags) for x in data.signal_copies(copies, seed)]
    )
    share = SIGNAL_EMPHASIS * np.abs(others.weight).sum() / np.abs(signal.weight).sum()
    return Examples.joined([replace(signal, weight=share * signal.weight), others])


def reconstruction_jobs(
    data: TrainingEvents, settings: NetworkSettings, seed: int
) -> tuple[list[TrainingJob], Card]:
    """Return the job that trains a reconstruction network on each fold, and the model's card."""
    encoding = ENCODINGS[settings.encoding]
    tags = _tags(data, encoding.tag)
    examples = _examples(data, encoding, tags)
    learned = np.unique(data.process[examples.weight != 0]) if encoding.tag != "none" else ()
    named = {data.processes[i]: tags[i].tolist() for i in learned}
    if settings.decays_anew:
        examples = _default_examples(data, encoding, tags, settings.signal_examples, seed)
        named[""] = [0.0] * len(tags)
    else:
        examples = replace(examples, weight=data.balanced(examples.weight))
    if encoding.signal_only:
        named[""] = tags[0].tolist()

    shape = [examples.inputs.shape[1], examples.targets.shape[1]]
    features = list(encoding.features(data.events))
    card = data.card(settings, seed) | {"shape": shape, "features": features, "tags": named}
    build = partial(build_network, settings, *shape)
    job = "reconstruction", build, examples, settings.optimiser, seed
    if settings.kind != "flow" or settings.distil is False:
        return TrainingJob(*job).per_fold(), card
    # The student has one more layer than the teacher, which also has layers for the event alone.
    card["student"] = {"width": settings.width, "depth": settings.depth + 1}
    known = np.array(list(named.values()))
    return [*DistillingJob(*job, student_builder(card), encoding, known).per_fold()], card
