"""The names and the ranges of the learned score's inputs, which plots of those inputs need."""

import functools
from collections.abc import Collection

import numpy as np

from hwwbell.models.score_features import score_features
from hwwbell.physics.arrays import Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.features import Dileptons
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

__all__ = ["edges_of_input", "inputs_to_plot", "score_input_names"]

EXAMPLE = BUNDLE_FOLDER / "ttbar" / "0000.parquet"
"""The events that set the ranges. Top pairs have the widest range of momenta and of jets."""
TAIL = 0.002
BINS = 20
RENAMED = {"n_central_jets": "n_central_jets_20"}
"""The plotted name of an input that differs from the built-in feature of the same name."""


def inputs_to_plot(events: Dileptons, names: Collection[str] | None = None) -> Columns:
    """Return the score's inputs as its networks get them: those in `names`, or else all."""
    inputs = {RENAMED.get(name, name): values for name, values in score_features(events).items()}
    return {name: inputs[name].astype(np.float32) for name in names or inputs}


@functools.cache
def _example_inputs() -> Columns:
    detector = record.detector(record.read_table(str(EXAMPLE), list(record.DETECTOR_FIELDS)))
    return inputs_to_plot(Preselection().apply(detector).events)


def score_input_names() -> tuple[str, ...]:
    """Return the inputs' names. One named like a built-in feature is that feature, rescaled."""
    return tuple(_example_inputs())


def edges_of_input(name: str) -> tuple[float, ...]:
    """Return equal bins that hold nearly all of an input's values, or one per whole number."""
    values = _example_inputs()[name].astype(float)
    if (values == np.rint(values)).all() and np.ptp(values) <= BINS:
        return tuple(np.arange(values.min(), values.max() + 2) - 0.5)
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    return tuple(np.linspace(np.floor(5 * low) / 5, np.ceil(5 * high) / 5, BINS + 1))
