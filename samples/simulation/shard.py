"""Produce one shard: hard process, shower, detector, and the skim to what an analysis needs."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
from pydantic import JsonValue

from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.samples import record
from hwwbell.samples.simulation import event_files
from hwwbell.samples.simulation.event_files import EventRun
from hwwbell.samples.simulation.generators import Generators
from hwwbell.samples.simulation.partons.job import HARD_FILE, HardJob
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.simulation.thinning import skim_factors
from hwwbell.samples.sources import open_source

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
    """Return the events whose true pT lies from `low` to below `high`, in GeV."""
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


LARGEST_PYTHIA_SEED = 900_000_000
MAX_LOST = 0.01
IDS_PER_SHARD = 2**24
IDS_PER_DATASET = 2**44

Provenance = dict[str, JsonValue]
"""A recipe as JSON, with a checksum for its file of events, and without the number of shards."""


@dataclass(frozen=True)
class Shard:
    """One file of a dataset, fixed by its recipe and its index."""

    path: Path
    recipe: Recipe
    index: int
    part: EventRun | None
    """This shard's share of the user's file of events, if there is one."""
    provenance: Provenance

    @property
    def first_id(self) -> int:
        """The id of the first event simulated. The others count up from it."""
        return self.recipe.seed * IDS_PER_DATASET + self.index * IDS_PER_SHARD

    def is_done(self) -> bool:
        """Return whether the shard's file exists. Any other file in its place is an error."""
        if not self.path.exists():
            return False
        try:
            made_with = record.read_metadata(self.path)["recipe"]
        except (HwwbellError, KeyError) as error:
            cause = "is damaged, or is no shard that this hwwbell made; move it away"
            raise HwwbellError(f"{self.path}: {cause}") from error
        # A shard made before a key existed was made with that key's default.
        defaults = _provenance(Recipe.model_construct(seed=1, cross_section=1))
        if defaults | made_with != self.provenance:
            raise HwwbellError(f"{self.path}: made with another recipe; choose another folder")
        ids = record.flat(record.read_table(str(self.path), ["event_id"])["event_id"])
        if len(ids) and not 0 <= ids[0] - self.first_id < IDS_PER_SHARD:
            raise HwwbellError(f"{self.path}: holds the events of another shard; move it away")
        return True

    def _simulate(
        self, generators: Generators, folder: Path
    ) -> tuple[ak.Array, float, float | None]:
        """Run the generators in a scratch folder.

        Returns:
            All of the shard's events, the sum of weights that they stand for, and the collision
            energy in GeV. The sum is that before thinning, which the weights only estimate.
        """
        recipe, part = self.recipe, self.part
        state = np.random.SeedSequence([recipe.seed, self.index]).generate_state(5)
        *hard_seeds, detector_seed, shower_seed = (state % LARGEST_PYTHIA_SEED + 1).tolist()
        generators.write_card(folder, seed=detector_seed, lepton_pt=thresholds(recipe)["lepton_pt"])

        path, correction = folder / ("events.hepmc" if recipe.hepmc else HARD_FILE), 1.0
        if part:
            part.write(path)
            given, settings = part.events, part.shower
        else:
            job = hard_job(recipe, hard_seeds)
            hard = generators.hard_process(job, recipe.hard_thinning, folder)
            given, settings, correction = hard.events, recipe.shower, hard.represented / hard.weight
        if part and part.hepmc_version:
            output, energy = generators.detect(path, part.hepmc_version), part.collision_energy
        else:
            output = generators.shower(path, settings, events=given, seed=shower_seed)
            energy = event_files.collision_energy(path)

        source = open_source(str(output))
        if source.events < (1 - MAX_LOST) * given:
            raise HwwbellError(f"only {source.events} of {given} events could be simulated")
        events = source.read(0, source.events)
        events["event_id"] = self.first_id + np.arange(len(events))
        return events, float(ak.sum(events["weight"])) * correction, energy

    def produce(self, generators: Generators) -> int:
        """Simulate the shard, write its file, and return the number of stored events."""
        recipe = self.recipe
        try:
            with tempfile.TemporaryDirectory() as scratch:
                events, sum_of_weights, energy = self._simulate(generators, Path(scratch))
            with_fakes = recipe.fake_lepton.apply(events) if recipe.fake_lepton else events
            stored, cutflow = skim(with_fakes, recipe, self.index)
        except HwwbellError as error:
            raise HwwbellError(f"{recipe.event_file or self.path}: {error}") from error
        metadata = {
            "recipe": self.provenance,
            "generators": generators.versions(),
            "cross_section": recipe.cross_section,
            "sum_of_weights": sum_of_weights,
            "decays": recipe.decays,
            "collision_energy": energy,
            "showered": len(events),
            "cutflow": cutflow,
            "skim": recipe.keep,
            "thresholds": thresholds(recipe),
        }
        record.write_table(self.path, stored, metadata, compact=True)
        return len(stored)


def hard_job(recipe: Recipe, seeds: list[int]) -> HardJob:
    """Return the request for the hard processes of one shard."""
    process = recipe.model_dump(include={"pythia", "lepton_parent", "final_state", "conversion"})
    return HardJob(**process, trials=recipe.shard_size, seeds=seeds)


def _provenance(recipe: Recipe) -> Provenance:
    """Return what a shard stores of its recipe, by which a later run recognises the shard."""
    # Through JSON's text form, which holds infinities as the stored metadata does.
    provenance = json.loads(json.dumps(recipe.model_dump(exclude={"shards", "lhe", "hepmc"})))
    if recipe.event_file:
        with recipe.event_file.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        provenance["lhe" if recipe.lhe else "hepmc"] = checksum
    return provenance


def plan_shards(recipe: Recipe, folder: Path) -> list[Shard]:
    """List all shards of a dataset, whether they are made yet or not."""
    parts: Sequence[EventRun | None] = [None] * (recipe.shards or 0)
    if recipe.lhe:
        parts = event_files.split_lhe(recipe.lhe, recipe.shard_size, recipe.shower)
    elif recipe.hepmc:
        parts = event_files.split_hepmc(recipe.hepmc, recipe.shard_size)
    provenance = _provenance(recipe)
    if recipe.shards and recipe.shards > len(parts):
        raise HwwbellError(
            f"{recipe.event_file}: has events for {len(parts)} shards, not for {recipe.shards}"
        )
    return [
        Shard(folder / f"{index:04d}.parquet", recipe, index, part, provenance)
        for index, part in enumerate(parts[: recipe.shards])
    ]
