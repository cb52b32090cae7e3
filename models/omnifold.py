"""OmniFold: unfolding by reweighting, with the paper's classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from torch import nn

from hwwbell.models.folds import cross_predict
from hwwbell.models.networks import Classifier
from hwwbell.models.optimisation import Examples, trained_pair
from hwwbell.models.settings import Optimiser
from hwwbell.physics.arrays import Array

__all__ = ["Weighted", "omnifold"]

HIDDEN = (64, 128, 64)
MAX_LOG_RATIO = 4.0


@dataclass(frozen=True)
class Weighted:
    """Events as rows of features."""

    event_id: Array
    features: Array
    weight: Array


class Reweighter(Classifier):
    """Three hidden layers with GELU, which tell two samples apart."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 2, 1, 1)
        hidden = [x for ends in pairwise((inputs, *HIDDEN)) for x in (nn.Linear(*ends), nn.GELU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(HIDDEN[-1], 2))


def _towards(start: Weighted, goal: Weighted, optimiser: Optimiser, seed: int) -> list[Array]:
    """The weights that give `start` the shape of `goal`: by its own fold, and by the other."""
    sides = [
        Examples(
            x.event_id,
            x.features.astype(np.float32),
            np.tile(label, (len(x.weight), 1)),
            x.weight / x.weight.sum(),
        )
        for x, label in zip((start, goal), np.eye(2, dtype=np.float32), strict=True)
    ]
    build = partial(Reweighter, start.features.shape[1])
    pair = trained_pair(build, Examples.joined(sides), optimiser, seed)
    logits = [cross_predict(x, sides[0].inputs, start.event_id) for x in (pair[::-1], pair)]
    ratios = [np.exp(np.diff(x)[:, 0].clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)) for x in logits]
    return [start.weight * x / np.average(x, weights=start.weight) for x in ratios]


def omnifold(
    simulation: Weighted,
    truth: Array,
    data: Weighted,
    optimiser: Optimiser,
    iterations: int,
    seed: int = 0,
) -> Iterator[Array]:
    """The simulation's weights after each iteration. Only shapes are unfolded.

    Each iteration reweights the simulation to `data` at detector level, and then turns those
    weights into a function of the simulation's `truth` features. Each fold iterates on its own, as
    two that corrected each other would diverge. Its function gives the other fold's result.
    """
    generated, pushed = replace(simulation, features=truth), simulation.weight
    for first in range(1000 * seed, 1000 * seed + 4 * iterations, 4):
        pulled, _ = _towards(replace(simulation, weight=pushed), data, optimiser, first)
        pushed, unseen = _towards(
            generated, replace(generated, weight=pulled), optimiser, first + 2
        )
        yield unseen
