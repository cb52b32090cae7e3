"""Find the events that the inputs hold twice.

A data event may be in several streams, and counts once. A simulated event that is there twice is
a mistake, which would double its weight or halve its variance. Both are recognised by the event's
content together with its id, because distinct events in different files can have the same id.
"""

import math
import operator
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from distributed import Client

from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import delta_phi
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.processors.blinding import HOLDS_OBSERVED_EVENTS
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.scheduling.groups import Group, grouped
from hwwbell.processors.summary import Summary
from hwwbell.samples import record
from hwwbell.samples.identity import hardest_lepton

LEPTONS = ["lepton_pt", "lepton_eta", "lepton_phi", "lepton_pdg"]
SAME_DIRECTION = 0.05
"""The largest difference in eta or phi between two reconstructions of one lepton. Both leptons of
two unrelated events are this close about once in ten million."""
MAX_COMPARED = 5_000_000
"""The most simulated events that are compared. Of more, a fixed share of the hashes is taken."""
ROWS_PER_PART = 2_000_000
"""Events of data are compared in parts of about this size, each in a task of its own."""


def _data_rows(tables: Group[tuple[int, str, int]], parts: int) -> list[Columns]:
    """Return what identifies each event of some tables of data, split into `parts` by event id.

    Each table is given as its number, its URL and the number of its file. The file's number is -1
    if it stores no event numbers. The column `place` is 2^32 x table + entry.
    """
    found = []
    for number, url, file in tables:
        table = record.read_table(url, [*LEPTONS, "event_id", "entry", "content"])
        columns = {name: record.flat(table[name]) for name in ("event_id", "content")}
        columns["place"] = (number << 32) + record.flat(table["entry"]).astype(np.int64)
        for name, pdg in (("electron", 11), ("muon", 13)):  # an absent lepton is all zeros
            lepton = hardest_lepton(table, pdg)
            columns |= {f"{name}_eta": lepton.eta, f"{name}_phi": lepton.phi}
        found.append(columns | {"file": np.full(len(table), file, np.int32)})
    rows = _joined(found)
    part = (uniform(rows["event_id"], Stream.SUBSAMPLE)[:, 0] * parts).astype(int)
    return [record.rows(rows, part == each) for each in range(parts)]


def _joined(tables: list[Columns]) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _is_same_event(first: Columns, second: Columns) -> Array:
    """Say, row by row, whether two tables hold the same event.

    The ids must agree. The content must be identical, or else the leptons must have the same
    directions in two different files that both store event numbers.
    """
    offsets = []
    for lepton in ("electron", "muon"):
        offsets.append(first[f"{lepton}_eta"] - second[f"{lepton}_eta"])
        offsets.append(delta_phi(first[f"{lepton}_phi"], second[f"{lepton}_phi"]))
    points_alike = np.all(np.abs(offsets) < SAME_DIRECTION, axis=0)
    are_numbered = np.minimum(first["file"], second["file"]) >= 0
    in_two_streams = are_numbered & (first["file"] != second["file"])
    is_identical = first["content"] == second["content"]
    same_id = first["event_id"] == second["event_id"]
    return same_id & (is_identical | (in_two_streams & points_alike))


def _repeats_in_part(tables: list[Columns]) -> Array:
    """Return the `place` of each row whose event also has a row at an earlier place."""
    rows = _joined(tables)
    # The sorting makes neighbours of the rows of one event.
    order = np.lexsort([rows["content"], rows["electron_eta"], rows["event_id"]])
    rows = {name: values[order] for name, values in rows.items()}
    previous = {name: values[:-1] for name, values in rows.items()}
    following = {name: values[1:] for name, values in rows.items()}
    starts_event = np.ones(len(rows["place"]), bool)
    starts_event[1:] = ~_is_same_event(previous, following)
    earliest = np.minimum.reduceat(rows["place"], np.flatnonzero(starts_event))
    return rows["place"][rows["place"] != earliest[np.cumsum(starts_event) - 1]]


def _repeats(client: Client, chunks: list[Chunk], files: dict[str, int]) -> list[Sequence[int]]:
    """Return, for each chunk, the entries whose event an earlier entry or chunk has too.

    The rows of one event have the same id, so all workers can search separate ranges of ids.
    """
    parts = math.ceil(sum(chunk.rows for chunk in chunks) / ROWS_PER_PART)
    tables = [(number, chunk.url, files[chunk.origin]) for number, chunk in enumerate(chunks)]
    groups = grouped(client, tables, light=parts == 1)
    rows = client.map(_data_rows, groups, parts=parts, pure=False)
    by_part = [client.map(operator.itemgetter(part), rows, pure=False) for part in range(parts)]
    futures = client.map(_repeats_in_part, by_part, pure=False)
    del groups, rows, by_part  # so that the workers drop each part once it has been searched
    places = np.sort(np.concatenate(client.gather(futures)))
    ends = np.searchsorted(places, np.arange(1, len(chunks)) << 32)
    return [array("I", own.tobytes()) for own in np.split(places.astype(np.uintc), ends)]


