"""Find the events that the inputs hold twice.

A data event may be in several streams, and counts once. A simulated event in two files is a
mistake, which would double its weight or halve its variance. Both are told by the event's content
together with its id, because distinct events in different files can have the same id.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np
from distributed import Client

from hwwbell.analysis.stages.inputs import Part
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import delta_phi
from hwwbell.processors.scheduling.groups import Group, grouped
from hwwbell.processors.scheduling.runner import Chunk
from hwwbell.samples import record
from hwwbell.samples.identity import hardest_lepton, has_stored_ids, row_hashes
from hwwbell.samples.sources import Source

__all__ = ["refuse_copies", "repeated_entries"]

COLUMNS = [
    *("entry", "event_id", "weight", "met_pt", "met_phi"),
    *("lepton_pt", "lepton_eta", "lepton_phi", "lepton_pdg"),
]
SAME_DIRECTION = 0.05
"""In eta and phi. A new reconstruction moves a lepton far less, and the two leptons of two random
events are this close about once in ten million."""
MAX_COMPARED = 5_000_000
"""Of more simulated events, a fixed share of the hashes is compared, so that memory stays flat."""


def _measured(table: ak.Array) -> Columns:
    """What is measured of each selected event. A flavour that it lacks is all zeros."""
    columns = {name: record.flat(table[name]) for name in ("met_pt", "met_phi")}
    for name, pdg in (("electron", 11), ("muon", 13)):
        lepton = hardest_lepton(table, pdg)
        columns |= {f"{name}_{part}": getattr(lepton, part) for part in ("pt", "eta", "phi")}
    return columns


def _sources(parts: Sequence[Part], tables: Sequence[Chunk]) -> list[Source]:
    """The file that each table came from."""
    by_path = [{source.path: source for source in part.dataset.sources} for part in parts]
    return [by_path[table.part][table.origin] for table in tables]


def _stream_rows(urls: list[str], sources: list[Source]) -> Columns:
    """The rows of all tables of some data, sorted so that repeats of an event are neighbours."""
    tables, files = [], {source.path: number for number, source in enumerate(sources)}
    for number, (url, source) in enumerate(zip(urls, sources, strict=True)):
        table = record.read_table(url, COLUMNS)
        columns = _measured(table)
        columns["content"] = row_hashes(columns.values())
        columns |= {name: record.flat(table[name]) for name in ("event_id", "entry")}
        fixed = {"table": number, "file": files[source.path], "numbered": source.header.numbered}
        tables.append(columns | {name: np.full(len(table), fixed[name]) for name in fixed})
    rows = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    rows["position"] = np.arange(len(rows["entry"]))
    order = np.lexsort([rows["content"], rows["electron_eta"], rows["event_id"]])
    return {name: values[order] for name, values in rows.items()}


def _is_same_event(first: Columns, second: Columns) -> Array:
    """Row by row: the ids agree, and so does the content, exactly or as two reconstructions do."""
    offsets = []
    for lepton in ("electron", "muon"):
        offsets.append(first[f"{lepton}_eta"] - second[f"{lepton}_eta"])
        offsets.append(delta_phi(first[f"{lepton}_phi"], second[f"{lepton}_phi"]))
    points_alike = np.all(np.abs(offsets) < SAME_DIRECTION, axis=0)
    in_two_streams = first["numbered"] & second["numbered"] & (first["file"] != second["file"])
    is_identical = first["content"] == second["content"]
    same_id = first["event_id"] == second["event_id"]
    return same_id & (is_identical | (in_two_streams & points_alike))


def _repeats_in_streams(urls: list[str], sources: list[Source]) -> list[tuple[int, ...]]:
    """For each table, the entries whose event an earlier row has."""
    rows = _stream_rows(urls, sources)
    previous = {name: values[:-1] for name, values in rows.items()}
    following = {name: values[1:] for name, values in rows.items()}
    starts_event = np.ones(len(rows["entry"]), bool)
    starts_event[1:] = ~_is_same_event(previous, following)
    event = np.cumsum(starts_event) - 1
    earliest = np.minimum.reduceat(rows["position"], np.flatnonzero(starts_event))
    repeats = record.rows(rows, rows["position"] != earliest[event])
    return [
        tuple(sorted(repeats["entry"][repeats["table"] == number].tolist()))
        for number in range(len(urls))
    ]


@dataclass(frozen=True)
class Use:
    """What events are used for. One event may have several uses, and counts once in each."""

    label: str
    """A variation may take the nominal files."""
    sample: str | None = None
    """The same data may give the observation and a data-driven background."""
    scale: float = 1
    """A data-driven background subtracts simulation that another sample adds."""
    variant: object = None
    """The fake factors of data; the hypothesis that a signal stands for."""


def repeated_entries(
    client: Client, parts: Sequence[Part], tables: Sequence[Chunk]
) -> dict[str, tuple[int, ...]]:
    """By table, the entries of data that an earlier file of the same sample has too."""
    streams: dict[Use, dict[str, Source]] = defaultdict(dict)
    for table, source in zip(tables, _sources(parts, tables), strict=True):
        part = parts[table.part]
        if part.dataset.is_data and table.rows:
            factors = source.reading.scale_factors or None
            streams[Use(part.label, part.sample, part.dataset.scale, factors)][table.url] = source
    repeated: dict[str, tuple[int, ...]] = {}
    for stream in streams.values():
        found = client.submit(_repeats_in_streams, list(stream), list(stream.values()), pure=False)
        repeated |= dict(zip(stream, found.result(), strict=True))
    return {url: entries for url, entries in repeated.items() if entries}


def _simulated_hashes(url: str, source: Source, one_in: int) -> Array:
    """The distinct hashes of a table's events, or one in so many of them."""
    table = record.read_uncorrected(url, COLUMNS)  # two periods may correct one event differently
    weight = record.flat(table["weight"])
    columns = [*_measured(table).values(), weight]
    if has_stored_ids(source.header):
        dataset_number = np.full(len(table), source.metadata.get("dataset", 0))
        columns += [record.flat(table["event_id"]), dataset_number]
    hashes = row_hashes(columns)
    return np.unique(hashes[(weight != 0) & (hashes % np.uint64(one_in) == 0)])


