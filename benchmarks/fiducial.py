"""The simulation of WW beside ATLAS's unfolded cross sections, and beside a second shower.

python benchmarks/fiducial.py .generators [--events 20000] [--vincia 10000]

Pythia's own shower makes about 200 events a second, and Vincia 25.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np

import hwwbell
from hwwbell.samples.simulation.recipe import BUNDLE, read_recipes

ATLAS = {"no jet (arXiv:1905.04242)": (379.1, 27), "with jets (arXiv:2103.10319)": (258, 25)}
"""The cross section and its error in fb, as Rivet carries them."""
PT_EDGES = [0, 10, 20, 40, 80, np.inf]


def generated(generators: Path, events: int, *settings: str) -> np.ndarray:
    """Return, for each event, the W pair's pT and whether it is in each region of `ATLAS`."""
    script = Path(__file__).with_name("fiducial_events.py")
    variables = {"PYTHIA8DATA": str(generators / "share/Pythia8/xmldoc"), "PYTHONPATH": ""}
    command = [generators / "bin/python", script, str(events), *settings]
    printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    return np.array(json.loads(printed.splitlines()[-1]), float)


def report(nominal: np.ndarray, other: np.ndarray) -> None:
    """Print the cross sections, and the ratio of the two showers' spectra."""
    total = 1000 * read_recipes(BUNDLE)["ww"].cross_section
    weights = hwwbell.load_config().samples["ww"].datasets[0].pt_weights
    assert weights
    simulations = {
        "Pythia": nominal[:, 1:],
        "with pt_weights": nominal[:, 1:] * weights.at(nominal[:, :1]),
        "Vincia": other[:, 1:],
    }
    for column, (region, (measured, error)) in enumerate(ATLAS.items()):
        print(f"{region}: ATLAS {measured:.0f} +- {error} fb")
        for name, counted in simulations.items():
            own = total * counted[:, column]
            print(f"  {name:<16} {own.mean():.0f} +- {own.std() / len(own) ** 0.5:.0f} fb")
    theirs, ours = (np.histogram(x[:, 0], PT_EDGES)[0] / len(x) for x in (other, nominal))
    print(f"Vincia over Pythia, from {PT_EDGES[:-1]} GeV: {np.round(theirs / ours, 2)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generators", type=Path)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--vincia", type=int, default=10_000)
    given = parser.parse_args()
    vincia = read_recipes(BUNDLE)["ww_other_shower"].shower
    report(
        generated(given.generators, given.events),
        generated(given.generators, given.vincia, *vincia),
    )
