"""The settings of the models and their training. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from hwwbell.models.store import Card
from hwwbell.physics.cuts import Cuts, Feature
from hwwbell.settings import Name, Positive, Settings
from hwwbell.yaml_files import read_yaml

KNOWN = read_yaml(Path(__file__).with_name("presets.yaml"))
"""The tables of `presets.yaml`: the paper's choices, and facts about the bundled models."""
PRESETS = KNOWN["networks"]
"""The keys of `NetworkSettings` that each value of `preset` supplies."""
NON_ANGULAR: tuple[str, ...] = tuple(KNOWN["non_angular"])
"""The nine features that the paper's boosted trees may use."""
PAPER_SIGNAL_REGION: Cuts = {name: tuple(cut) for name, cut in KNOWN["signal_region"].items()}
PAPER_YIELDS: dict[str, float] = KNOWN["yields"]
"""The paper's expected events in its signal region, at 139/fb."""
Count = Annotated[int, pydantic.Field(ge=1, le=100_000)]
Width = Annotated[int, pydantic.Field(ge=4, le=4096)]
Depth = Annotated[int, pydantic.Field(ge=1, le=16)]
ExampleCount = Annotated[int, pydantic.Field(ge=0, le=1_000_000_000)]
MAX_DRAWS_PER_ROUND = 200_000_000
"""A limit on memory: a round's examples are drawn at once, and take some hundred bytes each."""


class Optimiser(Settings):
    """The settings of the AdamW optimiser, which trains in rounds of weighted random batches."""

    rounds: Count = 40
    """The number of rounds. Each ends with a validation and a checkpoint."""
    steps_per_round: Count = 1000
    """The number of batches in a round."""
    batch_size: Count = 1024
    """The number of examples in a batch."""
    learning_rate: Positive = 3e-3
    """The learning rate; with `anneal`, its highest value."""
    anneal: bool = True
    """Warm the learning rate up, then lower it to zero along a cosine."""
    weight_decay: Annotated[float, pydantic.Field(ge=0, le=1000)] = 0.05
    """AdamW's weight decay, which counters overfitting."""
    patience: Count | None = None
    """Stop after so many rounds without a better validation loss, and keep the best round."""

    @pydantic.model_validator(mode="after")
    def _round_fits_in_memory(self) -> Self:
        if self.steps_per_round * self.batch_size > MAX_DRAWS_PER_ROUND:
            raise ValueError(
                f"'steps_per_round' times 'batch_size' exceeds {MAX_DRAWS_PER_ROUND:,}; "
                "use more 'rounds' in their place"
            )
        return self


class NetworkSettings(Settings):
    """The settings of a network that reconstructs the decay."""

    preset: Literal["default", "paper_v1", "paper_v2", "paper_v3", "regression"] = "default"
    """The named network that supplies every setting that is not given."""
    kind: Literal["flow", "ancestral", "regression"] = "flow"
    """The model: diffusion by flow matching, diffusion as in the paper, or plain regression."""
    encoding: Literal["relative", "oriented", "v1", "v2", "v3", "momenta"] = "relative"
    """The network's inputs and targets. `v1` to `v3` are the paper's."""
    width: Width = 128
    """The number of units in each hidden layer."""
    depth: Depth = 4
    """The number of hidden layers."""
    dropout: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.0
    """The share of units that an `ancestral` network leaves out in each training step."""
    steps: Count = 12
    """The number of solver steps of a `flow` network, or of noise levels of an `ancestral` one."""
    schedule: Literal["linear", "cosine"] = "linear"
    """The noise schedule of an `ancestral` network."""
    signal_examples: ExampleCount = 3_000_000
    """With `relative` or `oriented`, the signal is decayed anew until it has this many examples."""
    optimiser: Optimiser = Optimiser(rounds=70)
    """How the network is trained."""
    distil: bool | None = None
    """Whether a `flow` network is also distilled into a faster network, the student, which draws
    a sample in one step. By default it is."""

    @property
    def decays_anew(self) -> bool:
        """Whether the training adds new decays of the signal to its events."""
        return self.encoding in ("relative", "oriented")

    def changed_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Apply a user's `changes` to this default. A preset among them replaces the default."""
        return changes if "preset" in changes else super().changed_by(changes)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        preset = PRESETS.get(str(content.get("preset")), {})
        merged = preset | content
        if isinstance(content.get("optimiser"), dict):
            merged["optimiser"] = preset.get("optimiser", {}) | content["optimiser"]
        return merged


class Perceptron(Settings):
    """The size and the training of a multilayer perceptron."""

    width: Width
    """The number of units in each hidden layer."""
    depth: Depth
    """The number of hidden layers."""
    optimiser: Optimiser
    """How the network is trained."""


class ScoreSettings(Settings):
    """The two networks behind the learned score."""

    spin: Perceptron = Perceptron(width=64, depth=3, optimiser=Optimiser(rounds=20))
    """The network that regresses the signal's spin weights."""
    process: Perceptron = Perceptron(
        width=48,
        depth=2,
        optimiser=Optimiser(rounds=12, steps_per_round=250, learning_rate=5e-3, weight_decay=0.3),
    )
    """The network that tells the signal and the backgrounds apart."""
    signal_examples: ExampleCount = 2_000_000
    """The signal is decayed anew until the spin regression has this many examples."""


