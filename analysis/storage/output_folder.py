"""The output folder, which one command at a time writes to, and whose results change as a whole."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hwwbell.analysis.storage import ownership
from hwwbell.analysis.storage.manifest import Manifest, file_checksum, read_manifest
from hwwbell.errors import HwwbellError
from hwwbell.files import write_bytes
from hwwbell.interrupts import uninterrupted

__all__ = ["check_writable", "is_current", "output_folder", "staged", "write_files"]

STAGES = "staged-" + "[0-9a-f]" * 32
"""The pattern of the folders in `cache/` that hold unfinished results."""
UNBLINDED_MARK = "cache/.unblinded"
"""Is there from the start of an unblinded command, finished or not, to the end of a blind run."""


@contextmanager
def output_folder(path: Path, *, unblinded: bool = False) -> Iterator[Path]:
    """Create and lock the folder. A failure to write becomes a message that names it.

    A command that may put `unblinded` data into the cache says so: the next blind run clears it.
    """
    try:
        (path / "cache").mkdir(parents=True, exist_ok=True)
        with FileLock(path / "cache" / "lock", blocking=False):
            for unfinished in (path / "cache").glob(STAGES):  # of a command that was killed
                shutil.rmtree(unfinished)
            if unblinded:
                (path / UNBLINDED_MARK).touch()
            yield path.resolve()
    except Timeout as error:
        raise HwwbellError(f"{path}: another hwwbell command is writing to this folder") from error
    except OSError as error:
        raise HwwbellError(f"{error.filename or path}: {error.strerror or error}") from error


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write files by their paths in `folder`. A failure names the file."""
    for name, content in files.items():
        write_bytes(folder / name, content)


def is_current(folder: Path, key: str) -> bool:
    """Whether the folder holds the results for `key`, none of them edited or removed."""
    manifest = read_manifest(folder)
    if manifest is None or manifest.key != key:
        return False
    if not manifest.unblinded and (folder / UNBLINDED_MARK).exists():
        return False  # a run has to clear the cache of what the unblinded one left
    return all(manifest.vouches_for(folder, name) for name in manifest.files)


def check_writable(
    folder: Path, planned: Iterable[str], inputs: Iterable[str | Path], *, unblinded: bool
) -> None:
    """Fail now if a run could not replace the folder's results when it has done its work.

    `planned` are the paths in `folder` that the run is known to write.
    """
    own = ownership.own_files(folder)
    ownership.refuse_inputs(folder, own, inputs)
    ownership.refuse_strangers(folder, own, [*planned, *own.files])
    if own.unblinded and not unblinded:
        ownership.refuse_unblinded_leftovers(folder, own)


def _remove(folder: Path, paths: Iterable[Path]) -> None:
    """Delete files, and the folders inside `folder` that this leaves empty."""
    parents: set[Path] = set()
    for path in paths:
        path.unlink(missing_ok=True)
        parents.update(path.relative_to(folder).parents[:-1])
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def _publish(stage: Path, folder: Path, key: str | None, unblinded: bool) -> None:
    """Move the files of `stage` into `folder`. With a `key`, remove all earlier results."""
    old = ownership.own_files(folder)
    new = {
        path.relative_to(stage).as_posix(): [file_checksum(path)]
        for path in stage.rglob("*")
        if path.is_file()
    }
    outdated = old.files.keys() if key else old.files.keys() & new.keys()
    ownership.refuse_strangers(folder, old, outdated | new.keys())

    removed = {folder / name for name in outdated - new.keys()}
    removed |= {ownership.post_processed(folder / name) for name in outdated if ".npz" in name}
    if key and old.unblinded and not unblinded:
        removed |= ownership.cabinetry_figures(folder, old)

    # Should the process be killed half way, the next run knows both sets of files as its own.
    both = {name: old.files.get(name, []) + new.get(name, []) for name in old.files | new}
    Manifest(files=both, unblinded=old.unblinded or unblinded).write(folder)
    _remove(folder, removed)
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(stage / name, folder / name)
    if key:
        Manifest(files=new, key=key, unblinded=unblinded).write(folder)
    else:
        old.model_copy(update={"files": old.files | new}).write(folder)


@contextmanager
def staged(folder: Path, key: str | None = None, *, unblinded: bool = False) -> Iterator[Path]:
    """Yield an empty folder in the cache, whose files join `folder` only if the block finishes.

    With a `key`, the hash of all that went into a run, they replace all earlier results. Without
    one they add to them. A user's file is never replaced: one that is in the way is an error.
    """
    stage = folder / "cache" / f"staged-{uuid.uuid4().hex}"
    stage.mkdir()
    try:
        yield stage
        with uninterrupted():
            _publish(stage, folder, key, unblinded)
        if key and not unblinded:
            (folder / UNBLINDED_MARK).unlink(missing_ok=True)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
