"""Reduce simulated events to what an analysis needs, in few bytes."""

import awkward as ak
import numpy as np

from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.samples import record
from hwwbell.samples.simulation.recipe import Recipe

__all__ = ["skim"]

JET_PT = 15.0
MANTISSA_BITS = 10
ANGLE_STEP = 2.0**-9


def _rounded(name: str, values: ak.Array) -> ak.Array:
    """Momenta to 0.05% and angles to a milliradian, far inside any detector's resolution."""
    numbers = record.flat(values)
    if name.endswith(("_eta", "_phi")):
        numbers = np.rint(numbers / ANGLE_STEP) * ANGLE_STEP
    elif name.endswith(("_pt", "_mass")):
        mantissa, exponent = np.frexp(numbers)
        numbers = np.ldexp(
            np.rint(mantissa * 2 ** (MANTISSA_BITS + 1)), exponent - MANTISSA_BITS - 1
        )
    return ak.unflatten(numbers, ak.num(values)) if values.ndim > 1 else ak.Array(numbers)


def skim(events: ak.Array, recipe: Recipe) -> tuple[ak.Array, dict[str, float]]:
    """The events to store, and the sums of weights at each step on the way to them."""
    cutflow = {}
    if recipe.true_pt:
        low, high = recipe.true_pt
        events = events[(events["true_pt"] >= low) & (events["true_pt"] < high)]
    preselection, detector = Preselection(), record.detector(events)
    weight = record.flat(events["weight"])
    cutflow["generated"] = float(weight.sum())
    for step, mask in preselection.apply(detector).steps.items():
        cutflow[step] = float(weight[mask].sum())

    loose = preselection.loosened()
    one_in, selected = np.ones(len(events)), loose.apply(detector)
    for rule in recipe.skim_thinning:
        one_in[np.flatnonzero(selected.mask)[passes(selected.events, rule.when)]] *= rule.one_in
    keep = uniform(record.flat(events["event_id"]), Stream.THINNING)[:, 0] * one_in < 1
    if recipe.keep == "preselection":
        keep &= preselection.could_pass(detector.leptons, len(detector))

    stored = recipe.keep != "truth"
    objects = {
        "lepton": (events["lepton_pt"] > loose.subleading_pt) & stored,
        "jet": (events["jet_pt"] > JET_PT) & stored,
    }
    fields = {}
    for name in record.FIELDS:
        kept = objects.get(name.partition("_")[0])
        fields[name] = _rounded(name, (events[name] if kept is None else events[name][kept])[keep])
    fields["weight"] = (weight * one_in)[keep]
    return ak.Array(fields), cutflow
