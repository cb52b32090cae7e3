"""Checks that the headline test cannot fool itself.

Toys use the model as written, which is what data are tested with. Everything else uses the model
without MC statistics, in which a flaw shows more.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from hwwbell.analysis.fit.calibration import SIZE
from hwwbell.analysis.fit.hypotheses import FINE_BINS, POI
from hwwbell.analysis.fit.inference import MIN_GOODNESS_OF_FIT, Fit
from hwwbell.analysis.fit.workspaces import sample_name
from hwwbell.analysis.stages.inputs import NOMINAL
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.fitter import covariance
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.stats.significance import discovery, expected_significance, null_fit
from hwwbell.analysis.stats.toys import BLOCK, Ensemble, toy_deviances, toy_q0
from hwwbell.physics.arrays import Array
from hwwbell.physics.spin_weights import POPULATIONS
from hwwbell.physics.variations import Slope
from hwwbell.processors.rows import HALVES

__all__ = ["STATES", "best_mimic", "false_rejections", "higgs_rate", "mismodelling"]

ATLAS_RATE_ERROR = 0.10
"""On the gluon-fusion rate in H -> WW*, at 140/fb: arXiv:2504.07686."""
STATES: dict[str, Callable[[str, bool], bool] | None] = {
    "dephased": lambda population, heavy: True,
    "only |0,0>": lambda population, heavy: population == "zero",
    "only |+,->": lambda population, heavy: population == "plus",
    "transverse at high W* mass": lambda population, heavy: (population != "zero") == heavy,
    "best mimic": None,
}
"""Separable states for pseudo-data, by which populations they have in the heavier or lighter half
of the mass bins. The score was tuned on none of them."""
MAX_INFLATION = 100.0

State = dict[str, float]
"""A separable state, as the rate of each population template relative to the Standard Model's."""


def _model(workspace: Workspace) -> Model:
    return read_model(surgery.projected(workspace)).projected()


def _of_half(fit: Fit, half: str) -> Workspace:
    """The workspace with the signal's templates from one half of its events, or from all."""
    terms = {sample_name(fit.config, term.name): term.templates for term in fit.hypothesis.terms}

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        templates = terms.get(sample["name"])
        return [
            surgery.reshaped(sample, fit.signal(region, templates, half)) if templates else sample
        ]

    return surgery.with_samples(fit.workspace, change)


def _split_null(fit: Fit, groups: Any, half: str = NOMINAL) -> Model:
    """The model with each free rate split into several, for the `groups` of its templates."""
    terms = {sample_name(fit.config, x.name): x.templates for x in fit.hypothesis.terms}

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if len(terms.get(sample["name"], ())) < 2:
            return [sample]
        parts = groups(terms[sample["name"]])
        return [
            surgery.reshaped(sample, fit.signal(region, x, half), f":{'+'.join(x)}") for x in parts
        ]

    model = _model(surgery.with_samples(_of_half(fit, half), change))
    return replace(model, upper=np.where([":" in name for name in model.names], 1e3, model.upper))


def _by_fine_bin(templates: tuple[str, ...]) -> list[tuple[str, ...]]:
    size = len(templates) // FINE_BINS
    return [templates[start : start + size] for start in range(0, len(templates), size)]


def _by_population(templates: tuple[str, ...]) -> list[tuple[str, ...]]:
    groups = [tuple(x for x in templates if x.startswith(name)) for name in POPULATIONS]
    return [group for group in groups if group]


def _mimic(fit: Fit, half: str) -> tuple[State, float]:
    """The separable state on the finer mass grid closest to the Standard Model, and its Z."""
    fine = _split_null(fit, _by_fine_bin, half)
    closest = null_fit(fine, fine.asimov()).checked()
    rates = {
        x.partition(":")[2]: rate for x, rate in zip(fine.names, closest.parameters[0], strict=True)
    }
    state = {name: float(rate) for key, rate in rates.items() if key for name in key.split("+")}
    return state, float(np.sqrt(max(closest.deviance[0], 0)))


def _yields(fit: Fit, state: State, half: str) -> Array:
    """The expected data if the signal is in `state`."""
    return np.concatenate(
        [
            channel.background()[0]
            + sum(
                rate * fit.signal(region, (x,), half)
                for x, rate in (state | {"unknown": 1}).items()
            )
            for region, channel in fit.channels.items()
        ]
    )


def _false_z(model: Model, yields: Array) -> float:
    """The median Z of data with that expectation, signed as the fitted alpha is."""
    test = discovery(model, model.dataset(yields))
    size = np.sqrt(max(test.null.checked().deviance[0] - test.free.checked().deviance[0], 0))
    return float(np.copysign(size, test.free.parameters[0, model.poi]))


def best_mimic(fit: Fit) -> dict[str, Any]:
    """How far the best separable mimic of the Standard Model gets past the null.

    Its many rates also pick out the templates' noise. So it is found on each half of the signal
    and tried on the other; trying it on the events that it was found on gives an upper bound.
    """
    state, distance = _mimic(fit, NOMINAL)
    tried = [
        _false_z(_model(_of_half(fit, other)), _yields(fit, _mimic(fit, half)[0], other))
        for half, other in (HALVES, HALVES[::-1])
    ]
    return {
        "mass_bins": len(state) // len(POPULATIONS),
        "z_against_finer_null": distance,
        "z_by_half": [float(expected_significance(_model(_of_half(fit, x)))[0]) for x in HALVES],
        "false_z": max(float(np.mean(tried)), 0.0),
        "false_z_by_half": tried,
        "false_z_upper_bound": max(
            _false_z(_model(fit.workspace), _yields(fit, state, NOMINAL)), 0.0
        ),
        "z_with_unmerged_populations": float(
            expected_significance(_split_null(fit, _by_population))[0]
        ),
    }


