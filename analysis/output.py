"""The output folder, which one command at a time may write to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwwbell.errors import HwwbellError

__all__ = ["output_folder"]


@contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """Create and lock the folder. A failure to write becomes a message that names it."""
    try:
        (path / "cache").mkdir(parents=True, exist_ok=True)
        with FileLock(path / "cache" / "lock", blocking=False):
            yield path.resolve()
    except Timeout as error:
        raise HwwbellError(f"{path}: another hwwbell command is writing to this folder") from error
    except OSError as error:
        raise HwwbellError(f"{error.filename or path}: {error.strerror or error}") from error
