"""The Parquet file that `hwwbell reconstruct` writes."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.analysis.storage.manifest import stranger
from hwwbell.errors import HwwbellError
from hwwbell.files import FORMAT_VERSION
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Columns
from hwwbell.urls import written


def _is_replaceable(path: Path) -> bool:
    """Say whether `path` is an earlier file of angles, or an empty file, as `mktemp` makes."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return "reconstruction" in json.loads(pq.read_metadata(file).metadata[b"hwwbell"])
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        return path.stat().st_size == 0


def write_angles(
    output: Path, batches: Iterable[Columns], inputs: Sequence[str], settings: Reconstruction
) -> tuple[int, int]:
    """Write `batches` of rows to the file `output`, one at a time.

    The file's metadata name the `inputs` and the `settings`. The result is the number of rows, and
    how many of them are far outside the range that the network was trained on.
    """
    if str(output.resolve()) in inputs:
        raise HwwbellError(f"{output}: is an input, and would be overwritten")
    if output.exists() and not _is_replaceable(output):
        raise stranger(output)
    origin = {"files": list(inputs), "reconstruction": settings.model_dump()}
    header = json.dumps({"format_version": FORMAT_VERSION, **origin})
    rows = out_of_range = 0
    with written(output) as file, ExitStack() as stack:
        writer = None
        for columns in batches:
            table = pa.table(columns, metadata={"hwwbell": header})
            if writer is None:  # the first batch tells which columns there are
                writer = pq.ParquetWriter(file, table.schema, use_dictionary=False)
                stack.enter_context(writer)
            writer.write_table(table)
            rows += len(table)
            out_of_range += int(np.sum(columns.get("out_of_range", 0)))
    return rows, out_of_range
