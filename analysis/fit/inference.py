"""One test, from its histograms to its numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwwbell.analysis.config import Config, Test
from hwwbell.analysis.fit.fit_model import FitModel
from hwwbell.analysis.fit.hypotheses import ASSUMPTIONS, Hypothesis, null_hypothesis
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.workspaces import build_workspace, sample_name
from hwwbell.analysis.stages.channels import channel_names
from hwwbell.analysis.stats import surgery
from hwwbell.analysis.stats.diagnostics import pulls, ranking
from hwwbell.analysis.stats.fitter import covariance
from hwwbell.analysis.stats.intervals import alpha_interval, expected_limits, observed_limit
from hwwbell.analysis.stats.model import Model, Workspace, read_model
from hwwbell.analysis.stats.significance import (
    discovery,
    expected_significance,
    exposure_for,
    null_fit,
)
from hwwbell.analysis.stats.toys import toy_goodness_of_fit
from hwwbell.analysis.storage.histogram_file import read_histograms
from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.processors.rows import HALVES

__all__ = [
    "Fit",
    "diagnose",
    "hypothesis_of",
    "noise_floor",
    "observed_result",
    "prepare",
    "summarise",
]

MAX_LUMINOSITY = 1e6
"""Per fb. A significance that is not reached by then counts as never reached."""
SCAN = (10, 20, 40, 80, 139, 200, 300, 450, 700, 1000, 1500, 2000, 3000)
MIN_GOODNESS_OF_FIT = 0.05
GOODNESS_TOYS = 1000


@dataclass(frozen=True)
class Fit:
    """A hypothesis with its templates and the workspace made of them."""

    config: Config
    key: str
    hypothesis: Hypothesis
    channels: dict[str, Templates]
    workspace: Workspace

    def signal(self, region: str, templates: tuple[str, ...], variation: str = "nominal") -> Array:
        """The yields of a sum of signal templates."""
        return self.channels[region].sums(self.config.signal, templates, variation)[0]


def prepare(
    config: Config, key: str, hypothesis: Hypothesis, model: FitModel, stored: bytes, folder: Path
) -> tuple[Fit, dict[str, bytes]]:
    """Build one fit from a file of histograms, and the files that belong in the output `folder`."""
    names = channel_names(config, key)
    histograms = read_histograms(stored, names.values())
    channels = {region: Templates.of(config, name, histograms) for region, name in names.items()}
    for channel in channels.values():
        _check_statistics(channel, hypothesis.null)
    workspace, files = build_workspace(
        hypothesis, list(channels.values()), model, folder / "fits" / key
    )
    placed = {f"fits/{key}/{name}": content for name, content in files.items()}
    return Fit(config, key, hypothesis, channels, workspace), placed


def hypothesis_of(config: Config, test: Test) -> Hypothesis:
    """What one of the configuration's tests fits."""
    return null_hypothesis(test.against, len(config.separable.mass_edges) + 1)


def _effective(sums: Array) -> Array:
    return np.divide(sums[0] ** 2, sums[1], out=np.zeros_like(sums[0]), where=sums[1] > 0)


def _check_statistics(channel: Templates, null: str) -> None:
    """Refuse a hypothesis that rests on a few events where the signal matters."""
    config = channel.config
    if config.regions[channel.region].role == "control":
        return
    sums = {name: channel.sums(config.signal, (name,)) for name in ("entangled", null)}
    largest = np.max([values for values, _ in sums.values()], axis=0)
    # A bin matters once its signal is a tenth of the Poisson error.
    matters = largest >= 0.1 * np.sqrt(np.maximum(channel.total(), 0))
    for name, template in sums.items():
        effective = _effective(template)
        for position in np.flatnonzero(
            matters & (largest > 0) & (effective < config.min_effective_events)
        ):
            raise HwwbellError(
                f"region '{channel.region}', bin {position + 1}: the '{name}' template of "
                f"'{config.signal}' has {effective[position]:.1f} effective events, under "
                f"'min_effective_events'; use fewer bins, more events, or isotropic decays"
            )


