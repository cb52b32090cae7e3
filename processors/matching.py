"""Find which of a configuration's datasets a chunk from Coffea belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwwbell.errors import HwwbellError
from hwwbell.processors.inputs import Input
from hwwbell.samples.patterns import BUNDLED
from hwwbell.samples.variations import NOMINAL

__all__ = ["Catalogue", "Metadata"]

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
