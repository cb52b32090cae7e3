"""Run a processor over chunks of event tables, with Coffea's Runner on Dask."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import awkward as ak
from coffea.nanoevents import BaseSchema
from coffea.processor import DaskExecutor, ProcessorABC, Runner
from coffea.processor.executor import WorkItem
from distributed import Client

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import code_version, digest
from hwwbell.samples.record import read_metadata

__all__ = ["Chunk", "Processor", "run", "run_cached"]


@dataclass(frozen=True)
class Chunk:
    """A run of entries in a Parquet table."""

    path: Path
    start: int
    stop: int
    key: str
    """Changes whenever the entries might have."""
    context: dict[str, Any] = field(default_factory=dict)
    """What the processor needs to know about them; `origin` names the user's file."""


class Processor(ProcessorABC):
    """A processor whose faults come back as messages that name the user's file."""

    def handle(self, events: ak.Array, context: dict[str, Any]) -> dict[str, Any]:
        """Process one chunk."""
        raise NotImplementedError

    def process(self, events: ak.Array) -> dict[str, Any]:
        """What Coffea calls. Anything raised here would be printed with a traceback."""
        context = events.metadata
        try:
            with naming(context["origin"]):
                events = ak.materialize(events)
            return self.handle(events, context)
        except BadFilesError as error:
            return {"bad_files": list(error.causes.items())}
        except HwwbellError as error:
            return {"errors": [f"{context['origin']}: {error}"]}
        except OSError as error:  # in writing the output
            return {"errors": [f"{context.get('output')}: {error.strerror or error}"]}

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator


def run(
    client: Client, processor: Processor, chunks: Sequence[Chunk], label: str | None
) -> dict[str, Any]:
    """The accumulated output of `processor`, under a progress bar if there is a `label`."""
    items = [
        WorkItem("events", str(chunk.path), "", chunk.start, chunk.stop, b"", chunk.context)
        for chunk in sorted(chunks, key=lambda chunk: chunk.start - chunk.stop)
        if chunk.stop > chunk.start
    ]
    if not items:
        return {}
    executor = DaskExecutor(
        client=client, status=bool(label), desc=f"{label!s:<14}", retries=0, treereduction=6
    )
    runner = Runner(executor, schema=BaseSchema, format="parquet", metadata_cache={})
    with client.as_current():  # Coffea's progress bar looks for the current client
        output = runner.run(items, processor)["out"]
    if output.get("errors"):
        raise HwwbellError(min(output["errors"]))
    if output.get("bad_files"):
        raise BadFilesError(dict(output["bad_files"]))
    return output


def run_cached(
    client: Client, processor: Processor, chunks: Sequence[Chunk], folder: Path, settings: Any
) -> list[Chunk]:
    """Have `processor` write a table per chunk, and return those tables as chunks.

    A table is named by everything that went into it and appears only when whole, so one that exists
    is up to date.
    """
    settings, chunks = (code_version(), settings), [x for x in chunks if x.stop > x.start]
    keys = [digest(chunk.key, chunk.start, chunk.stop, chunk.context, settings) for chunk in chunks]
    paths = [folder / f"{key}.parquet" for key in keys]
    missing = [
        replace(chunk, context=chunk.context | {"output": path})
        for chunk, path in zip(chunks, paths, strict=True)
        if not path.exists()
    ]
    run(client, processor, missing, folder.name)
    return [
        Chunk(path, 0, read_metadata(path)["rows"], key, chunk.context)
        for chunk, path, key in zip(chunks, paths, keys, strict=True)
    ]
