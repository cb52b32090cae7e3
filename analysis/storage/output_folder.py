"""The output folder, which one command at a time writes to, and whose results change as a whole."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hwwbell import urls
from hwwbell.errors import HwwbellError
from hwwbell.files import write_json

__all__ = ["is_current", "output_folder", "staged", "write_files"]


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


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write files by their paths in `folder`. A failure names the file."""
    for name, content in files.items():
        with urls.written(folder / name) as file:
            file.write(content)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _manifest(folder: Path) -> dict[str, Any]:
    """What the last run wrote, with the times at which it did, and what it was a run of."""
    path = folder / "cache" / "manifest.json"
    return json.loads(path.read_bytes()) if path.exists() else {"key": None, "written": {}}


def is_current(folder: Path, key: str) -> bool:
    """Whether the folder holds the results for `key`, none of them edited or removed."""
    manifest = _manifest(folder)
    times = {folder / name: written for name, written in manifest["written"].items()}
    untouched = all(x.exists() and (x.is_dir() or x.stat().st_mtime_ns == times[x]) for x in times)
    return manifest["key"] == key and untouched


@contextmanager
def staged(folder: Path, key: str | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files join `folder` only if the block finishes.

    With a `key` they replace all earlier results, and without one they add to them. Files that
    hwwbell did not write are left alone, but for those among a fit's templates: cabinetry would
    prefer a stale post-processed template to a new one.
    """
    stage, manifest = folder / "cache" / "staged", _manifest(folder)
    _remove(stage)
    stage.mkdir()
    try:
        yield stage
    except BaseException:
        _remove(stage)
        raise
    units = [x for x in stage.rglob("*") if x.name == "histograms" and x.match("fits/*/*")]
    units += [x for x in stage.rglob("*.*") if x.suffix != ".npz"]
    names = [path.relative_to(stage).as_posix() for path in units]
    written = manifest["written"]
    write_json(
        folder / "cache" / "manifest.json", {"key": None, "written": written | dict.fromkeys(names)}
    )
    for name in written.keys() - names if key else ():
        _remove(folder / name)
        with suppress(OSError):  # its folder goes too, unless something is left in it
            (folder / name).parent.rmdir()
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (stage / name).is_dir():
            _remove(folder / name)
        (stage / name).replace(folder / name)
    times = {name: (folder / name).stat().st_mtime_ns for name in names}
    content = {"key": key or manifest["key"], "written": times if key else written | times}
    write_json(folder / "cache" / "manifest.json", content)
    _remove(stage)
