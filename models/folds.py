"""Load and apply a pair of networks, so that no event meets the network that was trained on it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.networks import NeuralNetwork
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, normal_from, skipped, stream_state

__all__ = [
    "best_device",
    "built",
    "cross_predict",
    "cross_sample",
    "load_pair",
    "private_random",
    "resolve_precision",
]

GPU_ROWS_PER_CALL = 65_536
DRAWS_PER_SAMPLE = 2**17
"""Each sample of an event has room for this many noise vectors in the event's random stream."""
GENERATOR = threading.Lock()
N = TypeVar("N", bound=NeuralNetwork)
ArrayWarmStart = tuple[Array, float] | None
"""A `networks.WarmStart` whose guess is a NumPy array in the targets' own units."""


def best_device() -> torch.device:
    """Return the GPU if torch finds one, and else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resolve_precision(precision: str, device: torch.device) -> torch.dtype:
    """Return the torch type that a `precision` setting stands for on a device."""
    if precision == "fastest":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        precision = "bfloat16" if native else "float32"
    return getattr(torch, precision)


@contextmanager
def private_random() -> Iterator[None]:
    """Restore torch's random generator after the block. Threads share it, so they take turns."""
    devices = [torch.cuda.current_device()] if best_device().type == "cuda" else []
    with GENERATOR, torch.random.fork_rng(devices):
        yield


def built(build: Callable[[], N], tensors: dict[str, torch.Tensor], source: object) -> N:
    """Return the network that `build` makes, with trained `tensors`, on the best device.

    An error names the `source` of the tensors.
    """
    with private_random():
        network = build()
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise HwwbellError(f"{source}: its weights do not fit its card; train it again") from error
    return network.to(best_device()).eval()


def load_pair(
    path: Path, name: str, build: Callable[[], NeuralNetwork], precision: str
) -> list[NeuralNetwork]:
    """Return the networks `NAME.0` and `NAME.1` of a model file, ready to predict."""
    pair = [built(build, store.read_tensors(path, f"{name}.{i}."), path) for i in (0, 1)]
    for network in pair:
        network.use(resolve_precision(precision, best_device()))
    return pair


@torch.inference_mode()
def _draws(
    network: NeuralNetwork, inputs: Array, event_id: Array, samples: int, warm: ArrayWarmStart
) -> torch.Tensor:
    """Return one network's predictions on its device: (event, sample, target).

    A row of a batch is one draw for one event. On a CPU, batches are padded to one size, which fits
    the cache. Kernels then add in one order, so an event's result does not depend on the events
    around it, down to the last bit. A GPU needs batches so large that most would be padding, so
    there the result may depend on the other events through rounding.
    """
    device, size = network.targets.mean.device, len(network.targets.mean)
    given = network.inputs(torch.from_numpy(inputs).to(device))
    guess = warm and (network.targets(torch.from_numpy(warm[0]).to(device)), warm[1])
    streams = torch.from_numpy(stream_state(event_id, Stream.DIFFUSION)).to(device)

    def noise(rows: torch.Tensor, draw: int) -> torch.Tensor:
        state = skipped(streams[rows // samples], rows % samples * (DRAWS_PER_SAMPLE * size))
        if device.type == "cpu":  # NumPy is faster there, and differs only by rounding
            return torch.from_numpy(normal_from(state.numpy(), size, draw * size, np))
        return normal_from(state, size, draw * size, torch)

    total = len(inputs) * samples
    outputs = torch.empty((total, size), device=device)
    batch = network.rows_per_call if device.type == "cpu" else GPU_ROWS_PER_CALL
    for start in range(0, total, batch):
        stop = start + batch if device.type == "cpu" else min(start + batch, total)
        rows = torch.arange(start, stop, device=device).clamp_(max=total - 1)
        event = rows // samples
        begin = guess and (guess[0][event], guess[1])
        predicted = network.predict(given.index_select(0, event), partial(noise, rows), begin)
        outputs[start:stop] = predicted[: total - start]
    return network.targets.restore(outputs).reshape(len(inputs), samples, size)


def cross_sample(
    pair: Sequence[NeuralNetwork],
    inputs: Array,
    event_id: Array,
    samples: int,
    warm: ArrayWarmStart = None,
) -> Array:
    """Return each event's `samples` draws from the other fold's network: (event, sample, target).

    `pair` holds the networks that were trained on fold 0 and on fold 1, and `inputs` has the shape
    (event, input).
    """
    outputs = np.empty((len(inputs), samples, len(pair[0].targets.mean)), np.float32)
    folds = fold(event_id)
    for trained_on, network in enumerate(pair):
        rows = np.flatnonzero(folds != trained_on)
        own = warm and (warm[0][rows], warm[1])
        drawn = _draws(network, inputs.take(rows, axis=0), event_id[rows], samples, own)
        outputs[rows] = drawn.cpu().numpy()
    return outputs


def cross_predict(pair: Sequence[NeuralNetwork], inputs: Array, event_id: Array) -> Array:
    """Return one prediction for each event from the other fold's network: (event, target)."""
    return cross_sample(pair, inputs, event_id, 1)[:, 0]
