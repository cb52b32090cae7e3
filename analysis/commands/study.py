"""The command `study`: run studies on a configuration, and add their tables to its report."""

import importlib
from collections.abc import Iterator
from pathlib import Path

from hwwbell.analysis.config import Config, as_config
from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.study import StoredTable, Table
from hwwbell.analysis.report.page import report_files
from hwwbell.analysis.results import StudyTables
from hwwbell.analysis.run import run
from hwwbell.analysis.storage.manifest import own_files
from hwwbell.analysis.storage.output_folder import output_folder, staged, write_files
from hwwbell.analysis.studies.catalogue import OF_THE_FIT, ONLY_TABLE, STUDIES, study_names
from hwwbell.analysis.studies.subject import SIZES, Subject
from hwwbell.errors import HwwbellError
from hwwbell.files import write_csv
from hwwbell.processors.scheduling.cluster import Cluster, connect
from hwwbell.settings import checked, suggestion

MAX_TOYS = 10**7


def stored_tables(name: str, subject: Subject) -> Iterator[StoredTable]:
    """Run the study `name`, and yield its tables with the catalogue's captions and figures."""
    entry = STUDIES[name]
    module = importlib.import_module(f"hwwbell.analysis.studies.{entry.module}")
    found = getattr(module, name)(subject)
    for table in [Table(ONLY_TABLE, found)] if name in OF_THE_FIT else found:
        yield StoredTable(
            study=name,
            test=subject.test.key,
            table=subject.test.key if name in OF_THE_FIT else table.name,
            size=subject.size,
            description=entry.tables[table.name].caption.format_map(table.facts),
            figure=entry.tables[table.name].figure,
            rows=table.plain_rows(),
        )


def study(
    name: str,
    config: Config | Path | str,
    output: Path | str,
    *,
    test: str | None = None,
    toys: int | None = None,
    size: str = "default",
    cluster: Cluster = None,
    workers: int | None = None,
) -> StudyTables:
    """Run a study. Its tables go to `studies/` and `results.json`, and its figures to the report.

    The analysis runs first, unless `output` is up to date. It is an error to give `test`, `toys`
    or `size` to a study that does not use it. With `all`, each goes to the studies that do.

    Args:
        name: A study from `hwwbell study --list`, its letter, or `all` for those of the fit.
        config: A `Config`, a YAML file, or the name of a shipped one, such as `default`.
        output: The run's folder.
        test: The test, in a study of one test; the headline by default.
        toys: The number of toys, in a study that uses any.
        size: quick, default or paper: how large a study of the events is.
        cluster: A Dask client, a scheduler's address, or a YAML file that describes a batch queue.
        workers: Without a `cluster`, the number of local workers; one per core by default.

    Returns:
        Each table's `description` and `rows`, by its name. `figure(name)` draws one.

    Examples:
        >>> tables = hwwbell.study("luminosity", "paper", "out")
        >>> list(tables["luminosity_i3_product"]["rows"][0])
        ['luminosity', 'projected_z', 'expected_z', 'square_root_z']
    """
    config, names = as_config(config), study_names(name)
    given = {"test": test is not None, "toys": toys is not None, "size": size != "default"}
    for option, is_given in given.items():
        users = [x for x, entry in STUDIES.items() if option in entry.options]
        if is_given and set(users).isdisjoint(names):
            raise HwwbellError(
                f"study '{name}' does not use --{option}, which is for {', '.join(users)}"
            )
    tests = {entry.key: entry for entry in config.tests}
    key = config.tests[0].key if test is None else test
    if key not in tests:
        raise HwwbellError(f"no test '{key}' in the configuration; {suggestion(key, tests)}")
    if size not in SIZES:
        raise HwwbellError(f"no size '{size}'; {suggestion(size, SIZES)}")
    toys = None if toys is None else checked("toys", toys, 10, MAX_TOYS)

    with connect(cluster, workers, config.wait_for_gpus) as client:
        results = run(config, output, cluster=client)
        studied = config.model_copy(update={"inject": {}})  # a study chooses its own pseudo-data
        subject = Subject(client, studied, tests[key], results, toys, size)
        with output_folder(Path(output)) as folder, staged(folder) as stage:
            own_files(folder).refuse_strangers(folder, [f"studies/{x}_{key}.csv" for x in names])
            tables = {
                f"{table.study}_{table.table}": table
                for chosen in (progress(names, "study") if len(names) > 1 else names)
                for table in stored_tables(chosen, subject)
            }
            for table_name, table in tables.items():
                write_csv(stage / "studies" / f"{table_name}.csv", table.rows)
            record = results.record.model_copy(update={"studies": results.record.studies | tables})
            write_files(stage, report_files(client, record, folder / "cache"))
    return StudyTables({table_name: table.as_json() for table_name, table in tables.items()})
