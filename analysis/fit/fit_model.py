"""Read a fit model: the part of a cabinetry configuration that users write."""

import importlib.util
import json
from collections.abc import Collection, Iterable
from math import inf
from pathlib import Path
from typing import Any

import jsonschema

from hwwbell.analysis.config import FIT_MODELS, Config
from hwwbell.analysis.fit.hypotheses import POI, SIGNAL_RATE
from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion
from hwwbell.yaml_files import read_yaml

FitModel = dict[str, Any]
"""A fit model, as JSON in cabinetry's schema."""
Entry = dict[str, Any]
"""One entry of a fit model, such as one of its `NormFactors` or `Systematics`."""

UNFOLDING, BOOTSTRAP = "unfolding", "bootstrap"
"""The paper's two shape systematics, whose templates hwwbell computes."""
FREE_RATE_BOUNDS = (0, 5)
PYHF_RATE_BOUNDS, PYHF_SYSTEMATIC_BOUNDS = (0, 10), (-5, 5)
APPLIED_KEYS = {
    "Regions": {"Name"},
    "Samples": {"Name", "Data", "DisableStaterror"},
    "Normalization": {"Normalization"},
    "NormPlusShape": {"VariationPath"},
}
"""The keys that count in a region, a sample, and the `Up` and `Down` of each type of systematic.
cabinetry's others describe ntuples, which hwwbell has histogrammed already."""


def names_in(entry: Entry, key: str, default: Iterable[str] = ()) -> list[str]:
    """Return a `Samples` or `Regions` setting as a list."""
    names = entry.get(key, list(default))
    return [names] if isinstance(names, str) else names


def is_flat(systematic: Entry) -> bool:
    """Return whether a systematic changes normalisations only."""
    return systematic["Type"] == "Normalization"


def parameter_of(entry: Entry) -> str:
    """Return the name of an entry's parameter. Systematics that share one are correlated."""
    return entry.get("ModifierName") or entry["Name"]


def is_signal_rate(factor: Entry, config: Config) -> bool:
    """Tell whether a NormFactor scales the signals and no background.

    A factor that names the first signal applies to all signals.
    """
    named = set(names_in(factor, "Samples", config.samples))
    return config.signal in named and named <= set(config.signals)


