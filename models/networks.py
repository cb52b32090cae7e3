"""The base class of all networks, and the plain regressor and classifier. This needs only torch."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

__all__ = ["Classifier", "NeuralNetwork", "Noise", "Regressor", "WarmStart", "perceptron"]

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

    Torch's usual matrix product uses AVX-512 only on Intel's processors. This uses it on AMD's too,
    where it is twice as fast.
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
    """The batch size on a CPU. It hides Python's overhead, and fits the processor's cache."""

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
