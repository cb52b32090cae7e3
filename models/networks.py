"""The base class of all networks, the plain regressor and classifier, and how networks are applied.

A model is a pair of networks, so that no event meets the network that was trained on it.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import Stream, fold, normal_from, skipped, stream_state

Noise = Callable[[int], Tensor]
"""A function from i to the i-th standard normal noise vector of each event: (event, target)."""
WarmStart = tuple[Tensor, float] | None
"""A guess of the targets, (event, target), and how far it is noised, from 0 to 1."""


def perceptron(inputs: int, width: int, depth: int, outputs: int) -> nn.Sequential:
    """Return a multilayer perceptron with `depth` hidden layers of `width` units and SiLU."""
    layers: list[nn.Module] = []
    for size in [inputs] + [width] * (depth - 1):
        layers += [nn.Linear(size, width), nn.SiLU()]
    return nn.Sequential(*layers, nn.Linear(width, outputs))


class FusedLayer(nn.Module):
    """A trained linear layer, with its SiLU if it has one, as one kernel of oneDNN.

    Torch's usual matrix product uses AVX-512 only on Intel's processors. oneDNN's kernel uses it on
    AMD's too, where it is twice as fast.
    """

    def __init__(self, linear: nn.Linear, with_silu: bool) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.activation = "swish" if with_silu else "none"

    @staticmethod
    def suits(device: torch.device) -> bool:
        """Return whether oneDNN's kernel exists for the `device`, and is the faster one there."""
        has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        return has_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")

    def forward(self, values: Tensor) -> Tensor:
        """Apply the layer to `values`, (row, input), which gives (row, output)."""
        kernel = torch.ops.mkldnn._linear_pointwise.default
        return kernel(values, self.weight, self.bias, self.activation, [], "")


def _fuse(parent: nn.Module) -> None:
    """Put a `FusedLayer` in the place of each linear layer, at any depth."""
    children = list(parent.named_children())
    for (name, child), (next_name, following) in itertools.pairwise([*children, ("", None)]):
        if isinstance(child, nn.Linear):
            with_silu = isinstance(parent, nn.Sequential) and isinstance(following, nn.SiLU)
            setattr(parent, name, FusedLayer(child, with_silu))
            if with_silu:
                setattr(parent, next_name, nn.Identity())
        elif child is not None:
            _fuse(child)


class Standardiser(nn.Module):
    """A shift and scale that give each column zero mean and unit variance: its standard units."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        """Take the mean and the spread from `values`. A constant column is only shifted."""
        spread = values.std(dim=0)
        self.mean, self.spread = values.mean(dim=0), torch.where(spread > 1e-6, spread, 1.0)

    def forward(self, values: Tensor) -> Tensor:
        """Convert `values` to standard units: (values - mean) / spread."""
        return (values - self.mean).div_(self.spread)

    def restore(self, values: Tensor) -> Tensor:
        """Convert `values` back from standard units: mean + spread * values."""
        return torch.addcmul(self.mean, values, self.spread)


class NeuralNetwork(nn.Module):
    """A model of targets, (event, target), given inputs, (event, input), both in standard units."""

    rows_per_call = 512
    """The batch size on a CPU: enough to hide Python's overhead, and few enough to fit the
    cache."""

    def __init__(self, inputs: int, targets: int) -> None:
        super().__init__()
        self.inputs, self.targets = Standardiser(inputs), Standardiser(targets)
        self.dtype = torch.float32
        """The precision of the layers."""

    def fit_units(self, inputs: Tensor, targets: Tensor) -> None:
        """Set the standard units from training examples."""
        self.inputs.fit(inputs)
        self.targets.fit(targets)

    def use(self, dtype: torch.dtype) -> None:
        """Prepare the network to predict on its present device, with its layers in `dtype`.

        The network cannot be trained afterwards.
        """
        self.dtype = dtype
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        if FusedLayer.suits(self.targets.mean.device):
            _fuse(self)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return the training loss of each example: (example,)."""
        raise NotImplementedError

    def predict(self, inputs: Tensor, noise: Noise, warm: WarmStart = None) -> Tensor:
        """Return targets for `inputs`. Diffusion starts from `noise`, or from a `warm` start."""
        raise NotImplementedError


class Regressor(NeuralNetwork):
    """A perceptron that predicts the mean of the targets, given the inputs."""

    rows_per_call = 2048

    def __init__(self, inputs: int, targets: int, width: int, depth: int) -> None:
        super().__init__(inputs, targets)
        self.layers = perceptron(inputs, width, depth, targets)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each example's mean squared error."""
        return (self.layers(inputs) - targets).square().mean(dim=1)

    def predict(self, inputs: Tensor, noise: Noise, warm: WarmStart = None) -> Tensor:
        """Return the perceptron's output. A regression uses neither noise nor a warm start."""
        return self.layers(inputs.to(self.dtype)).float()


class Classifier(Regressor):
    """A perceptron that predicts the logit of each class, from one-hot targets."""

    def fit_units(self, inputs: Tensor, targets: Tensor) -> None:
        """Standardise the inputs only."""
        self.inputs.fit(inputs)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return each example's cross entropy."""
        return nn.functional.cross_entropy(self.layers(inputs), targets, reduction="none")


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
