"""Read the results of any release as today's record. The stored file is never changed."""

import copy
from typing import Any

from hwwbell.analysis.records.run import RunRecord

__all__ = ["as_record"]

CALIBRATED = ("projected_z", "expected_z", "luminosity_3sigma", "luminosity_5sigma")


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 fitted `separable` with free rates, and held the numbers to quote apart."""
    content = copy.deepcopy(content)
    for test in content["tests"]:
        calibrated = test.get("calibrated", {})
        test |= {key: calibrated[key] for key in CALIBRATED if key in calibrated}
    for table in content["studies"].values():
        table.setdefault("table", table["test"])
    if content["tomography"] and content["tomography"].get("skimmed"):
        content["tomography"] = None  # the skim's cuts bias it
    return content


def as_record(content: dict[str, Any]) -> RunRecord:
    """The typed form of the content of a `results.json`."""
    if content["format_version"] == 1:
        content = _from_version_1(content)
    return RunRecord.model_validate(content)
