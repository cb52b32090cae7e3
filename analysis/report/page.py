"""The report: one self-contained page, and its figures as PDF."""

import base64
import io
import threading
from pathlib import Path
from typing import Any

import jinja2
from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.report import contents, wording
from hwwbell.processors.workers import share

__all__ = ["report_files"]


DRAWING = threading.Lock()
"""Matplotlib's style is global to a process, and a worker may have several threads."""


def _draw(results: dict[str, Any], name: str) -> tuple[bytes, bytes]:
    """One figure as PNG for the page, and as PDF."""
    from hwwbell.analysis.report.figures import draw

    image, document = io.BytesIO(), io.BytesIO()
    with DRAWING, draw(results, name) as figure:
        figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")
        figure.savefig(document, format="pdf", metadata={"CreationDate": None})
    return image.getvalue(), document.getvalue()


def report_files(client: Client, results: dict[str, Any]) -> dict[str, bytes]:
    """The content of `report.html` and of `figures/`."""
    shared = share(client, results)
    plan = contents.figure_plan(results)
    futures = {name: client.submit(_draw, shared, name, pure=False) for name in plan}
    for future in progress(as_completed(futures.values(), loop=client.loop), "report", len(plan)):
        future.result()
    drawn = client.gather(futures)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("page.jinja").read_text("utf-8"))
    images = {name: base64.b64encode(image).decode() for name, (image, _) in drawn.items()}
    page = template.render(
        results=results, figures=images, stacks=contents.stacks(results), tables=wording
    )
    figures = {f"figures/{name}.pdf": document for name, (_, document) in drawn.items()}
    return figures | {"report.html": page.encode()}
