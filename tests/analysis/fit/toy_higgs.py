"""A toy simulation of H -> WW* that is quick enough to give the true templates, and many samples.

The Higgs boson is at rest. The lepton momenta are exact, and the transverse mass is smeared.
"""

from types import SimpleNamespace

import hist
import numpy as np

from hwwbell.analysis.fit.templates import Templates
from hwwbell.physics.states import (
    HIGGS_MASS,
    kappa,
    mass_spectrum,
    spin_components,
    template_weight,
)
from hwwbell.processors.rows import QUARTERS, population_names

BINS = 30
EDGES = {"mll": {"bins": list(range(BINS + 1))}}
SIGNAL_EVENTS = 8000
"""Before the cuts."""
BIN = np.arange(BINS)
BACKGROUNDS = {"ww": 300 + 40.0 * BIN, "ttbar": np.where(BIN % 2, 900.0, 100)}
NAMED = ("entangled", "dephased", "product", "unknown")


def _directions(random, count):
    vectors = random.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _lepton(mass, direction, momentum):
    along = (np.hypot(mass, momentum) * direction[:, 2] + momentum) / 2
    return np.column_stack([mass[:, None] / 2 * direction[:, :2], along])


def _events(random, count):
    """Return the decays that pass the cuts, and their bins in mll, the softer pT and mT."""
    heavy, light, probability = mass_spectrum(400)
    drawn = random.choice(len(heavy), count, p=probability)
    heavy, light = heavy[drawn], light[drawn]
    plus, minus, beam = (_directions(random, count) for _ in range(3))
    momentum = heavy * light * np.sqrt(kappa(heavy, light) ** 2 - 1) / HIGGS_MASS
    first, second = _lepton(heavy, plus, momentum), _lepton(light, minus, -momentum)
    energies = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    mll = np.sqrt(2 * (energies - (first * second).sum(axis=1)).clip(0))
    *pts, pair = (
        np.linalg.norm(np.cross(x, beam), axis=1) for x in (first, second, first + second)
    )
    soft, hard = np.sort(pts, axis=0)
    mt = np.hypot(pair, mll) + pair + random.normal(0, 10, count)
    bins = 2 * (3 * np.digitize(mll, [20, 30, 42, 55]) + np.digitize(soft, [19, 26])) + (mt > 105)
    kept = (soft > 12) & (hard > 22) & (mll > 10)
    masses = {"mass_plus": heavy[kept], "mass_minus": light[kept], "mass": HIGGS_MASS}
    return SimpleNamespace(plus=plus[kept], minus=minus[kept], **masses), bins[kept]


def _signal_sums(random, count, grid):
    """Return the sums of weights and of their squares: (template, bin, 2)."""
    decay, bins = _events(random, count)
    spin = spin_components(decay, "isotropic") * SIGNAL_EVENTS / count

    def sums(template, index, size):
        weight = template_weight(spin, template)
        return np.stack([np.bincount(index, weight**n, size) for n in (1, 2)], -1).reshape(
            -1, BINS, 2
        )

    in_cell = grid.cell_of(decay.mass_minus, decay.mass_plus) * BINS + bins
    populations = ("transverse_part", "longitudinal_part")
    return np.concatenate(
        [sums(name, bins, BINS) for name in NAMED]
        + [sums(name, in_cell, grid.cells * BINS) for name in populations]
    )


def _histogram(templates, quarters):
    """Return a stored histogram, from each quarter's sums at the whole luminosity."""
    filled = hist.Hist(
        hist.axis.StrCategory(templates),
        hist.axis.StrCategory(["nominal", *QUARTERS]),
        hist.axis.Regular(BINS + 2, -1, BINS + 1, flow=False),
        storage=hist.storage.Weight(),
    )
    sums = np.stack([np.mean(quarters, axis=0) * [1, 1 / 4], *quarters], axis=1)
    filled.view()[...] = np.pad(sums, [(0, 0), (0, 0), (1, 1), (0, 0)])
    return filled


def simulated(config, random, signal_events, background_weight):
    """Return the channels of a sample of so many signal events, and backgrounds of that weight."""
    grid = config.separable.grid.refined()
    quarters = [_signal_sums(random, signal_events // 4, grid) for _ in QUARTERS]
    histograms = {"wide-mll/hww/nominal": _histogram([*NAMED, *population_names(grid)], quarters)}
    for name, yields in BACKGROUNDS.items():
        weight = 4 * background_weight
        counts = random.poisson(yields / weight, (4, 1, BINS))
        histograms[f"wide-mll/{name}/nominal"] = _histogram(
            ["all"], counts[..., None] * np.array([weight, weight**2])
        )
    return [Templates.of(config, "wide-mll", histograms)]
