"""What to simulate: the settings of `hwwbell simulate`."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from hwwbell.physics.cuts import Cuts, Window
from hwwbell.settings import Name, Positive, Settings, read_yaml, validate

__all__ = ["BUNDLE", "Recipe", "read_recipes"]

BUNDLE = Path(__file__).parents[1] / "events" / "recipes.yaml"

HardQuantity = Literal[
    "leading_pt",
    "subleading_pt",
    "max_abs_eta",
    "mll",
    "ptll",
    "mt",
    "leading_b_pt",
    "subleading_b_pt",
]


class HardThinning(Settings):
    """Keep one in so many of the hard processes inside some windows, with that many as weight."""

    when: dict[HardQuantity, Window]
    one_in: pydantic.PositiveInt


class SkimThinning(Settings):
    """The same after the detector simulation, to save space."""

    when: Cuts
    one_in: pydantic.PositiveInt


class Recipe(Settings):
    """One dataset."""

    seed: Annotated[int, pydantic.Field(ge=1, lt=2**15)]
    """Seeds every shard and is part of the event ids, so each dataset needs its own."""
    cross_section: Positive
    """In pb, with branching ratios, before any thinning, slice or skim."""
    pythia: tuple[str, ...] = ()
    """Pythia settings of the hard process."""
    shower: tuple[str, ...] = ()
    """Pythia settings of the shower, where they differ from Pythia's defaults."""
    lhe: Path | None = None
    """A Les Houches file, plain or compressed, to shower in place of Pythia's hard process."""
    lepton_parent: Literal[24, 15] = 24
    """The pair, W or tau, whose decays are forced to an electron and a muon."""
    decays: Literal["isotropic", "sm"] | None = None
    """For a Higgs sample, how its Ws decay."""
    shards: Annotated[int, pydantic.Field(ge=1, le=2**20)] | None = None
    """How many shards to make. Raise it to add events. An LHE file is showered whole without it."""
    shard_size: Annotated[int, pydantic.Field(ge=2, lt=2**24)] = 10_000
    """Hard processes per shard, before thinning."""
    hard_thinning: tuple[HardThinning, ...] = ()
    """Rules applied before the shower. Where several match, their factors multiply."""
    true_pt: Window | None = None
    """Keep only this slice of the boson's pT, in GeV."""
    keep: Literal["preselection", "truth", "all"] = "preselection"
    """Events that could pass the preselection, the truth of all events, or all of everything."""
    skim_thinning: tuple[SkimThinning, ...] = ()
    """Rules applied after the detector simulation."""

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.lhe is None and not (self.pythia and self.shards):
            raise ValueError("give either 'pythia' and 'shards', or 'lhe'")
        if self.lhe is not None and (self.pythia or self.hard_thinning):
            raise ValueError("'pythia' and 'hard_thinning' do not apply to an LHE file")
        return self


class Recipes(Settings):
    """A recipe file."""

    datasets: dict[Name, Recipe]

    @pydantic.model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        if len({recipe.seed for recipe in self.datasets.values()}) < len(self.datasets):
            raise ValueError("two datasets have the same 'seed'")
        return self


def read_recipes(path: Path) -> dict[str, Recipe]:
    """The recipes in a YAML file, with LHE paths taken relative to it."""
    return {
        name: recipe.model_copy(update={"lhe": recipe.lhe and (path.parent / recipe.lhe).resolve()})
        for name, recipe in validate(Recipes, read_yaml(path), path).datasets.items()
    }
