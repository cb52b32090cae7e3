"""What the settings of every layer share: strict keys and numbers, and errors that name them."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Self, TypeVar

import pydantic

from hwwbell.errors import HwwbellError

MAX_INTEGER = 2**63 - 1
"""The most that NumPy and the stored tables hold."""


def _between(low: float, high: float, unit: str = "") -> pydantic.AfterValidator:
    def check(number: float) -> float:
        if not low <= number <= high:
            raise ValueError(f"{number:g} is not between {low:g} and {high:g}{unit}")
        return number

    return pydantic.AfterValidator(check)


Positive = Annotated[float, pydantic.Field(gt=0), _between(1e-30, 1e30)]
"""Beyond these limits, the square of a weight overflows or vanishes."""
Luminosity = Annotated[float, pydantic.Field(gt=0), _between(1e-6, 1e6, " per fb")]
Seconds = Annotated[float, _between(0, 1e7, " seconds")]


def _plain(name: str) -> str:
    # Names become parts of file names and of cabinetry's histogram paths, where dots collide.
    if not re.fullmatch(r"\w{1,40}", name):
        raise ValueError("a name is up to 40 letters, digits and '_' (a sample's 'label' is free)")
    return name


Name = Annotated[str, pydantic.AfterValidator(_plain)]


def suggestion(word: str, choices: Any) -> str:
    """Suggest the choice that is nearest to an unknown `word`, or else list them all."""
    if nearest := difflib.get_close_matches(word.lower(), list(choices), n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"


def require_known(key: str, names: Iterable[str], choices: Collection[str]) -> None:
    """Fail if one of the `names` that the setting `key` has is not among the `choices`."""
    for name in names:
        if name not in choices:
            raise ValueError(f"{key}: unknown name '{name}'; {suggestion(name, choices)}")


def _check_numbers(given: Any, parsed: Any, key: str) -> None:
    """Refuse what pydantic lets pass as a number: true and false, NaN, and endless integers.

    `parsed` is what pydantic made of `given`. Nested `Settings` have checked themselves.
    """
    if isinstance(parsed, dict) and isinstance(given, dict):
        for name in parsed.keys() & given.keys():
            _check_numbers(given[name], parsed[name], f"{key}.{name}")
    elif isinstance(parsed, list | tuple):
        # Some settings take one value in place of a list, and arrays count as lists.
        is_list = isinstance(given, list | tuple) and len(given) == len(parsed)
        for index, value in enumerate(parsed):
            _check_numbers(given[index] if is_list else given, value, f"{key}.{index}")
    elif isinstance(parsed, int | float) and not isinstance(parsed, bool):
        if isinstance(given, bool):
            raise ValueError(f"{key}: expected a number, not {str(given).lower()}")
        if isinstance(parsed, int) and abs(parsed) > MAX_INTEGER:
            raise ValueError(f"{key}: the number is too large")
        if math.isnan(parsed):
            raise ValueError(f"{key}: expected a number, not NaN")


class Settings(pydantic.BaseModel):
    """A frozen model that refuses unknown keys, and anything but a number for a number.

    Where a nested setting is given only some of its keys, the others keep that setting's default.
    """

    model_config = pydantic.ConfigDict(frozen=True, use_attribute_docstrings=True)

    def changed_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Return the keys that this default was given, with a user's `changes` at any depth."""
        content = {name: getattr(self, name) for name in self.model_fields_set}
        return content | {name: _over(content.get(name), changes[name]) for name in changes}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys_over_their_defaults(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        fields = cls.model_fields
        for key in content:
            if key not in fields:
                raise ValueError(f"unknown key '{key}'; {suggestion(str(key), fields)}")
        return {key: _over(fields[key].default, given) for key, given in content.items()}

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _real_numbers(cls, content: Any, build: Callable[[Any], Self]) -> Self:
        settings = build(content)
        if isinstance(content, dict):
            for key, parsed in settings:
                _check_numbers(content.get(key), parsed, key)
        return settings


def _over(default: Any, given: Any) -> Any:
    is_partial = isinstance(default, Settings) and isinstance(given, dict)
    return default.changed_by(given) if is_partial else given


S = TypeVar("S", bound=Settings)


def validate(model: type[S], content: Any, source: object) -> S:
    """Build `model` from `content`, or fail with the first fault, its key and its `source`."""
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        cause = fault["msg"].removeprefix("Value error, ")
        raise HwwbellError(": ".join(filter(None, [str(source), key, cause]))) from error


def checked(name: str, value: Any, low: int, high: int = MAX_INTEGER) -> int:
    """Return a function's argument `name` as a whole number from `low` to `high`, or fail."""
    field: Any = {name: (int, pydantic.Field(ge=low, le=high))}
    model = pydantic.create_model("Argument", __base__=Settings, **field)
    return getattr(validate(model, {name: value}, ""), name)
