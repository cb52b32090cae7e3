"""The paper's three variants of the cDDPM, and how far each moves the signal's mean I3.

Training them takes longer than all the rest of the study of the paper. So for the shipped events at
the default size they come trained, by `python benchmarks/train_variants.py`.
"""

from pathlib import Path

from hwwbell.analysis.config import Config
from hwwbell.analysis.studies import ablations
from hwwbell.analysis.studies.process_tags import closures, tagged_i3
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.settings import Reconstruction
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.models.training_events import TrainingEvents

__all__ = ["PRESETS", "TRAINED", "relative_biases"]

PRESETS = {"v1": "paper_v1", "v2": "paper_v2", "v3": "paper_v3"}
TRAINED = BUNDLED_MODELS.with_name("trained_variants")


def _signal_bias(
    config: Config, data: TrainingEvents, settings: Reconstruction, models: Path
) -> dict[str, float]:
    """The shift of the signal's mean I3 over its true mean. No background needs sampling for it."""
    signal = data[data.has_truth()]
    found = closures(signal, tagged_i3(signal, settings, models).one_tag)[config.signal]
    return {"relative_bias": found["bias"] / abs(found["true_mean"])}


def _bias_of_shipped(config: Config, data: TrainingEvents, variant: str) -> dict[str, float]:
    return _signal_bias(config, data, Reconstruction(precision="fastest"), TRAINED / variant)


def relative_biases(recipe: Subject, *, has_shipped_events: bool) -> dict[str, float]:
    """Return each variant's relative bias of the mean I3, on events that it was not trained on."""
    if has_shipped_events and recipe.size == "default":
        judged = recipe.share(ablations.judged_events(recipe))
        jobs = [(recipe.config, judged, variant) for variant in PRESETS]
        rows = recipe.map(_bias_of_shipped, jobs, "variants")
    else:
        earlier = ablations.changes(preset=[PRESETS["v1"], PRESETS["v2"]])
        v3, v1, v2 = ablations.sweep(recipe, earlier, _signal_bias)
        rows = [v1, v2, v3]
    return {variant: row["relative_bias"] for variant, row in zip(PRESETS, rows, strict=True)}
