"""Hypotheses as lists of signal templates with coefficients.

pyhf has no 1 - alpha, and RooFit drops a negated template, so a subtracted template is a positive
copy times a factor that is fixed at -1.
"""

from dataclasses import dataclass

__all__ = [
    "ASSUMPTIONS",
    "MINUS_ONE",
    "POI",
    "SQUARE",
    "Hypothesis",
    "Term",
    "coupling_hypothesis",
    "mass_bins",
    "null_hypothesis",
    "state_hypothesis",
]

POI = "alpha"
MINUS_ONE = "minus_one"
SQUARE = "alpha_squared"
FINE_BINS = 3
"""Histograms have this many bins of W* mass in each of the null's."""
ASSUMPTIONS = {
    "separable": "entanglement, given Jz = 0",
    "dephased": "coherence, if the populations are the Standard Model's",
    "longitudinal": "that the one separable state |0,0> is wrong",
    "product": "correlation, which may be classical",
}
"""What rejecting each null shows."""


@dataclass(frozen=True)
class Term:
    """A sum of histogram templates, times a product of parameters."""

    name: str
    templates: tuple[str, ...]
    factors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hypothesis:
    """The signal of a fit. With its parameters at 1, or `vanishing`, it is the Standard Model."""

    terms: tuple[Term, ...]
    null: str
    """The template that it equals at alpha = 0 with the other parameters at 1."""
    parameters: dict[str, tuple[float, float]]
    """The bounds of its own parameters. With any, the fit model's signal rate is left out."""
    vanishing: tuple[str, ...] = ()
    """Those of its parameters that are 0 in the Standard Model."""


def _difference(name: str, plus: str, minus: str, factor: str) -> tuple[Term, Term]:
    return Term(plus, (plus,), (factor,)), Term(name, (minus,), (factor, MINUS_ONE))


def mass_bins(populations: tuple[str, ...], first: int, last: int) -> tuple[str, ...]:
    """The templates of `populations` in the null's mass bins from `first` up to `last`."""
    return tuple(
        f"{x}_{i}" for i in range(FINE_BINS * first, FINE_BINS * last) for x in populations
    )


# The score has no charges among its features, so |+,-> and |-,+> have the same template.
POPULATION_TERMS = {"transverse": ("plus", "minus"), "longitudinal": ("zero",)}
UNKNOWN = Term("without_truth", ("unknown",), ("rate_without_truth",))


def null_hypothesis(null: str, bins: int) -> Hypothesis:
    """null + alpha (entangled - null).

    For `separable` that form is degenerate at alpha = 1, so it is sum(r T) + alpha (entangled -
    dephased), with a free rate r >= 0 for each population in each of `bins` bins of W* mass.
    """
    if null != "separable":
        terms = Term(null, (null,)), *_difference("subtracted", "entangled", null, POI)
        return Hypothesis(terms, null, {})
    rates = [
        Term(f"{name}_{i}", mass_bins(populations, i, i + 1), (f"rate_{name}_{i}",))
        for name, populations in POPULATION_TERMS.items()
        for i in range(bins)
    ] + [UNKNOWN]
    coherence = _difference("subtracted", "entangled", "dephased", POI)
    return Hypothesis((*rates, *coherence), "dephased", {x.factors[0]: (0, 100) for x in rates})


def state_hypothesis(bins: int) -> Hypothesis:
    """A free factor on each of the four kinds of element that the Standard Model state has."""
    rates = [
        Term(x, mass_bins(parts, 0, bins), (f"rate_{x}",)) for x, parts in POPULATION_TERMS.items()
    ]
    terms = (
        *rates,
        UNKNOWN,
        *_difference("subtracted", "entangled", "partly_dephased", POI),
        *_difference("subtracted_dephased", "partly_dephased", "dephased", "double_flip"),
    )
    free = [term.factors[0] for term in (*rates, UNKNOWN)] + ["double_flip"]
    return Hypothesis(terms, "partly_dephased", dict.fromkeys(free, (-20, 20)))


def coupling_hypothesis(coupling: str) -> Hypothesis:
    """A free rate times (Standard Model + alpha interference + `SQUARE` pure), for one coupling.

    pyhf cannot square a parameter, so a scan holds `SQUARE` at alpha^2.
    """
    rate = "rate_signal"
    terms = (
        Term("entangled", ("entangled",), (rate,)),
        Term("up", (f"{coupling}_up",), (rate, POI)),
        Term("down", (f"{coupling}_down",), (rate, POI, MINUS_ONE)),
        Term("pure", (f"{coupling}_pure",), (rate, SQUARE)),
    )
    bounds = {rate: (0.0, 10.0), POI: (-50.0, 50.0), SQUARE: (0.0, 2500.0)}
    return Hypothesis(terms, "entangled", bounds, (POI, SQUARE))
