"""The inputs of the learned score, as plots need them: their names, and where their values lie."""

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
"""Top pairs have the widest range of momenta and of jets."""
TAIL = 0.002
BINS = 20
RENAMED = {"n_central_jets": "n_central_jets_20"}
"""The inputs that are not the built-in feature of the same name. This one counts from 20 GeV."""


def inputs_to_plot(events: Dileptons, names: Collection[str] | None = None) -> Columns:
    """The inputs as the networks get them; all, unless some are named."""
    inputs = {RENAMED.get(name, name): values for name, values in score_features(events).items()}
    return {name: inputs[name].astype(np.float32) for name in names or inputs}


@functools.cache
def _example_inputs() -> Columns:
    detector = record.detector(record.read_table(str(EXAMPLE), list(record.DETECTOR_FIELDS)))
    return inputs_to_plot(Preselection().apply(detector).events)


def score_input_names() -> tuple[str, ...]:
    """All of them. One that has the name of a built-in feature is that feature, rescaled."""
    return tuple(_example_inputs())


def edges_of_input(name: str) -> tuple[float, ...]:
    """Equal bins that hold nearly all events, or one for each value if those are whole numbers."""
    values = _example_inputs()[name].astype(float)
    if (values == np.rint(values)).all() and np.ptp(values) <= BINS:
        return tuple(np.arange(values.min(), values.max() + 2) - 0.5)
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    return tuple(np.linspace(np.floor(5 * low) / 5, np.ceil(5 * high) / 5, BINS + 1))
