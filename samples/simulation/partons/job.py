"""What hwwbell asks of the generator environment, and its answer. Both travel as JSON."""

from dataclasses import dataclass

__all__ = ["Job", "Summary"]


@dataclass(frozen=True)
class Job:
    """One shard's hard processes. The first five fields are the recipe's."""

    pythia: list[str]
    lepton_parent: int
    final_state: str
    conversion: str | None
    trials: int
    thinning: list[tuple[dict[str, tuple[float, float]], int]]
    """Each rule's windows by quantity, and its factor."""
    seeds: list[int]
    """For the thinning and the decays made here, and for Pythia in each half of the trials."""
    output: str


@dataclass
class Summary:
    """The counts that normalise a shard."""

    events: int = 0
    """Written to the file."""
    weight: float = 0.0
    """The sum of their weights."""
    represented: float = 0.0
    """What that sum would be without thinning, which `weight` only estimates."""
