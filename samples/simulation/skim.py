"""Reduce simulated events to what an analysis needs, in few bytes."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.samples import record
from hwwbell.samples.simulation.recipe import Recipe

__all__ = ["Thresholds", "skim", "thresholds"]

JET_PT = 15.0  # GeV
SIGNIFICANT_BITS = 11
ANGLE_STEP = 2.0**-9


@dataclass(frozen=True)
class Thresholds:
    """What a skim stores. Momenta are in GeV."""

    lepton_pt: float
    """Softer leptons are dropped, and an event needs an electron and a muon above it."""
    leading_lepton_pt: float
    """An event needs one lepton above this."""
    lepton_abs_eta: float
    """The leptons that an event needs are within this."""
    jet_pt: float
    """Softer jets are dropped."""


def thresholds(recipe: Recipe) -> Thresholds:
    """Those of a recipe's shards."""
    loose = recipe.loosest_preselection.loosened()
    return Thresholds(loose.subleading_pt, loose.leading_pt, loose.max_abs_eta, JET_PT)


def _rounded(name: str, values: ak.Array) -> ak.Array:
    """Momenta to 0.05% and angles to a milliradian, far inside any detector's resolution."""
    numbers = record.flat(values)
    if name.endswith(("_eta", "_phi")):
        numbers = np.rint(numbers / ANGLE_STEP) * ANGLE_STEP
    elif name.endswith(("_pt", "_mass")):
        mantissa, exponent = np.frexp(numbers)
        numbers = np.ldexp(np.rint(mantissa * 2**SIGNIFICANT_BITS), exponent - SIGNIFICANT_BITS)
    return ak.unflatten(numbers, ak.num(values)) if values.ndim > 1 else ak.Array(numbers)


def _slice_of_true_pt(events: ak.Array, low: float, high: float) -> ak.Array:
    true_pt = record.flat(events["true_pt"])
    if np.isnan(true_pt).mean() > 0.01:
        raise HwwbellError("'true_pt' cannot slice events that lack two true leptons and neutrinos")
    return events[(true_pt >= low) & (true_pt < high)]


def _cutflow(events: ak.Array) -> dict[str, float]:
    """The sum of weights after each step of the standard preselection."""
    weight, steps = (
        record.flat(events["weight"]),
        Preselection().apply(record.detector(events)).steps,
    )
    after_steps = {step: float(weight[passed].sum()) for step, passed in steps.items()}
    return {"generated": float(weight.sum())} | after_steps


def _thinning_factor(events: ak.Array, recipe: Recipe) -> Array:
    """For each event, one in how many like it is kept."""
    selected = recipe.loosest_preselection.loosened().apply(record.detector(events))
    one_in, entries = np.ones(len(events)), np.flatnonzero(selected.mask)
    for rule in recipe.skim_thinning:
        one_in[entries[passes(selected.events, rule.when)]] *= rule.one_in
    return one_in


def skim(events: ak.Array, recipe: Recipe) -> tuple[ak.Array, dict[str, float]]:
    """The events to store, and the sums of weights at each step on the way to them."""
    if recipe.true_pt:
        events = _slice_of_true_pt(events, *recipe.true_pt)
    one_in = _thinning_factor(events, recipe)
    keep = uniform(record.flat(events["event_id"]), Stream.THINNING)[:, 0] * one_in < 1
    if recipe.keep == "preselection":
        keep &= recipe.loosest_preselection.could_pass(record.leptons(events), len(events))

    lowest, with_detector = thresholds(recipe), recipe.keep != "truth"
    stored_objects = {
        "lepton": (events["lepton_pt"] > lowest.lepton_pt) & with_detector,
        "jet": (events["jet_pt"] > lowest.jet_pt) & with_detector,
    }
    fields = {}
    for name in record.FIELDS:
        values, kind = events[name], name.partition("_")[0]
        if kind in stored_objects:
            values = values[stored_objects[kind]]
        fields[name] = _rounded(name, values[keep])
    fields["weight"] = (record.flat(events["weight"]) * one_in)[keep]
    return ak.Array(fields), _cutflow(events)
