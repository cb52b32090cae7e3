"""The command `toys`: the p-value of any pyhf workspace, from pseudo-experiments of the null."""

import math
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scipy.special import ndtr

from hwwbell.analysis.commands.workspace_file import observed_discovery, opened
from hwwbell.analysis.stats.model import Data, Model, Workspace, read_model
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, Tally, toy_q0, z_of
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.settings import checked

if TYPE_CHECKING:
    from hwwbell.processors.scheduling.cluster import Cluster


MAX_TOYS = 10**10
TASKS_PER_WORKER = 4
BLOCKS_AT_ONCE = 8
"""The number of blocks of toys that are fitted together. Larger batches cost less for each toy."""
WITHOUT_CLUSTER = 10_000
"""The number of toys that one process finishes before a cluster would have started."""
TIE = 1e-5
"""A toy counts as reaching the observed q0 if it is within this tolerance of the fits."""


def _significance(p_value: float) -> float | None:
    """Return the one-sided Z of a p-value, or None where it is infinite."""
    return None if math.isnan(z := z_of(p_value)) else z


def _result(tally: Tally, q0: float, seconds: float) -> dict[str, float | None]:
    """Return the dictionary that `toys` describes, from the count of toys that reached `q0`."""
    low, high = tally.interval()
    return {
        "toys": tally.toys,
        "failed": tally.failed,
        "seconds": seconds,
        "p_value": tally.p_value,
        "p_value_error": max(high - tally.p_value, tally.p_value - low),
        "p_value_low": low,
        "p_value_high": high,
        "z": _significance(tally.p_value),
        "z_low": _significance(high),
        "z_high": _significance(low),
        "q0": q0,
        "asymptotic_p_value": float(ndtr(-math.sqrt(q0))) if q0 else 1.0,
    }


def _tally(model: Model, null: Ensemble, q0: float, count: int, seed: int, blocks: range) -> Tally:
    """Draw and fit some `blocks` of the `count` toys, and count those that reach `q0`."""
    total = Tally()
    for first in range(0, len(blocks), BLOCKS_AT_ONCE):
        together = blocks[first : first + BLOCKS_AT_ONCE]
        drawn = [null.draw(model, BLOCK, (seed, x))[: count - x * BLOCK] for x in together]
        total += Tally.of(toy_q0(model, Data.joined(drawn), null.parameters), q0 - TIE)
    return total


def toys(
    workspace: Workspace | Path | str,
    count: int = 10_000,
    *,
    seed: int = 0,
    measurement: str | None = None,
    cluster: "Cluster" = None,
    workers: int | None = None,
) -> dict[str, float | None]:
    """Return the p-value of a pyhf workspace's observations, from pseudo-experiments of the null.

    The null has the parameter of interest at 0, and the test statistic is the profile likelihood
    ratio q0 of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727). Each toy draws the counts and
    the auxiliary measurements from the null's best fit to the observations.

    Args:
        workspace: A pyhf workspace, or the path of its JSON file.
        count: The number of toys.
        seed: The seed of the random numbers. The result does not depend on the workers.
        measurement: The name of the measurement, if the workspace has several.
        cluster: Where the toys run, as for `run`.
        workers: The number of workers.

    Returns:
        A dictionary. `p_value` is the share of the `toys` that reached the observed `q0`, counting
        those whose fits `failed`. `p_value_low` to `p_value_high` is its 68% Clopper-Pearson
        interval, and `p_value_error` the longer side of that. `z`, `z_low` and `z_high` are the
        same as significances, and None where infinite: if no toy got there, only the bounds
        `p_value_high` and `z_low` are known. `asymptotic_p_value` needs no toys, and `seconds` is
        what the toys took.

    Example:
        15 events are seen where the background is 10, which has a Poisson probability of 0.083.

        >>> mu = {"name": "mu", "type": "normfactor", "data": None}
        >>> samples = [
        ...     {"name": "signal", "data": [5], "modifiers": [mu]},
        ...     {"name": "background", "data": [10], "modifiers": []},
        ... ]
        >>> workspace = {
        ...     "channels": [{"name": "region", "samples": samples}],
        ...     "observations": [{"name": "region", "data": [15]}],
        ...     "measurements": [{"name": "count", "config": {"poi": "mu", "parameters": []}}],
        ...     "version": "1.0.0",
        ... }
        >>> found = hwwbell.toys(workspace, 2000)
        >>> round(found["p_value"], 1), round(found["p_value_error"], 2)
        (0.1, 0.01)
    """
    count, seed = checked("count", count, 1, MAX_TOYS), checked("seed", seed, 0)
    workers = check_placement(cluster, workers)
    with opened(workspace, measurement) as specification:
        model = read_model(specification)
        observed = observed_discovery(model)
    q0, null = float(observed.q0[0]), Ensemble.of(model, observed.null.parameters[0])
    tally, blocks = partial(_tally, model, null, q0, count, seed), range(math.ceil(count / BLOCK))
    if cluster is None and (workers == 1 or (workers is None and count <= WITHOUT_CLUSTER)):
        start = time.perf_counter()
        return _result(tally(blocks), q0, time.perf_counter() - start)
    from hwwbell.processors.scheduling.cluster import connect

    with connect(cluster, workers) as client:
        client.run(tally, range(0))  # imports are not part of the timing
        start, tasks = time.perf_counter(), TASKS_PER_WORKER * max(len(client.nthreads()), 1)
        futures = client.map(tally, [blocks[first::tasks] for first in range(tasks)], pure=False)
        return _result(sum(client.gather(futures), Tally()), q0, time.perf_counter() - start)
