"""Truth-level tomography of event files."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from hwwbell.analysis.config import Config
from hwwbell.analysis.stages.inputs import Part
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay
from hwwbell.physics.spin_weights import Decays, spin_components, template_weight
from hwwbell.physics.states import mean_sm_state
from hwwbell.physics.tomography import Tomography, estimate_state
from hwwbell.physics.wigner import coefficients
from hwwbell.samples import record
from hwwbell.samples.patterns import open_files
from hwwbell.samples.sources import Source

__all__ = ["gell_mann", "tomography", "uncut_signal"]

BATCH = 20_000
TOMOGRAPHY_EVENTS = 60_000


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


def uncut_signal(config: Config, signal: Part) -> tuple[tuple[Source, ...], Decays | None]:
    """The files for truth-level tomography, and whether to reweight them from isotropic decays."""
    sources = open_files(config.tomography or (), config.reading)
    decays = sources[0].metadata.get("decays") if sources else signal.dataset.decays
    return sources or signal.dataset.sources, "isotropic" if decays == "isotropic" else None


def gell_mann(config: Config, signal: Part) -> dict[str, Any] | None:
    """The truth-level state beside the prediction."""
    sources, decays = uncut_signal(config, signal)
    if not any(source.has_truth for source in sources):
        return None
    state = tomography(sources, reweight=decays, limit=TOMOGRAPHY_EVENTS)
    return state.as_dict() | {
        "skimmed": any(source.metadata.get("skim") == "preselection" for source in sources),
        "c_predicted": coefficients(mean_sm_state())[1:, 1:].tolist(),
    }
