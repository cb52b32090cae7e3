"""Importance sampling: keep one in N of some events, and give each survivor N times its weight.

The same rules serve before the shower and before storing. N is a whole number and the chance to be
kept is exactly 1 / N, so no rule can bias a yield: a poor one only makes it noisier. The variance
of a test in which an event counts with u is least if N is proportional to 1 / |weight x u|.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import awkward as ak
import numpy as np
import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Window, passes
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.expressions import Expression, evaluate, names_in
from hwwbell.physics.features import FEATURES, Dileptons
from hwwbell.samples import record
from hwwbell.samples.simulation.partons.particles import BOTTOM, CHARGED_LEPTONS, GLUON, NEUTRINOS
from hwwbell.settings import Settings, suggestion

Particle = tuple[int, float, float, float, int]
"""A final particle's hard process, counted from 0, and its pT in GeV, eta, phi and PDG id."""
TRACKER_ETA = 2.5
B_MOMENTA = ("leading_b_pt", "subleading_b_pt", "leading_central_b_pt", "subleading_central_b_pt")
QUANTITIES = (*FEATURES, *B_MOMENTA, "max_abs_eta", "third_pt", "weight")


class Thinning(Settings):
    """A rule that keeps one in so many events, each with the weight of all that it stands for.

    The factors of all rules that match an event are multiplied, and the product is rounded to a
    whole number of at least 1. A rule can name any built-in feature, and `weight`, `max_abs_eta`,
    `third_pt`, `leading_b_pt`, `subleading_b_pt`, `leading_central_b_pt` and
    `subleading_central_b_pt`.
    """

    when: dict[str, Window] = {}
    """The windows that an event must lie in for the rule to apply. Without any, it always does."""
    one_in: pydantic.PositiveInt | Expression
    """The rule's factor: a number, or a formula such as `(1 + (mll / 60)**2) * 5 / weight`."""

    @pydantic.model_validator(mode="after")
    def _can_be_evaluated(self) -> Self:
        names = names_in(str(self.one_in))
        for name in {*self.when, *names} - {*QUANTITIES}:
            raise ValueError(f"unknown quantity '{name}'; {suggestion(name, QUANTITIES)}")
        if not names and not 0 < evaluate(str(self.one_in), np.asarray, 1)[0] < np.inf:
            raise ValueError("'one_in' must be a finite number above 0")
        return self


def _factors(rules: Sequence[Thinning], seen: Detector, bottoms: Objects, weight: Array) -> Array:
    """Return each event's thinning factor N, which is 1 for one without two leptons or a weight.

    The first two of an event's leptons in `seen` are its pair. `bottoms` are the b quarks, or the
    jets that hold one.
    """
    size, event = len(seen), seen.leptons.event
    two = seen.leptons[np.arange(len(event)) - np.searchsorted(event, event) < 2].hardest_first()
    first, second, third = two.nth(0, size), two.nth(1, size), seen.leptons.nth(2, size)
    central = bottoms[abs(bottoms.eta) < TRACKER_ETA]
    b_pts = [each.nth(rank, size).pt for each in (bottoms, central) for rank in (0, 1)]
    own = dict(zip(B_MOMENTA, b_pts, strict=True), weight=abs(weight))
    own["max_abs_eta"] = np.maximum(abs(first.eta), abs(second.eta))
    is_counted = np.isin(abs(third.label), CHARGED_LEPTONS) & (abs(third.eta) < TRACKER_ETA)
    own["third_pt"] = third.pt * is_counted
    applies = (second.pt > 0) & (weight != 0)
    pairs = Dileptons(first, second, seen.jets, seen.met_x, seen.met_y, own)[applies]

    product, rows = np.ones(size), np.flatnonzero(applies)
    for rule in rules:
        inside = passes(pairs, rule.when)
        factor = evaluate(str(rule.one_in), pairs.value, len(pairs))[inside]
        if len(bad := factor[~(np.isfinite(factor) & (factor >= 0))]):
            raise HwwbellError(f"'one_in: {rule.one_in}' is {bad[0]:g} for some events")
        product[rows[inside]] *= factor
    return np.maximum(np.rint(product), 1)


def hard_factors(
    rules: Sequence[Thinning], weights: list[float], particles: list[Particle]
) -> Array:
    """Return the thinning factor N of each hard process, whose quarks and gluons count as jets.

    Of more than two charged leptons, the pair is the two hardest that a tracker would see. With
    fewer, the hardest other particles stand in, since they may be mistaken for leptons.
    """
    event, pt, eta, phi, pdg = np.transpose(particles)
    final, size = Objects(event.astype(int), pt, eta, phi, pdg).hardest_first(), len(weights)
    is_unseen = np.isin(abs(final.label), NEUTRINOS)
    met = [final.total(is_unseen * final.pt * part(final.phi), size) for part in (np.cos, np.sin)]
    seen, kind = final[~is_unseen], abs(final.label[~is_unseen])
    if rules and seen.count(size).min() < 2:
        raise HwwbellError("'hard_thinning' needs two visible particles in each hard process")
    order = np.lexsort((abs(seen.eta) >= TRACKER_ETA, ~np.isin(kind, CHARGED_LEPTONS), seen.event))
    jets = replace(seen, label=kind == BOTTOM)[(kind <= BOTTOM) | (kind == GLUON)]
    detector = Detector(seen[order], jets, met[0], met[1])
    return _factors(rules, detector, jets[jets.label], np.array(weights))


def skim_factors(rules: Sequence[Thinning], events: ak.Array) -> Array:
    """Return the thinning factor N of each detected event, from its two hardest leptons."""
    seen = record.detector(events)
    bottoms = seen.jets[abs(record.flat(events["jet_flavour"])) == BOTTOM]
    return _factors(rules, seen, bottoms, record.flat(events["weight"]))
