"""Truth-level tomography of event files, which must not have been cut."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import awkward as ak

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.run import TrueState
from hwwbell.analysis.storage.cache import cached
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum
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

BATCH = 20_000
TOMOGRAPHY_EVENTS = 60_000


class CutSampleError(HwwbellError):
    """The error for events that were cut, whose average therefore does not give the spin state."""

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
    """Fail if the distributions of the events show that some decays are missing."""
    stated = source.metadata.get("generator_cuts", {})
    weight = record.flat(events["weight"])
    if lacking := find_cuts(record.true_momenta(events), decay, weight, stated):
        first_two = ", and with ".join(lacking[:2])  # the rest often follow from them
        raise CutSampleError(source.path, f"lacks the events with {first_two}")


def _refuse_copy(events: ak.Array, source: Source, seen: dict[str, str]) -> None:
    """Fail if a file is a copy of an earlier one, which would make the errors too small.

    `seen` maps a checksum of each earlier file's first events to that file's path.
    """
    if len(events):
        if (start := checksum(record.true_momenta(events[:PROBE]).tobytes())) in seen:
            raise HwwbellError(f"{source.path}: has the same events as {seen[start]}")
        seen[start] = source.path


def uncut_batches(
    sources: Sequence[Source], reweight: Decays | None, limit: int | None
) -> Iterator[tuple[ak.Array, Decay, Array]]:
    """Yield the truth, angles and weights of the files' WW decays, a batch at a time.

    The weights are the generator's. If `reweight` names the decays that the events were generated
    with, the weights also take the events from those decays to the Standard Model's.

    Raises `CutSampleError` if a file says that it is a skim, or if its first events show cuts.
    Files that are too small to show cuts are also tested together. The batches end after about
    `limit` events.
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
    pool, seen, used = list[ak.Array](), dict[str, str](), 0
    for source, number, stored in batches:
        events = _w_decays(stored)
        decay, weight = record.true_decay(events), record.flat(events["weight"])
        if number == 0:
            _refuse_copy(events, source, seen)
            _refuse_cuts(events, decay, source)
        if used < BATCH // 2 and len(events):
            pool.append(events)
        if reweight:
            weight = weight * template_weight(spin_components(decay, reweight), "entangled")
        yield events, decay, weight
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
        reweight: The decays that the events were generated with, if the events are to be
            reweighted from those decays to the Standard Model's.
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
    batches = uncut_batches(files, reweight, limit)
    state = estimate_state((decay, weight) for _, decay, weight in batches)
    if state is None:
        name = files[0].path if files else "no file"
        raise HwwbellError(f"{name}: has no events with truth for both leptons and their neutrinos")
    return state


def uncut_signal(config: Config, signal: Input) -> tuple[tuple[Source, ...], Decays | None]:
    """Return the files for truth-level tomography, and the `reweight` that they need.

    The files are those of the setting `tomography`, or else the `signal`'s own.
    """
    sources = open_files(config.tomography or (), config.reading.shared())
    decays = sources[0].metadata.get("decays") if sources else signal.decays
    return sources or signal.sources, "isotropic" if decays == "isotropic" else None


def _measured(config: Config, signal: Input) -> TrueState | None:
    """Measure the truth-level state. The result is None if the events lack truth or were cut."""
    sources, decays = uncut_signal(config, signal)
    if not any(source.has_truth for source in sources):
        return None
    try:
        state = tomography(sources, reweight=decays, limit=TOMOGRAPHY_EVENTS)
    except CutSampleError:
        return None
    predicted = {"skimmed": False, "c_predicted": coefficients(mean_sm_state())[1:, 1:].tolist()}
    return TrueState.model_validate(state.as_dict() | predicted)


def measure_or_reuse(
    config: Config, inputs: Sequence[Input], uncut_files: dict[str, str], cache: Path
) -> TrueState | None:
    """Return a run's truth-level state beside its prediction, from the cache if that has it.

    `uncut_files` maps the path of each file of the setting `tomography` to its fingerprint.
    """
    signal = next(dataset for dataset in inputs if dataset.sample == config.signal)

    def measure() -> dict[str, bytes]:
        state = _measured(config, signal)
        return {"state.json": state.model_dump_json().encode()} if state else {}

    files = cached(cache, "tomography", (uncut_files, signal.files, signal.treatment), measure)
    return TrueState.model_validate_json(files["state.json"]) if files else None
