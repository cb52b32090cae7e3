"""The measurement of the spin state."""

from hwwbell.analysis.records.base import Record

__all__ = ["Coverage", "Quantity", "StateEstimate", "StateResult"]


class Quantity(Record):
    """One property of the density matrix."""

    value: float
    """The best fit."""
    standard_model: float
    """The prediction."""
    interval_68: tuple[float, float] | None
    """Null if it is unbounded."""
    interval_95: tuple[float, float] | None
    """Likewise."""
    barely_constrained: bool
    """Whether the error exceeds half of the prediction."""


class StateEstimate(Record):
    """The state, from one dataset."""

    quantities: dict[str, Quantity]
    """By name."""
    i3_above_2_z: float | None
    """The significance of I3 > 2 in the yz plane; withheld if the Standard Model does not fit."""


class Coverage(Record):
    """How often the 68% intervals of toys hold the value that was injected."""

    state: str
    """What the toys are drawn from."""
    quantity: str
    """What is measured."""
    injected: float
    """Its true value."""
    median: float
    """Its median fit."""
    covered: float
    """The share of intervals that hold the true value."""
    nominal: float
    """What that share should be."""
    toys: int
    """Their number."""
    failed: int
    """Those whose fit failed. They count as not covering."""


class StateResult(Record):
    """The Jz = 0 density matrix, from a forward-folding fit."""

    expected: StateEstimate
    """On Asimov data, with MC statistics."""
    projected: StateEstimate
    """The same without."""
    observed: StateEstimate | None = None
    """After unblinding."""
    unconstrained: list[str]
    """What is not fitted, and is taken as zero."""
    coverage: list[Coverage]
    """From toys of the projected model."""
    workspace: str
    """Its path in the folder."""
