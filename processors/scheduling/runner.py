"""Run a processor over chunks of events, with Coffea's executor on Dask."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from coffea.processor import DaskExecutor, ProcessorABC, accumulate
from distributed import Client, KilledWorker

from hwwbell import urls
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.processors.scheduling.groups import Group, grouped, mapped

__all__ = [
    "EFFORT_OF_A_TABLE",
    "Chunk",
    "Metadata",
    "Processor",
    "Writing",
    "announced",
    "made",
    "run",
    "whole",
]

Metadata = dict[str, Any]
"""What the driver must know of a table, so that it need not open it."""

Context = TypeVar("Context")
"""What a processor must know about a batch besides its events. Each processor has its own kind."""
Other = TypeVar("Other")
HISTOGRAMS_AT_ONCE, METADATA_AT_ONCE = 6, 100
"""How many tasks' outputs a worker adds up in one go."""
EFFORT_OF_A_TABLE = 10_000
"""Opening and checking one takes as long as so many rows do."""


class Task(Protocol):
    """What a worker reads in one go."""

    @property
    def origin(self) -> str:
        """The user's file that the events came from, which messages name."""

    @property
    def effort(self) -> float:
        """How long it takes, roughly, beside the other tasks of its stage."""

    def batches(self) -> Iterator[tuple[Any, Any]]:
        """Runs of events, each with its context: what a processor is given."""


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

    @property
    def effort(self) -> float:
        """Its rows, and what any table costs."""
        return self.rows + EFFORT_OF_A_TABLE

    def given(self, context: Other) -> "Chunk[Other]":
        """The same table with another context."""
        return Chunk(self.url, self.rows, self.origin, self.part, context)


class Processor(ProcessorABC):
    """A Coffea processor that is given a `Task`'s batches: some events, and their context."""

    def postprocess(self, accumulator: Any) -> Any:
        """Nothing is left to do."""
        return accumulator


def _work(pickled: bytes, group: Group[Task]) -> dict[str, Any]:
    """Faults come back as values: Dask would print a traceback for anything raised here."""
    processor = pickle.loads(pickled)
    outcome: dict[str, Any] = {"output": {}, "bad_files": [], "errors": []}
    for task in group:
        try:
            for batch in task.batches():
                result = processor.process(batch)
                accumulate([result], outcome["output"])
        except BadFilesError as error:
            outcome["bad_files"] += error.causes.items()
        except HwwbellError as error:
            outcome["errors"].append(f"{task.origin}: {error}")
        except OSError as error:
            outcome["errors"].append(f"{error.filename or 'a worker'}: {error.strerror or error}")
    return outcome


def run(
    client: Client,
    processor: ProcessorABC,
    tasks: Sequence[Task],
    label: str | None,
    added_at_once: int = HISTOGRAMS_AT_ONCE,
) -> dict[str, Any]:
    """The accumulated output of `processor`, under a progress bar if there is a `label`."""
    if not tasks:
        return {}
    groups = grouped(client, tasks, [task.effort for task in tasks])
    work = partial(_work, pickle.dumps(processor))  # or the scheduler would pickle it for each task
    executor = DaskExecutor(
        client=client,
        function_name=type(processor).__name__,
        status=bool(label) and len(groups) > 1,
        desc=f"{label!s:<14}",
        retries=0,
        treereduction=added_at_once,
    )
    try:
        with client.as_current():  # Coffea's progress bar looks for the current client
            outcome, _ = executor(groups, work, None)
    except RuntimeError as error:
        if isinstance(error.__context__, KilledWorker):  # Coffea's own error lists the whole group
            raise error.__context__ from None
        raise
    if outcome["errors"]:
        raise HwwbellError(min(outcome["errors"]))
    if outcome["bad_files"]:
        raise BadFilesError(dict(outcome["bad_files"]))
    return outcome["output"]


def announced(url: str, metadata: Metadata) -> dict[str, Any]:
    """The output of a processor that has written a table, as `made` collects it."""
    return {"tables": [(url, metadata)]}


def made(
    client: Client, processor: Processor, tasks: Sequence[Task], label: str
) -> dict[str, Metadata]:
    """Have `processor` write its tables, and give their metadata by URL."""
    return dict(run(client, processor, tasks, label, METADATA_AT_ONCE).get("tables", ()))


def _metadata_if_whole(checked: Callable[[str], Metadata], url: str) -> Metadata | None:
    try:
        return checked(url)
    except BadFilesError:
        urls.remove(url)
        return None


def whole(
    client: Client, tables: Sequence[str], checked: Callable[[str], Metadata]
) -> dict[str, Metadata]:
    """The metadata of those cached `tables` that pass their checksums. The others are deleted.

    `checked` reads a table through, and gives its metadata. A table is named by everything that
    went into it, so one that is whole is up to date.
    """
    found = zip(tables, mapped(client, partial(_metadata_if_whole, checked), tables), strict=True)
    return {url: metadata for url, metadata in found if metadata}
