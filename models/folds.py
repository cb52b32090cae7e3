"""Apply a pair of networks so that no event meets the one that trained on it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.networks import Network
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, normal

__all__ = ["best_device", "cross_predict", "load_pair", "private_random", "resolve_precision"]

BATCH = {"cpu": 512, "cuda": 65_536}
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


@torch.inference_mode()
def cross_predict(
    pair: Sequence[Network],
    inputs: Array,
    event_id: Array,
    *,
    sample: int = 0,
    guess: Array | None = None,
    start: float = 1.0,
) -> Array:
    """Each event's prediction by the network of the other fold.

    Batches are padded to one size, which fits the cache. Kernels then add in one order, so an
    event's result does not depend on the events around it, down to the last bit.
    """
    device, size = pair[0].targets.mean.device, len(pair[0].targets.mean)
    batch, folds = BATCH[device.type], fold(event_id)
    outputs = np.empty((len(inputs), size), np.float32)
    for trained_on, network in enumerate(pair):
        members = np.flatnonzero(folds != trained_on)
        for first in range(0, len(members), batch):
            part = members[first : first + batch]
            padded = np.resize(part, batch)

            def noise(draw: int, ids: Array = event_id[padded]) -> torch.Tensor:
                offset = (sample * DRAWS_PER_SAMPLE + draw) * size
                return torch.from_numpy(normal(ids, Stream.DIFFUSION, size, start=offset)).to(
                    device
                )

            given = network.inputs(torch.from_numpy(inputs[padded]).to(device))
            begin = None
            if guess is not None:
                begin = network.targets(torch.from_numpy(guess[padded]).to(device))
            result = network.targets.restore(network.predict(given, noise, begin, start))
            outputs[part] = result[: len(part)].cpu().numpy()
    return outputs
