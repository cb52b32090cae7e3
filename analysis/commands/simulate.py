"""The command `simulate`: make the missing files, or shards, of each dataset on Dask."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path

from distributed import as_completed

from hwwbell.analysis.progress import progress
from hwwbell.errors import HwwbellError
from hwwbell.processors.scheduling.cluster import Cluster, connect
from hwwbell.samples.simulation.generators import find_generators
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes
from hwwbell.samples.simulation.shard import Shard, plan_shards
from hwwbell.settings import suggestion


def _missing(datasets: Iterable[list[Shard]]) -> list[Shard]:
    """Return the shards that do not exist yet, in the order in which to make them.

    All datasets grow at the same relative pace, so an interrupted production is still usable.
    """
    turns = [(shard.index / len(shards), shard) for shards in datasets for shard in shards]
    return [shard for _, shard in sorted(turns, key=itemgetter(0)) if not shard.is_done()]


def simulate(
    recipes: Path | str | None,
    output: Path | str,
    *,
    datasets: Sequence[str] = (),
    generators: Path | str | None = None,
    cluster: Cluster = None,
    workers: int | None = None,
) -> dict[str, list[Path]]:
    """Simulate events with Pythia 8 and Delphes, and return the files of each dataset.

    A dataset is made in seeded shards, `output/NAME/0000.parquet` and so on. Those that exist are
    kept, so an interrupted call resumes, and raising a recipe's `shards` adds events.

    Args:
        recipes: A YAML file of recipes under `datasets`, or None for those of the bundled events.
            A recipe gives Pythia's hard process, or names an `lhe` or a `hepmc` file.
        output: The folder to write to.
        datasets: The names of the recipes to run; all of them by default.
        generators: The conda environment with Pythia and Delphes; by default the one on the path.
            It is needed only if a shard is missing.
        cluster: A Dask client, a scheduler's address or a cluster file; a local one by default.
        workers: The number of local workers, each of which makes one shard at a time.

    Raises:
        HwwbellError: If a recipe has a setting that cannot be applied, if an LHE file needs jet
            merging, or if a file in a shard's place was made in another way.

    Example:
        The bundle's own folder has every shard already, so this makes nothing:

        >>> from pathlib import Path
        >>> bundle = Path(hwwbell.open_files(["bundled:hww_sm"])[0].path).parents[1]
        >>> files = hwwbell.simulate(None, bundle, datasets=["hww_sm"])
        >>> [path.name for path in files["hww_sm"]]
        ['0000.parquet', '0001.parquet']
    """
    known = read_recipes(Path(recipes or BUNDLE))
    for name in datasets:
        if name not in known:
            raise HwwbellError(f"no dataset '{name}' in the recipes; {suggestion(name, known)}")
    folder = Path(output).resolve()
    plan = {name: plan_shards(known[name], folder / name) for name in datasets or known}
    if missing := _missing(plan.values()):
        programs = find_generators(Path(generators) if generators else None)
        with connect(cluster, workers) as client:
            futures = [
                client.submit(shard.produce, programs, priority=-rank, pure=False)
                for rank, shard in enumerate(missing)
            ]
            finished = as_completed(futures, loop=client.loop)
            for future in progress(finished, "simulate", len(missing)):
                future.result()
    return {name: [shard.path for shard in shards] for name, shards in plan.items()}