def mark_repeats(client: Client, inputs: Sequence[Input], chunks: list[list[Chunk]]) -> None:
    """Replace each chunk of data that repeats an earlier event of its sample by one without it.

    `chunks` has a list for each of the `inputs`, and is changed in place. A new chunk lists the
    entries to leave out, and its table has yet to be made.
    """
    streams: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for number, dataset in enumerate(inputs):
        # The same data may give the observation and a background, or count with several factors.
        factors = dataset.settings.scale, dataset.reading.scale_factors or None
        for place, chunk in enumerate(chunks[number] if dataset.is_data else ()):
            if chunk.rows:
                streams[dataset.label, dataset.sample, factors].append((number, place))

    for stream in streams.values():
        sources = [x for number in dict(stream) for x in inputs[number].sources]
        files = {x.path: number if x.header.numbered else -1 for number, x in enumerate(sources)}
        found = _repeats(client, [chunks[number][place] for number, place in stream], files)
        for (number, place), entries in zip(stream, found, strict=True):
            if entries:
                stem = chunks[number][place].stem + digest(entries)
                chunks[number][place] = replace(chunks[number][place], stem=stem, repeated=entries)


def _simulated_hashes(urls: Group[str], one_in: int) -> list[Array]:
    """Return the content hashes of each table's weighted events that are multiples of `one_in`."""
    tables = (record.flat(record.read_table(url, ["content"])["content"]) for url in urls)
    return [hashes[(hashes != 0) & (hashes % np.uint64(one_in) == 0)] for hashes in tables]


def _tables_with_a_common_event(groups: list[list[Array]]) -> list[int]:
    """Return the numbers of two tables that share a hash, which may be one table twice; else []."""
    hashes = [of_table for group in groups for of_table in group]
    table_of_hash = np.repeat(np.arange(len(hashes)), [len(part) for part in hashes])
    joined = np.concatenate(hashes)
    order = np.argsort(joined, kind="stable")
    shared = np.flatnonzero(np.diff(joined[order]) == 0)
    return table_of_hash[order[shared[0] : shared[0] + 2]].tolist() if len(shared) else []


def refuse_copies(
    client: Client, inputs: Sequence[Input], chunks: Sequence[Sequence[Chunk]]
) -> None:
    """Fail if a selected simulated event is there twice, in one file or in two of any samples.

    An event may count once in each use: as it is and in a variation's files, added and subtracted,
    and for each hypothesis of a signal.
    """
    uses: dict[object, list[Chunk]] = defaultdict(list)
    for dataset, own in zip(inputs, chunks, strict=True):
        use = dataset.label, np.sign(dataset.settings.scale), dataset.null
        uses[use] += [chunk for chunk in own if chunk.rows and not dataset.is_data]

    for members in filter(None, uses.values()):
        one_in = math.ceil(sum(chunk.rows for chunk in members) / MAX_COMPARED)
        groups = grouped(client, [chunk.url for chunk in members], light=True)
        hashes = client.map(_simulated_hashes, groups, one_in=one_in, pure=False)
        if pair := client.submit(_tables_with_a_common_event, hashes, pure=False).result():
            original, copy = (members[position] for position in pair)
            if original.origin == copy.origin and original.dataset is copy.dataset:
                raise HwwbellError(
                    f"{copy.origin}: holds the same simulated events twice, as a file that was "
                    "merged with itself does; remove the repeats"
                )
            raise HwwbellError(
                f"{copy.origin} (sample '{copy.dataset.sample}'): holds the same simulated events "
                f"as {original.origin} (sample '{original.dataset.sample}'), which would count "
                "twice; list only one of them"
            )


def refuse_observed(counted: Sequence[tuple[Input, Mapping[str, Summary]]]) -> None:
    """Fail if a data-driven background has events of the observed data's signal regions.

    `counted` has each dataset with the sums of each of its files.
    """
    files = [(x.role, path, own.marks) for x, by_file in counted for path, own in by_file.items()]
    observed = {mark for role, _, marks in files if role == "data" for mark in marks}
    for role, path, marks in files:
        if role != "data" and not observed.isdisjoint(marks):
            raise HwwbellError(f"{path}: {HOLDS_OBSERVED_EVENTS}")
