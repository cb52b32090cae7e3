"""The report: one self-contained page, its figures as PDF, and its numbers as JSON."""

import base64
from pathlib import Path

import jinja2
from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import labels, tables, wording
from hwwbell.analysis.report.contents import figure_plan, stacks
from hwwbell.files import json_bytes
from hwwbell.processors.workers import share

__all__ = ["report_files"]


def _draw(results: RunRecord, name: str) -> tuple[bytes, bytes]:
    from hwwbell.analysis.report.figures import as_png_and_pdf  # only workers need matplotlib

    return as_png_and_pdf(figure_plan(results)[name])


def report_files(client: Client, results: RunRecord) -> dict[str, bytes]:
    """The content of `results.json`, `report.html` and `figures/`, by their paths."""
    shared, plan = share(client, results), figure_plan(results)
    futures = {name: client.submit(_draw, shared, name, pure=False) for name in plan}
    for future in progress(as_completed(futures.values(), loop=client.loop), "report", len(plan)):
        future.result()
    drawn = client.gather(futures)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("page.jinja").read_text("utf-8"))
    page = template.render(
        results=results,
        figures={name: base64.b64encode(png).decode() for name, (png, _) in drawn.items()},
        stacks=stacks(results),
        wording=wording,
        tables=tables,
        labels=labels.Labels(results.provenance.configuration),
        nulls=labels.NULLS,
        quantities=labels.QUANTITIES,
    )
    figures = {f"figures/{name}.pdf": pdf for name, (_, pdf) in drawn.items()}
    return figures | {"report.html": page.encode(), "results.json": json_bytes(results.as_json())}
