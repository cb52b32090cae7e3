"""The list of the files that hwwbell wrote into an output folder, with their checksums.

The list is how hwwbell tells its own files from a user's, and it replaces only its own. The list
lies beside the results and not in `cache/`, which users may delete.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import pydantic

from hwwbell.analysis.storage.archives import unzipped
from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION, check_format_version, checksum, write_json

MANIFEST = ".hwwbell-manifest.json"
TEMPLATES = "histograms.zip"
"""The archive of a fit's templates, which a user may unpack in the fit's folder."""
RESULTS = ("results.json", "report.html", "histograms.root", "scores.json", "cache/histograms.root")
"""The files that any run may have written, whatever its tests and studies."""


def _file_checksum(path: Path) -> str:
    """Return a file's checksum.

    A workspace's checksum ignores the layout of its JSON, because `cabinetry workspace` may write
    the same content again in another layout.
    """
    content = path.read_bytes()
    if path.name == "workspace.json":
        with suppress(ValueError):
            content = json.dumps(json.loads(content), sort_keys=True).encode()
    return checksum(content)


def checksums(folder: Path, paths: Iterable[Path]) -> dict[str, list[str]]:
    """Return a manifest's entries for those of the `paths` in `folder` that are files."""
    return {x.relative_to(folder).as_posix(): [_file_checksum(x)] for x in paths if x.is_file()}


def _inside(name: str) -> str:
    """Return a path from a manifest unchanged, or fail if the path leads out of the folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError("leads out of the folder")
    return name


class Manifest(pydantic.BaseModel):
    """The record of the files that hwwbell wrote into a folder."""

    format_version: int = FORMAT_VERSION
    files: dict[Annotated[str, pydantic.AfterValidator(_inside)], list[str]]
    """The checksums by path in the folder: two while a file is being replaced, and else one."""
    key: str | None = None
    """A hash of all that went into the results, or None unless they are known to be complete."""
    unblinded: bool = False
    """Whether the results show data in a signal region."""
    migrated: bool = False
    """Whether the list was made from the results, so that it may include a user's edits."""

    def vouches_for(self, folder: Path, name: str) -> bool:
        """Tell whether the file `name` is there, and is as hwwbell wrote it."""
        path = folder / name
        return name in self.files and path.is_file() and _file_checksum(path) in self.files[name]

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the manifest in the file `path`, or None if that is missing or damaged."""
        try:
            manifest = cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return None
        with naming(path):
            check_format_version(manifest.format_version)
        return manifest

    def write(self, path: Path) -> None:
        """Store the manifest, whole or not at all."""
        write_json(path, self.model_dump() | {"format_version": FORMAT_VERSION})

    def refuse_strangers(self, folder: Path, names: Iterable[str]) -> None:
        """Fail if writing or removing the files `names` would destroy any but hwwbell's own."""
        names = sorted(set(names))
        for parent in {folder / parent for name in names for parent in Path(name).parents}:
            if parent.exists() and not parent.is_dir():
                raise HwwbellError(f"{parent}: is a file, where hwwbell needs a folder")
        for name in names:
            if os.path.lexists(folder / name) and not self.vouches_for(folder, name):
                raise stranger(folder / name)

    def replace_files(
        self, stage: Path, manifest: Path, new: Self, removed: Collection[str]
    ) -> None:
        """Delete the files `removed`, move those of `stage` to the `manifest`, and store `new`.

        Files go in the order of `removed`, and come in the order of `new`. Should the process be
        killed half way, the next command knows both sets of files as its own.
        """
        folder = manifest.parent
        both = {x: self.files.get(x, []) + new.files.get(x, []) for x in self.files | new.files}
        Manifest(files=both, unblinded=self.unblinded or new.unblinded).write(manifest)
        for name in removed:
            (folder / name).unlink(missing_ok=True)
        for parent in sorted(
            {x for name in removed for x in Path(name).parents[:-1]}, reverse=True
        ):
            with suppress(OSError):  # a folder goes only if nothing is left in it
                (folder / parent).rmdir()
        for name in new.files:
            if (stage / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(stage / name, folder / name)
        new.write(manifest)


def own_files(folder: Path) -> Manifest:
    """Return the list of the results that hwwbell has written into `folder`.

    The list includes the templates that a user has unpacked, and the copies that `cabinetry
    postprocess` has made, so that the next run removes them. Otherwise cabinetry would combine
    those old templates with the new configuration.
    """
    own = Manifest.read(folder / MANIFEST) or migrated_manifest(folder)
    for archive in [Path(name) for name in own.files if Path(name).name == TEMPLATES]:
        is_unpacked = (folder / archive.with_suffix("")).exists()
        if is_unpacked and own.vouches_for(folder, archive.as_posix()):
            for name, content in unzipped((folder / archive).read_bytes()).items():
                if (folder / archive.parent / _inside(name)).exists():
                    own.files[(archive.parent / name).as_posix()] = [checksum(content)]
    processed = [x.removesuffix(".npz") + "_modified.npz" for x in own.files if x.endswith(".npz")]
    own.files |= checksums(folder, (folder / name for name in processed))
    return own


def migrated_manifest(folder: Path) -> Manifest:
    """List the files of the run in `folder` without its manifest; none if there is no run.

    A run of format 1 has no manifest, and an incomplete copy may lack it. Their results and report
    name their files. Nothing tells whether the user has edited one, so the next run archives them.
    """
    try:
        results = json.loads((folder / "results.json").read_bytes())
        unblinded = results["provenance"]["configuration"]["unblind"]
        workspaces = [x["workspace"] for x in (*results["tests"], results["state"]) if x]
        fits = [folder / "fits" / Path(workspace).parent.name for workspace in workspaces]
        names = [*RESULTS, *(f"studies/{name}.csv" for name in results["studies"])]
    except (OSError, ValueError, LookupError, TypeError):
        return Manifest(files={})
    if (folder / "report.html").is_file():
        report = (folder / "report.html").read_text("utf-8")
        names += re.findall(r"<code>(figures/[^/<]+\.pdf)<", report)
    paths = [folder / name for name in names]
    for fit in fits:
        paths += [fit / "cabinetry.yaml", fit / TEMPLATES, *fit.glob("histograms/*.npz")]
        paths += [fit / "workspace.json", fit / "compact_workspace.json"]
    return Manifest(files=checksums(folder, paths), unblinded=unblinded, migrated=True)


def stranger(path: Path) -> HwwbellError:
    """Return the error for a user's file that is in the way of an output."""
    hint = ". To change a fit, name a 'fit_model' in the configuration"
    return HwwbellError(
        f"{path}: was not written by hwwbell, or has been changed since, and would be overwritten; "
        f"move or delete it, or choose another output{hint * (path.name == 'cabinetry.yaml')}"
    )
