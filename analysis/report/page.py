"""The report: one self-contained page, its figures as PDF, and its numbers as JSON."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import labels, tables, wording
from hwwbell.analysis.storage.cache import cached
from hwwbell.files import code_version, digest, json_bytes
from hwwbell.processors.scheduling.workers import share

__all__ = ["report_files"]


def _figure_names(results: RunRecord) -> list[str]:
    from hwwbell.analysis.report import figures  # only workers need matplotlib

    return list(figures.figure_plan(results))


def _draw(results: RunRecord, name: str) -> dict[str, bytes]:
    from hwwbell.analysis.report import figures

    png, pdf = figures.as_png_and_pdf(*figures.figure_plan(results)[name])
    return {f"{name}.png": png, f"{name}.pdf": pdf}


def _figure_files(
    client: Client, results: RunRecord, names: Sequence[str] = ()
) -> dict[str, bytes]:
    """Return NAME.png and NAME.pdf of the figures so named, or else of all."""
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
    plan = [name.removesuffix(".png") for name in drawn if name.endswith(".png")]

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("page.jinja").read_text("utf-8"))
    page = template.render(
        results=results,
        figures={name: base64.b64encode(drawn[f"{name}.png"]).decode() for name in plan},
        wording=wording,
        tables=tables,
        labels=labels.Labels(results.provenance.configuration),
        nulls=labels.NULLS,
        quantities=labels.QUANTITIES,
    )
    figures = {f"figures/{name}.pdf": drawn[f"{name}.pdf"] for name in plan}
    return figures | {"report.html": page.encode(), "results.json": json_bytes(results.as_json())}
