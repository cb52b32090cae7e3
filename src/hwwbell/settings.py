"""What the settings of every layer share: strict keys, and errors that name them."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from ruamel.yaml import YAML, YAMLError

from hwwbell.errors import HwwbellError

__all__ = ["Name", "Positive", "Settings", "read_yaml", "suggestion", "validate"]

MAX_BYTES = 1_000_000

Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


def _plain(name: str) -> str:
    # Names become parts of file names and of cabinetry's histogram paths, where dots collide.
    if not re.fullmatch(r"\w{1,40}", name):
        raise ValueError("a name is up to 40 letters, digits and '_' (a sample's 'label' is free)")
    return name


Name = Annotated[str, pydantic.AfterValidator(_plain)]


def suggestion(word: str, choices: Any) -> str:
    """The end of a message about an unknown `word`: the nearest choice, or all of them."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices)}"


class Settings(pydantic.BaseModel):
    """A frozen model that refuses unknown keys."""

    model_config = pydantic.ConfigDict(frozen=True, use_attribute_docstrings=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        for key in content if isinstance(content, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggestion(str(key), cls.model_fields)}")
        return content


S = TypeVar("S", bound=Settings)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, in which `1e3` is a number and a repeated key an error."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise HwwbellError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes for settings")
        content = YAML(typ="safe", pure=True).load(path)
    except OSError as error:
        raise HwwbellError(f"{path}: {error.strerror}") from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise HwwbellError(f"{place}: {getattr(error, 'problem', error)}") from error
    if not isinstance(content, dict):
        raise HwwbellError(f"{path}: expected lines of the form 'key: value'")
    return content


def validate(model: type[S], content: Any, source: object) -> S:
    """Build `model` from `content`, or fail with the first fault, its key and its `source`."""
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        cause = fault["msg"].removeprefix("Value error, ")
        raise HwwbellError(": ".join(filter(None, [str(source), key, cause]))) from error
