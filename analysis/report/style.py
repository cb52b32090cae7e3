"""What all figures share."""

from typing import Any

import mplhep
import numpy as np
from matplotlib.axes import Axes

__all__ = ["COLOURS", "STYLE", "step"]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#D55E00", "#0072B2", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#999999")
STYLE: Any = {
    **mplhep.style.ATLAS,
    "font.family": "DejaVu Sans",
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


def step(axes: Axes, values: Any, edges: Any, **options: Any) -> None:
    """A histogram from its bin contents."""
    mplhep.histplot(
        np.asarray(values),
        np.asarray(edges),
        ax=axes,
        **({"yerr": False, "edges": False} | options),
    )
