"""What to simulate: the settings of `hwwbell simulate`."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from hwwbell.physics.cuts import Preselection, Window
from hwwbell.samples.simulation.fakes import FakeLepton
from hwwbell.samples.simulation.pythia_settings import check_decays, check_settings
from hwwbell.samples.simulation.thinning import Thinning
from hwwbell.settings import Name, Positive, Settings, validate
from hwwbell.yaml_files import read_yaml

BUNDLE = Path(__file__).parents[1] / "events" / "recipes.yaml"

HARD_PROCESS_KEYS = ("pythia", "hard_thinning", "lepton_parent", "final_state", "conversion")


class Recipe(Settings):
    """The settings from which `hwwbell simulate` makes one dataset."""

    seed: Annotated[int, pydantic.Field(ge=1, lt=2**15)]
    """The seed of every shard. It is part of the event ids, so each dataset needs its own."""
    cross_section: Positive
    """The cross section in pb, with branching ratios, before any thinning, slice or skim."""
    pythia: tuple[str, ...] = ()
    """Pythia settings of the hard process."""
    shower: tuple[str, ...] = ()
    """Pythia settings of the shower, where they differ from Pythia's defaults."""
    lhe: Path | None = None
    """A Les Houches file, plain or compressed, to shower in place of Pythia's hard process."""
    hepmc: Path | None = None
    """A HepMC 3 or 2 text file of showered events, plain or compressed, for the detector alone."""
    lepton_parent: Literal[24, 15] = 24
    """The PDG id of the two particles, W bosons (24) or taus (15), whose decays are forced to give
    an electron and a muon."""
    final_state: Literal["e_mu", "e_mu_via_tau", "free"] = "e_mu"
    """The forced decays. With `e_mu`, the two parents decay directly to an electron and a muon.
    With `e_mu_via_tau`, one W or both decay through a tau. With `free`, no decay is forced."""
    conversion: Literal["charged_higgs_to_w", "photon_to_leptons", "radiated_electron"] | None = (
        None
    )
    """A change that makes a process which Pythia lacks. `charged_higgs_to_w` reweights tH to Wt.
    `photon_to_leptons` turns the hard photon into a lepton pair. `radiated_electron` lets a W
    boson's muon radiate a photon that passes for an electron."""
    fake_lepton: FakeLepton | None = None
    """Mistake a jet for the second lepton in each event."""
    decays: Literal["isotropic", "sm"] | None = None
    """How the W bosons of a Higgs sample decay: isotropically, or with the Standard Model's spin
    correlations (`sm`)."""
    shards: Annotated[int, pydantic.Field(ge=1, le=2**20)] | None = None
    """The number of shards, the files that the dataset is made of. Raise it to add events. Without
    it, all events of the `lhe` or `hepmc` file are used."""
    shard_size: Annotated[int, pydantic.Field(ge=2, lt=2**24)] = 10_000
    """The number of hard processes per shard, before thinning."""
    hard_thinning: tuple[Thinning, ...] = ()
    """Rules that thin the hard processes before the shower, which saves time."""
    true_pt: Window | None = None
    """Keep only the events whose true pT, of the Higgs boson, W pair or Z, is in this window, in
    GeV."""
    keep: Literal["preselection", "truth", "all"] = "preselection"
    """What is stored: the events that could pass the preselection, only the truth of all events,
    or all events whole."""
    subleading_pt: Annotated[float, pydantic.Field(ge=5, le=15)] = 15.0
    """The lowest lepton threshold that analyses may use, in GeV. Leptons start 10% below it."""
    skim_thinning: tuple[Thinning, ...] = ()
    """Rules that thin the events after the detector simulation, which saves space."""
    truth_shards: pydantic.NonNegativeInt | None = None
    """Only the first so many shards store the true leptons and neutrinos, which take 40% of the
    space. By default all do. A background needs them only for training and closure plots."""

    @property
    def event_file(self) -> Path | None:
        """The user's file of events, if Pythia does not make the hard process."""
        return self.lhe or self.hepmc

    @property
    def loosest_preselection(self) -> Preselection:
        """The loosest preselection that the stored events allow, with room for variations."""
        return Preselection(subleading_pt=self.subleading_pt)

    def _refuse(self, keys: tuple[str, ...], case: str) -> None:
        for key in keys:
            if getattr(self, key) != Recipe.model_fields[key].default:
                raise ValueError(f"'{key}' does not apply {case}")

    @pydantic.model_validator(mode="after")
    def _every_key_applies(self) -> Self:
        if self.hepmc:
            self._refuse(("lhe", "shower", *HARD_PROCESS_KEYS), "to a HepMC file")
        elif self.lhe:
            self._refuse(HARD_PROCESS_KEYS, "to an LHE file")
        elif not (self.pythia and self.shards):
            raise ValueError("give either 'pythia' and 'shards', or 'lhe', or 'hepmc'")
        if self.final_state != "e_mu" or self.conversion:
            self._refuse(("lepton_parent",), "with a 'final_state' or 'conversion'")
        if self.conversion == "charged_higgs_to_w" and self.final_state == "free":
            raise ValueError("'charged_higgs_to_w' needs leptonic decays, not 'final_state: free'")
        if self.keep == "truth":
            self._refuse(("fake_lepton", "subleading_pt", "truth_shards"), "with 'keep: truth'")
        if self.decays:
            self._refuse(("truth_shards",), "to a signal, which is reweighted by its truth")

        forced = [] if self.final_state == "free" else ["forced_decays"]
        check_settings("pythia", self.pythia, ["shower", *forced], self.lepton_parent)
        decayed = ["resonance_decays"] if self.pythia else []
        check_settings("shower", self.shower, ["hard_process", *decayed])
        if self.pythia and self.decays:
            check_decays(self.pythia, self.decays)
        return self


class Recipes(Settings):
    """The content of a recipe file: the recipes by the names of their datasets."""

    datasets: dict[Name, Recipe]
    """Each dataset's recipe, by the name of the folder that its shards are written to."""

    @pydantic.model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        if len({recipe.seed for recipe in self.datasets.values()}) < len(self.datasets):
            raise ValueError("two datasets have the same 'seed'")
        return self


def read_recipes(path: Path) -> dict[str, Recipe]:
    """Read the recipes in a YAML file, with the paths of event files taken relative to it."""
    recipes = validate(Recipes, read_yaml(path), path).datasets
    for name, recipe in recipes.items():
        if recipe.event_file:
            located = (path.parent / recipe.event_file).resolve()
            recipes[name] = recipe.model_copy(update={"lhe" if recipe.lhe else "hepmc": located})
    return recipes
