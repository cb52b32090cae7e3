"""Produce one shard: hard process, shower, detector, skim."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.samples import record
from hwwbell.samples.simulation.generators import Generators
from hwwbell.samples.simulation.lhe import LhePart, collision_energy, split_lhe
from hwwbell.samples.simulation.recipe import Recipe
from hwwbell.samples.simulation.skim import skim
from hwwbell.samples.sources import open_source

__all__ = ["Shard", "plan_shards"]

LARGEST_PYTHIA_SEED = 900_000_000
MAX_LOST = 0.01


@dataclass(frozen=True)
class Shard:
    """One file of a dataset, fixed by its recipe and its index."""

    path: Path
    recipe: Recipe
    index: int
    lhe: LhePart | None
    provenance: dict[str, Any]
    """All that determines the dataset's events. The number of shards does not."""

    def is_done(self) -> bool:
        """Whether the file exists. One from another recipe is an error, and is left alone."""
        if not self.path.exists():
            return False
        if record.read_metadata(self.path).get("recipe") != self.provenance:
            raise HwwbellError(f"{self.path}: made with another recipe; choose another folder")
        return True

    def produce(self, generators: Generators) -> int:
        """Write the file and return the number of events in it."""
        recipe = self.recipe
        state = np.random.SeedSequence([recipe.seed, self.index]).generate_state(5)
        seeds = (state % LARGEST_PYTHIA_SEED + 1).tolist()
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if self.lhe:
                (folder / "hard.lhe").write_bytes(self.lhe.text())
                hard: dict[str, Any] = {"events": self.lhe.events}
            else:
                job = {
                    "pythia": recipe.pythia,
                    "lepton_parent": recipe.lepton_parent,
                    "thinning": [rule.model_dump() for rule in recipe.hard_thinning],
                    "trials": recipe.shard_size,
                    "seeds": seeds[:3],
                    "output": "hard.lhe",
                }
                hard = generators.hard_process(job, folder)
            output = generators.shower(
                folder, list(recipe.shower), events=hard["events"], seeds=(seeds[3], seeds[4])
            )
            source, energy = open_source(str(output)), collision_energy(folder / "hard.lhe")
            events = source.read(0, source.events)
        if len(events) < (1 - MAX_LOST) * hard["events"]:
            raise HwwbellError(
                f"{self.path}: Pythia showered only {len(events)} of {hard['events']} events"
            )
        events["event_id"] = (recipe.seed << 44) + (self.index << 24) + np.arange(len(events))
        sum_of_weights = float(ak.sum(events["weight"]))
        if not self.lhe:
            # The number tried is known exactly, where the weights of those kept only estimate it.
            sum_of_weights *= hard["tried"] / max(hard["weight"], 1)
        stored, cutflow = skim(events, recipe)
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
        }
        record.write_table(self.path, stored, metadata, compact=True)
        return len(stored)


def plan_shards(recipe: Recipe, folder: Path) -> list[Shard]:
    """All shards of a dataset, done or not."""
    # Through JSON's text form, which holds infinities as the stored metadata does.
    provenance = json.loads(json.dumps(recipe.model_dump(exclude={"shards", "lhe"})))
    parts: list[LhePart | None] = [None] * (recipe.shards or 0)
    if recipe.lhe:
        parts = [*split_lhe(recipe.lhe, recipe.shard_size)[: recipe.shards]]
        with recipe.lhe.open("rb") as file:
            provenance["lhe"] = hashlib.file_digest(file, "sha256").hexdigest()
    return [
        Shard(folder / f"{index:04d}.parquet", recipe, index, part, provenance)
        for index, part in enumerate(parts)
    ]