class BoostingSettings(Settings):
    """The paper's split classifiers: one against each background."""

    features: dict[Name, tuple[Feature, ...]] = {"ww": NON_ANGULAR} | {
        name: tuple(inputs) for name, inputs in KNOWN["fewer_features"].items()
    }
    """The features that each background's classifier is given. A background that is not named
    gets the same nine as `ww`."""
    yields: dict[Name, Positive] = {x: PAPER_YIELDS[x] for x in ("ww", "ttbar", "ztautau")}
    """The expected events of each background, for which the classifiers' cuts are optimised.
    `{}` takes the yields from the simulation."""
    trees: Count = 300
    """The number of trees in each classifier."""
    max_depth: Depth = 4
    """The largest depth of a tree."""
    max_ks: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.05
    """The largest Kolmogorov-Smirnov distance that the cuts may put on the signal's true I3."""


def _refuse_idle_keys(name: str, network: NetworkSettings) -> None:
    """Fail if a key of the network `name` was changed, though that network does not use it.

    A value from the preset or the default is no change, so a full listing of the keys is valid.
    """
    needs = {}
    if network.kind != "ancestral":
        needs["schedule"] = needs["dropout"] = "'kind' ancestral"
    if network.kind == "regression":
        needs["steps"] = "'kind' flow or ancestral"
    if network.signal_examples and not network.decays_anew:
        needs["signal_examples"] = "'encoding' relative or oriented"
    if network.distil and network.kind != "flow":
        needs["distil"] = "'kind' flow"
    for key, needed in needs.items():
        default = NetworkSettings.model_fields[key].default
        if getattr(network, key) not in (default, PRESETS[network.preset].get(key)):
            raise ValueError(f"{name}: '{key}' has no effect without the {needed}")


class Training(Settings):
    """The settings of the models that `hwwbell train` builds."""

    max_events: Annotated[int, pydantic.Field(ge=100)] = 400_000
    """The largest number of events that is drawn from each sample."""
    seed: Annotated[int, pydantic.Field(ge=0, le=2**62)] = 0
    """The seed of all random numbers in the training."""
    cddpm: NetworkSettings = NetworkSettings()
    """The diffusion model that draws helicity angles."""
    regression: NetworkSettings = NetworkSettings(preset="regression")
    """The plain network that estimates the neutrinos' momenta."""
    bdt: BoostingSettings = BoostingSettings()
    """The paper's boosted decision trees."""
    score: ScoreSettings = ScoreSettings()
    """The networks behind the learned score."""

    @pydantic.model_validator(mode="after")
    def _networks_suit_their_keys(self) -> Self:
        if self.cddpm.kind == "regression":
            raise ValueError("cddpm: its 'kind' is flow or ancestral")
        if self.regression.kind != "regression":
            raise ValueError("regression: its 'kind' is regression")
        # This is checked here and not in `NetworkSettings`, which also reads stored models' cards.
        _refuse_idle_keys("cddpm", self.cddpm)
        _refuse_idle_keys("regression", self.regression)
        return self


class Reconstruction(Settings):
    """The method that reconstructs each event's helicity angles from the leptons and the MET."""

    method: Literal["cddpm", "regression", "analytic"] = "cddpm"
    """`cddpm` draws the angles from the diffusion model, `regression` estimates the neutrinos with
    a plain network, and `analytic` solves for them with mass constraints."""
    tag: Name | None = None
    """The name of a process that the cDDPM assumes for every event. By default the cDDPM assumes
    none, and draws from the posterior summed over all processes."""
    samples: Annotated[int, pydantic.Field(ge=1, le=10_000)] = 1
    """The number of posterior samples that are drawn for each event."""
    precision: Literal["float32", "bfloat16", "fastest"] = "float32"
    """The networks' number type. `fastest` is bfloat16 on a processor that has it.

    With `fastest`, results depend on the processor.
    """
    warm_start: Annotated[float, pydantic.Field(gt=0, le=1)] | None = None
    """Start the diffusion from the analytic solution and not from pure noise. The value is the
    share of the noise schedule that is applied to that solution; the paper uses 0.3."""
    stepwise: bool = False
    """Integrate the diffusion step by step, though the model has a one-step student."""
    allow_other_detector: bool = False
    """Use models that were trained for another `detector`. Fits stay valid, but lose power."""

    def uses_student(self, card: Card) -> bool:
        """Return whether the model with this card draws in one step, which a warm start cannot."""
        return "student" in card and not (self.stepwise or self.warm_start)

    @pydantic.model_validator(mode="after")
    def _sampling_needs_diffusion(self) -> Self:
        is_sampling = self.tag or self.samples > 1 or self.warm_start or self.stepwise
        if self.method != "cddpm" and is_sampling:
            raise ValueError("a tag, several samples, a warm start or 'stepwise' need the cddpm")
        if self.method == "analytic" and self.precision != "float32":
            raise ValueError("'precision' is that of a network, and the analytic method has none")
        return self
