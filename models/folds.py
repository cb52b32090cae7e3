"""Apply a pair of networks so that no event meets the one that trained on it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.networks import Network
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, normal_from, skipped, stream_state

__all__ = [
    "best_device",
    "cross_predict",
    "cross_sample",
    "crossed",
    "load_pair",
    "predictions",
    "private_random",
    "resolve_precision",
]

GPU_ROWS_PER_CALL = 65_536
DRAWS_PER_SAMPLE = 2**17
GENERATOR = threading.Lock()


def best_device() -> torch.device:
    """The GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resolve_precision(precision: str, device: torch.device) -> torch.dtype:
    """The torch type for a `precision` setting."""
    if precision == "fastest":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        precision = "bfloat16" if native else "float32"
    return getattr(torch, precision)


@contextmanager
def private_random() -> Iterator[None]:
    """Leave torch's generator as it was. There is one per process, so threads take turns."""
    with GENERATOR, torch.random.fork_rng():
        yield


def load_pair(path: Path, name: str, build: Callable[[], Network], precision: str) -> list[Network]:
    """Two networks, trained on fold 0 and on fold 1, ready for inference."""
    with private_random():
        pair, device = [build(), build()], best_device()
    for trained_on, network in enumerate(pair):
        try:
            network.load_state_dict(store.read_tensors(path, f"{name}.{trained_on}."))
        except RuntimeError as error:
            raise HwwbellError(
                f"{path}: its weights do not fit its card; train it again"
            ) from error
        network.to(device).eval().use(resolve_precision(precision, device))
    return pair


def _noise(state: torch.Tensor, size: int, draw: int) -> torch.Tensor:
    """Draw number `draw` of `size` normal numbers from each stream, made on the `state`'s device.

    On a CPU, NumPy does it faster. The two libraries' numbers differ only by rounding.
    """
    if state.device.type == "cpu":
        return torch.from_numpy(normal_from(state.numpy(), size, draw * size, np))
    return normal_from(state, size, draw * size, torch)


def _batches(network: Network, total: int) -> Iterator[tuple[int, int, torch.Tensor]]:
    """For so many rows, each batch's start and stop, and its rows with any padding.

    On a CPU, batches are padded to one size, which fits the cache. Kernels then add in one order,
    so an event's result does not depend on the events around it, down to the last bit. A GPU needs
    batches so large that most would be padding, so there it may depend on them through rounding.
    """
    device = network.targets.mean.device
    size = network.rows_per_call if device.type == "cpu" else GPU_ROWS_PER_CALL
    for start in range(0, total, size):
        stop = min(start + size, total)
        rows = torch.arange(start, start + size if device.type == "cpu" else stop, device=device)
        yield start, stop, rows.clamp_(max=total - 1)  # padding repeats the last row


@torch.inference_mode()
def _draws(
    network: Network,
    samples: int,
    noised: float,
    event_id: Array,
    inputs: Array,
    guess: Array | None = None,
) -> Array:
    """One network's predictions: (event, sample, target). A row of a batch is one such draw."""
    device, size = network.targets.mean.device, len(network.targets.mean)
    given = network.inputs(torch.from_numpy(inputs).to(device))
    guessed = None if guess is None else network.targets(torch.from_numpy(guess).to(device))
    streams = torch.from_numpy(stream_state(event_id, Stream.DIFFUSION)).to(device)

    outputs = torch.empty((len(inputs) * samples, size), device=device)
    for start, stop, rows in _batches(network, len(outputs)):
        event, sample = rows // samples, rows % samples
        state = skipped(streams[event], sample * (DRAWS_PER_SAMPLE * size))
        begin = None if guessed is None else guessed[event]
        noise = partial(_noise, state, size)
        predicted = network.predict(given.index_select(0, event), noise, begin, noised)
        outputs[start:stop] = predicted[: stop - start]
    return network.targets.restore(outputs).cpu().numpy().reshape(len(inputs), samples, size)


@torch.inference_mode()
def predictions(networks: Sequence[Network], event_id: Array, inputs: Array) -> Array:
    """Those of some regressors of the same inputs, side by side: (event, target)."""
    given = torch.from_numpy(inputs).to(networks[0].targets.mean.device)
    outputs = given.new_empty((len(given), sum(len(each.targets.mean) for each in networks)))
    for start, stop, rows in _batches(networks[0], len(given)):
        batch = given[start:stop] if len(rows) == stop - start else given[rows]
        found = [each(batch) for each in networks]
        torch.cat([each[: stop - start] for each in found], dim=1, out=outputs[start:stop])
    return outputs.cpu().numpy()


def crossed(pair: Sequence[Callable[..., Array]], event_id: Array, *arrays: Array) -> Array:
    """For each event, the row that the other fold's function gives.

    `pair` has those that were trained on fold 0 and on fold 1. Each takes some events' ids and
    their rows of the `arrays`.
    """
    folds, parts, place = fold(event_id), list[Array](), np.empty(len(event_id), np.intp)
    for trained_on, function in enumerate(pair):
        members = np.flatnonzero(folds != trained_on)
        place[members] = sum(map(len, parts)) + np.arange(len(members))
        parts.append(function(*(each.take(members, axis=0) for each in (event_id, *arrays))))
    return np.concatenate(parts).take(place, axis=0)


def cross_sample(
    pair: Sequence[Network],
    inputs: Array,
    event_id: Array,
    samples: int,
    *,
    guess: Array | None = None,
    start: float = 1.0,
) -> Array:
    """Each event's `samples` draws from the network of the other fold: (event, sample, target).

    Diffusion begins from `guess`, noised to the fraction `start`.
    """
    functions = [partial(_draws, network, samples, start) for network in pair]
    return crossed(functions, event_id, inputs, *([] if guess is None else [guess]))


def cross_predict(pair: Sequence[Network], inputs: Array, event_id: Array) -> Array:
    """The same for one prediction of each event: (event, target)."""
    return cross_sample(pair, inputs, event_id, 1)[:, 0]
