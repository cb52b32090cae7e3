"""Measure the Jz = 0 density matrix by forward folding.

The fit scales four kinds of element of the Standard Model state, each keeping its dependence on the
W masses. Every measure of the state is then a ratio of two linear functions of the four factors,
(form . factors) / (trace . factors), so Fieller's theorem gives its interval from their covariance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from hwwbell.analysis.config import STATE, Config
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import POI, state_hypothesis
from hwwbell.analysis.fit.likelihood import Fit, read_channels
from hwwbell.analysis.fit.observed import goodness_of_fit
from hwwbell.analysis.fit.outcome import fit_folder
from hwwbell.analysis.fit.templates import Histograms
from hwwbell.analysis.records.state import Coverage, Quantity, StateEstimate, StateResult
from hwwbell.analysis.records.tests import MIN_GOODNESS_OF_FIT
from hwwbell.analysis.stats.fitter import Fits, covariance, fit
from hwwbell.analysis.stats.model import Data, Model
from hwwbell.analysis.stats.toys import Ensemble
from hwwbell.physics.arrays import Array
from hwwbell.physics.entanglement import measures
from hwwbell.physics.states import JZ_ZERO, mean_sm_state

FACTORS = ("rate_transverse", "rate_longitudinal", POI, "double_flip")
FACTOR_OF_ELEMENT = np.array([[0, 2, 3], [2, 1, 2], [3, 2, 0]])
"""The factor that scales each element of the density matrix of |+,->, |0,0> and |-,+>."""
BEST_PLANE = "i3_yz"
"""The Standard Model's best plane, fixed beforehand so that there is no trial factor."""
CLASSICAL_BOUND = 2.0
UNCONSTRAINED = (
    "the difference between the |+,-> and |-,+> populations",
    "the difference between their coherences with |0,0>",
    "the imaginary parts of all coherences",
)
INJECTED = {
    "Standard Model": (1, 1, 1, 1),
    "half the coherence": (1, 1, 0.5, 0.5),
    "more longitudinal": (0.6, 1.26, 0.8, 0.5),
}
"""The factors of the states from which toys test the intervals."""
FEW_WITHOUT_TRUTH = 0.005
"""Under this share of the signal, events without truth keep their rate: no fit could measure it."""
WEAK = 0.5
"""An element whose error exceeds this share of its Standard Model value is barely constrained."""


@dataclass(frozen=True)
class Ratio:
    """A measure of the spin state, (form . f) / (trace . f), as a function of the fitted factors f.

    `form`, `trace` and f each have one entry for each of `FACTORS`.
    """

    form: Array
    trace: Array

    def __call__(self, factors: Array) -> Array:
        """Return the measure for `factors` of the shape (..., factor)."""
        return factors @ self.form / (factors @ self.trace)

    def pull(self, value: Array | float, factors: Array, matrix: Array) -> Array:
        """Return by how many standard deviations the fitted measure exceeds `value`.

        With l = form - value x trace, the pull is l . f / sqrt(l^T V l). The factors f have the
        shape (..., factor), and their covariance V, `matrix`, the shape (..., factor, factor).
        """
        line = self.form - value * self.trace
        return factors @ line / np.sqrt(line @ matrix @ line)

    def interval(self, factors: Array, matrix: Array, z: float) -> tuple[float, float] | None:
        """Return the values with a pull of at most `z`; None if they are not a bounded interval.

        pull^2 = z^2 is the quadratic equation square v^2 - 2 cross v + constant = 0 in the value v.
        """
        spread = np.outer(factors, factors) - z**2 * matrix
        square, cross = self.trace @ spread @ self.trace, self.form @ spread @ self.trace
        constant = self.form @ spread @ self.form
        if square <= 0:
            return None
        half_width = np.sqrt(max(cross**2 - square * constant, 0))
        return (cross - half_width) / square, (cross + half_width) / square


def _ratios() -> dict[str, Ratio]:
    """Return the measures that are reported, by name."""
    block, (plus, zero, minus) = np.ix_(JZ_ZERO, JZ_ZERO), JZ_ZERO
    pieces, standard = np.zeros((len(FACTORS), 9, 9)), mean_sm_state()[block]
    for index, piece in enumerate(pieces):
        piece[block] = standard * (index == FACTOR_OF_ELEMENT)
    found = measures(pieces)
    # With Jz = 0 the negativity is the sum of the coherences' magnitudes. Each is taken with its
    # Standard Model sign, so that noise cannot add to it; another sign makes this a lower bound.
    forms = {x: found[x] for x in ("longitudinal_fraction", "i3_xy", BEST_PLANE, "negativity")}
    forms["transverse_population"] = pieces[:, plus, plus]
    forms["single_flip_coherence"] = pieces[:, plus, zero]
    forms["double_flip_coherence"] = pieces[:, plus, minus]
    trace = np.trace(pieces, axis1=1, axis2=2)
    return {name: Ratio(form, trace) for name, form in forms.items()}


