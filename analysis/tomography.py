"""Truth-level tomography of event files."""

from collections.abc import Iterator, Sequence

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay
from hwwbell.physics.spin_weights import Decays, spin_components, template_weight
from hwwbell.physics.tomography import Tomography, estimate_state
from hwwbell.samples import record
from hwwbell.samples.sources import Source

__all__ = ["tomography"]

BATCH = 20_000


def tomography(
    sources: Sequence[Source], *, reweight: Decays | None = None, limit: int | None = None
) -> Tomography:
    """The state of all events, or of about the first `limit`, with their generator weights.

    With `reweight`, events that were generated with those decays are taken to the Standard Model.
    """

    def batches() -> Iterator[tuple[Decay, Array]]:
        ranges = [(source, *entries) for source in sources for entries in source.ranges(BATCH)]
        seen = 0
        for source, start, stop in ranges:
            events = source.read(start, stop)
            decay, weight = record.true_decay(events), record.flat(events["weight"])
            if reweight:
                weight = weight * template_weight(spin_components(decay, reweight), "entangled")
            yield decay, weight
            seen += stop - start
            if limit and seen >= limit:
                return

    try:
        return estimate_state(batches())
    except HwwbellError as error:
        named = any(str(source.path) in str(error) for source in sources)
        raise HwwbellError(str(error) if named else f"{sources[0].path}: {error}") from error
