"""Checks that the headline test cannot fool itself. All use the model without MC statistics."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from hwwbell.analysis.hypotheses import FINE_BINS, POI
from hwwbell.analysis.inference import Fit, observed_result
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.fitter import covariance
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.stats.significance import discovery, expected_significance, null_fit
from hwwbell.analysis.stats.toys import Ensemble, toy_q0
from hwwbell.analysis.workspaces import sample_name
from hwwbell.physics.arrays import Array
from hwwbell.physics.spin_weights import POPULATIONS
from hwwbell.physics.variations import Slope
from hwwbell.processors.tables import HALVES

__all__ = ["best_mimic", "false_rejections", "higgs_rate", "mismodelling", "separable_states"]

ATLAS_RATE_ERROR = 0.10
"""On the gluon-fusion rate in H -> WW*, at 140/fb: arXiv:2504.07686."""
NOMINAL_Z = 1.645
STATES = 5
"""How many `separable_states` there are."""
MAX_INFLATION = 100.0

State = dict[str, float]
"""A separable state, as the rate of each population template relative to the Standard Model's."""


def _model(workspace: Workspace) -> Model:
    return read_model(surgery.projected(workspace)).projected()


def _split_null(fit: Fit, groups: Any) -> Model:
    """The model with each free rate split into several, for the `groups` of its templates."""
    terms = {
        sample_name(fit.config, x.name): x for x in fit.hypothesis.terms if len(x.templates) > 1
    }

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if sample["name"] not in terms:
            return [sample]
        parts = groups(terms[sample["name"]].templates)
        return [surgery.reshaped(sample, fit.signal(region, x), f":{'+'.join(x)}") for x in parts]

    model = _model(surgery.with_samples(fit.workspace, change))
    return replace(model, upper=np.where([":" in name for name in model.names], 1e3, model.upper))


def _by_fine_bin(templates: tuple[str, ...]) -> list[tuple[str, ...]]:
    size = len(templates) // FINE_BINS
    return [templates[start : start + size] for start in range(0, len(templates), size)]


def _by_population(templates: tuple[str, ...]) -> list[tuple[str, ...]]:
    groups = [tuple(x for x in templates if x.startswith(name)) for name in POPULATIONS]
    return [group for group in groups if group]


def best_mimic(fit: Fit) -> tuple[State, dict[str, Any]]:
    """The separable state on the finer mass grid that comes closest to the Standard Model."""
    model, fine = _model(fit.workspace), _split_null(fit, _by_fine_bin)
    closest = null_fit(fine, fine.asimov()).checked()
    rates = {
        name.partition(":")[2]: x for name, x in zip(fine.names, closest.parameters[0], strict=True)
    }
    state = {name: float(rate) for key, rate in rates.items() if key for name in key.split("+")}
    # The mimic may use the nuisance parameters too, as far as the fit let it.
    truth = np.array(
        [dict(zip(fine.names, closest.parameters[0], strict=True)).get(x, 1.0) for x in model.names]
    )
    data = replace(
        model.dataset(fine.expected(closest.parameters)),
        auxiliary=np.where(model.constrained, truth, model.centre)[None],
    )
    return state, {
        "mass_bins": len(state) // len(POPULATIONS),
        "z_against_finer_null": float(np.sqrt(max(closest.deviance[0], 0))),
        "false_z": float(discovery(model, data).significance()[0]),
        "z_with_unmerged_populations": float(
            expected_significance(_split_null(fit, _by_population))[0]
        ),
    }


def separable_states(mimic: State) -> dict[str, State]:
    """States for pseudo-data. The score was tuned on none of the last four."""
    bins = len(mimic) // len(POPULATIONS)

    def state(rate: Any) -> State:
        return {
            f"{name}_{i}": float(rate(name, i >= bins / 2))
            for name in POPULATIONS
            for i in range(bins)
        }

    return {
        "dephased": state(lambda name, heavy: 1),
        "only |0,0>": state(lambda name, heavy: name == "zero"),
        "only |+,->": state(lambda name, heavy: name == "plus"),
        "transverse at high W* mass": state(lambda name, heavy: (name != "zero") == heavy),
        "best mimic": mimic,
    }


def false_rejections(fit: Fit, name: str, state: State, seed: int) -> dict[str, Any]:
    """Toys of a separable state from one half of the signal, tested with the other's templates."""
    terms = {sample_name(fit.config, term.name): term.templates for term in fit.hypothesis.terms}
    regions, q0 = list(fit.channels), []

    def signal(variation: str) -> Array:
        return np.concatenate(
            [
                sum(rate * fit.signal(r, (x,), variation) for x, rate in state.items())
                for r in regions
            ]
        )

    scale = sum(fit.signal(r, ("dephased",)).sum() for r in regions) / signal("nominal").sum()
    others = np.concatenate(
        [x.background()[0] + fit.signal(r, ("unknown",)) for r, x in fit.channels.items()]
    )
    for index, (for_templates, for_data) in enumerate([HALVES, HALVES[::-1]]):

        def change(
            region: str, sample: surgery.Sample, half: str = for_templates
        ) -> list[surgery.Sample]:
            templates = terms.get(sample["name"])
            return [
                surgery.reshaped(sample, fit.signal(region, templates, half))
                if templates
                else sample
            ]

        model = _model(surgery.with_samples(fit.workspace, change))
        yields = others + (1 if name == "best mimic" else scale) * signal(for_data)
        toys = Ensemble(yields, model.initial).draw(
            model, -(-fit.config.validation_toys // 2), (seed, index)
        )
        start = null_fit(model, model.dataset(yields)).parameters[0]
        q0.append(toy_q0(model, toys, start))
    z = np.sqrt(np.concatenate(q0))
    fitted = z[np.isfinite(z)]
    nominal = float(ndtr(-NOMINAL_Z))
    return {
        "state": name,
        "toys": len(z),
        "failed": len(z) - len(fitted),
        "median_z": float(np.median(fitted)),
        # A toy whose fit failed counts as a rejection.
        "rejected": float(1 - (fitted <= NOMINAL_Z).sum() / len(z)),
        "nominal": nominal,
        "error": (nominal * (1 - nominal) / len(z)) ** 0.5,
    }


def mismodelling(fit: Fit) -> list[dict[str, Any]]:
    """What each slope would fake in data from the null, if the fit did not have it."""
    model, rows = _model(fit.workspace), []
    for name, variation in fit.config.variations.items():
        if isinstance(variation, Slope) and name in model.names:
            data = model.asimov(np.array([model.at(**{POI: 0, name: side}) for side in (1, -1)]))
            blind = model.fixing(np.array(model.names) == name)
            faked = discovery(blind, data).significance()
            worst = int(faked.argmax())
            verdict = observed_result(blind, data.counts[worst])
            rows.append(
                {
                    "variation": name,
                    "false_z": float(faked[worst]),
                    "false_z_when_modelled": float(discovery(model, data).significance().max()),
                    "goodness_of_fit": verdict["goodness_of_fit"],
                    "withheld": verdict["z"] is None,
                }
            )
    return rows


def _inflated(model: Model, factor: float) -> Model:
    scale = np.where(model.constrained, factor, 1)
    return replace(
        model, width=model.width * scale, lower=model.lower * scale, upper=model.upper * scale
    )


def higgs_rate(fit: Fit) -> dict[str, Any]:
    """The expected error on the Higgs rate, and Z if the systematics made it as large as ATLAS's."""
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
