"""Read a fit model: the part of a cabinetry configuration that users write."""

import importlib.util
import json
from pathlib import Path
from typing import Any

import jsonschema

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.hypotheses import POI
from hwwbell.analysis.stats.model import BOOTSTRAP
from hwwbell.errors import HwwbellError
from hwwbell.settings import read_yaml, suggestion

__all__ = ["UNFOLDING", "FitModel", "names_in", "read_fit_model"]

FitModel = dict[str, Any]
UNFOLDING = "unfolding"


def names_in(entry: dict[str, Any], key: str, default: Any) -> list[str]:
    """A `Samples` or `Regions` setting as a list."""
    names = entry.get(key, list(default))
    return [names] if isinstance(names, str) else names


def _schema() -> Any:
    # Found without importing cabinetry, which takes seconds.
    package = importlib.util.find_spec("cabinetry")
    assert package and package.origin
    return json.loads((Path(package.origin).parent / "schemas" / "config.json").read_bytes())


def read_fit_model(config: Config) -> FitModel:
    """The configuration's fit model, checked against cabinetry's schema and the analysis."""
    path, model = config.fit_model, read_yaml(config.fit_model)
    fault = jsonschema.exceptions.best_match(
        jsonschema.Draft7Validator(_schema()).iter_errors(model)
    )
    if fault:
        raise HwwbellError(
            f"{path}: {'.'.join(map(str, fault.absolute_path)) or 'top level'}: {fault.message}"
        )

    def known(entry: str, what: str, names: list[str], choices: Any) -> None:
        for name in names:
            if name not in choices:
                raise HwwbellError(
                    f"{path}: {entry}: the analysis has no {what} '{name}'; "
                    f"{suggestion(name, choices)}"
                )

    simulated = [config.signal, *config.with_role("background")]
    systematics = model.setdefault("Systematics", [])
    entries = [*model["NormFactors"], *systematics]
    names = [entry["Name"] for entry in entries]
    for entry in entries:
        name = entry["Name"]
        if names.count(name) > 1:
            raise HwwbellError(f"{path}: two entries are named '{name}'")
        known(name, "sample", names_in(entry, "Samples", ()), simulated)
        known(name, "region", names_in(entry, "Regions", ()), config.regions)
        if entry.get("Type") == "NormPlusShape":
            known(name, "variation", [name], [*config.variations, UNFOLDING, BOOTSTRAP])
        elif name in config.variations:
            raise HwwbellError(
                f"{path}: '{name}' is also a variation, so its Type is NormPlusShape"
            )
    fixed = [entry["Name"] for entry in model["General"].get("Fixed", [])]
    known(
        "General.Fixed", "parameter", fixed, [x for x in (*names, *config.variations) if x != POI]
    )
    poi = [factor for factor in model["NormFactors"] if factor["Name"] == POI]
    if model["General"].get("POI") != POI or not poi or poi[0].get("Nominal", 1) != 1:
        raise HwwbellError(f"{path}: the POI must be a NormFactor '{POI}' with 'Nominal: 1'")
    low, high = poi[0].setdefault("Bounds", [-10, 10])
    if not low <= 0 < 1 <= high:
        raise HwwbellError(f"{path}: the Bounds of '{POI}' must include 0 and 1")
    systematics += [
        {"Name": x, "Type": "NormPlusShape"} for x in config.variations if x not in names
    ]
    return model
