"""Reduce simulated events to what an analysis needs, in few bytes."""

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.samples import record
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.simulation.thinning import skim_factors

__all__ = ["skim", "thresholds"]

JET_PT = 15.0  # GeV
SIGNIFICANT_BITS = 11
ANGLE_STEP = 2.0**-9


def thresholds(recipe: Recipe) -> dict[str, float]:
    """Return the thresholds of a recipe's skim, in GeV, under the names that a shard stores.

    An event needs an electron and a muon above `lepton_pt` and within `lepton_abs_eta`, with one of
    them above `leading_lepton_pt`. Leptons below `lepton_pt` and jets below `jet_pt` are dropped.
    """
    loose = recipe.loosest_preselection.loosened()
    return {
        "lepton_pt": loose.subleading_pt,
        "leading_lepton_pt": loose.leading_pt,
        "lepton_abs_eta": loose.max_abs_eta,
        "jet_pt": JET_PT,
    }


def _rounded(name: str, values: ak.Array) -> ak.Array:
    """Round momenta to 0.05% and angles to a milliradian, far inside any detector's resolution."""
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
    """Return the sum of weights after each step of the standard preselection."""
    weight = record.flat(events["weight"])
    steps = Preselection().apply(record.detector(events)).steps
    after_steps = {step: float(weight[passed].sum()) for step, passed in steps.items()}
    return {"generated": float(weight.sum())} | after_steps


def skim(events: ak.Array, recipe: Recipe, index: int) -> tuple[ak.Array, dict[str, float]]:
    """Return the events that shard number `index` stores, and its cutflow before any thinning."""
    if recipe.true_pt:
        events = _slice_of_true_pt(events, *recipe.true_pt)
    one_in = skim_factors(recipe.skim_thinning, events)
    keep = uniform(record.flat(events["event_id"]), Stream.THINNING)[:, 0] * one_in < 1
    if recipe.keep == "preselection":
        keep &= recipe.loosest_preselection.could_pass(record.leptons(events), len(events))

    has_truth = recipe.truth_shards is None or index < recipe.truth_shards
    fields = {}
    for name in record.FIELDS:
        values, kind = events[name][keep], name.partition("_")[0]
        if kind in ("lepton", "jet"):
            is_hard = events[f"{kind}_pt"][keep] > thresholds(recipe)[f"{kind}_pt"]
            values = values[is_hard & (recipe.keep != "truth")]
        elif name.startswith(("true_lepton", "true_neutrino")) and not has_truth:
            values = ak.full_like(values, np.nan)
        fields[name] = _rounded(name, values)
    fields["weight"] = (record.flat(events["weight"]) * one_in)[keep]
    return ak.Array(fields), _cutflow(events)
