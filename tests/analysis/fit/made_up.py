"""Fits to histograms that are written by hand, which need no events and no cluster."""

import hist
import numpy as np
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.config import FIT_MODELS
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.processors.rows import QUARTERS

BINS = 5
SIGNAL = {
    "entangled": np.array([500.0, 120, 630, 110, 140]),
    "longitudinal": np.array([700.0, 180, 400, 120, 100]),
}
SHAPES = np.array(
    [[900.0, 1000, 1100, 1200, 1300], [500, 300, 200, 300, 500], [50, 90, 30, 20, 10]]
)
TILT = np.array([0.02, -0.01, 0.0, -0.015, 0.01])
"""What every variation does to every template."""


def histogram(templates, variations=(), mc_error=0.01):
    factors = {"nominal": 1} | dict.fromkeys(QUARTERS, 1)
    for name in variations:
        factors |= {f"{name}_up": 1 + TILT, f"{name}_down": 1 - TILT}
    filled = hist.Hist(
        hist.axis.StrCategory(list(templates)),
        hist.axis.StrCategory(list(factors)),
        hist.axis.Regular(BINS + 2, -1, BINS + 1, flow=False),
        storage=hist.storage.Weight(),
    )
    values = np.array([[np.pad(x * f, 1) for f in factors.values()] for x in templates.values()])
    filled.view()[...] = np.stack([values, (mc_error * values) ** 2], axis=-1)
    return filled


def fit_model(folder, change=None, backgrounds=("ww",)):
    """The default one, with the rates of `backgrounds` alone, and after `change`."""
    model = YAML(typ="safe").load(FIT_MODELS / "default.yaml")
    named = ("hww", *backgrounds)
    model["NormFactors"] = [x for x in model["NormFactors"] if x["Samples"] in named]
    if change:
        change(model)
    YAML().dump(model, folder / "model.yaml")
    return str(folder / "model.yaml")


def configuration(model, backgrounds=("ww",), variations=(), observable="mll", **settings):
    samples = {"hww": {"role": "signal", "datasets": [{"files": "a.root"}]}}
    samples |= {name: {"datasets": [{"files": f"{name}.root"}]} for name in backgrounds}
    base = {
        "samples": samples | settings.pop("samples", {}),
        "models": "bundled",
        "fit_model": model,
        "regions": {"wide": {}},
        "observables": {"mll": {"bins": list(range(BINS + 1))}},
        "tests": [{"observable": observable, "against": "longitudinal", "regions": ["wide"]}],
        "variations": {name: {"kind": "mll_slope", "size": 0.1} for name in variations},
        "state": None,
    }
    return hwwbell.load_config("default", **base | settings)


def made_up_fit(config, scale=1.0, mc_error=0.01):
    """The test against `longitudinal`, with the backgrounds times `scale`."""
    channel, variations = f"wide-{config.tests[0].observable}", config.variations
    histograms = {f"{channel}/hww/nominal": histogram(SIGNAL, variations, mc_error)}
    for name, shape in zip(config.with_role("background"), SHAPES, strict=False):
        histograms[f"{channel}/{name}/nominal"] = histogram(
            {"all": scale * shape}, variations, mc_error
        )
    channels = [Templates.of(config, channel, histograms)]
    return Fit.against("longitudinal", channels, read_fit_model(config))


def modifiers(fit, sample):
    (found,) = [x for x in fit.workspace["channels"][0]["samples"] if x["name"] == sample]
    return {modifier["name"]: modifier["type"] for modifier in found["modifiers"]}
