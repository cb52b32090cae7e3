"""Run a processor over chunks of events, with Coffea's executor on Dask."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import awkward as ak
from coffea.processor import DaskExecutor, ProcessorABC, accumulate
from distributed import Client

from hwwbell import urls
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.files import code_version, digest
from hwwbell.samples import record

__all__ = ["Chunk", "Processor", "Writing", "remove_damaged", "run", "run_cached"]

Context = TypeVar("Context")
"""What a processor must know about a batch besides its events. Each processor has its own kind."""
Other = TypeVar("Other")


class Task(Protocol):
    """What a worker reads in one go."""

    @property
    def origin(self) -> str:
        """The user's file that the events came from, which messages name."""

    def batches(self) -> Iterator[tuple[ak.Array, Any]]:
        """Runs of events, each with its context."""


@dataclass(frozen=True)
class Writing(Generic[Context]):
    """The context of a processor that writes a table."""

    url: str
    """Where the table goes."""
    context: Context


@dataclass(frozen=True)
class Chunk(Generic[Context]):
    """A table that one processor wrote, with the context for the next."""

    url: str
    rows: int
    origin: str
    """The user's file that the events came from."""
    part: int
    """The position of its dataset among the inputs."""
    context: Context

    @property
    def key(self) -> str:
        """The table's name, which changes whenever the rows might have."""
        return self.url.rpartition("/")[2]

    def given(self, context: Other) -> "Chunk[Other]":
        """The same table with another context."""
        return Chunk(self.url, self.rows, self.origin, self.part, context)

    def batches(self) -> Iterator[tuple[ak.Array, Context]]:
        """The one batch that it is."""
        yield record.read_table(self.url), self.context


class Processor(ProcessorABC, Generic[Context]):
    """A Coffea processor of hwwbell's tables, which come with a context as their `attrs`."""

    def unpack(self, events: ak.Array) -> tuple[ak.Array, Context]:
        """The bare events, and their context."""
        return ak.Array(events.layout), events.attrs["context"]

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator


def _work(processor: ProcessorABC, task: Task) -> dict[str, Any]:
    """Faults come back as values: Dask would print a traceback for anything raised here."""
    output: Any = {}
    try:
        for events, context in task.batches():
            result = processor.process(ak.Array(events, attrs={"context": context}))
            output = accumulate([result], output)
    except BadFilesError as error:
        return {"bad_files": list(error.causes.items())}
    except HwwbellError as error:
        return {"errors": [f"{task.origin}: {error}"]}
    except OSError as error:
        return {"errors": [f"{error.filename or 'a worker'}: {error.strerror or error}"]}
    return {"output": output}


def run(
    client: Client, processor: ProcessorABC, tasks: Sequence[Task], label: str | None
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
        outcome, _ = executor(tasks, partial(_work, processor), None)
    if outcome.get("errors"):
        raise HwwbellError(min(outcome["errors"]))
    if outcome.get("bad_files"):
        raise BadFilesError(dict(outcome["bad_files"]))
    return outcome["output"]


def _remove_if_damaged(url: str) -> None:
    try:
        record.read_table(url)
    except BadFilesError:
        urls.remove(url)


def remove_damaged(client: Client, tables: Iterable[str]) -> None:
    """Delete those of the cached `tables` that fail their checksums, so that they are redone."""
    client.gather(client.map(_remove_if_damaged, list(tables), pure=False))


def run_cached(
    client: Client,
    processor: Processor[Writing[Context]],
    chunks: Sequence[Chunk[Context]],
    folder: str,
    settings: Any,
) -> list[Chunk[Context]]:
    """Have `processor` write a table per chunk into `folder`, and return those tables.

    A table is named by everything that went into it, `settings` included, and appears only when
    whole. So one that exists and passes its checksums is up to date.
    """
    version = digest(code_version(), settings)
    jobs = [
        chunk.given(
            Writing(f"{folder}/{digest(chunk.key, chunk.context, version)}.parquet", chunk.context)
        )
        for chunk in chunks
        if chunk.rows
    ]

    def present() -> set[str]:
        return {f"{folder}/{name}" for name in urls.listing(folder)}

    remove_damaged(client, present() & {job.context.url for job in jobs})
    done = present()
    missing = [job for job in jobs if job.context.url not in done]
    largest_first = sorted(missing, key=lambda job: -job.rows)
    run(client, processor, largest_first, label=folder.rpartition("/")[2])

    def written(job: Chunk[Writing[Context]]) -> Chunk[Context]:
        url = job.context.url
        table = job.given(job.context.context)
        return replace(table, url=url, rows=record.read_metadata(url)["rows"])

    return [written(job) for job in jobs]
