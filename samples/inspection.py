"""What a file is, what it holds, and what it can be used for."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import naming
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import open_files

__all__ = ["inspect"]

BATCH = 50_000


def inspect(pattern: str | Path, reading: Reading | None = None) -> dict[str, Any]:
    """Counts over all files of `pattern`, with no identification, isolation or trigger."""
    sources = open_files([pattern], (reading or Reading()).unselected())
    header, totals = sources[0].header, np.zeros(5)
    is_measured = header.unusable is None or header.format == "paper_csv"
    for source in sources:
        ranges = source.ranges(BATCH)
        for (start, _), events in zip(ranges, source.stream(ranges), strict=True):
            with naming(source.path):
                check_events(
                    events
                    if is_measured
                    else ak.with_field(ak.with_field(events, 0, "met_pt"), 0, "met_phi"),
                    start,
                )
            steps, weight = (
                Preselection().apply(record.detector(events)).steps,
                record.generator_weight(events),
            )
            known = np.isfinite(record.flat(events["true_lepton_plus_pt"]))
            totals += [x.sum() for x in (weight, weight < 0, known, *list(steps.values())[-2:])]
    negative, with_truth, dilepton, emu = totals[1:].astype(int).tolist()
    uses = ["tomography"] * (with_truth > 1)
    if is_measured:
        uses += ["reconstruct", *(["data"] if header.is_data is not False else [])]
        uses += ["background"] * (not header.is_data) + ["signal"] * (with_truth > 0)
    has_leptons = is_measured or header.format == "lhe"
    return {
        "format": header.format,
        "events": sum(source.events for source in sources),
        "sum_of_weights": None if header.is_data else float(totals[0]),
        "dilepton": dilepton if has_leptons else None,
        "emu": emu if has_leptons else None,
        "is_data": header.is_data,
        "units": header.units,
        "negative_weights": negative,
        "events_with_truth": with_truth,
        "stored_cross_section": header.metadata.get("cross_section"),
        "stored_sum_of_weights": header.metadata.get("sum_of_weights")
        if len(sources) == 1
        else None,
        "usable_for": uses,
        "limit": header.unusable,
    }
