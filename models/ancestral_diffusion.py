"""The cDDPM as arXiv:2605.19754 describes it: noise prediction and ancestral sampling."""

import math

import torch
from torch import Tensor, nn

from hwwbell.models.networks import NeuralNetwork, Noise, WarmStart

__all__ = ["AncestralDiffusion"]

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
