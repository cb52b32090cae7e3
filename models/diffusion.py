"""The three networks that can be the cDDPM, the conditional diffusion model. They need only torch.

`FlowDiffusion` is the default, `DistilledDiffusion` draws its samples in one network call, and
`AncestralDiffusion` is the one that arXiv:2605.19754 describes.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from hwwbell.models.networks import NeuralNetwork, Noise, WarmStart, perceptron

HARMONICS = 5
ORDER = 3


@functools.cache
def solver_plan(start: float, steps: int) -> list[tuple[float, list[float]]]:
    """Return the time of each solver step, and its weights of the latest velocities, newest first.

    The weights integrate the polynomial through those velocities over the step.
    """
    times = torch.linspace(start, 0, steps + 1, dtype=torch.float64)
    plan = []
    for step in range(steps):
        past = times[max(step + 1 - ORDER, 0) : step + 1].flip(0) - times[step]
        powers = torch.arange(len(past))
        integrals = (times[step + 1] - times[step]) ** (powers + 1) / (powers + 1)
        weights = torch.linalg.solve(past ** powers[:, None], integrals)
        plan.append((times[step].item(), weights.tolist()))
    return plan


class FlowDiffusion(NeuralNetwork):
    """The default cDDPM: a perceptron that is trained by flow matching.

    The network predicts the direction in which to move a noised target, given the event. A target x
    is mixed with noise as x(t) = cos(t) x + sin(t) noise, for t from 0 to pi/2, and the velocity is
    dx/dt. Sampling integrates it from pi/2 to 0 by the Adams-Bashforth method, which reaches third
    order with one network call per step.

    The event enters each layer as a bias, which is computed once and not at every solver step.
    """

    def __init__(self, inputs: int, targets: int, width: int, depth: int, steps: int) -> None:
        super().__init__(inputs, targets)
        self.steps, self.depth = steps, depth
        self.conditioning = perceptron(inputs, width, 2, depth * width)
        self.clock = nn.Linear(2 * HARMONICS, width, bias=False)
        sizes = [targets] + [width] * (depth - 1)
        self.layers = nn.ModuleList(nn.Linear(size, width, bias=False) for size in sizes)
        self.output = nn.Linear(width, targets)

    def _time_bias(self, time: Tensor) -> Tensor:
        """Return what each `time`, (row, 1), adds to the first layer: (row, unit)."""
        phases = time * torch.arange(1, HARMONICS + 1, device=time.device)
        return self.clock(torch.cat([phases.sin(), phases.cos()], dim=1).to(self.dtype))

    def _velocity(self, state: Tensor, time_bias: Tensor, biases: Tensor) -> Tensor:
        """Return dx/dt at `state`, (event, target), given the biases of the time and the event."""
        hidden = state.to(self.dtype)
        for position, (layer, bias) in enumerate(zip(self.layers, biases, strict=True)):
            hidden = layer(hidden).add_(bias)
            if position == 0:
                hidden = hidden.add_(time_bias)
            hidden = silu(hidden, inplace=not torch.is_grad_enabled())
        return self.output(hidden).float()

    def _biases(self, inputs: Tensor) -> Tensor:
        """Return what each event's `inputs` add to each layer: (layer, event, unit)."""
        biases = self.conditioning(inputs.to(self.dtype))
        return biases.unflatten(1, (self.depth, -1)).transpose(0, 1).contiguous()

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each example's mean squared error of the velocity, at a random time."""
        time = torch.rand_like(targets[:, :1]) * (math.pi / 2)
        noise, cos, sin = torch.randn_like(targets), time.cos(), time.sin()
        state = cos * targets + sin * noise
        velocity = self._velocity(state, self._time_bias(time), self._biases(inputs))
        return (velocity - (cos * noise - sin * targets)).square().mean(dim=1)

    def predict(self, inputs: Tensor, noise: Noise, warm: WarmStart = None) -> Tensor:
        """Draw one posterior sample for each event, by integrating the velocity in `steps`."""
        guess, start = warm or (None, 1.0)
        angle, state = start * math.pi / 2, noise(0)
        if guess is not None:
            state = math.cos(angle) * guess + math.sin(angle) * state
        plan, biases = solver_plan(angle, self.steps), self._biases(inputs)
        time_biases = self._time_bias(state.new_tensor([[time] for time, _ in plan]))
        velocities: list[Tensor] = []
        for time_bias, (_, weights) in zip(time_biases, plan, strict=True):
            velocities = [self._velocity(state, time_bias, biases), *velocities[: ORDER - 1]]
            for weight, velocity in zip(weights, velocities, strict=True):
                state = state.add(velocity, alpha=weight)
        return state


