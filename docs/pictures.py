"""Draw the manual's pictures from a default run and the study of ATLAS's open data.

python docs/pictures.py out [out_open_data]
"""

import sys
from pathlib import Path

import hwwbell

PICTURES = [
    {
        "result": "result_score_separable",
        "luminosity_scan": "luminosity_scan",
        "score_wide": "score_wide",
    },
    {"study_open_data_data": "study_open_data_data"},
]
"""For each folder, the figure that each picture shows."""
DOTS_PER_INCH = 90

if __name__ == "__main__":
    for folder, pictures in zip(sys.argv[1:], PICTURES, strict=False):
        for picture, name in pictures.items():
            path = Path(__file__).with_name(f"{picture}.png")
            hwwbell.read_results(folder).figure(name).savefig(path, dpi=DOTS_PER_INCH)
