"""The cases that the studies compare, such as the paper's grids, as `cases.yaml` lists them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from hwwbell.analysis.config import Null
from hwwbell.models.settings import Optimiser
from hwwbell.settings import Settings
from hwwbell.yaml_files import read_yaml

Against = Null | Literal["no signal"]
"""The null hypothesis of a fit: a spin state, or the absence of the Higgs boson."""
Value = str | bool | int | float
Keys = Mapping[str, Value]
"""The settings of one cDDPM. They are keys of `NetworkSettings`, `Optimiser` and `Reconstruction`,
and `events`, the most events of each process to train on."""


class Cases(Settings):
    """The content of `cases.yaml`."""

    i3_layouts: dict[str, tuple[float, ...]]
    """The edges of the uneven binnings of I3 that `study binning` tries."""
    categories: dict[str, tuple[str, tuple[float, ...]]]
    """For each way in which `study ceiling` splits a signal region, a feature and its edges."""
    bdt_grid: dict[str, list[int | float]]
    """The values of XGBoost's parameters, and the numbers of `trees`, that the paper searched."""
    coupling_spectra: dict[str, tuple[float, ...]]
    """The edges of the bins in which `study smeft` draws each angular observable."""
    coupling_bins: dict[str, tuple[float, ...]]
    """The edges of the bins in which `study smeft` fits each observable."""
    pythia_decays: dict[str, tuple[str, tuple[float, float, float]]]
    """Each bundled sample of Pythia's own decays, with its Standard Model, a and b terms."""
    omnifold_spectra: dict[str, tuple[int, ...]]
    """The bins in GeV of the true pT of the harder lepton, its neutrino and the Higgs boson."""
    omnifold_optimisers: dict[str, Optimiser]
    """How OmniFold's classifiers are trained, at each size of the study."""
    direct_fits: dict[str, list[tuple[str, str, Against]]]
    """The fits that `study paper` compares, by topic: the kind of I3, its bins, and the null."""
    ablation_baselines: dict[str, Keys]
    """The cDDPM that `study ablations` starts from, at each size of the study."""
    ablations: dict[str, list[dict[str, list[Value]]]]
    """The changes to that baseline, at each size of the study."""


CASES = Cases(**read_yaml(Path(__file__).with_name("cases.yaml")))
