"""Run studies on a configuration, and add them to its report."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distributed import Client

from hwwbell.analysis import histograms, workflow
from hwwbell.analysis.config import Config
from hwwbell.analysis.fit_model import read_fit_model
from hwwbell.analysis.inputs import open_inputs
from hwwbell.analysis.output import output_folder, staged
from hwwbell.analysis.progress import progress
from hwwbell.analysis.selection import select
from hwwbell.analysis.studies.catalogue import STUDIES, study_names
from hwwbell.analysis.studies.subject import Subject
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.processors.cluster import connect
from hwwbell.settings import suggestion

__all__ = ["study"]


def study(
    name: str,
    config: Config,
    output: Path,
    *,
    test: str | None = None,
    toys: int = 2000,
    cluster: Client | str | None = None,
    workers: int | None = None,
) -> dict[str, dict[str, Any]]:
    """Run one study, or `all`, of `test` or else the headline, and return their entries.

    The analysis runs first unless `output` is up to date. Each table goes to `studies/` as CSV and
    into `results.json`, and its figure into the report.
    """
    names, tests = study_names(name), {entry.key: entry for entry in config.tests}
    key = test or config.tests[0].key
    if key not in tests:
        raise HwwbellError(f"no test '{key}' in the configuration; {suggestion(key, tests)}")
    inputs, fit_model, entries = open_inputs(config), read_fit_model(config), {}
    with ExitStack() as stack:
        client = stack.enter_context(connect(cluster, workers))
        results = workflow.run(config, output, cluster=client)
        folder = stack.enter_context(output_folder(output))
        stage = stack.enter_context(staged(folder))
        selection = select(client, config, inputs, folder / "cache")
        tables = histograms.reconstruct(client, config, selection, folder / "cache")
        workspace = json.loads((folder / "fits" / key / "workspace.json").read_bytes())
        subject = Subject(client, config, tests[key], fit_model, folder, workspace, tables, toys)
        for chosen in progress(names, "study"):
            found = STUDIES[chosen]
            rows = found.compute(subject)
            write_csv(stage / "studies" / f"{chosen}_{key}.csv", rows)
            figure = {"x": found.x, "y": found.y, "group": found.group, "log": found.log}
            about = {"study": chosen, "test": key, "description": found.description}
            entries[f"{chosen}_{key}"] = about | {"figure": figure, "rows": rows}
        workflow.publish(client, results | {"studies": results["studies"] | entries}, stage)
    return entries
