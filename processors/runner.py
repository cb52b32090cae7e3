"""Run a processor over chunks of events, with Coffea's executor on Dask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import awkward as ak
from coffea.processor import DaskExecutor, ProcessorABC, accumulate
from distributed import Client

from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.files import code_version, digest
from hwwbell.samples import record
from hwwbell.urls import listing

__all__ = ["Chunk", "Processor", "run", "run_cached"]


class Task(Protocol):
    """What a worker reads in one go."""

    @property
    def context(self) -> dict[str, Any]:
        """What the processor needs to know about the events; `origin` names the user's file."""

    def batches(self) -> Iterator[tuple[ak.Array, dict[str, Any]]]:
        """Runs of events, each with its whole context."""


@dataclass(frozen=True)
class Chunk:
    """A table that a processor wrote."""

    url: str
    key: str
    """Changes whenever the rows might have."""
    metadata: dict[str, Any]
    context: dict[str, Any] = field(default_factory=dict)
    part: int = 0
    """The position of its dataset among the inputs."""

    @property
    def rows(self) -> int:
        """Its length."""
        return self.metadata["rows"]

    def told(self, **context: Any) -> "Chunk":
        """The same with more in its context."""
        return replace(self, context=self.context | context)

    def batches(self) -> Iterator[tuple[ak.Array, dict[str, Any]]]:
        """The one batch that it is."""
        yield record.read_table(self.url), self.context


class Processor(ProcessorABC):
    """A Coffea processor of the event record, whose `attrs` hold the events' context."""

    def handle(self, events: ak.Array, context: dict[str, Any]) -> dict[str, Any]:
        """Process one chunk."""
        raise NotImplementedError

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Coffea's entry point."""
        return self.handle(ak.Array(events.layout), dict(events.attrs))

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator


def _work(processor: Processor, task: Task) -> dict[str, Any]:
    """Faults come back as values: Dask would print a traceback for anything raised here."""
    output: Any = {}
    try:
        for events, context in task.batches():
            output = accumulate([processor.process(ak.Array(events, attrs=context))], output)
    except BadFilesError as error:
        return {"bad_files": list(error.causes.items())}
    except HwwbellError as error:
        return {"errors": [f"{task.context['origin']}: {error}"]}
    except OSError as error:
        return {"errors": [f"{error.filename or 'a worker'}: {error.strerror or error}"]}
    return output


def run(
    client: Client, processor: Processor, tasks: Sequence[Task], label: str | None
) -> dict[str, Any]:
    """The accumulated output of `processor`, under a progress bar if there is a `label`."""
    if not tasks:
        return {}
    executor = DaskExecutor(
        client=client,
        status=bool(label) and len(tasks) > 1,
        desc=f"{label!s:<14}",
        retries=0,
        treereduction=6,
    )
    with client.as_current():  # Coffea's progress bar looks for the current client
        output, _ = executor(tasks, partial(_work, processor), None)
    if output.get("errors"):
        raise HwwbellError(min(output["errors"]))
    if output.get("bad_files"):
        raise BadFilesError(dict(output["bad_files"]))
    return output


def run_cached(
    client: Client, processor: Processor, chunks: Sequence[Chunk], folder: str, settings: Any
) -> list[Chunk]:
    """Have `processor` write a table per chunk into `folder`, and return those tables.

    A table is named by everything that went into it and appears only when whole, so one that exists
    is up to date.
    """
    chunks, version = [x for x in chunks if x.rows], digest(code_version(), settings)
    keys, present = [digest(x.key, x.context, version) for x in chunks], listing(folder)
    urls = [f"{folder}/{key}.parquet" for key in keys]
    missing = [
        replace(chunk.told(output=url), metadata={"rows": chunk.rows})
        for chunk, key, url in zip(chunks, keys, urls, strict=True)
        if f"{key}.parquet" not in present
    ]
    run(client, processor, sorted(missing, key=lambda x: -x.rows), folder.rpartition("/")[2])
    return [
        replace(chunk, url=url, key=key, metadata=record.read_metadata(url))
        for chunk, key, url in zip(chunks, keys, urls, strict=True)
    ]
