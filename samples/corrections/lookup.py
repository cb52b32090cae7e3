"""One entry of a correctionlib file with its inputs, and what all kinds of correction share."""

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic
import uproot

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import checksum
from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector
from hwwbell.physics.expressions import NUMBER_AS_TEXT, names_in
from hwwbell.samples.corrections.read_events import ReadEvents, Targets
from hwwbell.settings import Name, Settings, suggestion

CorrectionInputs = dict[str, Annotated[str, NUMBER_AS_TEXT]]
"""By the name that a correction's file gives each input: its text, or a formula for a number."""


@functools.lru_cache(maxsize=32)
def _loaded(path: Path, stamp: tuple[int, int, int]) -> tuple[dict[str, Any], str]:
    """Return a file's corrections by name, and its checksum. Another `stamp` has it read again.

    The histograms of a ROOT file are None, until `Lookup` first asks for one and converts it.
    """
    import correctionlib

    version = checksum(path.read_bytes())
    if path.suffix == ".root":
        with uproot.open({str(path): None}) as file:
            return dict.fromkeys(file.keys(filter_classname="TH[123]*", cycle=False)), version
    try:
        corrections = correctionlib.CorrectionSet.from_file(str(path))
        return {**corrections, **corrections.compound}, version
    except (RuntimeError, ValueError) as error:
        raise HwwbellError(f"is not a file that correctionlib can read ({error})") from error


def _from_histogram(path: Path, name: str) -> Any:
    """Convert a histogram of a ROOT file to a correction, with correctionlib's own converter.

    The correction takes the inputs `x`, `y` and `z`, as far as the histogram has those axes, and
    `variation`. With the variations `up` and `down`, each bin is moved by its error.
    """
    from correctionlib import convert, schemav2

    with uproot.open({str(path): None}) as file:
        histogram = file[name]
    axes, sides = [list(axis) for axis in histogram.axes], []
    for key, sign in {"nominal": 0, "up": 1, "down": -1}.items():
        values = histogram.values().astype(float) + sign * histogram.errors()
        side = convert.from_histogram(SimpleNamespace(axes=axes, values=values.copy), [*"xyz"])
        sides.append({"key": key, "value": side.data})
    inputs = [*side.inputs, {"name": "variation", "type": "string"}]
    data = {"nodetype": "category", "input": "variation", "content": sides}
    whole = side.model_dump(exclude_unset=True) | {"inputs": inputs, "data": data}
    return schemav2.Correction.model_validate(whole).to_evaluator()


