"""Hypotheses, as lists of signal templates times parameters.

pyhf has no 1 - alpha, and RooFit drops a negated template. So a subtracted template is a positive
copy, times a factor that is fixed at -1.
"""

from dataclasses import dataclass, field

from hwwbell.physics.arrays import Array

POI = "alpha"
"""The parameter of interest: 0 for the null and 1 for the Standard Model."""
MINUS_ONE = "minus_one"
SIGNAL_RATE = "signal_rate"
RATE_BOUNDS = (0.0, 10.0)
SQUARE = "alpha_squared"
ENTANGLED = "entangled"
"""The Standard Model's template."""

# cabinetry stacks samples by name. In this order the subtracted copy lies below the axis, and what
# is seen of the signal is (1 - alpha) null under alpha Standard Model.
SUBTRACTED_TERM, NULL_TERM, STANDARD_TERM = "minus", "null", "sm"


@dataclass(frozen=True, eq=False)
class SeparableState:
    """A separable spin state of the W pair: a mixture of polarisations without coherence."""

    rates: Array
    """The state's rates on the refined grid of W masses: see `physics.separable_states`."""
    rate_without_truth: float = 1.0
    """The rate of the events that cannot be reweighted, such as those with W -> tau."""
    margin: float = 0.0
    """The share of the Standard Model that is mixed into the template, which widens a null."""


Template = str | SeparableState
"""A signal template: one of `states.TEMPLATES` or of the couplings', or a mixture."""


@dataclass(frozen=True)
class Term:
    """One sample of the signal in a workspace: a template times a product of parameters."""

    name: str
    template: Template
    factors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hypothesis:
    """The signal of a fit, which is the sum of its terms.

    The signal equals the Standard Model's when the parameters named in `vanishing` are 0 and all
    others are 1.
    """

    terms: tuple[Term, ...]
    null: Template
    """The template that the signal equals at alpha = 0, with its other parameters at 1."""
    parameters: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The bounds of the parameters that the hypothesis adds. If there are any, they take the
    place of the fit model's signal rate."""
    vanishing: tuple[str, ...] = ()
    """The parameters whose Standard Model value is 0."""


STANDARD_MODEL = Hypothesis((Term(STANDARD_TERM, ENTANGLED, (POI,)),), ENTANGLED)
"""The Standard Model's signal alone, for the comparisons with data that test no null."""
HIGGS_RATE = Hypothesis(STANDARD_MODEL.terms, ENTANGLED, {POI: RATE_BOUNDS})
"""The Standard Model's signal, with alpha as its rate in place of the fit model's."""


def null_hypothesis(null: Template, *, free_rate: bool = False) -> Hypothesis:
    """Return the signal alpha x Standard Model + (1 - alpha) x `null`.

    With `free_rate` the whole is times a free rate, whatever the fit model says of the signal.
    """
    rate = (SIGNAL_RATE,) if free_rate else ()
    terms = (
        Term(NULL_TERM, null, rate),
        Term(STANDARD_TERM, ENTANGLED, (*rate, POI)),
        Term(SUBTRACTED_TERM, null, (*rate, POI, MINUS_ONE)),
    )
    return Hypothesis(terms, null, dict.fromkeys(rate, RATE_BOUNDS))


def strength_hypothesis(null: Template) -> Hypothesis:
    """Return the signal alpha x Standard Model + (a free rate - alpha) x `null`.

    These are the signals of `null_hypothesis` with a free rate, so Z is the same. But alpha is the
    Standard Model's signal strength and not its fraction, which makes the yields linear in it. The
    likelihood is then close to a parabola, and alpha has an upper limit.
    """
    terms = (
        Term(NULL_TERM, null, (SIGNAL_RATE,)),
        Term(STANDARD_TERM, ENTANGLED, (POI,)),
        Term(SUBTRACTED_TERM, null, (POI, MINUS_ONE)),
    )
    return Hypothesis(terms, null, {SIGNAL_RATE: RATE_BOUNDS})


def state_hypothesis(*, free_without_truth: bool) -> Hypothesis:
    """Return the signal with a free factor on each of four kinds of density-matrix element.

    These are the two populations; the coherences of |0,0> with the others (alpha), which are
    entangled - partly_dephased; and that of |+,-> with |-,+>, which is partly_dephased - dephased.
    The events without truth may get a fifth.
    """
    without_truth = ("rate_without_truth",) if free_without_truth else ()
    terms = (
        Term("transverse", "transverse_part", ("rate_transverse",)),
        Term("longitudinal", "longitudinal_part", ("rate_longitudinal",)),
        Term("without_truth", "unknown", without_truth),
        Term(STANDARD_TERM, ENTANGLED, (POI,)),
        Term("cancel_partly_dephased", "partly_dephased", (POI, MINUS_ONE)),
        Term("partly_dephased", "partly_dephased", ("double_flip",)),
        Term("cancel_dephased", "dephased", ("double_flip", MINUS_ONE)),
    )
    free = ("rate_transverse", "rate_longitudinal", *without_truth, "double_flip")
    return Hypothesis(terms, "partly_dephased", dict.fromkeys(free, (-20.0, 20.0)))


def coupling_hypothesis(coupling: str) -> Hypothesis:
    """Return a free rate x (Standard Model + alpha x interference + `SQUARE` x pure coupling).

    pyhf cannot square a parameter, so a scan holds `SQUARE` at alpha^2.
    """
    terms = (
        Term(STANDARD_TERM, ENTANGLED, (SIGNAL_RATE,)),
        Term("up", f"{coupling}_up", (SIGNAL_RATE, POI)),
        Term("down", f"{coupling}_down", (SIGNAL_RATE, POI, MINUS_ONE)),
        Term("pure", f"{coupling}_pure", (SIGNAL_RATE, SQUARE)),
    )
    bounds = {SIGNAL_RATE: RATE_BOUNDS, POI: (-50.0, 50.0), SQUARE: (0.0, 2500.0)}
    return Hypothesis(terms, ENTANGLED, bounds, vanishing=(POI, SQUARE))
