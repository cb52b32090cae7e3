"""Truth-level tomography of event files."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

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
    """The state of all events, or of at most about `limit`, with their generator weights.

    With `reweight`, events that were generated with those decays are taken to the Standard Model.
    """

    for source in sources:
        if source.metadata.get("charges_known") is False:
            source.require_detector()

    def batches() -> Iterator[tuple[Decay, Array]]:
        for source in sources:
            for events in source.stream(source.ranges(BATCH)):
                decay, weight = record.true_decay(events), record.generator_weight(events)
                if not np.isfinite(weight).all():
                    raise HwwbellError(f"{source.path}: has an event weight that is not finite")
                if reweight:
                    weight = weight * template_weight(spin_components(decay, reweight), "entangled")
                yield decay, weight

    state = estimate_state(islice(batches(), limit and -(-limit // BATCH)))
    if state is None:
        raise HwwbellError(
            f"{sources[0].path}: has no events with truth for both leptons and their neutrinos"
        )
    return state
