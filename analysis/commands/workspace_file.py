"""A user's pyhf workspace: reading it, and finding the best fits to its observations."""

import difflib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwwbell.analysis.stats.fitter import STARTS
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.stats.significance import Discovery, discovery
from hwwbell.analysis.stats.specification import Specification, Workspace, parse
from hwwbell.errors import HwwbellError

LIKE_A_TYPO = 0.8
"""The similarity, by `difflib`, above which one name is taken for a misspelling of another."""


def _read_json(path: Path) -> Workspace:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise HwwbellError(error.strerror) from error
    except (ValueError, RecursionError) as error:
        raise HwwbellError(f"not a pyhf workspace, since it is not JSON ({error})") from error


def _check_observations(specification: Specification) -> None:
    """Refuse a workspace with a negative observed count."""
    for channel in specification.channels:
        for position, count in enumerate(specification.counts(channel)):
            if count < 0:
                raise HwwbellError(
                    f"region '{channel.name}', bin {position}: the observed count is {count:g}"
                )


def _check_setting_names(specification: Specification) -> None:
    """Refuse a measurement's setting whose name looks like a misspelt parameter's name.

    Other settings of absent parameters are allowed: they change nothing, and pruned or converted
    workspaces have them.
    """
    used = {use.modifier.name for use in specification.uses()}
    named = {setting.name for setting in specification.measurement.config.parameters}
    unset = {name.lower(): name for name in sorted(used - named)}
    for name in sorted(named - used):
        for meant in difflib.get_close_matches(name.lower(), unset, 1, LIKE_A_TYPO):
            raise HwwbellError(
                f"the measurement sets '{name}', which no sample has; remove it, or call it "
                f"'{unset[meant]}'"
            )


@contextmanager
def opened(workspace: Workspace | Path | str, measurement: str | None) -> Iterator[Specification]:
    """Read and check a workspace or its file, and yield its specification.

    The message of any `HwwbellError` inside the `with` block gets the file's name in front.
    """
    name = "the workspace" if isinstance(workspace, dict) else workspace
    try:
        content = workspace if isinstance(workspace, dict) else _read_json(Path(workspace))
        specification = parse(content, measurement)
        _check_observations(specification)
        _check_setting_names(specification)
        yield specification
    except HwwbellError as error:
        raise HwwbellError(f"{name}: {error}") from error


def observed_discovery(model: Model) -> Discovery:
    """Fit the observations with the parameter of interest at 0, and with it free.

    An arbitrary workspace can have several minima, so each fit is the best of `STARTS` tries. The
    arrays of the result have one row.
    """
    if model.upper[model.poi] <= 0:
        raise HwwbellError(f"the bounds of '{model.names[model.poi]}' allow it no positive value")
    test = discovery(replace(model, starts=STARTS), model.observed())
    if not np.isfinite(test.null.deviance[0]):
        model.check_yields(test.null.parameters[0], model.observed_counts)
    return Discovery(test.null.checked(), test.free.checked(), model.poi)
