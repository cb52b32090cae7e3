"""Schedule the shards of `hwwbell simulate` on Dask."""

from collections.abc import Sequence
from pathlib import Path

from distributed import as_completed

from hwwbell.analysis.progress import progress
from hwwbell.errors import HwwbellError
from hwwbell.processors.cluster import Cluster, connect
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import plan_shards
from hwwbell.settings import suggestion

__all__ = ["simulate"]


def simulate(
    recipes: Path | str | None,
    output: Path | str,
    *,
    datasets: Sequence[str] = (),
    generators: Path | str | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
) -> dict[str, list[Path]]:
    """Make the shards that `output` still lacks, and return the files of each dataset."""
    known = read_recipes(Path(recipes or BUNDLE))
    for name in datasets:
        if name not in known:
            raise HwwbellError(f"no dataset '{name}' in the recipes; {suggestion(name, known)}")
    plan = {
        name: plan_shards(known[name], Path(output).resolve() / name) for name in datasets or known
    }
    # Datasets grow side by side, so that an interrupted production is already usable.
    missing = sorted(
        ((shard.index / len(shards), shard) for shards in plan.values() for shard in shards),
        key=lambda item: item[0],
    )
    todo = [shard for _, shard in missing if not shard.is_done()]
    if todo:
        programs = find_generators(Path(generators) if generators else None)
        with connect(cluster, workers) as client:
            futures = [
                client.submit(shard.produce, programs, priority=-rank, pure=False)
                for rank, shard in enumerate(todo)
            ]
            for future in progress(as_completed(futures, loop=client.loop), "simulate", len(todo)):
                future.result()
    return {name: [shard.path for shard in shards] for name, shards in plan.items()}