def _fit_factors(model: Model, data: Data, start: Array | None = None) -> tuple[Array, Array, Fits]:
    """Fit each dataset, and return the factors, their covariance and the fits.

    The factors have the shape (fits, factor), and the covariance (fits, factor, factor).
    """
    index = np.array([model.names.index(name) for name in FACTORS])
    fits = fit(model, data, start)
    matrix = covariance(model, data, fits.parameters, observed=len(data) == 1)
    return fits.parameters[:, index], matrix[:, index[:, None], index], fits


def estimate(model: Model, data: Data) -> StateEstimate:
    """Return the measures of the state with their intervals, from one dataset."""
    (factors,), (matrix,), fits = _fit_factors(model, data)
    fits.checked()
    ratios, quantities = _ratios(), {}
    for name, ratio in ratios.items():
        interval, standard = ratio.interval(factors, matrix, 1.0), float(ratio.form.sum())
        is_weak = interval is None or (interval[1] - interval[0]) / 2 > WEAK * abs(standard)
        quantities[name] = Quantity(
            value=float(ratio(factors)),
            standard_model=standard,
            interval_68=interval,
            interval_95=ratio.interval(factors, matrix, 1.96),
            barely_constrained=bool(is_weak),
        )
    violation = float(ratios[BEST_PLANE].pull(CLASSICAL_BOUND, factors, matrix))
    return StateEstimate(quantities=quantities, i3_above_2_z=max(violation, 0.0))


def coverage(model: Model, toys: int) -> list[Coverage]:
    """Return how often the 68% intervals of toys hold the value of the state that was injected."""
    ratios, rows = _ratios(), []
    for seed, (state, injected) in enumerate(INJECTED.items()):
        truth = model.at(**dict(zip(FACTORS, injected, strict=True)))
        data = Ensemble.of(model, truth).draw(model, toys, (seed,))
        factors, matrix, fits = _fit_factors(model, data, truth)
        for name in ("longitudinal_fraction", "negativity", BEST_PLANE):
            ratio = ratios[name]
            true_value = float(ratio(np.array(injected)))
            covered = fits.converged & (np.abs(ratio.pull(true_value, factors, matrix)) < 1)
            rows.append(
                Coverage(
                    state=state,
                    quantity=name,
                    injected=true_value,
                    median=np.median(ratio(factors)[fits.converged]),
                    covered=covered.mean(),
                    nominal=2 * ndtr(1) - 1,
                    toys=toys,
                    failed=int((~fits.converged).sum()),
                )
            )
    return rows


def state_fit(config: Config, fit_model: FitModel, histograms: Histograms) -> Fit:
    """Build the fit that measures the density matrix.

    The fit's templates are parts of one state and not rival hypotheses, so `equal_yields` does not
    apply to them.
    """
    config = config.model_copy(update={"equal_yields": False})
    channels = read_channels(config, STATE, histograms)
    without_truth = sum(channel.signal("unknown").values.sum() for channel in channels)
    matters = without_truth > FEW_WITHOUT_TRUTH * sum(x.signal().values.sum() for x in channels)
    return Fit.of(state_hypothesis(free_without_truth=matters), channels, fit_model)


def measure_state(prepared: Fit) -> StateResult:
    """Return the expected intervals, their coverage and, after unblinding, the observed ones."""
    model, projected = prepared.written.model, prepared.model.projected()
    toys = prepared.config.validation_toys
    result = StateResult(
        expected=estimate(model, model.asimov()),
        projected=estimate(projected, projected.asimov()),
        unconstrained=list(UNCONSTRAINED),
        coverage=coverage(projected, toys) if toys else [],
        workspace=f"{fit_folder(STATE)}/workspace.json",
    )
    if not prepared.config.unblind:
        return result
    observed = estimate(model, model.observed())
    if goodness_of_fit(prepared)[0] < MIN_GOODNESS_OF_FIT:
        observed = observed.model_copy(update={"i3_above_2_z": None})
    return result.model_copy(update={"observed": observed})
