"""Write a figure as PDF and as SVG in one pass, since laying it out takes most of the time."""

import io
from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure

SHAPES = ("draw_path", "draw_markers", "draw_path_collection", "draw_quad_mesh", "draw_image")
"""The methods of a renderer that draw anything but text."""
DOTS = 72
"""The points in an inch. PDF and SVG files both measure in points."""
SAME_WIDTHS = "Arimo, Arial, Helvetica, sans-serif"
"""The report's font, and those with the same letter widths, which a browser may use instead."""


class _Both:
    """A PDF renderer that passes all it draws on to an SVG renderer. Both measure in points."""

    def __init__(self, pdf: RendererBase, svg: RendererSVG) -> None:
        self.pdf, self.svg = pdf, svg

    def __getattr__(self, name: str) -> Any:
        def both(*arguments: Any, **options: Any) -> None:
            for renderer in (self.svg, self.pdf):
                getattr(renderer, name)(*arguments, **options)

        return both if name in SHAPES else getattr(self.pdf, name)

    def draw_text(self, pen: Any, x: float, y: float, *arguments: Any, **options: Any) -> None:
        """Draw text at the height `y`, which an SVG file counts from the top."""
        self.svg.draw_text(pen, x, self.svg.height - y, *arguments, **options)
        self.pdf.draw_text(pen, x, y, *arguments, **options)


def svg_and_pdf(figure: Figure) -> tuple[bytes, bytes]:
    """Return the content of a figure's two files. The SVG file leaves its font to the browser."""
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    image, document = io.StringIO(), io.BytesIO()
    width, height = figure.get_size_inches()
    svg = RendererSVG(width * DOTS, height * DOTS, image, metadata={"Date": None})

    def draw(pdf: RendererBase) -> None:
        both: Any = MixedModeRenderer(figure, width, height, DOTS, _Both(pdf, svg))
        Figure.draw(figure, both)

    figure.draw = draw  # type: ignore[assignment, method-assign]
    figure.savefig(document, format="pdf", dpi=DOTS, metadata={"CreationDate": None})
    svg.finalize()
    return image.getvalue().replace("'Arimo'", SAME_WIDTHS).encode(), document.getvalue()
