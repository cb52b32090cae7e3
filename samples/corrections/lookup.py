"""What all kinds of correction share: one entry of a correctionlib file, and its inputs."""

import functools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import checksum
from hwwbell.physics.arrays import Array
from hwwbell.physics.expressions import names_in
from hwwbell.physics.file_variations import CorrectionInputs
from hwwbell.samples.corrections.measured import Measured
from hwwbell.samples.corrections.targets import Read, Targets
from hwwbell.settings import Name, Settings, suggestion

__all__ = ["Correction"]


@functools.lru_cache(maxsize=32)
def _loaded(path: Path, stamp: tuple[int, int, int]) -> tuple[dict[str, Any], str]:
    """A file's corrections by name, and its checksum. Another `stamp` has it read again."""
    import correctionlib

    version = checksum(path.read_bytes())
    try:
        corrections = correctionlib.CorrectionSet.from_file(str(path))
        return {**corrections, **corrections.compound}, version
    except (RuntimeError, ValueError) as error:
        raise HwwbellError(f"is not a file that correctionlib can read ({error})") from error


class Correction(Settings):
    """One correction of a correctionlib file. A kind of it gives `factors`, or has `moved`."""

    file: Path
    """A `.json` or `.json.gz` file, relative to the configuration."""
    name: str
    """The correction in that file, simple or compound."""
    inputs: CorrectionInputs
    """Each of its inputs by name: the text itself where it takes text, and otherwise a formula."""
    samples: Annotated[tuple[Name, ...], pydantic.Field(min_length=1)] | None = None
    """The samples that it corrects; all by default."""

    def corrects(self, is_data: bool) -> bool:
        """Whether it applies to recorded events, or to simulated ones."""
        return not is_data

    def factors(self, read: Read, changes: CorrectionInputs | None = None) -> Array:
        """The factor on each event's weight, with some `changes` to the inputs."""
        raise NotImplementedError

    def moved(self, read: Read) -> Measured:
        """What is measured, with the corrected momenta."""
        raise NotImplementedError

    def changes_weight(self) -> bool:
        """Whether its kind gives `factors`."""
        return type(self).factors is not Correction.factors

    def moves_momenta(self) -> bool:
        """Whether its kind has `moved`."""
        return type(self).moved is not Correction.moved

    def may_differ(self, nominal: Measured, shifted: Measured) -> bool:
        """Whether its `factors` have to be looked up again under a shift."""
        return shifted.leptons is not nominal.leptons

    def own_formulas(self) -> list[str | None]:
        """Those of its kind, beside its inputs."""
        return []

    def _opened(self) -> tuple[Any, str]:
        """The correction, and its file's checksum."""
        with naming(self.file):
            status = self.file.stat()
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            corrections, version = _loaded(self.file, stamp)
            if self.name not in corrections:
                hint = suggestion(self.name, corrections)
                raise HwwbellError(f"has no correction '{self.name}'; {hint}")
            return corrections[self.name], version

    @property
    def version(self) -> str:
        """Changes when the file does."""
        return self._opened()[1]

    def _fault(self, cause: str) -> BadFilesError:
        """It is the correction's file that is named, so `skip_bad_files` skips no events for it."""
        return BadFilesError({str(self.file): f"'{self.name}' {cause}"})

    def formulas(self, changes: CorrectionInputs | None = None) -> dict[str, str]:
        """The inputs that are numbers, with some `changes`. Fails unless they suit the file."""
        given, wanted = self.inputs | (changes or {}), self._opened()[0].inputs
        if given.keys() != {each.name for each in wanted}:
            names = ", ".join(f"{each.name} ({each.type})" for each in wanted)
            raise self._fault(f"takes the inputs {names}, and was given {', '.join(given)}")
        formulas = {each.name: given[each.name] for each in wanted if each.type != "string"}
        for name, formula in formulas.items():
            try:
                names_in(formula)
            except ValueError as error:
                raise self._fault(f"has a wrong input '{name}': {error}") from error
        return formulas

    def variables(self) -> list[str]:
        """The names in its formulas, some of which are columns of the event files."""
        formulas = [*self.formulas().values(), *filter(None, self.own_formulas())]
        return [name for formula in formulas for name in names_in(formula)]

    def reads(self, column: str) -> bool:
        """Whether any of its formulas names that column of the event files, or a place in it."""
        return any(name.partition("[")[0].lower() == column.lower() for name in self.variables())

    def looked_up(self, targets: Targets, changes: CorrectionInputs | None = None) -> Array:
        """Its value for each of the `targets`, with some `changes` to its inputs."""
        correction, path = self._opened()[0], targets.read.path
        numbers = {name: targets.formula(text) for name, text in self.formulas(changes).items()}
        if not len(targets):
            return np.zeros(0)
        for each in correction.inputs:
            values = numbers.get(each.name, np.zeros(0))
            if np.isnan(values).any():
                raise self._fault(f"is given a '{each.name}' that is not a number, by {path}")
            if each.type == "int":
                if (values != np.rint(values)).any():
                    raise self._fault(f"takes whole numbers as '{each.name}', unlike {path}")
                numbers[each.name] = values.astype(np.int64)
        given: dict[str, Any] = self.inputs | (changes or {}) | numbers
        try:
            found = correction.evaluate(*(given[each.name] for each in correction.inputs))
        except (LookupError, RuntimeError, ValueError) as error:
            raise self._fault(
                f"has no value for an event of {path} ({error}); correct its inputs, or keep them "
                "in range with min(), max() or 'where'"
            ) from error
        if not np.isfinite(found).all():
            raise self._fault(f"is not finite for an event of {path}")
        return np.broadcast_to(found, len(targets))
