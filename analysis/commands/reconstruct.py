"""The command `reconstruct`: helicity angles and I3 of an array or of event files.

The events are handled in spans of consecutive entries, whose results come back in order. So a file
of any size is written with bounded memory, and needs neither a configuration nor a cache.
"""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from hwwbell.analysis.progress import console, progress
from hwwbell.analysis.storage.angles_file import write_angles
from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import foreign_energy
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.processors.angles import AngleFinder, Span, as_record
from hwwbell.processors.scheduling.in_order import in_threads, on_cluster
from hwwbell.processors.scheduling.local import check_placement, keep_freed_memory
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import Source
from hwwbell.settings import validate

if TYPE_CHECKING:
    from hwwbell.processors.scheduling.cluster import Cluster


Results = Generator[Columns, None, None]


def _angles(
    finder: AngleFinder, spans: Iterable[Span], cluster: "Cluster", workers: int | None
) -> Results:
    """Yield the angles of each span in turn. With one worker, this process does the work."""
    if workers != 1:
        return on_cluster(finder.angles, spans, cluster, workers)
    if finder.takes_one_step:
        return in_threads(finder.angles, spans)
    return (finder.angles(span) for span in spans)  # so that Ctrl-C reaches a span of minutes


def _of_files(
    sources: Sequence[Source], finder: AngleFinder, cluster: "Cluster", workers: int | None
) -> Results:
    """Yield the angles of all files span by span, with the number of each row's `file`."""
    if not sources:
        raise HwwbellError("no files are given")
    foreign = set()
    for source in sources:
        source.require_detector()
        if warning := foreign_energy(finder.card, source.metadata.get("collision_energy")):
            foreign.add(source.path)
            console.print(f"{source.path}: {warning}")
    if not (cluster or workers or finder.is_worth_a_cluster(sum(x.events for x in sources))):
        workers = 1

    has_truth = any(source.has_truth for source in sources)
    spans = (span for source in sources for span in finder.spans(source, is_here=workers == 1))
    numbers = [number for number, x in enumerate(sources) for _ in finder.ranges(x.events)]
    with closing(_angles(finder, spans, cluster, workers)) as results:
        shown = progress(results, "reconstruct", len(numbers))
        for columns, number in zip(shown, numbers, strict=True):
            rows = len(columns["entry"])
            if not has_truth:
                del columns["i3_truth"]
            if sources[number].path in foreign:
                columns["out_of_range"] = np.ones(rows, bool)
            yield {"file": np.full(rows, number, np.int32), **columns}


def _model_folder(models: Path | str) -> Path:
    """Return the folder of the networks, given its path or the name of a bundled set."""
    return store.BUNDLED_NAMES[models] if models in store.BUNDLED_NAMES else Path(models).resolve()


def reconstruct(
    events: ak.Array | Source | str | Path | Sequence[Source | str | Path],
    models: Path | str,
    *,
    reading: Reading | None = None,
    cluster: "Cluster" = None,
    workers: int | None = None,
    **settings: Any,
) -> ak.Array:
    """Reconstruct the leptons' helicity angles, and from them I3, for each preselected event.

    Args:
        events: Paths, patterns or `bundled:NAME`; files from `open_files`; or an array. That has
            the event record's `lepton_*` and `met_*` fields, or else vectors in `leptons` (with
            `pdgId`) and `met`.
        models: A folder that `train` wrote, `bundled` or `bundled_with_pile_up`.
        reading: How to read files that are given by path.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers. By default, only many events in
            files start a local cluster.
        **settings: The keys of `reconstruction` in a configuration, such as `method` or `samples`.

    Returns:
        A row for each preselected event: its `entry` in the input, `cos_theta_plus`, `phi_plus`,
        `cos_theta_minus`, `phi_minus`, `i3` and more. Rows from files have the `file`'s number.

    Examples:
        >>> angles = hwwbell.reconstruct("bundled:hww_sm", "bundled", method="analytic")
        >>> {"entry", "cos_theta_plus", "phi_minus", "i3"} <= set(angles.fields)
        True
    """
    chosen = validate(Reconstruction, settings, "reconstruct")
    finder, workers = AngleFinder(chosen, _model_folder(models)), check_placement(cluster, workers)
    is_many = isinstance(events, Iterable) and not isinstance(events, ak.Array | str)
    given: list[Any] = list(events) if is_many else [events]  # type: ignore[arg-type]
    if all(isinstance(item, str | Path) for item in given):
        results = _of_files(open_files(given, reading), finder, cluster, workers)
    elif reading is not None:
        raise HwwbellError("reconstruct: 'reading' is for paths; these events are read already")
    elif all(isinstance(item, Source) for item in given):
        results = _of_files(given, finder, cluster, workers)
    elif isinstance(events, ak.Array):
        table = as_record(events)  # events in memory go to other processes only on request
        spans = ((None, x, ak.to_packed(table[slice(*x)])) for x in finder.ranges(len(table)))
        results = _angles(finder, spans, cluster, workers or (None if cluster else 1))
    else:
        raise HwwbellError("reconstruct: give paths, files from `open_files`, or an awkward array")
    with closing(results):
        parts = list(results)
    return ak.Array({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _chosen_models(model: str | None, settings: Reconstruction, sources: Sequence[Source]) -> Path:
    """Return the folder of the networks that the option --model names.

    The option may be left out for files from Delphes, on which the bundled networks were trained.
    """
    if settings.method == "analytic":
        if model is not None:
            raise HwwbellError("--model: the analytic method uses none")
    elif model is None:
        for source in sources:
            if source.header.format not in ("hwwbell", "delphes"):
                raise HwwbellError(
                    f"{source.path}: is not from Delphes, whose ATLAS card the bundled models "
                    "know; pass --model DIR from `hwwbell train`, or --model bundled to use them "
                    "all the same"
                )
    return _model_folder(model or "bundled")


def reconstruct_to_file(
    sources: Sequence[Source],
    output: Path,
    model: str | None,
    *,
    cluster: "Cluster" = None,
    workers: int | None = None,
    **settings: Any,
) -> tuple[int, int]:
    """Write the rows that `reconstruct` would return to one Parquet file, a span at a time.

    The result is the number of rows, and the number that are far outside the training's range.
    """
    keep_freed_memory()  # the function leaves its caller's process as it is
    chosen = validate(Reconstruction, settings, "options")
    models = _chosen_models(model, chosen, sources)
    finder, workers = AngleFinder(chosen, models), check_placement(cluster, workers)
    with closing(_of_files(sources, finder, cluster, workers)) as results:
        return write_angles(output, results, [source.path for source in sources], chosen)
