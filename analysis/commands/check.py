"""The command `check`: list what a run would use, from the files' headers and first events."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.fit.fit_model import is_flat, names_in, parameter_of, read_fit_model
from hwwbell.analysis.printing import print_table
from hwwbell.analysis.stages.channels import check_models, fits_of
from hwwbell.analysis.stages.headers import check_together, settle
from hwwbell.analysis.stages.inputs import ask_each_file, list_inputs
from hwwbell.analysis.stages.normalisation import known_sum_of_weights, weight_scale
from hwwbell.analysis.stages.selection import try_first_files
from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import described
from hwwbell.processors.inputs import Input
from hwwbell.samples.sources import open_source
from hwwbell.samples.variations import NOMINAL

Row = dict[str, object]
"""One line of a printed table, by the keys of `HEADINGS`."""


def _opened(dataset: Input, skip_bad_files: bool) -> Input:
    """Return a dataset with its opened files, and without those that a run would skip."""
    opening = partial(open_source, selects=not dataset.settings.calibrate)
    dataset, sources = ask_each_file(dataset, opening, skip_bad_files)
    return replace(dataset, sources=tuple(sources.values()))


def _dataset_row(config: Config, dataset: Input) -> Row:
    """Return the table's row for the files of a dataset that share one normalisation.

    The row of blind data has no number of events. In a skim, that number less the events that are
    shown elsewhere would reveal the count in the signal regions.
    """
    settings, total = dataset.settings, known_sum_of_weights(dataset)
    has_yield = config.yields is not None and dataset.sample in config.yields.events
    has_scale = (total or dataset.is_data) and not (has_yield or dataset.keeps_normalisation)
    is_blind = dataset.is_data and not config.unblind and bool(config.with_role("data"))
    selections = [source.header.selection for source in dataset.sources]
    return {
        "sample": dataset.sample,
        "role": dataset.role,
        "stands_for": dataset.null if dataset.label == NOMINAL else dataset.label,
        "period": settings.period,
        "formats": sorted({source.header.format for source in dataset.sources}),
        "files": len(dataset.sources),
        "events": None if is_blind else sum(source.events for source in dataset.sources),
        "luminosity": config.luminosity_of(settings.period),
        "cross_section": None if has_yield else settings.cross_section,
        "sum_of_weights": total,
        "weight_scale": weight_scale(config, dataset, total or 0) if has_scale else None,
        "pile_up": settings.detector and settings.detector.pile_up,
        "corrections": [*dataset.corrections, *["calibrate"] * bool(settings.calibrate)],
        "reading": {
            key: " | ".join(dict.fromkeys(x[key] for x in selections if key in x))
            for key in dict.fromkeys(key for selection in selections for key in selection)
        },
    }


def _region_rows(config: Config) -> Iterator[Row]:
    for name, region in config.regions.items():
        data = "shown" if name in config.shown_regions else "blind"
        yield {
            "name": name,
            "role": region.role,
            "cuts": [described(*cut) for cut in region.cuts.items()] + ["BDT"] * region.bdt,
            "fits": [fit.name for fit in fits_of(config) if name in fit.regions],
            "data": data if config.with_role("data") else None,
        }


def _parameter_rows(config: Config) -> Iterator[Row]:
    model = read_fit_model(config)
    for entry in [*model["NormFactors"], *model["Systematics"]]:
        samples, periods = names_in(entry, "Samples"), []
        if "Type" not in entry:
            kind = "free factor"
        elif variation := config.variations.get(entry["Name"]):
            kind, periods = variation.kind, list(variation.periods or ())
            samples = samples or list(variation.samples or ())
        else:
            kind = "normalisation" if is_flat(entry) else "shapes"
        yield {"name": parameter_of(entry), "kind": kind, "samples": samples, "periods": periods}


def check(config: Config | Path | str = "default") -> dict[str, Any]:
    """Find the faults that show without a run, and list what a run would use.

    Every file is opened, and each dataset's first events are selected as a run selects them, with
    its features, corrections and variations. No cluster is started, and nothing is written.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.

    Returns:
        The `luminosity`, and lists of the `datasets`, `regions` and `parameters`. A dataset's
        `weight_scale` turns its weights into expected events; like its `sum_of_weights`, it is
        None if only a run can tell. Its `reading` has the MET, tagger, triggers, identifications
        and filters that are applied, whether stated or by default. `skipped_files` has the cause
        for each file that `skip_bad_files` leaves out.
        `model_fault` says why a run could not use the trained
        models, so that the rest can be checked before `train`.

    Examples:
        >>> found = hwwbell.check("paper")
        >>> [(row["name"], row["role"]) for row in found["regions"]][0]
        ('signal', 'signal')
        >>> found["datasets"][0]["sample"], found["model_fault"]
        ('hww', None)
    """
    config = as_config(config)
    inputs, parameters = list_inputs(config), list(_parameter_rows(config))
    inputs = [_opened(dataset, config.skip_bad_files) for dataset in inputs]
    check_together(config, inputs)
    parts = [part for dataset in inputs for part in settle(config, dataset)]
    try_first_files(config, inputs)
    try:
        check_models(config)
        model_fault = None
    except HwwbellError as error:
        model_fault = str(error)
    return {
        "luminosity": config.luminosity,
        "datasets": [_dataset_row(config, part) for part in parts],
        "regions": list(_region_rows(config)),
        "parameters": parameters,
        "skipped_files": {path: why for each in inputs for path, why in each.skipped.items()},
        "model_fault": model_fault,
    }


HEADINGS = {
    "datasets": {
        **{"sample": "Sample", "stands_for": "For", "period": "Period", "formats": "Format"},
        **{"files": "Files", "events": "Events", "luminosity": "fb⁻¹", "cross_section": "σ [pb]"},
        **{"sum_of_weights": "Σ weights", "weight_scale": "Scale", "pile_up": "Pile-up"},
        "corrections": "Corrections",
    },
    "regions": {"name": "Region", "role": "Role", "data": "Data", "cuts": "Cuts"},
    "parameters": {"name": "Parameter", "kind": "Kind", "samples": "Samples", "periods": "Periods"},
}


def _cell(key: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or ("all" if key in ("samples", "periods") else "–")
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return value or "–"


def print_check(found: dict[str, Any], as_json: bool) -> None:
    """Print what `check` found, without empty columns, and then fail if the models are at fault."""
    if as_json:
        print(json.dumps(found))
    else:
        for table, headings in HEADINGS.items():
            keys = [key for key in headings if any(row[key] for row in found[table])]
            rows = [[_cell(key, row[key]) for key in keys] for row in found[table]]
            print_table([headings[key] for key in keys], rows)
        readers = defaultdict[tuple[str, str], dict[str, None]](dict)
        for row in found["datasets"]:
            for setting in row["reading"].items():
                readers[setting][" ".join(filter(None, [row["sample"], row["period"]]))] = None
        if rows := [[*setting, ", ".join(names)] for setting, names in sorted(readers.items())]:
            print_table(["Reading", "As applied", "Samples"], rows)
        for path, cause in found["skipped_files"].items():
            print(f"Skipped: {path}: {cause}")
    if found["model_fault"]:
        raise HwwbellError(found["model_fault"])
