"""The report: one self-contained page, its figures as PDF, and its numbers as JSON."""

import base64
from collections.abc import Sequence
from pathlib import Path

from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import tables, wording
from hwwbell.analysis.report.labels import Labels
from hwwbell.analysis.storage.cache import cached
from hwwbell.files import code_version, digest, json_bytes
from hwwbell.processors.scheduling.workers import share


def _figure_names(results: RunRecord) -> list[str]:
    from hwwbell.analysis.report import figures  # only workers need matplotlib

    return list(figures.figure_plan(results))


def _draw(results: RunRecord, name: str) -> dict[str, bytes]:
    from hwwbell.analysis.report import figures

    experiment = results.provenance.configuration.plots.experiment
    image, document = figures.as_svg_and_pdf(figures.figure_plan(results)[name], experiment)
    return {f"{name}.svg": image, f"{name}.pdf": document}


def _figure_files(
    client: Client, results: RunRecord, names: Sequence[str] = ()
) -> dict[str, bytes]:
    """Return NAME.svg and NAME.pdf of the figures so named, or else of all."""
    shared, files = share(client, results), dict[str, bytes]()
    names = names or client.submit(_figure_names, shared, pure=False).result()
    futures = [client.submit(_draw, shared, name, pure=False) for name in names]
    for future in progress(as_completed(futures, loop=client.loop), "report", len(names)):
        files |= future.result()
    return dict(sorted(files.items()))


def report_files(client: Client, results: RunRecord, cache: Path) -> dict[str, bytes]:
    """Return the content of `results.json`, `report.html` and `figures/`, by their paths.

    The run's own figures are kept in `cache`, so that a study need not draw them again.
    """
    run_alone = results.model_copy(update={"studies": {}})
    key = digest(code_version(), run_alone.as_json())
    drawn = cached(cache, "figures", key, lambda: _figure_files(client, run_alone))
    if results.studies:
        drawn |= _figure_files(client, results, [f"study_{name}" for name in results.studies])
    plan = [name.removesuffix(".svg") for name in drawn if name.endswith(".svg")]
    images = {name: base64.b64encode(drawn[f"{name}.svg"]).decode() for name in plan}
    page = wording.template("page").render(
        results=results, figures=images, tables=tables, labels=Labels(results)
    )
    figures = {f"figures/{name}.pdf": drawn[f"{name}.pdf"] for name in plan}
    return figures | {"report.html": page.encode(), "results.json": json_bytes(results.as_json())}
