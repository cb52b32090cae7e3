"""The measurement of the spin state."""

from hwwbell.analysis.records.base import Record


class Quantity(Record):
    """One property of the density matrix."""

    value: float
    """The best fit."""
    standard_model: float
    """The Standard Model's prediction."""
    interval_68: tuple[float, float] | None
    """The 68% interval; null if it is unbounded."""
    interval_95: tuple[float, float] | None
    """The 95% interval; null if it is unbounded."""
    barely_constrained: bool
    """Whether the error exceeds half of the prediction."""


class StateEstimate(Record):
    """The spin state as it is measured in one dataset."""

    quantities: dict[str, Quantity]
    """The measures of the state, by name."""
    i3_above_2_z: float | None
    """The significance of I3 > 2 in the yz plane; withheld if the Standard Model does not fit."""


class Coverage(Record):
    """The share of toys whose 68% interval holds the value that was injected."""

    state: str
    """The state that the toys are drawn from."""
    quantity: str
    """The quantity that is measured."""
    injected: float
    """The quantity's true value."""
    median: float
    """The median of the fitted values."""
    covered: float
    """The share of intervals that hold the true value."""
    nominal: float
    """The share of the toys that an exact interval would cover."""
    toys: int
    """The number of toys."""
    failed: int
    """The number of toys whose fit failed, which count as not covering."""


class StateResult(Record):
    """The Jz = 0 density matrix, from a forward-folding fit."""

    expected: StateEstimate
    """The measurement on Asimov data, with MC statistics."""
    projected: StateEstimate
    """The measurement on Asimov data, without MC statistics."""
    observed: StateEstimate | None = None
    """The measurement on data, after unblinding."""
    unconstrained: list[str]
    """The elements that are not fitted, and are taken as zero."""
    coverage: list[Coverage]
    """The coverage of the intervals, in toys of the projected model."""
    workspace: str
    """The path of the workspace in the output folder."""