class Lookup(Settings):
    """One entry of a correctionlib file, or one histogram of a ROOT file, with its inputs."""

    file: Path
    """A `.json` or `.json.gz` file of correctionlib, or a `.root` file with histograms.
    The path is relative to the configuration."""
    name: str
    """The correction in that file, simple or compound, or the histogram."""
    inputs: CorrectionInputs
    """Each input by name: the text itself where the file takes text, and otherwise a formula."""

    @property
    def lookups(self) -> list["Lookup"]:
        """This entry, and any other that goes with it."""
        return [self]

    def sibling(self, name: str, **further_inputs: str) -> "Lookup":
        """Return another entry of the file, with those of these inputs that it takes."""
        other, given = Lookup(file=self.file, name=name, inputs={}), self.inputs | further_inputs
        taken = {
            each.name: given[each.name] for each in other._opened()[0].inputs if each.name in given
        }
        return other.model_copy(update={"inputs": taken})

    def _opened(self) -> tuple[Any, str]:
        """Return the correction, and its file's checksum."""
        with naming(self.file):
            status = self.file.stat()
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            corrections, version = _loaded(self.file, stamp)
            if self.name not in corrections:
                hint = suggestion(self.name, corrections)
                raise HwwbellError(f"has no correction '{self.name}'; {hint}")
            if corrections[self.name] is None:
                corrections[self.name] = _from_histogram(self.file, self.name)
            return corrections[self.name], version

    @property
    def version(self) -> str:
        """The checksum of the correction's file."""
        return self._opened()[1]

    def fault(self, cause: str) -> BadFilesError:
        """Return an error that names the correction's file, which `skip_bad_files` never skips."""
        return BadFilesError({str(self.file): f"'{self.name}' {cause}"})

    def formulas(self, changes: CorrectionInputs | None = None) -> dict[str, str]:
        """Return the formula of each numeric input, with some `changes`, if they suit the file."""
        given, wanted = self.inputs | (changes or {}), self._opened()[0].inputs
        if given.keys() != {each.name for each in wanted}:
            names = ", ".join(f"{each.name} ({each.type})" for each in wanted)
            raise self.fault(f"takes the inputs {names}, and was given {', '.join(given)}")
        formulas = {each.name: given[each.name] for each in wanted if each.type != "string"}
        for name, formula in formulas.items():
            try:
                names_in(formula)
            except ValueError as error:
                raise self.fault(f"has a wrong input '{name}': {error}") from error
        return formulas

    def looked_up(self, targets: Targets, changes: CorrectionInputs | None = None) -> Array:
        """Return the correction's value for each of the `targets`, with `changes` to its inputs."""
        correction, path = self._opened()[0], targets.read.file.path
        numbers = {name: targets.formula(text) for name, text in self.formulas(changes).items()}
        if not len(targets):
            return np.zeros(0)
        for each in correction.inputs:
            values = numbers.get(each.name, np.zeros(0))
            if np.isnan(values).any():
                raise self.fault(f"is given a '{each.name}' that is not a number, by {path}")
            if each.type == "int":
                if (values != np.rint(values)).any():
                    raise self.fault(f"takes whole numbers as '{each.name}', unlike {path}")
                numbers[each.name] = values.astype(np.int64)
        given = {**self.inputs, **(changes or {}), **numbers}
        try:
            found = correction.evaluate(*(given[each.name] for each in correction.inputs))
        except (LookupError, RuntimeError, ValueError) as error:
            raise self.fault(
                f"has no value for an event of {path} ({error}); correct its inputs, or keep them "
                "in range with min(), max() or 'where'"
            ) from error
        if not np.isfinite(found).all():
            raise self.fault(f"is not finite for an event of {path}")
        return np.broadcast_to(found, len(targets))


class Correction(Lookup):
    """A correction of the events. Each method does nothing unless a kind overrides it."""

    kind: str
    samples: Annotated[tuple[Name, ...], pydantic.Field(min_length=1)] | None = None
    """The samples that it corrects; all by default."""

    acts_alone: ClassVar[bool] = True
    """Whether the correction does anything without a variation that names it."""
    moves_momenta: ClassVar[bool] = False

    @property
    def fake_flavour(self) -> str | None:
        """The leptons that this is the fake factor of; None for any other correction."""
        return None

    @property
    def is_tallied(self) -> bool:
        """Whether the `factors` need the `tally` of a whole dataset."""
        return False

    def corrects(self, is_data: bool) -> bool:
        """Say whether the correction applies to recorded events, or to simulated ones."""
        return not is_data

    def tally(self, read: ReadEvents, weight: Array) -> Array:
        """Return the sums over a batch, with each event's `weight`, that the `factors` need."""
        return np.zeros(0)

    def factors(
        self, read: ReadEvents, tally: Array, changes: CorrectionInputs | None = None
    ) -> Array | None:
        """Return the factor on each event's weight, with some `changes` to the inputs, if any."""
        return None

    def vetoed(self, read: ReadEvents) -> Array | None:
        """Return the mask of the events that the correction drops, if it is a veto."""
        return None

    def may_differ(self, nominal: Detector, shifted: Detector) -> bool:
        """Say whether the `factors` have to be looked up again under a shift."""
        return shifted.leptons is not nominal.leptons

    def variables(self) -> list[str]:
        """Return the names in the formulas, some of which are columns of the event files."""
        return [
            x for own in self.lookups for text in own.formulas().values() for x in names_in(text)
        ]

    def reads(self, column: str) -> bool:
        """Say whether any formula of the correction names that column, or a place in it."""
        return any(name.partition("[")[0].lower() == column.lower() for name in self.variables())
