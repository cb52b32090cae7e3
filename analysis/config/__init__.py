"""The analysis configuration: its keys, their checks, and how files of them are read."""

from hwwbell.analysis.config.checks import Config
from hwwbell.analysis.config.keys import STATE
from hwwbell.analysis.config.loading import FIT_MODELS, SHIPPED, as_config, load_config
from hwwbell.analysis.config.parts import Bootstrap, Null, Observable, Test
from hwwbell.analysis.config.samples import Sample

__all__ = [
    "CHUNK_SIZE",
    "FIT_MODELS",
    "SHIPPED",
    "STATE",
    "Bootstrap",
    "Config",
    "Null",
    "Observable",
    "Sample",
    "Test",
    "as_config",
    "load_config",
]

CHUNK_SIZE = 50_000
