"""Any figure of a run, by its name."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from hwwbell.analysis.report import event_figures, fit_figures, study_figures
from hwwbell.analysis.report.contents import figure_plan
from hwwbell.analysis.report.style import STYLE
from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion

__all__ = ["displayable", "draw"]

FUNCTIONS = vars(event_figures) | vars(fit_figures) | vars(study_figures)


@contextmanager
def draw(results: dict[str, Any], name: str) -> Iterator[Figure]:
    """Yield the figure, with the report's style in force for the block alone."""
    plan = figure_plan(results)
    if name not in plan:
        raise HwwbellError(f"no figure '{name}'; {suggestion(name, plan)}")
    function, *arguments = plan[name]
    with matplotlib.rc_context(STYLE):
        yield FUNCTIONS[function](results, *arguments)


def displayable(results: dict[str, Any], name: str) -> Figure:
    """The figure, which a notebook shows even if pyplot was never imported."""

    def png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        return image.getvalue()

    with draw(results, name) as figure:
        figure.draw_without_rendering()  # ticks take their style when they are first drawn
    figure._repr_png_ = png  # type: ignore[attr-defined]
    return figure
