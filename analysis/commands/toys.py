"""Null toys of q0 for a workspace file, on any number of workers."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.stats.significance import discovery
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, toy_q0
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array

if TYPE_CHECKING:
    from hwwbell.processors.cluster import Cluster

__all__ = ["load_model", "run_toys", "toys"]

TASKS_PER_WORKER = 4
WITHOUT_CLUSTER = 10_000
"""So many toys are done before a cluster would have started."""
TIE = 1e-5
"""A toy with the observed counts has the observed q0, up to the fitter's tolerance."""


def load_model(workspace: Workspace | Path | str) -> Model:
    """The likelihood of a pyhf workspace, or of its file."""
    name = "the workspace" if isinstance(workspace, dict) else workspace
    try:
        if isinstance(workspace, dict):
            return read_model(workspace)
        return read_model(json.loads(Path(workspace).read_bytes()))
    except OSError as error:
        raise HwwbellError(f"{name}: {error.strerror}") from error
    except HwwbellError as error:
        raise HwwbellError(f"{name}: {error}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise HwwbellError(f"{name}: not a pyhf workspace ({error!r})") from error


def _blocks(model: Model, null: Ensemble, toys: int, seed: int, which: range) -> Iterator[Array]:
    for block in which:
        data = null.draw(model, BLOCK, (seed, block))[: toys - block * BLOCK]
        yield toy_q0(model, data, null.parameters)


def _count(
    model: Model, null: Ensemble, toys: int, seed: int, which: range, observed: float
) -> Array:
    """The toys that failed, and those at or above `observed`."""
    counts = np.zeros(2, int)
    for q0 in _blocks(model, null, toys, seed, which):
        counts += np.isnan(q0).sum(), (q0 >= observed - TIE).sum()
    return counts


def run_toys(model: Model, toys: int, *, seed: int = 0, client: Any = None) -> dict[str, Any]:
    """The p-value of the workspace's observations among `toys` toys from their best null fit.

    A toy that fails twice counts as exceeding the observed q0, which can only raise the p-value.
    """
    model.check_yields(model.initial)
    test = discovery(model, model.observed())
    z, parameters = float(test.significance()[0]), test.null.parameters
    null = Ensemble.of(model, parameters[0])
    tasks = 1 if client is None else TASKS_PER_WORKER * max(len(client.nthreads()), 1)
    shares = [range(first, -(-toys // BLOCK), tasks) for first in range(tasks)]
    if client is not None:
        client.run(_count, model, null, 0, seed, range(0), 0)  # imports are not part of the timing
    start = time.perf_counter()
    jobs = [(model, null, toys, seed, which, z**2) for which in shares]
    if client is None:
        counts = [_count(*job) for job in jobs]
    else:
        counts = client.gather([client.submit(_count, *job, pure=False) for job in jobs])
    failed, above = np.sum(counts, axis=0).tolist()
    p_value = (failed + above) / toys
    return {
        "toys": toys,
        "failed": failed,
        "seconds": time.perf_counter() - start,
        "p_value": p_value,
        "p_value_error": (max(p_value, 1 / toys) * (1 - p_value) / toys) ** 0.5,
        "q0": z**2,
        "asymptotic_p_value": float(ndtr(-z)) if z else 1.0,
    }


def toys(
    workspace: Workspace | Path | str,
    count: int = 10_000,
    *,
    seed: int = 0,
    cluster: "Cluster" = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """The p-value of a pyhf workspace's observations, from `count` toys of the null."""
    if count < 1:
        raise HwwbellError("the number of toys must be at least 1")
    model = load_model(workspace)
    if cluster is None and (workers == 1 or (workers is None and count <= WITHOUT_CLUSTER)):
        return run_toys(model, count, seed=seed)
    from hwwbell.processors.cluster import connect

    with connect(cluster, workers) as client:
        return run_toys(model, count, seed=seed, client=client)
