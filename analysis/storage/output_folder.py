"""The output folder, which one command at a time writes to, and whose results change as a whole."""

import shutil
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwwbell.analysis.storage.manifest import MANIFEST, Manifest, checksums, own_files
from hwwbell.errors import HwwbellError
from hwwbell.files import write_bytes
from hwwbell.interrupts import uninterrupted
from hwwbell.urls import written

STAGES = "staged-" + "[0-9a-f]" * 32
"""The pattern of the folders in `cache/` that hold unfinished results."""
UNBLINDED_MARK = "cache/.unblinded"
"""A file that exists from the start of an unblinded command to the end of the next blind run."""
ARCHIVE = "earlier_results.zip"
"""The file that keeps the results of a folder without a manifest, once they are replaced."""
CABINETRY_FIGURES = (
    *("pulls", "ranking", "correlation_matrix", "modifier_grid"),
    *("scan_*", "limit", "*_prefit", "*_postfit"),
)
"""The figures that cabinetry's commands draw into `figures/` of the folder that they run in."""
MAY_SHOW_DATA = {".json", ".root", ".npz", ".pdf", ".png", ".html", ".zip"}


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
    """Tell whether the folder holds whole, unedited results whose key starts with `key`."""
    manifest = Manifest.read(folder / MANIFEST)
    if manifest is None or not (manifest.key or "").startswith(key):
        return False
    if not manifest.unblinded and (folder / UNBLINDED_MARK).exists():
        return False  # a run has to clear the cache of what the unblinded one left
    return all(manifest.vouches_for(folder, name) for name in manifest.files)


def _cabinetry_figures(folder: Path, own: Manifest) -> set[str]:
    """Return the names of the figures that cabinetry has drawn in the folders of hwwbell's fits."""
    fits = {(folder / name).parent for name in own.files if Path(name).match("fits/*/*.json")}
    paths = (
        x for fit in fits for name in CABINETRY_FIGURES for x in fit.glob(f"figures/{name}.pdf")
    )
    return {path.relative_to(folder).as_posix() for path in paths}


def _refuse_unblinded_leftovers(folder: Path, own: Manifest) -> None:
    """Fail if a file that hwwbell may not remove could carry unblinded data into a blind run."""
    if own.migrated:  # the results would stay, in the archive
        raise HwwbellError(f"{folder}: holds unblinded results; a blind run needs another output")
    removable = own.files.keys() | _cabinetry_figures(folder, own)
    for path in sorted([*folder.glob("fits/**/*"), *folder.glob(ARCHIVE)]):
        name = path.relative_to(folder).as_posix()
        if path.suffix in MAY_SHOW_DATA and name not in removable:
            raise HwwbellError(
                f"{path}: lies beside an unblinded fit, and may show its data; "
                "move or delete it before a blind run, or choose another output"
            )


def check_writable(
    folder: Path, planned: Iterable[str], inputs: Iterable[str | Path], *, unblinded: bool
) -> None:
    """Fail now if a run could not replace the folder's results when it has done its work.

    `planned` are the paths in `folder` that the run is known to write.
    """
    own, resolved = own_files(folder), folder.resolve()
    results = {resolved / name for name in own.files}
    for path in inputs:
        if Path(path).resolve() in results:
            raise HwwbellError(f"{path}: is an input, and would be overwritten; copy it elsewhere")
    own.refuse_strangers(folder, [*planned, *own.files, *[ARCHIVE] * own.migrated])
    if own.unblinded and not unblinded:
        _refuse_unblinded_leftovers(folder, own)


def _publish(stage: Path, folder: Path, key: str | None, unblinded: bool) -> None:
    """Move the files of `stage` into `folder`. With a `key`, remove all earlier results."""
    old, files = own_files(folder), checksums(stage, stage.rglob("*"))
    outdated = old.files.keys() if key else old.files.keys() & files.keys()
    old.refuse_strangers(folder, outdated | files.keys())
    if old.migrated:
        with (
            written(folder / ARCHIVE) as file,
            zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
        ):
            for name in old.files:
                archive.write(folder / name, name, zipfile.ZIP_DEFLATED)

    removed = outdated - files.keys()
    if key and old.unblinded and not unblinded:
        removed |= _cabinetry_figures(folder, old)
    new = Manifest(files=files, key=key, unblinded=unblinded)
    if not key:
        new = Manifest(files=old.files | files, key=old.key, unblinded=old.unblinded)
    old.replace_files(stage, folder / MANIFEST, new, removed)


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