def _hashes_of_group(tables: Group[tuple[str, Source]], one_in: int) -> list[Array]:
    return [_simulated_hashes(url, source, one_in) for url, source in tables]


def _files_with_a_common_event(groups: list[list[Array]], files: Array) -> list[int]:
    """Two of `files`, which has the file of each table, whose tables share a hash; or none."""
    hashes = [of_table for group in groups for of_table in group]
    file_of_hash = np.repeat(files, [len(part) for part in hashes])
    joined = np.concatenate(hashes)
    order = np.argsort(joined, kind="stable")
    joined, file_of_hash = joined[order], file_of_hash[order]
    shared = np.flatnonzero((joined[1:] == joined[:-1]) & (file_of_hash[1:] != file_of_hash[:-1]))
    return file_of_hash[shared[0] : shared[0] + 2].tolist() if len(shared) else []


def refuse_copies(client: Client, parts: Sequence[Part], tables: Sequence[Chunk]) -> None:
    """Fail if two simulated files, of any samples, have a selected event in common."""
    uses: dict[Use, list[tuple[Chunk, Source]]] = defaultdict(list)
    for table, source in zip(tables, _sources(parts, tables), strict=True):
        part = parts[table.part]
        if not part.dataset.is_data and table.rows:
            use = Use(part.label, scale=np.sign(part.dataset.scale), variant=part.null)
            uses[use].append((table, source))
    for members in uses.values():
        chunks = [chunk for chunk, _ in members]
        one_in = math.ceil(sum(chunk.rows for chunk in chunks) / MAX_COMPARED)
        groups = grouped(client, [(chunk.url, source) for chunk, source in members], light=True)
        hashes = client.map(_hashes_of_group, groups, one_in=one_in, pure=False)
        # A file is known by the position of its first table. One path in two datasets is two files.
        firsts: dict[tuple[int, str], int] = {}
        files = [firsts.setdefault((each.part, each.origin), i) for i, each in enumerate(chunks)]
        found = client.submit(_files_with_a_common_event, hashes, np.array(files), pure=False)
        if pair := found.result():
            original, copy = (chunks[position] for position in pair)
            raise HwwbellError(
                f"{copy.origin} (sample '{parts[copy.part].sample}'): holds the same simulated "
                f"events as {original.origin} (sample '{parts[original.part].sample}'), which "
                "would count twice; list only one of them"
            )
