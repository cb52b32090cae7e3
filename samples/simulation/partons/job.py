"""The messages between hwwbell and the generator environment, which travel as JSON."""

from dataclasses import dataclass

__all__ = ["QUESTION", "HardCounts", "HardJob", "Trials"]

QUESTION = "thin:"
"""A printed line that starts so holds `Trials`, and is answered with their thinning factors."""


@dataclass(frozen=True)
class HardJob:
    """The request for one shard's hard processes. The first four fields are the recipe's."""

    pythia: list[str]
    lepton_parent: int
    final_state: str
    conversion: str | None
    trials: int
    seeds: list[int]
    """One seed for the thinning and hwwbell's decays, and Pythia's for each half of the trials."""
    output: str


@dataclass(frozen=True)
class Trials:
    """A batch of hard processes that await their thinning factors."""

    weights: list[float]
    particles: list[tuple[int, float, float, float, int]]
    """Each final particle's trial within the batch, pT in GeV, eta, phi and PDG id."""


@dataclass
class HardCounts:
    """The counts that normalise a shard."""

    events: int = 0
    """The number of events in the Les Houches file."""
    weight: float = 0.0
    """The sum of those events' weights."""
    represented: float = 0.0
    """The sum of weights without thinning, which `weight` only estimates."""
