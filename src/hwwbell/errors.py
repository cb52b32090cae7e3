"""The exceptions that are meant for users."""

from collections.abc import Iterator
from contextlib import contextmanager


class HwwbellError(Exception):
    """A fault in the input or a result that cannot be trusted; the message names the cause.

    Examples:
        >>> try:
        ...     hwwbell.load_config("default", luminosity=True)
        ... except hwwbell.HwwbellError as error:
        ...     print(error)
        default: luminosity: expected a number, not true
    """


class BadFilesError(HwwbellError):
    """Faults in files, as their causes by path. The message is the first."""

    def __init__(self, causes: dict[str, str]) -> None:
        super().__init__(causes)
        self.causes = causes

    def __str__(self) -> str:
        return ": ".join(min(self.causes.items()))


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put the file's name on whatever reading it raises. A damaged file can raise anything."""
    try:
        yield
    except BadFilesError:
        raise
    except HwwbellError as error:
        raise BadFilesError({str(path): str(error)}) from error
    except Exception as error:
        detail = (str(error).strip() or repr(error)).splitlines()[0].rstrip(",")[:200]
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({detail})"
        cause = "no such file" if isinstance(error, FileNotFoundError) else cause
        raise BadFilesError({str(path): cause}) from error


@contextmanager
def in_setting(key: str) -> Iterator[None]:
    """Add the `key` of the setting that met a fault of the event file to that fault's message."""
    try:
        yield
    except BadFilesError:
        raise
    except HwwbellError as error:
        raise HwwbellError(f"{error} (in '{key}')") from error
