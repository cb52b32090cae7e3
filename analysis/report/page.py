"""The report: one self-contained page, its figures as PDF, and its numbers as JSON."""

import base64
from pathlib import Path

import jinja2
from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import labels, tables, wording
from hwwbell.analysis.report.contents import figure_plan, stacks
from hwwbell.analysis.storage.cache import cached
from hwwbell.files import code_version, digest, json_bytes
from hwwbell.processors.scheduling.workers import share

__all__ = ["report_files"]


def _draw(results: RunRecord, name: str) -> tuple[bytes, bytes]:
    from hwwbell.analysis.report.figures import as_png_and_pdf  # only workers need matplotlib

    return as_png_and_pdf(figure_plan(results)[name])


def _figure_files(client: Client, results: RunRecord, names: list[str]) -> dict[str, bytes]:
    """NAME.png and NAME.pdf of each of these figures."""
    shared = share(client, results)
    futures = {name: client.submit(_draw, shared, name, pure=False) for name in names}
    for future in progress(as_completed(futures.values(), loop=client.loop), "report", len(names)):
        future.result()
    files: dict[str, bytes] = {}
    for name, (png, pdf) in client.gather(futures).items():
        files |= {f"{name}.png": png, f"{name}.pdf": pdf}
    return files


def report_files(client: Client, results: RunRecord, cache: Path) -> dict[str, bytes]:
    """The content of `results.json`, `report.html` and `figures/`, by their paths.

    The run's own figures are kept in `cache`, so that a study need not draw them again.
    """
    run_alone = results.model_copy(update={"studies": {}})
    plan, of_run = figure_plan(results), list(figure_plan(run_alone))
    key = digest(code_version(), run_alone.as_json())
    drawn = cached(cache, "figures", key, lambda: _figure_files(client, run_alone, of_run))
    if of_studies := [name for name in plan if name not in of_run]:
        drawn |= _figure_files(client, results, of_studies)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("page.jinja").read_text("utf-8"))
    page = template.render(
        results=results,
        figures={name: base64.b64encode(drawn[f"{name}.png"]).decode() for name in plan},
        stacks=stacks(results),
        wording=wording,
        tables=tables,
        labels=labels.Labels(results.provenance.configuration),
        nulls=labels.NULLS,
        quantities=labels.QUANTITIES,
    )
    figures = {f"figures/{name}.pdf": drawn[f"{name}.pdf"] for name in plan}
    return figures | {"report.html": page.encode(), "results.json": json_bytes(results.as_json())}
