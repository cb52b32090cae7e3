"""The user's own calibration: the function that `calibrate` names, and what it returns."""

import functools
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import awkward as ak
import pydantic

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import digest
from hwwbell.physics.arrays import Array
from hwwbell.samples.formats.columns import Batch


@dataclass(frozen=True)
class Calibrated:
    """What the function that a configuration names under `calibrate` returns for a chunk of events.

    Args:
        events: The chunk's NanoEvents with corrected or added columns. No event may be dropped.
        weights: A Coffea `Weights` with factors on each event's weight, without the generator's
            weight. Each of its variations becomes a nuisance parameter.
        shifts: Other versions of the `events`, as `{NAME: (up, down)}` or under `NAMEUp` and
            `NAMEDown`. Each name becomes a nuisance parameter, which also moves the variation of
            the same name in the `weights`.

    Examples:
        >>> import awkward as ak
        >>> def calibrate(events):
        ...     def scaled(factor):
        ...         return ak.with_field(events, factor * events.Muon.pt, ("Muon", "pt"))
        ...
        ...     sides = scaled(1.003), scaled(0.999)
        ...     return hwwbell.Calibrated(scaled(1.001), shifts={"muon_scale": sides})
        >>> calibrate(ak.Array([{"Muon": [{"pt": 20.0}]}])).events.Muon.pt[0, 0].round(2).item()
        20.02
    """

    events: ak.Array
    weights: Any = None
    shifts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FromCode:
    """The weights and shifts of a `Calibrated`, for one batch. Each pair is up and then down."""

    weight: Array | None = None
    ratios: Mapping[str, Sequence[Array]] = field(default_factory=dict)
    """By variation, the changes of each event's weight."""
    shifts: Mapping[str, Sequence[Batch]] = field(default_factory=dict)


@functools.cache
def _module(file: str, source: bytes) -> types.ModuleType:
    """Run a file's source, once in each process."""
    module = types.ModuleType(f"calibrate_{digest(file, source)}")
    module.__file__, sys.modules[module.__name__] = file, module
    exec(compile(source, file, "exec"), vars(module))
    return module


class Code:
    """A function in the user's file. Its source travels with it, so workers need no such file."""

    def __init__(self, reference: str) -> None:
        self.file, _, self.name = reference.rpartition(":")
        if not (self.file.endswith(".py") and self.name.isidentifier()):
            raise HwwbellError(f"calibrate: write FILE.py:FUNCTION, and not '{reference}'")
        with naming(self.file):
            self.source = Path(self.file).read_bytes()
        self.variations = set[str]()
        """The names of the variations that the function gave for its datasets' first events."""
        self.outcomes = list[str]()
        """Hashes of what it made of those events. They notice a change of a file that it reads."""

    def __repr__(self) -> str:
        return f"{self.file}:{self.name} ({digest(self.source, self.outcomes)})"

    def fault(self, cause: str) -> BadFilesError:
        """Return an error that names the user's file, which `skip_bad_files` never skips."""
        return BadFilesError({self.file: f"'{self.name}' {cause}"})

    @contextmanager
    def running(self, events: str) -> Iterator[Callable[[ak.Array], object]]:
        """Yield the function. An error is given its line, and the name of the file of `events`."""
        try:
            yield getattr(_module(self.file, self.source), self.name)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f"line {x.lineno}: " for x in frames if x.filename == self.file] or [""]
            cause = f"{lines[-1]}{type(error).__name__}: {error} (for the events of {events})"
            raise BadFilesError({self.file: cause}) from error


def _allowed(given: object) -> object:
    if not isinstance(given, Code):
        raise ValueError(
            "runs the Python code that it names; if you trust that, add --allow-code, or use "
            "hwwbell.load_config(..., allow_code=True)"
        )
    return given


AllowedCode = Annotated[
    pydantic.InstanceOf[Code],
    pydantic.BeforeValidator(_allowed),
    pydantic.PlainSerializer(repr, when_used="json"),
]
"""`FILE.py:FUNCTION`. Only `load_config` turns that text into `Code`, and only if it is allowed."""