def _state(fit: Fit, name: str, half: str) -> State:
    """One of `STATES`, at the Standard Model's yield. The mimic is found on `half`."""
    if (rate := STATES[name]) is None:
        return _mimic(fit, half)[0]
    bins = len(fit.config.separable.fine_edges()) + 1
    state = {f"{x}_{i}": float(rate(x, i >= bins / 2)) for x in POPULATIONS for i in range(bins)}
    empty = _yields(fit, {}, NOMINAL).sum()
    scale = (_yields(fit, dict.fromkeys(state, 1), NOMINAL).sum() - empty) / (
        _yields(fit, state, NOMINAL).sum() - empty
    )
    return {template: scale * value for template, value in state.items()}


def false_rejections(fit: Fit, name: str, calibration: dict[str, Any]) -> dict[str, Any]:
    """Toys of a separable state from one half of the signal, tested with the other's templates."""
    written, q0 = read_model(fit.workspace), []
    for index, (for_templates, for_data) in enumerate([HALVES, HALVES[::-1]]):
        model = replace(read_model(_of_half(fit, for_templates)), width=written.width)
        yields = _yields(fit, _state(fit, name, for_templates), for_data)
        seed, count = (list(STATES).index(name), index), -(-fit.config.validation_toys // 2)
        toys = Ensemble(yields, model.initial).draw(model, count, seed)
        q0.append(toy_q0(model, toys, null_fit(model, model.dataset(yields)).parameters[0]))
    z = np.sqrt(np.concatenate(q0))
    fitted = z[np.isfinite(z)]
    return {
        "state": name,
        "toys": len(z),
        "failed": len(z) - len(fitted),
        "median_z": float(np.median(fitted)),
        # A toy whose fit failed counts as a rejection.
        "rejected": float(np.mean(~(z <= calibration["threshold"]))),
        "rejected_asymptotically": float(np.mean(~(z <= -ndtri(SIZE)))),
        "nominal": SIZE,
        "error": (SIZE * (1 - SIZE) / len(z)) ** 0.5,
    }


def mismodelling(fit: Fit) -> list[dict[str, Any]]:
    """What each slope would fake in data from the null, if the fit did not have it."""
    model, rows = _model(fit.workspace), []
    good_fits = toy_deviances(model.entangled(), model.initial, BLOCK)
    for name, variation in fit.config.variations.items():
        if isinstance(variation, Slope) and name in model.names:
            data = model.asimov(np.array([model.at(**{POI: 0, name: side}) for side in (1, -1)]))
            blind = model.fixing(np.array(model.names) == name)
            faked = discovery(blind, data).significance()
            worst = int(faked.argmax())
            # Median data add the expectation's misfit to the deviance that a good fit has.
            misfit = null_fit(blind, data[[worst]], value=1.0).checked().deviance[0]
            p_value = float(np.mean(good_fits >= misfit + np.nanmedian(good_fits)))
            rows.append(
                {
                    "variation": name,
                    "false_z": float(faked[worst]),
                    "false_z_when_modelled": float(discovery(model, data).significance().max()),
                    "goodness_of_fit": p_value,
                    "withheld": p_value < MIN_GOODNESS_OF_FIT,
                }
            )
    return rows


def _inflated(model: Model, factor: float) -> Model:
    scale = np.where(model.constrained, factor, 1)
    return replace(
        model, width=model.width * scale, lower=model.lower * scale, upper=model.upper * scale
    )


def higgs_rate(fit: Fit) -> dict[str, Any]:
    """The expected error on the Higgs rate, and Z if systematics made it as large as ATLAS's."""
    entangled = sample_name(fit.config, "entangled")
    others = {sample_name(fit.config, term.name) for term in fit.hypothesis.terms} - {entangled}

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if (
            sample["name"] == entangled
        ):  # with no other signal and no other factor, alpha is the rate
            kept = [m for m in sample["modifiers"] if m["type"] != "normfactor" or m["name"] == POI]
            return [sample | {"modifiers": kept}]
        return [] if sample["name"] in others else [sample]

    rate, test = _model(surgery.with_samples(fit.workspace, change)), _model(fit.workspace)

    def error(factor: float) -> float:
        model = _inflated(rate, factor)
        return float(
            covariance(model, model.asimov(), model.initial[None])[0, model.poi, model.poi] ** 0.5
        )

    factor: float | None = 1.0
    if error(1) < ATLAS_RATE_ERROR:
        reachable = error(MAX_INFLATION) > ATLAS_RATE_ERROR
        factor = (
            brentq(lambda x: error(x) - ATLAS_RATE_ERROR, 1, MAX_INFLATION, xtol=1e-3)
            if reachable
            else None
        )
    return {
        "error": error(1),
        "atlas_error": ATLAS_RATE_ERROR,
        "inflation": factor,
        "inflated_z": factor and float(expected_significance(_inflated(test, factor))[0]),
        # A harsher match, in which the statistical errors grow as well.
        "diluted_z": float(expected_significance(test)[0]) * min(error(1) / ATLAS_RATE_ERROR, 1),
    }
