"""What the networks share, and the plain ones. Needs only torch."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

__all__ = ["Classifier", "Network", "Noise", "Regressor", "perceptron"]

Noise = Callable[[int], Tensor]
"""Gives draw number i of each event's standard normal noise, in the shape of the targets."""


def perceptron(inputs: int, width: int, depth: int, outputs: int) -> nn.Sequential:
    """`depth` hidden layers with SiLU."""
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
        """Whether there is such a kernel for the `device`, and it is the faster one."""
        has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        return has_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")

    def forward(self, values: Tensor) -> Tensor:
        """From (row, input) to (row, output)."""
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
    """Shifts and scales columns to zero mean and unit variance, in float32."""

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
        """To standard units."""
        return (values - self.mean).div_(self.spread)

    def restore(self, values: Tensor) -> Tensor:
        """From standard units."""
        return torch.addcmul(self.mean, values, self.spread)


class Network(nn.Module):
    """A model of targets given inputs. Its methods work in standard units."""

    rows_per_call = 512
    """On a CPU: so many that Python's time does not count, and few enough for the cache."""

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
        """From now on only predict, on the present device, with the layers in `dtype`."""
        self.dtype = dtype
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        if FusedLayer.suits(self.targets.mean.device):
            _fuse(self)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The training loss of each example."""
        raise NotImplementedError

    def predict(
        self, inputs: Tensor, noise: Noise, guess: Tensor | None = None, start: float = 1.0
    ) -> Tensor:
        """Targets for `inputs`. Diffusion begins from `guess`, noised to the fraction `start`."""
        raise NotImplementedError


class Regressor(Network):
    """The conditional mean of the targets."""

    rows_per_call = 2048

    def __init__(self, inputs: int, targets: int, width: int, depth: int) -> None:
        super().__init__(inputs, targets)
        self.layers = perceptron(inputs, width, depth, targets)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean squared error."""
        return (self.layers(inputs) - targets).square().mean(dim=1)

    def predict(
        self, inputs: Tensor, noise: Noise, guess: Tensor | None = None, start: float = 1.0
    ) -> Tensor:
        """The network's output, which takes no noise."""
        return self.layers(inputs.to(self.dtype)).float()

    def forward(self, inputs: Tensor) -> Tensor:
        """The same from inputs to targets in their own units."""
        return self.targets.restore(self.layers(self.inputs(inputs).to(self.dtype)).float())


class Classifier(Regressor):
    """The logits of one-hot targets."""

    def fit_units(self, inputs: Tensor, targets: Tensor) -> None:
        """Standardise the inputs only."""
        self.inputs.fit(inputs)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The cross entropy."""
        return nn.functional.cross_entropy(self.layers(inputs), targets, reduction="none")
