"""Replacing files in a folder that may also hold a user's: hwwbell touches only those it wrote."""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from hwwbell.analysis.storage.manifest import Manifest
from hwwbell.errors import HwwbellError

__all__ = ["is_post_processed", "refuse_strangers", "replace_files", "stranger"]


def stranger(path: Path) -> HwwbellError:
    """Return the error for a user's file that is in the way of an output."""
    hint = ". To change a fit, name a 'fit_model' in the configuration"
    return HwwbellError(
        f"{path}: was not written by hwwbell, or has been changed since, and would be overwritten; "
        f"move or delete it, or choose another output{hint * (path.name == 'cabinetry.yaml')}"
    )


def is_post_processed(name: str, own: Manifest) -> bool:
    """Tell whether a file is `cabinetry postprocess`'s copy of one of the run's templates."""
    return name.endswith("_modified.npz") and name.replace("_modified.npz", ".npz") in own.files


def refuse_strangers(folder: Path, own: Manifest, names: Iterable[str]) -> None:
    """Fail if writing or removing the files `names` would destroy anything but hwwbell's own."""
    names = sorted(set(names))
    for parent in {folder / parent for name in names for parent in Path(name).parents}:
        if parent.exists() and not parent.is_dir():
            raise HwwbellError(f"{parent}: is a file, where hwwbell needs a folder")
    for name in names:
        is_there = os.path.lexists(folder / name) and not is_post_processed(name, own)
        if is_there and not own.vouches_for(folder, name):
            raise stranger(folder / name)


def replace_files(
    stage: Path, manifest: Path, old: Manifest, new: Manifest, removed: Collection[str]
) -> None:
    """Delete the files `removed`, move those of `stage` beside the `manifest`, and store `new`.

    Files go in the order of `removed`, and come in the order of `new`. Should the process be killed
    half way, the next command knows both sets of files as its own.
    """
    folder = manifest.parent
    both = {x: old.files.get(x, []) + new.files.get(x, []) for x in old.files | new.files}
    Manifest(files=both, unblinded=old.unblinded or new.unblinded).write(manifest)
    for name in removed:
        (folder / name).unlink(missing_ok=True)
    for parent in sorted({x for name in removed for x in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # a folder goes only if nothing is left in it
            (folder / parent).rmdir()
    for name in new.files:
        if (stage / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(stage / name, folder / name)
    new.write(manifest)