def noise_floor(fit: Fit) -> float:
    """Projected Z when alpha leads from one half of the entangled sample to the other.

    The null keeps all its freedom. The two halves take no variations, which would cancel.
    """
    halves = {
        sample_name(fit.config, x): h
        for x, h in zip(("subtracted", "entangled"), HALVES, strict=True)
    }

    def change(region: str, sample: surgery.Sample) -> list[surgery.Sample]:
        if sample["name"] not in halves:
            return [sample]
        factors = [modifier for modifier in sample["modifiers"] if modifier["type"] == "normfactor"]
        yields = fit.signal(region, ("entangled",), halves[sample["name"]])
        return [sample | {"data": yields, "modifiers": factors}]

    workspace = surgery.with_samples(surgery.projected(fit.workspace), change)
    return float(expected_significance(read_model(workspace).projected())[0])


def observed_result(model: Model, counts: Array) -> dict[str, Any]:
    """alpha, and Z, which is withheld unless the Standard Model's state fits the data."""
    data = model.dataset(counts)
    test = discovery(model, data)
    z, best = float(test.significance()[0]), test.free.parameters
    entangled = null_fit(model, data, value=1.0).checked()
    p_value, failed = toy_goodness_of_fit(model.entangled(), entangled, GOODNESS_TOYS)
    return {
        "z": z if p_value >= MIN_GOODNESS_OF_FIT else None,
        "goodness_of_fit": p_value,
        "failed_toys": failed,
        "alpha": float(best[0, model.poi]),
        "alpha_error": float(covariance(model, data, best)[0, model.poi, model.poi] ** 0.5),
    }


def _stack(fit: Fit, channel: Templates) -> dict[str, Any]:
    config = fit.config
    hypotheses = {"entangled": "entangled", "null": fit.hypothesis.null}
    sums = {key: channel.sums(config.signal, (name,)) for key, name in hypotheses.items()}
    visible = config.unblind or config.regions[channel.region].role == "control"
    return {
        "region": channel.region,
        "observable": channel.observable,
        "edges": channel.edges.tolist(),
        "backgrounds": {
            name: channel.sums(name)[0].tolist() for name in config.with_role("background")
        },
        **{key: values[0].tolist() for key, values in sums.items()},
        "mc_error": np.sqrt(channel.background()[1] + sums["entangled"][1]).tolist(),
        "effective_events": {
            hypotheses[key]: {
                "total": float(_effective(x.sum(axis=1, keepdims=True))[0]),
                "bins": _effective(x).tolist(),
            }
            for key, x in sums.items()
        },
        "data": next(
            (channel.sums(x)[0].tolist() for x in config.with_role("data") if visible), None
        ),
    }


def summarise(fit: Fit, test: Test) -> dict[str, Any]:
    """A test's entry in `results.json`."""
    model, luminosity = read_model(fit.workspace), fit.config.luminosity
    variants = {
        "expected": model,
        "projected": model.projected(),
        "statistics_only": model.statistics_only(),
    }
    points = np.unique([*SCAN, luminosity]).astype(float)
    curves = {name: expected_significance(x, points / luminosity) for name, x in variants.items()}
    crossings = exposure_for(variants["projected"], (3, 5), MAX_LUMINOSITY / luminosity)
    result = {
        "name": test.key,
        "observable": test.observable,
        "null": test.against,
        "shows": ASSUMPTIONS[test.against],
        "regions": list(test.regions),
        **{f"{name}_z": float(curve[points == luminosity][0]) for name, curve in curves.items()},
        "noise_floor": noise_floor(fit),
        **{
            f"luminosity_{z}sigma": x and x * luminosity
            for z, x in zip((3, 5), crossings, strict=True)
        },
        "workspace": f"fits/{test.key}/workspace.json",
        "cabinetry_config": f"fits/{test.key}/cabinetry.yaml",
        "scan": {"luminosity": points.tolist(), **{name: x.tolist() for name, x in curves.items()}},
        "channels": [_stack(fit, channel) for channel in fit.channels.values()],
    }
    if fit.config.unblind:
        result["observed"] = observed_result(model, model.observed_counts)
    return result


def diagnose(fit: Fit) -> dict[str, Any]:
    """Pulls, ranking and bounds on alpha, on data that are Asimov until unblinded."""
    model = read_model(fit.workspace)
    # A composite null's rates are nearly degenerate, and are the hypothesis and not a nuisance.
    ranked = ranking(model, model.observed(), skip=fit.hypothesis.parameters)
    return {
        "pulls": pulls(model, model.observed()),
        "ranking": ranked,
        "alpha_interval": alpha_interval(model, model.observed()),
        "separable_fraction_limit": {
            "expected": expected_limits(model),
            "projected": expected_limits(model.projected()),
            "observed": observed_limit(model, model.observed()) if fit.config.unblind else None,
        },
    }
