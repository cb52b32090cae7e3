"""Test for quantum entanglement in H -> WW* -> l nu l nu.

    import hwwbell
    results = hwwbell.run(hwwbell.load_config("default"), Path("out"))

Names are imported on first use, so that importing the package is immediate.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwwbell.analysis.config import Config, load_config
    from hwwbell.analysis.event_angles import reconstruct
    from hwwbell.analysis.histograms import read_histograms
    from hwwbell.analysis.simulation import simulate
    from hwwbell.analysis.studies.running import study
    from hwwbell.analysis.tomography import tomography
    from hwwbell.analysis.training import train
    from hwwbell.analysis.workflow import run
    from hwwbell.errors import HwwbellError
    from hwwbell.samples.inspection import inspect
    from hwwbell.samples.patterns import open_files

__all__ = [
    "Config",
    "HwwbellError",
    "inspect",
    "load_config",
    "open_files",
    "read_histograms",
    "reconstruct",
    "run",
    "simulate",
    "study",
    "tomography",
    "train",
]

_MODULES = {
    "Config": "analysis.config",
    "HwwbellError": "errors",
    "inspect": "samples.inspection",
    "load_config": "analysis.config",
    "open_files": "samples.patterns",
    "read_histograms": "analysis.histograms",
    "reconstruct": "analysis.event_angles",
    "run": "analysis.workflow",
    "simulate": "analysis.simulation",
    "study": "analysis.studies.running",
    "tomography": "analysis.tomography",
    "train": "analysis.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'hwwbell' has no attribute '{name}'")
    return getattr(importlib.import_module(f"hwwbell.{_MODULES[name]}"), name)