DISTRIBUTION_WEIGHT = 10.0
SMOOTHING = 0.01
"""A floor on distances, in standard units. A distance has no gradient at zero."""
Statistic = Callable[[Tensor], Tensor]
"""A function from samples, (event, draw, target), to values of order one, (event, draw, value)."""


def _distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the Euclidean distance along the last axis, with the floor `SMOOTHING`."""
    return ((first - second).square().sum(dim=-1) + SMOOTHING**2).sqrt()


def energy_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return 2 E|a - b'| - E|a - a'| - E|b - b'| for each event: (event,).

    a and a' are two draws of `first`, and b and b' two of `second`. Both sets have the shape
    (event, draw, value). The result's mean is zero if the sets have the same distribution, and else
    positive. Draws with the same number are not compared, so the sets may share their noise, which
    cancels most of the scatter.
    """
    one, other = torch.triu_indices(first.shape[1], first.shape[1], 1, device=first.device)
    a, a_other, b, b_other = (x.index_select(1, i) for x in (first, second) for i in (one, other))
    across = _distance(a, b_other) + _distance(a_other, b)
    return (across - _distance(a, a_other) - _distance(b, b_other)).mean(dim=1)


class DistilledDiffusion(NeuralNetwork):
    """The student: a perceptron that maps an event and a noise vector to a posterior sample.

    `FlowDiffusion`, the teacher, turns an event and a noise vector into a sample, with no further
    randomness. A plain network can therefore learn that function from examples of it (knowledge
    distillation, after Luhman and Luhman, arXiv:2101.02388).

    The student is trained on lessons, which are in the teacher's standard units. A lesson's inputs
    are an event's. A lesson's targets have the shape (2, draw, target): noise vectors, and then the
    teacher's samples for them.
    """

    rows_per_call = 1024

    def __init__(
        self, inputs: int, targets: int, width: int, depth: int, matched: Sequence[Statistic] = ()
    ) -> None:
        super().__init__(inputs, targets)
        self.layers = perceptron(inputs + targets, width, depth, targets)
        self.matched = matched
        """The functions of a sample whose distributions the loss compares with the teacher's."""

    def fit_units(self, inputs: Tensor, targets: Tensor) -> None:
        """Leave the units as they are, because lessons are in the teacher's standard units."""

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each lesson's mean distance from the teacher's samples, plus a penalty.

        The distance alone would make the posterior too narrow, as any regression errs towards the
        middle. The penalty is `DISTRIBUTION_WEIGHT` times the energy distances of the `matched`
        statistics.
        """
        noise, wanted = targets.unbind(dim=1)
        event = inputs[:, None].expand(-1, noise.shape[1], -1)
        found = self.layers(torch.cat([event, noise], dim=2)).float()
        distance = _distance(found, wanted).mean(dim=1)
        mismatch = sum(energy_distance(each(found), each(wanted)) for each in self.matched)
        return distance + DISTRIBUTION_WEIGHT * mismatch

    def predict(self, inputs: Tensor, noise: Noise, warm: WarmStart = None) -> Tensor:
        """Draw one posterior sample for each event. Only the teacher can use a warm start."""
        return self.layers(torch.cat([inputs, noise(0)], dim=1).to(self.dtype)).float()


TIME_EMBEDDING = 64  # the paper does not give its size


def noise_levels(schedule: str, steps: int) -> Tensor:
    """Return the variance beta_t of the noise that each of the `steps` adds: (step,).

    The linear schedule runs from 1e-4 to 0.02. The cosine schedule is that of Nichol and Dhariwal.
    """
    if schedule == "linear":
        return torch.linspace(1e-4, 0.02, steps)
    kept = torch.cos((torch.linspace(0, 1, steps + 1) + 0.008) / 1.008 * math.pi / 2) ** 2
    return (1 - kept[1:] / kept[:-1]).clamp(max=0.999)


class AncestralDiffusion(NeuralNetwork):
    """The paper's network, which predicts the noise in a noised target.

    At step t, a target x is noised to x_t = sqrt(k_t) x + sqrt(1 - k_t) noise, where k_t is the
    product of 1 - beta up to t. Each residual layer is given the event and the embedded step again.
    """

    beta: Tensor
    kept: Tensor

    def __init__(
        self,
        inputs: int,
        targets: int,
        width: int,
        depth: int,
        steps: int,
        schedule: str = "linear",
        dropout: float = 0.1,
    ) -> None:
        super().__init__(inputs, targets)
        self.register_buffer("beta", noise_levels(schedule, steps), persistent=False)
        self.register_buffer("kept", torch.cumprod(1 - self.beta, dim=0), persistent=False)
        self.entry, self.output = nn.Linear(targets, width), nn.Linear(width, targets)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(width + inputs + TIME_EMBEDDING, width), nn.SiLU(), nn.Dropout(dropout)
            )
            for _ in range(depth)
        )

    def forward(self, state: Tensor, step: Tensor, inputs: Tensor) -> Tensor:
        """Predict the noise in `state`, (event, target), at one `step` or at one for each event."""
        half = TIME_EMBEDDING // 2
        phases = step.reshape(-1, 1) * 1e-4 ** (torch.arange(half, device=state.device) / half)
        embedded = torch.cat([phases.sin(), phases.cos()], dim=1).expand(len(state), -1)
        context = torch.cat([inputs, embedded], dim=1).to(self.dtype)
        hidden = self.entry(state.to(self.dtype))
        for block in self.blocks:
            hidden = hidden + block(torch.cat([hidden, context], dim=1))
        return self.output(hidden).float()

    def _noised(self, targets: Tensor, step: Tensor, noise: Tensor) -> Tensor:
        """Return x_t = sqrt(k_t) x + sqrt(1 - k_t) noise, for the `targets` x at the `step` t."""
        kept = self.kept[step].reshape(-1, 1)
        return kept.sqrt() * targets + (1 - kept).sqrt() * noise

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each example's mean squared error of the predicted noise, at a random step."""
        step = torch.randint(len(self.beta), (len(targets),), device=targets.device)
        noise = torch.randn_like(targets)
        return (self(self._noised(targets, step, noise), step, inputs) - noise).square().mean(dim=1)

    def predict(self, inputs: Tensor, noise: Noise, warm: WarmStart = None) -> Tensor:
        """Draw one posterior sample for each event, by undoing the noise step by step.

        x_(t-1) = (x_t - beta_t / sqrt(1 - k_t) predicted) / sqrt(1 - beta_t) + sqrt(beta_t) noise
        """
        guess, start = warm or (None, 1.0)
        count = max(round(start * len(self.beta)), 1)
        # Indexing by Python's integers, and not by tensors, spares a GPU a wait at each step.
        steps = torch.arange(count, device=inputs.device)
        state = noise(0) if guess is None else self._noised(guess, steps[-1:], noise(0))
        for step in reversed(range(count)):
            beta = self.beta[step]
            predicted = self(state, steps[step], inputs)
            state = (state - beta / (1 - self.kept[step]).sqrt() * predicted) / (1 - beta).sqrt()
            if step:
                state = state + beta.sqrt() * noise(count - step)
        return state
