"""Test for quantum entanglement in H -> WW* -> l nu l nu.

    import hwwbell
    results = hwwbell.run("default", "out")

Names are imported on first use, so that importing the package is immediate.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwwbell.analysis.commands.check import check as check
    from hwwbell.analysis.commands.coffea_processors import (
        EventProcessor as EventProcessor,
        HistogramProcessor as HistogramProcessor,
    )
    from hwwbell.analysis.commands.events import events as events
    from hwwbell.analysis.commands.export import export as export
    from hwwbell.analysis.commands.init import init as init
    from hwwbell.analysis.commands.reconstruct import reconstruct as reconstruct
    from hwwbell.analysis.commands.simulate import simulate as simulate
    from hwwbell.analysis.commands.study import study as study
    from hwwbell.analysis.commands.toys import toys as toys
    from hwwbell.analysis.commands.train import train as train
    from hwwbell.analysis.config import Config as Config, load_config as load_config
    from hwwbell.analysis.results import Results as Results, read_results as read_results
    from hwwbell.analysis.run import run as run
    from hwwbell.analysis.stages.true_state import tomography as tomography
    from hwwbell.analysis.storage.histogram_file import read_histograms as read_histograms
    from hwwbell.errors import HwwbellError as HwwbellError
    from hwwbell.samples.formats.settings import Reading as Reading
    from hwwbell.samples.inspection import inspect as inspect
    from hwwbell.samples.patterns import open_files as open_files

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
"""The module of each public name. The imports above tell the same to type checkers."""
__all__ = list(_PLACES)


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module 'hwwbell' has no attribute '{name}'")
    return getattr(importlib.import_module(f"hwwbell.{_PLACES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
