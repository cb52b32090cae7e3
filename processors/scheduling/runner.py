"""Run a processor over chunks of events, with Coffea's executor on Dask."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, TypeVar

from coffea.processor import DaskExecutor, ProcessorABC
from distributed import Client, KilledWorker

from hwwbell import urls
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.files import digest
from hwwbell.processors.inputs import Chunk
from hwwbell.processors.scheduling.gpus import preferring_gpus
from hwwbell.processors.scheduling.groups import Group, grouped, mapped

Found = TypeVar("Found")
EFFORT_OF_A_CHUNK = 10_000
"""The fixed cost of opening and checking a table, as the number of rows that take as long."""


class Processor(ProcessorABC):
    """A Coffea processor whose `process` takes some chunks of one file, and returns a dictionary.

    Values under the same key are added up.
    """

    added_at_once: ClassVar[int] = 100
    """The number of tasks whose outputs a worker adds up in one step."""
    runs_networks: ClassVar[bool] = False

    def postprocess(self, accumulator: Any) -> Any:
        """Return the added outputs as they are."""
        return accumulator


@dataclass
class Outcome:
    """The added output of some tasks, and their errors.

    Errors are returned and not raised, because Dask prints a traceback for whatever is raised.
    """

    output: dict[str, object] = field(default_factory=dict)
    bad_files: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def __add__(self, other: "Outcome") -> "Outcome":
        own: Any = self.output
        added = {key: own[key] + value for key, value in other.output.items() if key in own}
        output, bad_files = own | other.output | added, self.bad_files | other.bad_files
        return Outcome(output, bad_files, self.errors + other.errors)


def _work(pickled: bytes, group: Group[Sequence[Chunk]]) -> Outcome:
    """Run the `pickled` processor on each task of a group, and add up the outputs."""
    processor, outcome = pickle.loads(pickled), Outcome()
    for chunks in group:
        try:
            outcome += Outcome(processor.process(chunks))
        except BadFilesError as error:
            outcome.bad_files |= error.causes
        except HwwbellError as error:
            outcome.errors.append(f"{chunks[0].origin}: {error}")
        except OSError as error:
            outcome.errors.append(f"{error.filename or 'a worker'}: {error.strerror or error}")
    return outcome


def run(
    client: Client, processor: Processor, tasks: Sequence[Sequence[Chunk]], label: str | None
) -> Any:
    """Return the added outputs of `processor` for all `tasks`, each some chunks of one file.

    With a `label`, a progress bar is shown.
    """
    if not tasks:
        return {}
    efforts = [sum(chunk.rows + EFFORT_OF_A_CHUNK for chunk in chunks) for chunks in tasks]
    groups = grouped(client, tasks, efforts)
    work = partial(_work, pickle.dumps(processor))  # or the scheduler would pickle it for each task
    executor = DaskExecutor(
        client=client,
        function_name=type(processor).__name__,
        status=bool(label) and len(groups) > 1,
        desc=f"{label!s:<14}",
        retries=0,
        treereduction=processor.added_at_once,
    )
    placed = preferring_gpus(client, len(groups)) if processor.runs_networks else nullcontext()
    try:
        with placed, client.as_current():  # Coffea's progress bar looks for the current client
            outcome, _ = executor(groups, work, None)
    except RuntimeError as error:
        if isinstance(error.__context__, KilledWorker):  # Coffea's own error lists the whole group
            raise error.__context__ from None
        raise
    if outcome.errors:
        raise HwwbellError(min(outcome.errors))
    if outcome.bad_files:
        raise BadFilesError(outcome.bad_files)
    return outcome.output


def _if_whole(check: Callable[[str], Found], url: str) -> Found | None:
    """Return what `check` finds in the table at `url`, or delete the table if it is damaged."""
    try:
        return check(url)
    except BadFilesError:
        urls.remove(url)
        return None


def whole_tables(
    client: Client, folder: str, chunks: Sequence[Chunk], check: Callable[[str], Found]
) -> dict[str, Found]:
    """Find the tables in `folder` that an earlier run made for the stems of `chunks`.

    `check` reads a whole table, and returns what the driver must know of it. The result holds
    those values by the table's URL. A damaged table is deleted.
    """
    stems = {chunk.stem for chunk in chunks}
    length = len(f"{folder}/{digest()}")  # a table without repeated events has a longer stem
    tables = [url for name in urls.listing(folder) if (url := f"{folder}/{name}")[:length] in stems]
    found = zip(tables, mapped(client, partial(_if_whole, check), tables), strict=True)
    return {url: known for url, known in found if known is not None}
