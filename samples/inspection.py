"""`hwwbell inspect`: the format of some event files, their counts, and their possible uses."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Header
from hwwbell.samples.formats.opening import recognise
from hwwbell.samples.formats.settings import NO_SELECTION, Reading
from hwwbell.samples.patterns import list_files
from hwwbell.samples.sources import OpenFile, Source, opened, require_certified

BATCH = 50_000


def _counts(events: ak.Array) -> dict[str, float]:
    """Return the counts and the sum of weights that `inspect` reports, for one batch of events."""
    steps = Preselection().apply(record.detector(events)).steps
    weight = record.generator_weight(events)
    return {
        "sum_of_weights": float(weight.sum()),
        "negative_weights": int((weight < 0).sum()),
        "with_truth": int(np.isfinite(record.flat(events["true_lepton_plus_pt"])).sum()),
        "dilepton": int(steps["leading lepton pT"].sum()),
        "emu": int(steps["electron and muon"].sum()),
    }


def _read_as(file: OpenFile, reading: Reading) -> OpenFile:
    """Return the open file with another `reading`."""
    return replace(file, reading=reading, layout=recognise(file.table, reading))


def _described(file: OpenFile) -> Source:
    """Return a file's header, after trying its first events.

    A fault under the user's own `reading` is an error. A fault under the format's default
    selection is only noted, as the header's `emptied`.
    """
    as_asked = _read_as(file, file.reading.over(NO_SELECTION))
    source = as_asked.source()
    as_asked.checked(file.table.probe)
    try:
        file.checked(file.table.probe)
        return file.source()
    except HwwbellError as error:
        return replace(source, header=replace(source.header, emptied=str(error)))


def _uses(header: Header, with_truth: int, is_measured: bool) -> list[str]:
    """Return the commands and the roles in an analysis for which some files can serve.

    `with_truth` counts their events with four true leptons, and `is_measured` says whether they
    have the objects of a detector.
    """
    is_skim = header.metadata.get("skim") == "preselection"
    possible = {
        "tomography": with_truth > 1 and not is_skim,
        "reconstruct": is_measured,
        "data": is_measured and header.is_data is not False,
        "background": is_measured and not header.is_data,
        "signal": is_measured and with_truth > 0,
    }
    return [use for use, is_possible in possible.items() if is_possible]


def inspect(pattern: str | Path, reading: Reading | None = None) -> dict[str, object]:
    """Say what event files are, and count their events with no identification or trigger.

    Args:
        pattern: A path, a glob, a URL, a text file that lists these, `fileset.json:DATASET` or
            `bundled:NAME`.
        reading: What to take from the files. Each of its keys must apply to every file.

    Returns:
        A dictionary with the files' `format`, their number of `events`, and the generator's
        `sum_of_weights`. `dilepton` counts the events with exactly two leptons of opposite charge
        above 22 and 15 GeV, and `emu` those of them with an electron and a muon. `usable_for` lists
        the commands and roles that the files can serve, and `limit` says what keeps them from more.

    Examples:
        >>> found = hwwbell.inspect("bundled:hww_sm_truth")
        >>> found["events"], found["usable_for"]
        (20000, ['tomography'])
    """
    sources, counts = [], Counter[str]()
    for path in list_files([pattern]):
        with opened(path, reading or Reading()) as file:
            sources.append(_described(file))
            everything = _read_as(file, file.reading.unselected())
            for events in everything.stream(sources[-1].ranges(BATCH)):
                counts.update(_counts(events))
    require_certified(sources)
    header = sources[0].header
    limits = (source.header.unusable or source.header.emptied for source in sources)
    # These two formats become usable once `reading` has the key that their limit names.
    is_measured = header.unusable is None or header.format in ("paper_csv", "nanoaod")
    has_leptons = is_measured or header.format == "lhe"
    stored_sum = header.metadata.get("sum_of_weights") if len(sources) == 1 else None
    return {
        "format": header.format,
        "events": sum(source.events for source in sources),
        "sum_of_weights": None if header.is_data else float(counts["sum_of_weights"]),
        "dilepton": counts["dilepton"] if has_leptons else None,
        "emu": counts["emu"] if has_leptons else None,
        "is_data": header.is_data,
        "units": header.units,
        "negative_weights": counts["negative_weights"],
        "events_with_truth": counts["with_truth"],
        "stored_cross_section": header.metadata.get("cross_section"),
        "stored_sum_of_weights": stored_sum,
        "usable_for": _uses(header, counts["with_truth"], is_measured),
        "limit": next(filter(None, limits), None),
    }
