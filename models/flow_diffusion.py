"""The default cDDPM: a small network that is trained by flow matching. It needs only torch.

A target x is mixed with noise as x(t) = cos(t) x + sin(t) noise, for t from 0 to pi/2. The network
predicts the velocity dx/dt. Sampling integrates the velocity from pi/2 to 0 by the Adams-Bashforth
method, which reaches third order with one network call per step.
"""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from hwwbell.models.networks import NeuralNetwork, Noise, WarmStart, perceptron

__all__ = ["FlowDiffusion"]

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
    """A perceptron that predicts the velocity of a noised target, given the event and the time.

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
        phases = time * torch.arange(1, HARMONICS + 1, device=time.device)
        return self.clock(torch.cat([phases.sin(), phases.cos()], dim=1).to(self.dtype))

    def _velocity(self, state: Tensor, time_bias: Tensor, biases: Tensor) -> Tensor:
        hidden = state.to(self.dtype)
        for position, (layer, bias) in enumerate(zip(self.layers, biases, strict=True)):
            hidden = layer(hidden).add_(bias)
            if position == 0:
                hidden = hidden.add_(time_bias)
            hidden = silu(hidden, inplace=not torch.is_grad_enabled())
        return self.output(hidden).float()

    def _biases(self, inputs: Tensor) -> Tensor:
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
