"""The font, colours, margins and heading that all figures share."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import mplhep
import numpy as np
from matplotlib import rc_params_from_file
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Polygon
from matplotlib.transforms import offset_copy

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.labels import typeset
from hwwbell.physics.arrays import Array

COLOURS = ("#D55E00", "#0072B2", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#999999")
"""Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness."""
ORANGE, BLUE = COLOURS[:2]
"""The colours of the Standard Model and of the null."""
SIGNAL_COLOURS = (ORANGE, "#882255", "#661100")
BACKGROUND_COLOURS = (*COLOURS[2:], "#332288", "#DDCC77", "#44AA99", "#117733", "#AA4499")
"""The backgrounds' colours: Okabe and Ito's, and further ones from Paul Tol's palette."""
CENTRED: Any = {"ha": "center", "va": "center"}
FOLDER = Path(__file__).parent
OWN_STYLE = rc_params_from_file(FOLDER / "report.mplstyle", use_default_template=False)
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
LABEL_WIDTH, LABEL_DEPTH = 0.37, 0.47
"""The inches at a figure's left and bottom that hold the axes' labels."""
BETWEEN_ROWS = 0.1
"""The inches between two rows of panels."""
COMMANDS = re.compile(r"(?<=\\)[a-zA-Z]+|[${}_^]")
"""The parts of a formula that take no room when it is drawn."""

for font_file in FOLDER.glob("fonts/*.ttf"):
    fontManager.addfont(font_file)


def style_of(experiment: str | None) -> Any:
    """Return matplotlib's settings: mplhep's style of an experiment, at the sizes of the report."""
    return getattr(mplhep.style, experiment or "ATLAS") | dict(OWN_STYLE)


def sample_colours(results: RunRecord) -> dict[str, str]:
    """Return each sample's colour in all figures: that of `plots.colours`, or else a palette's."""
    config = results.provenance.configuration
    palettes = {"signal": SIGNAL_COLOURS, "background": BACKGROUND_COLOURS, "data": ["black"]}
    unused = {role: cycle(colours) for role, colours in palettes.items()}
    return {name: next(unused[x.role]) for name, x in config.samples.items()} | config.plots.colours


def heading(first: Axes, last: Axes, results: RunRecord) -> None:
    """Write the experiment and `plots.label` above `first`, and the luminosity above `last`."""
    plots = results.provenance.configuration.plots
    # mplhep's own label draws the whole figure to find its place, which doubles the time.
    slants = ("italic", "normal") if plots.experiment == "ATLAS" else ("normal", "italic")
    name = first.set_title(
        plots.experiment or "", loc="left", weight="bold", style=slants[0], size=17
    )
    beside: Any = {"xycoords": (name, "axes fraction"), "textcoords": "offset points"}
    first.annotate(typeset(plots.label), (1, 1), (5, 6), style=slants[1], **beside)
    energy = f"√s = {plots.energy:g} TeV, " if plots.energy else ""
    last.set_title(f"{energy}{results.luminosity:g} fb⁻¹", loc="right")


def panels(
    widths: Sequence[float],
    heights: Sequence[float],
    *,
    left: float = 1.0,
    right: float = 0.25,
    top: float = 0.4,
    bottom: float = 0.8,
    beside: float = 1.0,
) -> tuple[Figure, Array]:
    """Return a figure and its axes as (row, column). All sizes are in inches.

    `widths` and `heights` are those of the columns and rows of panels. `left`, `right`, `top` and
    `bottom` are the figure's margins, and `beside` is the space between two columns. Every place is
    fixed here, since matplotlib's search for them doubles the drawing time.
    """
    width = left + sum(widths) + beside * (len(widths) - 1) + right
    height = top + sum(heights) + BETWEEN_ROWS * (len(heights) - 1) + bottom
    grid: Any = {"left": left / width, "right": 1 - right / width}
    grid |= {"bottom": bottom / height, "top": 1 - top / height}
    grid |= {"wspace": beside / np.mean(widths), "width_ratios": widths}
    grid |= {"hspace": BETWEEN_ROWS / np.mean(heights), "height_ratios": heights}
    figure = Figure((width, height))
    all_axes = figure.subplots(len(heights), len(widths), squeeze=False, gridspec_kw=grid)
    for axes in all_axes.flat:
        moved = partial(offset_copy, axes.transAxes, figure)
        axes.xaxis.set_label_coords(1, 0, moved(y=LABEL_DEPTH - bottom))
        axes.yaxis.set_label_coords(0, 1, moved(x=LABEL_WIDTH - left))
    return figure, all_axes


def room_for(labels: Iterable[str]) -> float:
    """Return the inches that the longest of some tick labels takes, roughly and with a margin."""
    return 0.4 + 0.085 * max((len(COMMANDS.sub("", label)) for label in labels), default=0)


def slide(results: RunRecord, **settings: Any) -> tuple[Figure, Axes]:
    """Return a figure of one panel for a talk, with its heading and the `settings` of its axes."""
    figure, ((axes,),) = panels([6.5], [4.1], left=0.9)
    axes.set(**settings)
    heading(axes, axes, results)
    return figure, axes


def logarithmic(axes: Axes, low: float | None, high: float | None) -> None:
    """Make the vertical axis logarithmic. Its labels are plain text, which is quick to draw."""
    axes.set(yscale="log", ylim=(low, high))
    axes.yaxis.set_major_formatter(lambda y, _: "10" + f"{np.log10(y):.0f}".translate(SUPERSCRIPTS))
    axes.yaxis.minorticks_off()


def step(axes: Axes, values: Any, edges: Array, **style: Any) -> None:
    """Draw the outline of a histogram from its bin contents. A bin with NaN is left out."""
    axes.plot(np.repeat(edges, 2)[1:-1], np.repeat(values, 2), **style)


def fill(axes: Axes, edges: Array, low: Any, high: Any, **style: Any) -> None:
    """Fill each bin from `low` to `high`. The caller sets the limits of the axes."""
    corners = np.repeat(edges, 2)[1:-1]
    heights = np.nan_to_num([*np.repeat(high, 2), *np.repeat(low, 2)[::-1]])
    outline = np.column_stack([[*corners, *corners[::-1]], heights])
    axes.add_artist(Polygon(outline, linewidth=0, **style))
