"""The messages between hwwbell and the generator environment, which travel as JSON."""

from dataclasses import dataclass

HARD_FILE = "hard.lhe"
"""The Les Houches file that a job writes into its working folder."""
QUESTION = "thin:"
"""A printed line that starts with this word asks for the thinning factors of a batch of trials.

It holds the arguments `weights` and `particles` of `thinning.hard_factors`.
"""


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


@dataclass
class HardCounts:
    """The counts that normalise a shard."""

    events: int = 0
    """The number of events in the Les Houches file."""
    weight: float = 0.0
    """The sum of those events' weights."""
    represented: float = 0.0
    """The sum of weights without thinning, which `weight` only estimates."""
