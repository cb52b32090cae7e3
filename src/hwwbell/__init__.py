"""Test for quantum entanglement in H -> WW* -> l nu l nu.

    import hwwbell
    results = hwwbell.run("default", "out")

Names are imported on first use, so that importing the package is immediate.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwwbell.analysis.commands.check import check
    from hwwbell.analysis.commands.coffea_processors import EventProcessor, HistogramProcessor
    from hwwbell.analysis.commands.events import events
    from hwwbell.analysis.commands.export import export
    from hwwbell.analysis.commands.init import init
    from hwwbell.analysis.commands.reconstruct import reconstruct
    from hwwbell.analysis.commands.simulate import simulate
    from hwwbell.analysis.commands.study import study
    from hwwbell.analysis.commands.toys import toys
    from hwwbell.analysis.commands.train import train
    from hwwbell.analysis.config import Config, load_config
    from hwwbell.analysis.results import Results, read_results
    from hwwbell.analysis.run import run
    from hwwbell.analysis.stages.true_state import tomography
    from hwwbell.analysis.storage.histogram_file import read_histograms
    from hwwbell.errors import HwwbellError
    from hwwbell.samples.formats.settings import Reading
    from hwwbell.samples.inspection import inspect
    from hwwbell.samples.patterns import open_files

__all__ = [
    "Config",
    "EventProcessor",
    "HistogramProcessor",
    "HwwbellError",
    "Reading",
    "Results",
    "check",
    "events",
    "export",
    "init",
    "inspect",
    "load_config",
    "open_files",
    "read_histograms",
    "read_results",
    "reconstruct",
    "run",
    "simulate",
    "study",
    "tomography",
    "toys",
    "train",
]

_PLACES = {
    "Config": "analysis.config",
    "EventProcessor": "analysis.commands.coffea_processors",
    "HistogramProcessor": "analysis.commands.coffea_processors",
    "HwwbellError": "errors",
    "Reading": "samples.formats.settings",
    "Results": "analysis.results",
    "check": "analysis.commands.check",
    "events": "analysis.commands.events",
    "export": "analysis.commands.export",
    "init": "analysis.commands.init",
    "inspect": "samples.inspection",
    "load_config": "analysis.config",
    "open_files": "samples.patterns",
    "read_histograms": "analysis.storage.histogram_file",
    "read_results": "analysis.results",
    "reconstruct": "analysis.commands.reconstruct",
    "run": "analysis.run",
    "simulate": "analysis.commands.simulate",
    "study": "analysis.commands.study",
    "tomography": "analysis.stages.true_state",
    "toys": "analysis.commands.toys",
    "train": "analysis.commands.train",
}


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module 'hwwbell' has no attribute '{name}'")
    return getattr(importlib.import_module(f"hwwbell.{_PLACES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
