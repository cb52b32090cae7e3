"""The networks behind the learned score: detector-level density ratios of every ingredient.

A classifier gives each background's density over the signal's. A regression of the truth-level spin
weights on the detector-level features gives, by the squared loss, each spin component's density
over the signal's. Here the signal is a reference state, a mix of the hypotheses, which bounds the
targets. Neither network depends on yields or on a null: `score` combines them for those.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.inputs import score_features
from hwwbell.models.networks import Classifier, NeuralNetwork, Regressor, cross_predict, load_pair
from hwwbell.models.optimisation import Examples, TrainingJob
from hwwbell.models.score import MASS_NODES, SIDEBANDS, SMALLEST_SHARE, quantise, reference_weight
from hwwbell.models.settings import ScoreSettings
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Cuts, passes
from hwwbell.physics.features import Dileptons, side_by_side
from hwwbell.physics.states import COMPONENTS


def _builders(card: store.Card) -> dict[str, partial[Any]]:
    """Return what builds the untrained regression, `spin`, and classifier, `process`, of a card."""
    spin, process = (itemgetter("width", "depth")(card["settings"][x]) for x in ("spin", "process"))
    inputs = len(card["features"])
    return {
        "spin": partial(Regressor, inputs, card["spin_targets"], *spin),
        "process": partial(Classifier, inputs, len(card["processes"]), *process),
    }


@store.loaded_once
def _load(path: Path) -> list[list[NeuralNetwork]]:
    """Return the pair of regressions and the pair of classifiers in a model file."""
    named = _builders(store.card_of(path))
    return [load_pair(path, name, build, "float32") for name, build in named.items()]


def density_ratios(events: Dileptons, event_id: Array, path: Path) -> Array:
    """Return each event's ratios, as `score.py` lists them, in 16-bit integers: (event, ratio).

    A background's logit is log(p_background / p_signal), with both densities normalised to one.
    """
    card = store.card_of(path)
    columns = score_features(events)
    if not columns.keys() >= set(card["features"]):
        raise HwwbellError(f"{path}: was trained on other features; train it again")
    inputs = side_by_side(columns[name] for name in card["features"])
    spin, logits = (cross_predict(pair, inputs, event_id) for pair in _load(path))
    # A model of release 0.1.0 was trained on equal shares, and does not list them.
    logits = logits - np.array(card.get("log_shares", 0), np.float32)
    sidebands = side_by_side(columns[name] for name in SIDEBANDS) - 1
    return quantise(spin, sidebands, logits[:, 1:] - logits[:, :1])


SIGNAL_SHARE = 0.4
"""The signal's share of the classifier's examples. Telling it from the rest matters most."""
YIELD_POWER = 0.7
"""A background's share goes as its yield to this power, so that small ones are learned too."""


def spin_targets(data: TrainingEvents) -> Array:
    """Return what the spin network regresses, in the order of `score.py`: (event, target).

    Each target is a spin component's weight over `reference_weight`. The two populations are split
    among the `MASS_NODES` by the true mass of the lighter W.
    """
    parts = dict(zip(COMPONENTS, data.spin.T, strict=True))
    mass = np.nan_to_num(np.minimum(data.decay.mass_plus, data.decay.mass_minus))
    shares = [np.interp(mass, MASS_NODES, node) for node in np.eye(len(MASS_NODES))]
    targets = [parts[name] for name in ("single_flip", "double_flip", "product", "longitudinal")]
    targets += [(parts["plus"] + parts["minus"]) * share for share in shares]
    targets += [parts["zero"] * share for share in shares]
    return np.stack(targets, axis=1) / reference_weight(data.spin)[:, None]


def _examples(data: TrainingEvents, regions: Sequence[Cuts], targets: Array) -> Examples:
    """Return the events in any of the `regions`, with the signal in its reference state."""
    weight = data.generated_weight * reference_weight(data.spin)
    inputs = side_by_side(score_features(data.events).values())
    examples = Examples(data.event_id, inputs, targets.astype(np.float32), weight)
    return examples[np.any([passes(data.events, cuts) for cuts in regions], axis=0)]


def density_jobs(
    versions: Sequence[TrainingEvents], regions: Sequence[Cuts], settings: ScoreSettings, seed: int
) -> tuple[list[TrainingJob], store.Card]:
    """Return the four jobs that train the score's networks in the `regions`, and the model's card.

    `versions` hold the same events, each time with other random numbers for the detector response.
    """
    data, one_hot = versions[0], np.eye(len(versions[0].processes))
    # The classifier must not see new decays, or it would learn what tells them from real events.
    process = Examples.joined([_examples(x, regions, one_hot[x.process]) for x in versions])
    totals = process.weight @ process.targets
    backgrounds = np.abs(totals[1:]) ** YIELD_POWER
    shares = np.append(SIGNAL_SHARE, (1 - SIGNAL_SHARE) * backgrounds / backgrounds.sum())
    shares = np.maximum(shares, SMALLEST_SHARE)
    weight = process.weight * (process.targets @ shares) / (process.targets @ totals)
    copies = (
        copy
        for number, version in enumerate(versions)
        for copy in version.signal_copies(settings.signal_examples // len(versions), seed + number)
    )
    spin = Examples.joined([_examples(x, regions, spin_targets(x)) for x in copies])
    card = data.card(settings, seed) | {
        "features": list(score_features(data.events)),
        "processes": list(data.processes),
        "log_shares": np.log(shares).tolist(),
        "spin_targets": spin.targets.shape[1],
    }
    build, process = _builders(card), replace(process, weight=weight)
    regression = TrainingJob("spin", build["spin"], spin, settings.spin.optimiser, seed)
    classifier = TrainingJob("process", build["process"], process, settings.process.optimiser, seed)
    return regression.per_fold() + classifier.per_fold(), card
