"""A user's pyhf workspace: reading it, and finding the best fits to its observations."""

import difflib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.stats.significance import RESOLUTION, Discovery, discovery
from hwwbell.analysis.stats.specification import Specification, parse
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

__all__ = ["Loaded", "observed_discovery", "opened"]

STARTS = 16
"""How many starting points the fits to the observations are tried from."""
LIKE_A_TYPO = 0.8
"""The similarity, by `difflib`, above which one name is taken for a misspelling of another."""


@dataclass(frozen=True)
class Loaded:
    """A checked workspace, with one measurement chosen, and its likelihood."""

    specification: Specification
    model: Model


def _read_json(path: Path) -> Workspace:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise HwwbellError(error.strerror) from error
    except (ValueError, RecursionError) as error:
        raise HwwbellError(f"not a pyhf workspace, since it is not JSON ({error})") from error


def _check_observations(specification: Specification) -> None:
    for channel in specification.channels:
        for position, count in enumerate(specification.counts(channel)):
            if count < 0:
                raise HwwbellError(
                    f"region '{channel.name}', bin {position + 1}: the observed count is {count:g}"
                )


def _check_setting_names(specification: Specification) -> None:
    """Refuse a setting that was meant for a parameter, and misses it.

    Other settings of absent parameters change nothing. Pruned and converted workspaces have them.
    """
    samples = [sample for channel in specification.channels for sample in channel.samples]
    used = {modifier.name for sample in samples for modifier in sample.modifiers}
    named = {setting.name for setting in specification.measurement.config.parameters}
    unset = {name.lower(): name for name in sorted(used - named)}
    for name in sorted(named - used):
        for meant in difflib.get_close_matches(name.lower(), unset, 1, LIKE_A_TYPO):
            raise HwwbellError(
                f"the measurement sets '{name}', which no sample has; remove it, or call it "
                f"'{unset[meant]}'"
            )


@contextmanager
def opened(workspace: Workspace | Path | str, measurement: str | None = None) -> Iterator[Loaded]:
    """Read a workspace or its file. An `HwwbellError` inside the block is given the file's name."""
    name = "the workspace" if isinstance(workspace, dict) else workspace
    try:
        content = workspace if isinstance(workspace, dict) else _read_json(Path(workspace))
        specification = parse(content)
        if measurement is not None:
            specification = specification.chosen(measurement)
        _check_observations(specification)
        _check_setting_names(specification)
        yield Loaded(specification, read_model(specification))
    except HwwbellError as error:
        raise HwwbellError(f"{name}: {error}") from error


def _starting_points(model: Model) -> Array:
    """The initial parameters, and seeded points around them: (starts, parameters)."""
    draws = np.random.default_rng(0).normal(size=(STARTS, len(model.names)))
    draws[0] = 0
    spread = np.where(model.constrained, model.width, np.abs(model.initial) / 2)
    scattered = (model.initial + draws * spread).clip(model.lower, model.upper)
    return np.where(model.fixed, model.initial, scattered)


def observed_discovery(model: Model) -> Discovery:
    """The test of the observations, as a batch of one.

    An arbitrary workspace can have several minima, so each fit is the best of many starts.
    """
    if model.upper[model.poi] <= 0:
        raise HwwbellError(f"the bounds of '{model.names[model.poi]}' allow it no positive value")
    tried = discovery(model, model.observed()[np.zeros(STARTS, int)], _starting_points(model))
    if not np.isfinite(tried.null.deviance).any():
        model.check_yields(tried.null.parameters[0], model.observed_counts)
    null = tried.null.best().checked()
    free = tried.free.best().checked()
    is_excess = free.parameters[:, model.poi] > 0
    gain = null.deviance - free.deviance
    return Discovery(null, free, np.where(is_excess & (gain > RESOLUTION), gain, 0))
