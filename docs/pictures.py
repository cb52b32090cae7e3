"""Draw the manual's pictures from a default run: `python docs/pictures.py out`."""

import sys
from pathlib import Path

import hwwbell

FIGURES = ("luminosity_scan", "score_wide")
DOTS_PER_INCH = 80

if __name__ == "__main__":
    results = hwwbell.read_results(sys.argv[1])
    for name in FIGURES:
        path = Path(__file__).with_name(f"{name}.png")
        results.figure(name).savefig(path, dpi=DOTS_PER_INCH, bbox_inches="tight")
