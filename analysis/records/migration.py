"""Read the results of any release in today's terms. The stored file is never changed."""

import copy
from typing import Any

from hwwbell.analysis.records.run import RunRecord

CALIBRATED = ("projected_z", "expected_z", "luminosity_3sigma", "luminosity_5sigma")


def with_todays_numbers(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `results.json`, with the numbers to quote under today's keys.

    Format 1 held those of `separable` apart, as `calibrated`. The ones that they replace move to
    `uncalibrated`. Formats 1 and 2 have a noise floor, half of which stands for the error of Z.
    """
    if content["format_version"] > 2:
        return content
    content = copy.deepcopy(content)
    for test in content["tests"]:
        test.setdefault("projected_z_error", test["noise_floor"] / 2)
        if quoted := {key: x for key, x in test.get("calibrated", {}).items() if key in CALIBRATED}:
            test.setdefault("uncalibrated", {key: test[key] for key in quoted})
            test |= quoted
    return content


def as_record(content: dict[str, Any]) -> RunRecord:
    """Return the typed form of the content of a `results.json`."""
    if content["format_version"] <= 2:
        content = with_todays_numbers(content)
        for test in content["tests"]:
            test["limited_by"] = [x for x in test.get("limited_by", []) if x["cause"] != "noise"]
    if content["format_version"] == 1:
        for table in content["studies"].values():
            table.setdefault("table", table["test"])
        if content["tomography"] and content["tomography"].get("skimmed"):
            content["tomography"] = None  # the skim's cuts bias it
    return RunRecord.model_validate(content)