def has_free_signal_rate(model: FitModel, config: Config) -> bool:
    """Tell whether the fit model has one free rate of the signal, common to all regions.

    The rate counts as free if it starts at 1, is not fixed, and has bounds that include 0 to 5.
    """
    rates = [x for x in model["NormFactors"] if is_signal_rate(x, config) and x["Name"] != POI]
    if len(rates) != 1:
        return False
    (rate,), fixed = rates, [entry["Name"] for entry in model["General"].get("Fixed", [])]
    low, high = rate.get("Bounds", PYHF_RATE_BOUNDS)
    is_plain = "Regions" not in rate and rate.get("Nominal", 1) == 1 and rate["Name"] not in fixed
    return is_plain and low <= 0 and high >= FREE_RATE_BOUNDS[1]


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, with underscores appended until it is not among those that are `taken`."""
    while name in taken:
        name += "_"
    return name


def _check_schema(model: FitModel) -> None:
    # The schema is found without importing cabinetry, which takes seconds.
    package = importlib.util.find_spec("cabinetry")
    assert package and package.origin
    schema = json.loads((Path(package.origin).parent / "schemas" / "config.json").read_bytes())
    fault = jsonschema.exceptions.best_match(jsonschema.Draft7Validator(schema).iter_errors(model))
    if fault:
        place = ".".join(map(str, fault.absolute_path)) or "top level"
        raise HwwbellError(f"{place}: {fault.message}")


def _check_known(place: str, what: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            hint = suggestion(name, choices)
            raise HwwbellError(f"{place}: the analysis has no {what} '{name}'; {hint}")


def _refuse_unapplied_keys(model: FitModel) -> None:
    general = model["General"]
    places = [(entry["Name"], entry, key) for key in ("Regions", "Samples") for entry in model[key]]
    for systematic in model["Systematics"]:
        name, kind = systematic["Name"], systematic["Type"]
        places += [(f"{name}.{side}", systematic[side], kind) for side in ("Up", "Down")]
        if is_flat(systematic) and "Smoothing" in systematic:
            raise HwwbellError(f"{name}: a Normalization has no shape for 'Smoothing'")
    for place, entry, kind in places:
        for key in sorted(entry.keys() - APPLIED_KEYS[kind]):
            raise HwwbellError(
                f"{place}: '{key}' would have no effect; cuts, bins, weights and variations "
                "belong in the analysis's configuration"
            )
    for key in ("InputPath", "HistogramFolder", "VariationPath"):
        if general.get(key):
            raise HwwbellError(f'General.{key}: hwwbell fills in the paths; write ""')


def _check_names(model: FitModel, config: Config) -> None:
    """Fail unless every name that the model uses means one thing, which the analysis has."""
    entries = [*model["NormFactors"], *model["Systematics"]]
    names = [entry["Name"] for entry in entries]
    for entry in entries:
        name = entry["Name"]
        if names.count(name) > 1:
            raise HwwbellError(f"two entries are named '{name}'")
        for part in (entry, entry.get("Smoothing", {})):
            _check_known(name, "sample", names_in(part, "Samples"), config.predicted)
            _check_known(name, "region", names_in(part, "Regions"), config.regions)
        if entry.get("Type") == "NormPlusShape":
            _check_known(name, "variation", [name], [*config.variations, UNFOLDING, BOOTSTRAP])
            if name in config.variations and name in (UNFOLDING, BOOTSTRAP):
                raise HwwbellError(f"'{name}' is the paper's systematic; rename the variation")
        elif name in config.variations:
            raise HwwbellError(f"'{name}' is also a variation, so its Type is NormPlusShape")
    rates = [factor["Name"] for factor in model["NormFactors"]]
    for systematic in model["Systematics"]:
        if parameter_of(systematic) in rates:
            raise HwwbellError(f"{systematic['Name']}: its ModifierName is that of a NormFactor")
    exact = [sample["Name"] for sample in model["Samples"] if sample.get("DisableStaterror")]
    _check_known("Samples", "sample", exact, config.predicted)


def _check_poi(model: FitModel, config: Config) -> None:
    """Fail unless `alpha` is the parameter of interest and acts on the whole signal."""
    poi = next((factor for factor in model["NormFactors"] if factor["Name"] == POI), None)
    if model["General"].get("POI") != POI or poi is None or poi.get("Nominal", 1) != 1:
        raise HwwbellError(f"the POI must be a NormFactor '{POI}' with 'Nominal: 1'")
    if "Regions" in poi or ("Samples" in poi and not is_signal_rate(poi, config)):
        raise HwwbellError(f"'{POI}' belongs to the signal, '{config.signal}', in all regions")
    low, high = poi.setdefault("Bounds", [-10, 10])
    if not low <= 0 < 1 <= high:
        raise HwwbellError(f"the Bounds of '{POI}' must include 0 and 1")


def _check_values(model: FitModel, config: Config) -> None:
    """Fail unless every parameter starts inside its bounds, and every yield stays positive."""
    bounds = dict.fromkeys(config.variations, PYHF_SYSTEMATIC_BOUNDS)
    for systematic in model["Systematics"]:
        bounds[systematic["Name"]] = PYHF_SYSTEMATIC_BOUNDS
        changes = [systematic[side].get("Normalization", -1) for side in ("Up", "Down")]
        if is_flat(systematic) and not all(-1 < change < inf for change in changes):
            raise HwwbellError(
                f"{systematic['Name']}: Up and Down each need a relative 'Normalization' above -1"
            )
    starts = []
    for factor in model["NormFactors"]:
        bounds[factor["Name"]] = factor.get("Bounds", PYHF_RATE_BOUNDS)
        starts.append((factor["Name"], "Nominal", factor.get("Nominal", 1)))
    for fixed in model["General"].get("Fixed", []):
        _check_known("General.Fixed", "parameter", [fixed["Name"]], sorted(bounds.keys() - {POI}))
        starts.append((fixed["Name"], "fixed Value", fixed["Value"]))
        if fixed["Name"] == SIGNAL_RATE and any(x.against == "separable" for x in config.tests):
            raise HwwbellError(
                f"General.Fixed: a test against 'separable' needs {SIGNAL_RATE} free"
            )
    for name, what, value in starts:
        low, high = bounds[name]
        if not -inf < low <= value <= high < inf or low == high:
            raise HwwbellError(f"{name}: its {what}, {value}, is not inside [{low}, {high}]")


def _without_own_rate(model: FitModel, config: Config) -> list[str]:
    """Return the predicted samples that have no rate or normalisation of their own in `model`."""
    own_rates = [factor for factor in model["NormFactors"] if not is_signal_rate(factor, config)]
    flat = [*own_rates, *filter(is_flat, model["Systematics"])]
    covered = {name for entry in flat for name in names_in(entry, "Samples")}
    return [name for name in config.predicted if name not in covered]


def _priors(model: FitModel, config: Config) -> list[Entry]:
    """Return the samples' `priors` as normalisation systematics in cabinetry's schema.

    Samples whose priors have the same name share one nuisance parameter.
    """
    entries: dict[str, Entry] = {}
    for sample in _without_own_rate(model, config):
        for name, size in config.samples[sample].priors.items():
            sides = {"Up": {"Normalization": size}, "Down": {"Normalization": -size}}
            entry = {"Name": unused_name(name, entries), "Type": "Normalization", "Samples": sample}
            shared = {"ModifierName": name} if name in entries else {}
            entries[entry["Name"]] = entry | sides | shared
    return list(entries.values())


def _free_rates(model: FitModel, config: Config) -> list[Entry]:
    """Return a free rate for each background or further signal whose rate is not given."""
    entries = [*model["NormFactors"], *model["Systematics"]]
    taken = {*config.variations, *(x["Name"] for x in entries), *map(parameter_of, entries)}
    return [
        {"Name": unused_name(f"{name}_rate", taken), "Samples": name, "Bounds": [*FREE_RATE_BOUNDS]}
        for name in _without_own_rate(model, config)
        if name != config.signal
    ]


def _apply_fixed(model: FitModel) -> None:
    """Make each value of `General.Fixed` hold for every entry that has the same parameter.

    cabinetry would hold a fixed rate at its `Nominal`, so the fixed value takes the place of that.
    """
    parameters = {x["Name"]: parameter_of(x) for x in model["NormFactors"] + model["Systematics"]}
    values: dict[str, float] = {}
    for fixed in model["General"].get("Fixed", []):
        parameter, value = parameters[fixed["Name"]], fixed["Value"]
        if values.setdefault(parameter, value) != value:
            raise HwwbellError(
                f"General.Fixed: '{parameter}' is fixed at both {values[parameter]} and {value}"
            )
    model["General"]["Fixed"] = [
        {"Name": name, "Value": values[x]} for name, x in parameters.items() if x in values
    ]
    for factor in model["NormFactors"]:
        if factor["Name"] in values:
            factor["Nominal"] = values[factor["Name"]]


def read_fit_model(config: Config) -> FitModel:
    """Read and check the configuration's fit model, and complete it.

    The result also has a systematic for each of the samples' priors and for each variation, and a
    free rate for each background that would otherwise have no uncertainty on its rate.
    """
    model, present = read_yaml(config.fit_model), [*config.samples, "hww"]
    try:
        _check_schema(model)
        model.setdefault("Systematics", [])
        for key in ("NormFactors", "Systematics") if config.fit_model.parent == FIT_MODELS else ():
            # A shipped model loses the entries of a background that was dropped.
            model[key] = [x for x in model[key] if x.get("Samples", "hww") in present]
        model["Systematics"] += _priors(model, config)
        _refuse_unapplied_keys(model)
        _check_names(model, config)
        _check_poi(model, config)
        _check_values(model, config)
        model["NormFactors"] += _free_rates(model, config)
        adjusted = {systematic["Name"] for systematic in model["Systematics"]}
        others = [name for name in config.variations if name not in adjusted]
        model["Systematics"] += [{"Name": name, "Type": "NormPlusShape"} for name in others]
        _apply_fixed(model)
    except HwwbellError as error:
        raise HwwbellError(f"{config.fit_model}: {error}") from error
    return model
