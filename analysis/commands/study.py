"""Run studies on a configuration, and add them to its report."""

import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.pipeline import publish
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.study import Table, as_rows
from hwwbell.analysis.results import StudyTables
from hwwbell.analysis.run import run
from hwwbell.analysis.storage.output_folder import output_folder, staged
from hwwbell.analysis.studies.catalogue import STUDIES, study_names
from hwwbell.analysis.studies.subject import SIZES, Subject
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.processors.cluster import Cluster, connect
from hwwbell.settings import suggestion

__all__ = ["study"]


def _entries(name: str, subject: Subject) -> Iterator[tuple[str, dict[str, Any]]]:
    """A study's part of `results.json`. The one table of a fit's study is named by the test."""
    entry, key = STUDIES[name], subject.test.key
    module, function = entry.function.split(".")
    compute = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    tables = compute(subject)
    if entry.plot:
        tables = [Table(key, " ".join((inspect.getdoc(compute) or "").split()), tables, entry.plot)]
    for table in tables:
        about = {"study": name, "test": key, "table": table.name, "size": subject.size}
        content = {"figure": vars(table.plot), "rows": as_rows(table.rows)}
        yield f"{name}_{table.name}", about | {"description": table.description} | content


def study(
    name: str,
    config: Config | Path | str,
    output: Path | str,
    *,
    test: str | None = None,
    toys: int = 2000,
    size: str = "default",
    cluster: Cluster = None,
    workers: int | None = None,
) -> StudyTables:
    """Run one study, or `all` those of the fit, on `test` or else the headline.

    The analysis runs first unless `output` is up to date. Each table goes to `studies/` as CSV and
    into `results.json`, and its figure into the report. `size` is quick, default or paper.
    """
    config, names = as_config(config), study_names(name)
    tests, key = {entry.key: entry for entry in config.tests}, test or config.tests[0].key
    if key not in tests:
        raise HwwbellError(f"no test '{key}' in the configuration; {suggestion(key, tests)}")
    if size not in SIZES:
        raise HwwbellError(f"no size '{size}'; {suggestion(size, SIZES)}")
    with connect(cluster, workers, config.wait_for_gpus) as client:
        results, entries = run(config, output, cluster=client), StudyTables()
        subject = Subject(client, config, tests[key], results, toys, size)
        with output_folder(Path(output)) as folder, staged(folder) as stage:
            for chosen in progress(names, "study") if len(names) > 1 else names:
                entries.update(_entries(chosen, subject))
            for table, entry in entries.items():
                write_csv(stage / "studies" / f"{table}.csv", entry["rows"])
            publish(client, results | {"studies": results["studies"] | entries}, stage)
    return entries
