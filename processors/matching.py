"""Match a chunk from Coffea with what a run knows of it: its dataset, and its events' ids.

An event's id fixes its fold, and so keeps the event from the model that was trained on it. In
Delphes files and in tables without event numbers, the id comes from the event's position in its
file. Coffea's events do not know that position, least of all after a cut. Each event is therefore
looked up in its file by its leptons' directions, which no correction of their energy changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns, concatenated
from hwwbell.physics.cuts import Preselection
from hwwbell.processors.inputs import Input
from hwwbell.samples import record
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.identity import has_stored_ids, pair_hashes
from hwwbell.samples.patterns import BUNDLED
from hwwbell.samples.sources import opened
from hwwbell.samples.variations import NOMINAL

Metadata = Mapping[str, Any]
"""Coffea's: the fileset's own keys, the `dataset`, and under `Runner` the file and its entries."""


def _describes_other_files(dataset: Input) -> bool:
    """Say whether a dataset's settings may hold for a file that it does not list, as a replica."""
    is_bundled = all(pattern.startswith(BUNDLED) for pattern in dataset.settings.files)
    return dataset.label == NOMINAL and not dataset.null and not is_bundled


@dataclass(frozen=True)
class Catalogue:
    """The datasets that events from Coffea can belong to."""

    listed: Sequence[Input]
    """The configuration's datasets, with their files."""
    unlisted: Sequence[Input]
    """What holds for other files of each sample and period. The sample "" stands for any name."""

    def _period(self, metadata: Metadata) -> str | None:
        period = str(metadata["period"]) if "period" in metadata else None
        known = list(dict.fromkeys(each.settings.period for each in self.listed))
        if period not in known:
            raise HwwbellError(
                f"the 'period' in its metadata is {period}, and the configuration has "
                f"{', '.join(filter(None, known)) or 'no periods'}"
            )
        return period

    def candidates(self, metadata: Metadata, is_data: bool | None) -> list[Input]:
        """Return the datasets that fit a chunk best. `is_data` is None if that is not known.

        A file that the configuration lists belongs to that dataset. Other events belong to the
        sample that is named as their dataset is. Recorded events of no data-driven sample are the
        observed data.
        """
        name, path = metadata.get("dataset", "events"), metadata.get("filename", "")
        path = path if "://" in path or not path else str(Path(path).resolve())
        possible = [x for x in (*self.listed, *self.unlisted) if is_data in (None, x.is_data)]
        own = [each for each in possible if each.sample == name]
        others = [each for each in possible if each.role == "data" or not each.is_data]

        if with_file := [each for each in own or others if path in each.files]:
            tree = metadata.get("treename")
            with_file = [each for each in with_file if each.reading.tree == tree] or with_file
            return [each for each in with_file if each.label == NOMINAL] or with_file
        anonymous = others if is_data else [x for x in others if not (x.sample or x.is_data)]
        period = self._period(metadata)
        pool = [each for each in own or anonymous if each.settings.period == period]
        if not pool:
            raise HwwbellError(
                f"some corrections or variations are for certain samples, and the dataset '{name}' "
                f"is named as none of {', '.join(dict.fromkeys(x.sample for x in self.listed))}"
            )
        described = [each for each in pool if each.files and _describes_other_files(each)]
        return described or [each for each in pool if not each.files]

    def only(self, candidates: list[Input], metadata: Metadata) -> Input:
        """Return the one of the `candidates` that is meant, unless they are all treated alike."""
        position = metadata.get("position")
        chosen = [each for each in candidates if position in (None, each.position)]
        kinds = {str((x.sample, x.treatment, x.settings.scale, x.measured)) for x in chosen}
        if len(kinds) != 1:
            raise HwwbellError(
                f"cannot be told to be one of the datasets of '{candidates[0].sample}', which are "
                "treated differently; write its place among them, from 0, as 'position' in its "
                "metadata"
            )
        return chosen[0]


BATCH = 100_000
NO_IDS: Columns = {"hash": np.zeros(0, np.uint64), "id": np.zeros(0, np.int64)}
"""An empty table of known ids, which has each event's `id` and the `hash` of its lepton pair."""


def joined_ids(parts: list[Columns]) -> Columns:
    """Join some tables of known ids, and sort the result by hash."""
    known = concatenated([NO_IDS, *parts])
    order = np.argsort(known["hash"], kind="stable")
    return {name: values[order] for name, values in known.items()}


def ids_of(events: ak.Array, known: Columns) -> Array:
    """Return the events' ids. An event that is not among the `known` gets its hash as its id."""
    hashes = pair_hashes(events)
    first, end = (np.searchsorted(known["hash"], hashes, side) for side in ("left", "right"))
    ids, is_known = (hashes // 2).astype(np.int64), end > first
    ids[is_known] = known["id"][first[is_known]]
    return ids


def ids_in_file(
    path: str, reading: Reading, preselection: Preselection, entries: tuple[int, int] | None = None
) -> Columns:
    """Return the ids of a file's `entries`, or of all. A file that stores its own gives none."""
    parts = []
    with opened(path, reading) as file:
        source = file.source()
        if has_stored_ids(source.header):
            return NO_IDS
        ranges = [entries] if entries else source.ranges(BATCH)
        for events in file.stream(ranges, skim=lambda leptons, count: np.zeros(count, bool)):
            kept = preselection.could_pass(record.leptons(events), len(events))
            event_id = record.flat(events["event_id"])
            parts.append({"hash": pair_hashes(events)[kept], "id": event_id[kept]})
    return joined_ids(parts)
