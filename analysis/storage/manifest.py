"""The list of the files that hwwbell wrote into an output folder, with their checksums.

The list is how hwwbell tells its own files from a user's. It lies beside the results and not in
`cache/`, which users may delete.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import pydantic

from hwwbell.errors import naming
from hwwbell.files import FORMAT_VERSION, check_format_version, checksum, write_json

__all__ = ["MANIFEST", "Manifest", "checksums", "read_manifest"]

MANIFEST = ".hwwbell-manifest.json"


def _file_checksum(path: Path) -> str:
    """Return a file's checksum. That of a workspace ignores the layout, which cabinetry changes."""
    content = path.read_bytes()
    if path.name == "workspace.json":
        with suppress(ValueError):
            content = json.dumps(json.loads(content), sort_keys=True).encode()
    return checksum(content)


def checksums(folder: Path, paths: Iterable[Path]) -> dict[str, list[str]]:
    """Return a manifest's entries for those of the `paths` in `folder` that are files."""
    return {x.relative_to(folder).as_posix(): [_file_checksum(x)] for x in paths if x.is_file()}


def _inside(name: str) -> str:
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

    def write(self, path: Path) -> None:
        """Store the manifest, whole or not at all."""
        write_json(path, self.model_dump() | {"format_version": FORMAT_VERSION})


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest in the file `path`, or None if that is missing or damaged."""
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    with naming(path):
        check_format_version(manifest.format_version)
    return manifest
