"""The cDDPM in one network call. Needs only torch.

`FlowDiffusion`, the teacher, turns an event and a noise vector into a sample, with no further
randomness. A plain network, the student, can therefore learn that function from examples of it
(knowledge distillation, after Luhman and Luhman, arXiv:2101.02388).
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hwwbell.models.networks import NeuralNetwork, Noise, WarmStart, perceptron

__all__ = ["DistilledDiffusion", "energy_distance"]

DISTRIBUTION_WEIGHT = 10.0
SMOOTHING = 0.01
"""A floor on distances, in standard units. A distance has no gradient at zero."""
Statistic = Callable[[Tensor], Tensor]
"""A function from samples, (event, draw, target), to values of order one, (event, draw, value)."""


def _distance(first: Tensor, second: Tensor) -> Tensor:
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

    It is trained on lessons that are in the teacher's standard units already. A lesson's inputs are
    an event's. Its targets have the shape (2, draw, target): noise vectors, and then the teacher's
    samples for them.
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
