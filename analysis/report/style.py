"""What all figures share."""

from itertools import cycle
from typing import Any

import mplhep
import numpy as np
from matplotlib.axes import Axes

from hwwbell.analysis.records.run import RunRecord
from hwwbell.physics.arrays import Array

__all__ = ["CENTRED", "COLOURS", "SIGNAL_COLOUR", "sample_colours", "step", "style_of"]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#D55E00", "#0072B2", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#999999")
SIGNAL_COLOUR = COLOURS[0]
SIGNAL_COLOURS = (SIGNAL_COLOUR, "#882255", "#661100")
BACKGROUND_COLOURS = (*COLOURS[2:], "#332288", "#DDCC77", "#44AA99")
"""The backgrounds' colours: Okabe and Ito's, and further ones from Paul Tol's palette."""
CENTRED: Any = {"ha": "center", "va": "center"}
FOR_THE_PAGE = {
    "font.size": 11,
    "axes.labelsize": 12,
    "axes.titlesize": 12,
    "xtick.labelsize": 10,
    "ytick.labelsize": 10,
    "xtick.major.size": 6,
    "ytick.major.size": 6,
    "xtick.minor.visible": False,  # minor ticks take a third of the drawing time
    "ytick.minor.visible": False,
    "legend.fontsize": 10,
    "lines.markersize": 5,
    "axes.formatter.limits": (-5, 6),
    "axes.formatter.use_mathtext": False,
    "text.parse_math": False,  # users' labels stay text, dollar signs and all
}


def style_of(experiment: str | None) -> Any:
    """Return matplotlib's settings: mplhep's style of an experiment, at the sizes of the report."""
    # The experiments' typeface has no script l and no subscripts, which the second one supplies.
    fonts = ["TeX Gyre Heros", "DejaVu Sans"] if experiment else ["DejaVu Sans"]
    return getattr(mplhep.style, experiment or "ATLAS") | FOR_THE_PAGE | {"font.family": fonts}


def sample_colours(results: RunRecord) -> dict[str, str]:
    """Return the colour that each sample has in every figure."""
    samples = results.provenance.configuration.samples
    palettes = {
        "signal": cycle(SIGNAL_COLOURS),
        "background": cycle(BACKGROUND_COLOURS),
        "data": cycle(["black"]),
    }
    return {name: next(palettes[sample.role]) for name, sample in samples.items()}


def step(axes: Axes, values: Any, edges: Array, **options: Any) -> None:
    """Draw a histogram from its bin contents."""
    mplhep.histplot(np.asarray(values), edges, ax=axes, yerr=False, edges=False, **options)
