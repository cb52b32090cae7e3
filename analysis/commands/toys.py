"""Null toys of q0 for a workspace file, on any number of workers."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scipy.special import ndtr, ndtri

from hwwbell.analysis.commands.workspace_file import observed_discovery, opened
from hwwbell.analysis.stats.model import Data, Model, Workspace
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, Tally, toy_q0
from hwwbell.processors.scheduling.placement import check_placement
from hwwbell.settings import checked

if TYPE_CHECKING:
    from distributed import Client

    from hwwbell.processors.scheduling.cluster import Cluster

__all__ = ["ToyResult", "run_toys", "toys"]

MAX_TOYS = 10**10
TASKS_PER_WORKER = 4
BLOCKS_AT_ONCE = 4
"""Fitted together, so that the last steps of the slowest few toys cost little."""
WITHOUT_CLUSTER = 10_000
"""So many toys are done before a cluster would have started."""
TIE = 1e-5
"""A toy with the observed counts has the observed q0, up to the fitter's tolerance."""


@dataclass(frozen=True)
class ToyResult:
    """What `toys` reports; its docstring explains the fields."""

    toys: int
    failed: int
    seconds: float
    p_value: float
    p_value_error: float
    p_value_low: float
    p_value_high: float
    z: float | None
    z_low: float | None
    z_high: float | None
    q0: float
    asymptotic_p_value: float

    @classmethod
    def of(cls, tally: Tally, q0: float, seconds: float) -> "ToyResult":
        """The result of the toys that were compared with an observed `q0`."""
        low, high = tally.interval()
        return cls(
            toys=tally.toys,
            failed=tally.failed,
            seconds=seconds,
            p_value=tally.p_value,
            p_value_error=max(high - tally.p_value, tally.p_value - low),
            p_value_low=low,
            p_value_high=high,
            z=_significance(tally.p_value),
            z_low=_significance(high),
            z_high=_significance(low),
            q0=q0,
            asymptotic_p_value=float(ndtr(-math.sqrt(q0))) if q0 else 1.0,
        )


def _significance(p_value: float) -> float | None:
    """The one-sided Z of a p-value; None where it is infinite."""
    return float(-ndtri(p_value)) if 0 < p_value < 1 else None


@dataclass(frozen=True)
class _Experiment:
    """Toys of the best null fit, to be compared with the observed q0."""

    model: Model
    null: Ensemble
    observed_q0: float
    toys: int
    seed: int

    @classmethod
    def of(cls, model: Model, toys: int, seed: int) -> "_Experiment":
        observed = observed_discovery(model)
        null = Ensemble.of(model, observed.null.parameters[0])
        return cls(model, null, float(observed.q0[0]), toys, seed)

    def draw(self, block: int) -> Data:
        """The toys of one block. The last block may be short."""
        return self.null.draw(self.model, BLOCK, (self.seed, block))[: self.toys - block * BLOCK]

    def tally(self, blocks: range) -> Tally:
        """Draw and fit the toys of some blocks."""
        total = Tally()
        for first in range(0, len(blocks), BLOCKS_AT_ONCE):
            data = Data.joined([self.draw(x) for x in blocks[first : first + BLOCKS_AT_ONCE]])
            q0 = toy_q0(self.model, data, self.null.parameters)
            total += Tally.of(q0, self.observed_q0 - TIE)
        return total

    def run(self, client: "Client | None") -> ToyResult:
        """Do all the blocks, here or on the workers."""
        blocks = range(math.ceil(self.toys / BLOCK))
        if client is not None:
            client.run(_Experiment.tally, self, range(0))  # imports are not part of the timing
        start = time.perf_counter()
        if client is None:
            total = self.tally(blocks)
        else:
            tasks = TASKS_PER_WORKER * max(len(client.nthreads()), 1)
            shares = [blocks[first::tasks] for first in range(tasks)]
            total = sum(client.gather(client.map(self.tally, shares, pure=False)), Tally())
        return ToyResult.of(total, self.observed_q0, time.perf_counter() - start)


def run_toys(
    model: Model, toys: int, *, seed: int = 0, client: "Client | None" = None
) -> ToyResult:
    """The p-value of a model's observations among `toys` toys from their best null fit."""
    return _Experiment.of(model, toys, seed).run(client)


def toys(
    workspace: Workspace | Path | str,
    count: int = 10_000,
    *,
    seed: int = 0,
    measurement: str | None = None,
    cluster: "Cluster" = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """The p-value of a pyhf workspace's observations, from pseudo-experiments of the null.

    The null has the parameter of interest at 0, and the test statistic is the profile likelihood
    ratio q0 of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727). Each toy draws the counts and
    the auxiliary measurements from the null's best fit to the observations.

    Args:
        workspace: A pyhf workspace, or the path of its JSON file.
        count: The number of toys.
        seed: Of the random numbers. The result depends on it, and not on the workers.
        measurement: The name of the measurement, if the workspace has several.
        cluster: Where the toys run, as for `run`.
        workers: How many workers do them.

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
        >>> print(f"{found['p_value']:.2f} +- {found['p_value_error']:.2f}")
        0.08 +- 0.01
    """
    count, seed = checked("count", count, 1, MAX_TOYS), checked("seed", seed, 0)
    workers = check_placement(cluster, workers)
    with opened(workspace, measurement) as loaded:
        experiment = _Experiment.of(loaded.model, count, seed)
    if cluster is None and (workers == 1 or (workers is None and count <= WITHOUT_CLUSTER)):
        return asdict(experiment.run(None))
    from hwwbell.processors.scheduling.cluster import connect

    with connect(cluster, workers) as client:
        return asdict(experiment.run(client))
