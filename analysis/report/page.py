"""The report: one self-contained page, and its figures as PDF."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from distributed import Client, as_completed

from hwwbell.analysis.progress import progress
from hwwbell.analysis.report import tables

__all__ = ["write_report"]


def _draw(results: dict[str, Any], path: Path, function: str, *arguments: Any) -> str:
    """Save one figure as PDF, and return it as a PNG for the page."""
    import matplotlib

    from hwwbell.analysis.report import event_figures, fit_figures, study_figures
    from hwwbell.analysis.report.style import STYLE

    with matplotlib.rc_context(STYLE):
        figure = (vars(event_figures) | vars(fit_figures) | vars(study_figures))[function](
            results, *arguments
        )
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")
        figure.savefig(path, metadata={"CreationDate": None})
    return base64.b64encode(image.getvalue()).decode()


def _stacks(results: dict[str, Any]) -> dict[str, tuple[str, int, int]]:
    """One figure for each observable in each region; a score is shown for its first test."""
    found: dict[str, tuple[str, int, int]] = {}
    for i, test in enumerate(results["tests"]):
        for j, channel in enumerate(test["channels"]):
            if channel["observable"] != "count":
                found.setdefault(f"{channel['observable']}_{channel['region']}", ("stack", i, j))
    return found


def write_report(client: Client, results: dict[str, Any], folder: Path) -> None:
    """Write `report.html` and `figures/`."""
    names = ["closure"] * bool(results["closure"] and results["closure"]["samples"])
    names += ["gell_mann"] * bool(results["tomography"])
    names += ["cutflow", "pulls", "ranking", "luminosity_scan"]
    stacks = _stacks(results)
    plan: dict[str, tuple[Any, ...]] = {name: (name,) for name in names} | stacks
    plan |= {f"study_{key}": ("study", key) for key in results["studies"]}
    (folder / "figures").mkdir()
    shared = client.scatter([results], hash=False)[0]
    futures = {
        name: client.submit(_draw, shared, folder / "figures" / f"{name}.pdf", *call, pure=False)
        for name, call in plan.items()
    }
    for future in progress(
        as_completed(futures.values(), loop=client.loop), "report", len(futures)
    ):
        future.result()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("page.jinja").read_text("utf-8"))
    page = template.render(
        results=results, figures=client.gather(futures), stacks=stacks, tables=tables
    )
    (folder / "report.html").write_text(page, "utf-8")
