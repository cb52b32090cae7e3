"""Test for quantum entanglement in H -> WW* -> l nu l nu.

    import hwwbell
    results = hwwbell.run("default", "out")

`__init__.pyi` lists the public names. Each name is imported when it is first used, so that
importing the package is immediate.
"""

import ast
import importlib
from pathlib import Path

_MODULE_OF = {
    imported.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    for imported in statement.names
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hwwbell' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
