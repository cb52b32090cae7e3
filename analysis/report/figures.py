"""Draw a planned figure in the report's style."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

from hwwbell.analysis.report import comparison_figures, event_figures, fit_figures, study_figures
from hwwbell.analysis.report.contents import Planned
from hwwbell.analysis.report.style import style_of

__all__ = ["DRAWERS", "as_png_and_pdf", "displayable"]

DRAWERS: dict[str, Callable[..., Figure]] = {
    name: getattr(module, name)
    for module in (comparison_figures, event_figures, fit_figures, study_figures)
    for name in module.__all__
}
DRAWING = threading.Lock()
"""Matplotlib's style is global to a process, and a worker may have several threads."""


@contextmanager
def _drawn(planned: Planned) -> Iterator[Figure]:
    """Yield the figure, with the report's style in force for the block alone."""
    with DRAWING, matplotlib.rc_context(style_of(planned.experiment)):
        yield DRAWERS[planned.function](*planned.arguments)


def as_png_and_pdf(planned: Planned) -> tuple[bytes, bytes]:
    """The figure for the page, and for `figures/`."""
    image, document = io.BytesIO(), io.BytesIO()
    with _drawn(planned) as figure:
        figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")
        figure.savefig(document, format="pdf", metadata={"CreationDate": None})
    return image.getvalue(), document.getvalue()


def displayable(planned: Planned) -> Figure:
    """The figure, which a notebook shows even if pyplot was never imported."""

    def png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        return image.getvalue()

    with _drawn(planned) as figure:
        figure.draw_without_rendering()  # ticks take their style when they are first drawn
    figure._repr_png_ = png  # type: ignore[attr-defined]
    return figure
