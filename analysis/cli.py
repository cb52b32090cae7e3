"""The command line. Commands import what they need, so that `--help` is immediate."""

import atexit
import gc
import json
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hwwbell
from hwwbell.analysis.printing import print_fields, print_table
from hwwbell.errors import HwwbellError

if TYPE_CHECKING:
    from hwwbell.samples.formats.settings import Reading


MAX_PRINTED_ROWS = 60
OBJECTS_BETWEEN_COLLECTIONS = 50_000
INTERRUPTED = 128 + signal.SIGINT
"""The exit status that shells give a program that Ctrl-C ended."""

app = typer.Typer(
    help="Test for quantum entanglement in H → WW* → ℓνℓν.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ConfigName = Annotated[
    str,
    typer.Argument(help="A YAML file, or default, open_data, clean, paper or paper_yields."),
]
EventFiles = Annotated[list[str], typer.Argument(help="Event files, patterns or bundled:NAME.")]
WorkspaceFile = Annotated[Path, typer.Argument(help="A pyhf workspace.")]
Measurement = Annotated[str | None, typer.Option(help="Which one, if the workspace has several.")]
ReadingFile = Annotated[Path | None, typer.Option(help="A YAML file with a `reading` key.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Local workers; one per core by default.")]
Cluster = Annotated[str | None, typer.Option(help="A scheduler's address, or a queue's YAML file.")]
AllowCode = Annotated[bool, typer.Option("--allow-code", help="Run the code under `calibrate`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def _reading(path: Path | None) -> "Reading | None":
    if path is None:
        return None
    from hwwbell.analysis.commands.reading_file import load_reading

    return load_reading(path)


@app.command()
def init(
    folder: Path,
    files: Annotated[
        list[str] | None, typer.Argument(help="A file, or a pattern in quotes, for each dataset.")
    ] = None,
    reading: ReadingFile = None,
) -> None:
    """Write a short configuration and fit model for your own samples."""
    print(*hwwbell.init(folder, files or (), reading=_reading(reading)), sep="\n")


@app.command()
def inspect(file: str, reading: ReadingFile = None, as_json: AsJson = False) -> None:
    """Say what a file is, what it holds, and what it can be used for."""
    print_fields(hwwbell.inspect(file, _reading(reading)), as_json)


@app.command()
def check(
    config: ConfigName = "default", as_json: AsJson = False, allow_code: AllowCode = False
) -> None:
    """List the samples, normalisations, regions and nuisance parameters, without a run."""
    from hwwbell.analysis.commands.check import print_check

    print_check(hwwbell.check(hwwbell.load_config(config, allow_code=allow_code)), as_json)


@app.command()
def run(
    output: Folder,
    config: ConfigName = "default",
    workers: Workers = None,
    cluster: Cluster = None,
    chunk_size: Annotated[int, typer.Option(min=1, help="The most events per task.")] = 50_000,
    allow_code: AllowCode = False,
) -> None:
    """Run the analysis: significance, pulls, ranking, luminosity scan and report."""
    from hwwbell.analysis.report import tables, wording

    loaded = hwwbell.load_config(config, allow_code=allow_code)
    results = hwwbell.run(loaded, output, cluster=cluster, workers=workers, chunk_size=chunk_size)
    print(*wording.headline(results.record), sep="\n")
    print_table(*wording.significance_table(results.record))
    if (rates := tables.rate_table(results.record)).rows:
        print_table(*rates.as_text())
    print(*wording.limits(results.record), sep="\n")
    print(f"Report: {(output / 'report.html').resolve()}")


@app.command()
def tomography(files: EventFiles, reading: ReadingFile = None, as_json: AsJson = False) -> None:
    """Measure the spin state at truth level, from events with no cuts."""
    from hwwbell.analysis.stages.true_state import CutSampleError

    try:
        state = hwwbell.tomography(hwwbell.open_files(files, _reading(reading)))
    except CutSampleError as error:
        if as_json:
            print(json.dumps({"skimmed": True, "file": error.path, "cuts": error.cuts}))
        raise
    content: dict[str, Any] = state.as_dict()
    if as_json:
        print(json.dumps(content | {"skimmed": False}))
        return
    print(f"{state.events:,} events")
    measures = [(name, f"{x:.3f} ± {error:.3f}") for name, (x, error) in state.measures().items()]
    print_table(["Measure", "Value"], measures)
    low, high = content["negativity_interval"]
    print(f"The negativity lies between {low:.3f} and {high:.3f}, with at least 68% confidence.")
    rows = [("a", content["a"]), ("b", content["b"])]
    rows += [(f"c{i}j", row) for i, row in enumerate(content["c"], start=1)]
    print_table(["j", *"12345678"], [(name, *(f"{x:.3f}" for x in row)) for name, row in rows])
    largest_error = max(map(max, content["c_error"]))
    print(f"Errors of c are at most {largest_error:.3f}; --json has them all.")


@app.command()
def reconstruct(
    files: EventFiles,
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    reading: ReadingFile = None,
    method: Annotated[str, typer.Option(help="cddpm, regression or analytic.")] = "cddpm",
    model: Annotated[
        str | None, typer.Option(help="A folder from `train`, bundled or bundled_with_pile_up.")
    ] = None,
    process: Annotated[str | None, typer.Option(help="A true process tag, for closure.")] = None,
    samples: Annotated[int, typer.Option(help="Posterior samples per event.")] = 1,
    precision: Annotated[str, typer.Option(help="float32, bfloat16 or fastest.")] = "float32",
    warm_start: Annotated[float | None, typer.Option(help="As in the configuration.")] = None,
    stepwise: Annotated[
        bool, typer.Option("--stepwise", help="Integrate the diffusion, without its student.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Write the helicity angles and I3 of each preselected event."""
    from hwwbell.analysis.commands.reconstruct import reconstruct_to_file

    sources = hwwbell.open_files(files, _reading(reading))
    rows, out_of_range = reconstruct_to_file(
        sources,
        output,
        model,
        cluster=cluster,
        workers=workers,
        method=method,
        tag=process,
        samples=samples,
        precision=precision,
        warm_start=warm_start,
        stepwise=stepwise,
    )
    events = sum(source.events for source in sources)
    print(f"{rows:,} of {events:,} events are preselected: {output}")
    if out_of_range:
        print(f"{out_of_range} are far outside the training range: see 'out_of_range'.")


@app.command()
def toys(
    workspace: WorkspaceFile,
    count: Annotated[int, typer.Option("--toys", "-n", min=1, max=10**10)] = 10_000,
    workers: Workers = None,
    cluster: Cluster = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    measurement: Measurement = None,
    as_json: AsJson = False,
) -> None:
    """Calibrate the p-value of a workspace's observations with toys from the null."""
    found = hwwbell.toys(
        workspace, count, seed=seed, measurement=measurement, cluster=cluster, workers=workers
    )
    print_fields(found, as_json)


@app.command()
def study(
    name: Annotated[str | None, typer.Argument(help="A study; all runs those of the fit.")] = None,
    config: Annotated[
        str | None, typer.Argument(help="As for run. Studies paper and open_data take their own.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The run's folder.")] = None,
    test: Annotated[str | None, typer.Option(help="The headline by default.")] = None,
    count: Annotated[int | None, typer.Option("--toys", help="In studies with toys.")] = None,
    size: Annotated[str, typer.Option(help="quick, default, or paper: its full size.")] = "default",
    workers: Workers = None,
    cluster: Cluster = None,
    allow_code: AllowCode = False,
    list_them: Annotated[bool, typer.Option("--list", help="List the studies.")] = False,
) -> None:
    """Run a study, and add its tables and figures to the report."""
    from hwwbell.analysis.report.wording import study_table
    from hwwbell.analysis.studies.catalogue import STUDIES, study_names

    if list_them:
        for key, entry in STUDIES.items():
            print(f"{entry.letter or ' '} {key:<12} {entry.description}")
        return
    if name is None or output is None:
        raise HwwbellError("give a study and -o FOLDER; --list shows the studies")
    config = config or STUDIES[study_names(name)[0]].config
    loaded = hwwbell.load_config(config, allow_code=allow_code)
    found = hwwbell.study(
        name, loaded, output, test=test, toys=count, size=size, cluster=cluster, workers=workers
    )
    for key, result in found.items():
        print(f"{result['description']} ({output / 'studies' / key}.csv)")
        if result["figure"]["kind"] == "values" and len(result["rows"]) <= MAX_PRINTED_ROWS:
            print_table(*study_table(result["rows"]))
    print(f"Report: {(output / 'report.html').resolve()}")


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A pyhf workspace, or the folder of a run.")],
    output: Folder,
    measurement: Measurement = None,
    hepdata: Annotated[bool, typer.Option("--hepdata", help="A run, for HEPData.")] = False,
    tables: Annotated[bool, typer.Option("--tables", help="A run, as LaTeX and CSV.")] = False,
) -> None:
    """Write a workspace as HistFactory XML and ROOT, or a run for HEPData or as tables."""
    print(hwwbell.export(source, output, measurement=measurement, hepdata=hepdata, tables=tables))


@app.command()
def simulate(
    output: Folder,
    recipes: Annotated[Path | None, typer.Argument(help="The bundle's by default.")] = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")] = None,
    generators: Annotated[Path | None, typer.Option(help="Their conda environment.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Produce events with Pythia 8 and Delphes. Finished shards are kept."""
    made = hwwbell.simulate(
        recipes,
        output,
        datasets=dataset or (),
        generators=generators,
        cluster=cluster,
        workers=workers,
    )
    rows = [(name, str(len(shards)), str(output / name)) for name, shards in made.items()]
    print_table(["Dataset", "Shards", "Folder"], rows)


@app.command()
def train(
    output: Folder,
    config: ConfigName = "default",
    only: Annotated[list[str] | None, typer.Option(help="cddpm, regression, score or bdt.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    allow_code: AllowCode = False,
) -> None:
    """Train the models on a configuration's samples. An interrupted run resumes."""
    loaded = hwwbell.load_config(config, allow_code=allow_code)
    written = hwwbell.train(loaded, output, only=only or (), cluster=cluster, workers=workers)
    print(*written, sep="\n")
    print(f"To use them, write 'models: {output}' in the configuration.")


def main() -> None:
    """Run a command. A fault in the input, or Ctrl-C, ends it with one message and no traceback."""
    # The imports make millions of objects that stay. Searching them for garbage, again and again
    # and once more on the way out, would take a second.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        if interrupted.is_set():  # the user does not want to wait for the tidying up
            os._exit(INTERRUPTED)
        interrupted.set()
        logging.disable()  # Dask would log the tasks that are cut short, with tracebacks
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        app()
    except BaseException as error:
        if interrupted.is_set():  # a library that is cut short may raise anything
            print("hwwbell: interrupted", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if isinstance(error, HwwbellError):
            sys.exit(f"hwwbell: {error}")
        if isinstance(error, OSError):
            sys.exit(f"hwwbell: {error.filename or 'error'}: {error.strerror or error}")
        if isinstance(error, MemoryError):
            sys.exit(f"hwwbell: out of memory. {error}")
        raise
