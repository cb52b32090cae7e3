"""Truth-level tomography of event files, which must not have been cut."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.run import TrueState
from hwwbell.analysis.storage.cache import cached
from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.physics.arrays import Array
from hwwbell.physics.entanglement import Tomography, estimate_state
from hwwbell.physics.frames import Decay
from hwwbell.physics.missing_decays import find_cuts
from hwwbell.physics.states import Decays, mean_sm_state, spin_components, template_weight
from hwwbell.physics.wigner import coefficients
from hwwbell.processors.inputs import Input
from hwwbell.samples import record
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import PROBE, Source

if TYPE_CHECKING:
    from hwwbell.analysis.stages.selection import Selection

__all__ = [
    "CutSampleError",
    "gell_mann",
    "measure_or_reuse",
    "tomography",
    "uncut_batches",
    "uncut_signal",
]

BATCH = 20_000
TOMOGRAPHY_EVENTS = 60_000


class CutSampleError(HwwbellError):
    """The events have been through cuts, so their average is not the state."""

    def __init__(self, path: str, cuts: str) -> None:
        super().__init__(path, cuts)
        self.path, self.cuts = path, cuts

    def __str__(self) -> str:
        return (
            f"{self.path}: {self.cuts}. Cuts bias the spin state, so none is given; "
            "tomography needs events with no skim and no generator cuts on the leptons"
        )


def _w_decays(events: ak.Array) -> ak.Array:
    """Return the truth and generator weight of the events in which two Ws decay to leptons."""
    masses = [record.flat(events[f"true_neutrino_{charge}_mass"]) for charge in ("plus", "minus")]
    is_of_ws = (masses[0] == 0) & (masses[1] == 0)  # NaN without truth, and positive for taus
    weighted = ak.with_field(events, record.generator_weight(events), "weight")
    return record.take(weighted, ["weight", *record.TRUTH_FIELDS], is_of_ws)


def _refuse_cuts(events: ak.Array, decay: Decay, source: Source) -> None:
    stated = source.metadata.get("generator_cuts", {})
    weight = record.flat(events["weight"])
    if lacking := find_cuts(record.true_momenta(events), decay, weight, stated):
        first_two = ", and with ".join(lacking[:2])  # the rest often follow from them
        raise CutSampleError(source.path, f"lacks the events with {first_two}")


def _refuse_copy(events: ak.Array, source: Source, seen: dict[bytes, str]) -> None:
    """Fail on a copy of a file, which would halve the variance.

    `seen` has the files by their first events.
    """
    if len(events):
        first_events = record.true_momenta(events[:PROBE]).tobytes()
        if (start := hashlib.sha256(first_events).digest()) in seen:
            raise HwwbellError(f"{source.path}: has the same events as {seen[start]}")
        seen[start] = source.path


def uncut_batches(
    sources: Sequence[Source], limit: int | None = None
) -> Iterator[tuple[ak.Array, Decay]]:
    """Yield the truth, weights and angles of the files' WW decays, a batch at a time.

    Raises `CutSampleError` if a file says that it is a skim, or if its first events show cuts.
    Files too small to show them are also tested together. It ends after about `limit` events.
    """
    for source in sources:
        if source.metadata.get("charges_known") is False:
            source.require_detector()
        if source.metadata.get("skim") == "preselection":
            raise CutSampleError(source.path, "is a skim, with only the preselected events")
    batches = (
        (source, number, stored)
        for source in sources
        for number, stored in enumerate(source.unselected().stream(source.ranges(BATCH)))
    )
    pool, seen, used = list[ak.Array](), dict[bytes, str](), 0
    for source, number, stored in batches:
        events = _w_decays(stored)
        decay = record.true_decay(events)
        if number == 0:
            _refuse_copy(events, source, seen)
            _refuse_cuts(events, decay, source)
        if used < BATCH // 2 and len(events):
            pool.append(events)
        yield events, decay
        used += len(events)
        if limit and used >= limit:
            break
    if len(pool) > 1:
        pooled = ak.concatenate(pool)
        _refuse_cuts(pooled, record.true_decay(pooled), sources[0])


def tomography(
    sources: Sequence[Source | Path | str] | Source | Path | str,
    *,
    reweight: Decays | None = None,
    limit: int | None = None,
) -> Tomography:
    """Measure the spin state of the two W bosons at truth level, with the generator weights.

    Args:
        sources: Files from `open_files`, or the patterns that it takes.
        reweight: The decays that the events were generated with, to take them from those to the
            Standard Model.
        limit: About the most events to use; all by default.

    Returns:
        The density matrix. `measures()` gives I3, the negativity and others with their errors,
        and `as_dict()` adds the Gell-Mann coefficients.

    Raises:
        HwwbellError: If the files have no truth, or are a skim, or were generated with cuts on the
            leptons. The average over such events is not the state.

    >>> state = hwwbell.tomography(hwwbell.open_files("bundled:hww_sm_truth"))
    >>> value, error = state.measures()["i3_xy"]
    >>> state.events, value - 2 * error > 1.9
    (20000, True)
    """
    files: list[Source] = []
    for named in [sources] if isinstance(sources, Source | Path | str) else sources:
        files += [named] if isinstance(named, Source) else open_files(named)

    def weighted_decays() -> Iterator[tuple[Decay, Array]]:
        for events, decay in uncut_batches(files, limit):
            weight = record.flat(events["weight"])
            if reweight:
                weight = weight * template_weight(spin_components(decay, reweight), "entangled")
            yield decay, weight

    state = estimate_state(weighted_decays())
    if state is None:
        name = files[0].path if files else "no file"
        raise HwwbellError(f"{name}: has no events with truth for both leptons and their neutrinos")
    return state


def uncut_signal(config: Config, signal: Input) -> tuple[tuple[Source, ...], Decays | None]:
    """Return the files for truth-level tomography, and their decays if those need reweighting."""
    sources = open_files(config.tomography or (), config.reading.shared())
    decays = sources[0].metadata.get("decays") if sources else signal.decays
    return sources or signal.sources, "isotropic" if decays == "isotropic" else None


def gell_mann(config: Config, signal: Input) -> dict[str, Any] | None:
    """Measure the truth-level state, and put the prediction beside it.

    The result is None if the events lack truth or were cut.
    """
    sources, decays = uncut_signal(config, signal)
    if not any(source.has_truth for source in sources):
        return None
    try:
        state = tomography(sources, reweight=decays, limit=TOMOGRAPHY_EVENTS)
    except CutSampleError:
        return None
    predicted = coefficients(mean_sm_state())[1:, 1:]
    return state.as_dict() | {"skimmed": False, "c_predicted": predicted.tolist()}


def measure_or_reuse(
    config: Config, selection: "Selection", uncut_files: dict[str, str], cache: Path
) -> TrueState | None:
    """Return the state of `gell_mann`, from the cache if that has it for these files.

    `uncut_files` has the fingerprint of each file.
    """
    signal = next(part for part in selection.inputs if part.sample == config.signal)
    key = digest(uncut_files, [chunk.key for chunk in selection.nominal(config.signal)])

    def measure() -> dict[str, bytes]:
        return {"state.json": json.dumps(gell_mann(config, signal)).encode()}

    state = json.loads(cached(cache, "tomography", key, measure)["state.json"])
    return state and TrueState(**state)
